// Reads each kind of source out of a message.
#include "policy/source.hpp"

#include <algorithm>

#include <protozero/pbf_reader.hpp>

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

Value take_protobuf_value(protozero::pbf_reader& reader) {
  switch (reader.wire_type()) {
    case protozero::pbf_wire_type::varint:
      return {.form = Value::Form::integer, .integer = reader.get_uint64()};
    case protozero::pbf_wire_type::fixed64:
      return {.form = Value::Form::integer, .integer = reader.get_fixed64()};
    case protozero::pbf_wire_type::fixed32:
      return {.form = Value::Form::integer, .integer = reader.get_fixed32()};
    default:
      const protozero::data_view bytes = reader.get_view();
      return {.raw = {bytes.data(), bytes.size()}};
  }
}

Value find_protobuf_field(std::string_view bytes, protozero::pbf_tag_type field) {
  Value result;
  try {
    protozero::pbf_reader reader(bytes.data(), bytes.size());
    while (reader.next()) {
      const bool wanted = reader.tag() == field;
      const Value value = take_protobuf_value(reader);
      // With 32-bit pointers, the library lets a length of 2 GiB pass.
      if (value.raw.size() > bytes.size()) return {.state = Value::State::malformed};
      if (wanted) add_occurrence(result, value);
    }
  } catch (const protozero::exception&) {
    return {.state = Value::State::malformed};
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
