// Reads each kind of source out of a message.
#include "policy/source.hpp"

#include <algorithm>

#include "policy/filter.hpp"
#include "policy/json_scan.hpp"
#include "policy/names.hpp"
#include "policy/value_text.hpp"
#include "util/document/reader.hpp"

namespace freshgate::policy {
namespace {

void add_occurrence(Value& result, const Value& occurrence) {
  const bool is_first = result.state == Value::State::missing;
  if (is_first) result = occurrence;
  result.state = is_first ? Value::State::found : Value::State::repeated;
}

Value plain(std::optional<std::string_view> text) {
  return text ? Value{.state = Value::State::found, .raw = *text} : Value{};
}

Value find_user_property(codec::Properties properties, std::string_view name) {
  Value result;
  for (const codec::Property& property : properties) {
    if (property.id == codec::PropertyId::user_property && property.text == name) {
      add_occurrence(result, {.raw = property.value});
    }
  }
  return result;
}

Value find_topic_param(std::string_view topic, std::string_view name) {
  std::string_view rest = topic.substr(topic.rfind('/') + 1);
  if (rest.starts_with('?')) rest.remove_prefix(1);
  Value result;
  while (!rest.empty()) {
    const std::string_view pair = rest.substr(0, rest.find('&'));
    rest.remove_prefix(std::min(pair.size() + 1, rest.size()));
    const std::size_t equals = pair.find('=');
    if (equals == std::string_view::npos) continue;
    if (text_equals({.form = Value::Form::percent_escaped, .raw = pair.substr(0, equals)}, name)) {
      add_occurrence(result, {.form = Value::Form::percent_escaped, .raw = pair.substr(equals + 1)});
    }
  }
  return result;
}

std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  std::uint64_t number = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

std::optional<Value> take_protobuf_value(std::string_view& bytes, std::uint64_t wire_type) {
  constexpr std::uint64_t varint = 0;
  constexpr std::uint64_t fixed64 = 1;
  constexpr std::uint64_t length_delimited = 2;
  constexpr std::uint64_t fixed32 = 5;

  std::optional<std::uint64_t> number;
  if (wire_type == varint || wire_type == length_delimited) number = take_varint(bytes);
  if (wire_type == fixed64 || wire_type == fixed32) number = wire_type == fixed64 ? 8 : 4;
  if (!number) return std::nullopt;
  if (wire_type == varint) return Value{.form = Value::Form::integer, .integer = *number};

  if (*number > bytes.size()) return std::nullopt;
  const std::string_view content = bytes.substr(0, static_cast<std::size_t>(*number));
  bytes.remove_prefix(content.size());
  if (wire_type == length_delimited) return Value{.raw = content};
  Value value{.form = Value::Form::integer};
  for (auto byte = content.rbegin(); byte != content.rend(); ++byte) {
    value.integer = (value.integer << 8) | static_cast<unsigned char>(*byte);
  }
  return value;
}

Value find_protobuf_field(std::string_view bytes, std::uint64_t field) {
  Value result;
  while (!bytes.empty()) {
    const std::uint64_t tag = take_varint(bytes).value_or(0);
    const auto value = tag >> 3 == 0 ? std::nullopt : take_protobuf_value(bytes, tag & 7);
    if (!value) return {.state = Value::State::malformed};
    if (tag >> 3 == field) add_occurrence(result, *value);
  }
  return result;
}

}  // namespace

Value read_source(const Source& source, const Message& message) {
  switch (source.type) {
    case Source::Type::field:
      return find_in_json(message.payload, source.path);
    case Source::Type::user_property:
      return find_user_property(message.properties, source.name);
    case Source::Type::topic_level:
      return plain(topic_level(message.topic, source.number));
    case Source::Type::topic_param:
      return find_topic_param(message.topic, source.name);
    case Source::Type::protobuf_field:
      return find_protobuf_field(message.payload, source.number);
    case Source::Type::correlation_data:
      return plain(message.properties.text(codec::PropertyId::correlation_data));
  }
  return {};
}

std::string describe(const Source& source) {
  std::string text(source_names.at(static_cast<std::size_t>(source.type)));
  std::replace(text.begin(), text.end(), '_', ' ');
  if (source.type == Source::Type::correlation_data) return text;
  if (source.type == Source::Type::field && source.path.empty()) return "the payload";
  const bool numbered =
      source.type == Source::Type::topic_level || source.type == Source::Type::protobuf_field;
  return text + " " + (numbered ? std::to_string(source.number) : document::quote(source.name));
}

}  // namespace freshgate::policy
