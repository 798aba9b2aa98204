// Scans each kind of source out of a message, and follows a source's path through what was seen.
#include "policy/scanned_message.hpp"

#include <algorithm>

#include <protozero/pbf_reader.hpp>

#include "policy/binary_scan.hpp"
#include "policy/filter.hpp"
#include "policy/json_scan.hpp"
#include "policy/value_text.hpp"

namespace freshgate::policy {
namespace {

Value plain(std::optional<std::string_view> text) {
  return text ? Value{.state = Value::State::found, .raw = *text} : Value{};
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

void add_places_of(const Reply& reply, SourceIndex& sources) {
  for (const IdPlace* place : {&reply.id, &reply.command_id}) {
    if (place->source) sources.add(*place->source);
    for (const Source& list : place->lists) sources.add(list);
  }
  if (!reply.own_topic) return;
  for (const ReplyTopic::Part& part : reply.own_topic->parts) {
    if (const auto* source = std::get_if<Source>(&part)) sources.add(*source);
  }
}

}  // namespace

ScanPlan::ScanPlan(const std::vector<Rule>& rules) {
  std::array<std::vector<std::string_view>, 2> sought;
  const auto add_conditions = [&](const std::vector<Condition>& conditions) {
    for (const Condition& condition : conditions) {
      sources.add(condition.source);
      if (condition.test != Condition::Test::contains) continue;
      for (const std::string& phrase : condition.values)
        sought[condition.ignore_case ? 1 : 0].emplace_back(phrase);
    }
  };
  for (const Rule& rule : rules) {
    if (rule.timestamp) sources.add(rule.timestamp->source);
    if (rule.id) sources.add(rule.id->source);
    add_conditions(rule.when);
    if (!rule.reply) continue;
    add_places_of(*rule.reply, sources);
    add_conditions(rule.reply->when);
    add_conditions(rule.reply->rejected_when);
    add_conditions(rule.reply->pending_when);
  }
  phrases = {PhraseIndex(sought[0], false), PhraseIndex(sought[1], true)};
}

Value ScannedMessage::read(const Source& source) {
  if (source.type == Source::Type::topic_level) return plain(topic_level(message_.topic, source.number));
  if (source.type == Source::Type::field && source.format == Format::json && source.path.empty()) {
    if (!whole_payload_) whole_payload_ = read_whole_payload(message_.payload);
    return *whole_payload_;
  }
  constexpr Value malformed{.state = Value::State::malformed};
  const Sighting* sighting = &scanned(source);
  SourceIndex::NodeId node = SourceIndex::root(source);
  bool repeated = false;
  for (const PointerStep& step : source.path) {
    if (sighting->damage == Sighting::Damage::throughout) return malformed;
    const SourceIndex::NodeId* child = plan_.sources[node].named(step.key);
    const auto seen = child == nullptr ? sightings_.end() : sightings_.find(*child);
    if (seen == sightings_.end()) {
      if (sighting->damage == Sighting::Damage::in_the_rest && step.index) return malformed;
      return {.state = repeated ? Value::State::repeated : Value::State::missing};
    }
    node = seen->first;
    sighting = &seen->second;
    repeated = repeated || sighting->repeated;
  }
  Value value = sighting->value;
  if (repeated) value.state = Value::State::repeated;
  return value;
}

bool ScannedMessage::contains(const Value& value, std::string_view phrase, bool ignore_case) {
  const PhraseIndex& phrases = plan_.phrases[ignore_case ? 1 : 0];
  const auto [search, is_new] =
      searches_.try_emplace({value.raw.data(), value.raw.size(), value.integer, value.form, ignore_case});
  if (is_new)
    with_text(value, [&, &found = search->second](std::string_view text) { phrases.search(text, found); });
  return search->second.contains(phrases.id_of(phrase));
}

void ScannedMessage::for_each_element(const Source& list, const std::function<void(ScannedMessage&)>& use) {
  const Value value = read(list);
  if (value.state != Value::State::found || value.form != Value::Form::structure) return;
  const auto elements =
      list.format == Format::json ? json_elements(value.raw) : binary_elements(value.raw, list.format);
  for (const std::string_view text : elements) {
    Message element = message_;
    element.payload = text;
    ScannedMessage scanned_element(plan_, element);
    use(scanned_element);
  }
}

const Sighting& ScannedMessage::scanned(const Source& source) {
  const auto [root, is_new] = sightings_.try_emplace(SourceIndex::root(source));
  if (is_new) root->second = scan(source);
  return root->second;
}

Sighting ScannedMessage::scan(const Source& source) {
  const SourceIndex::Node& wanted = plan_.sources[SourceIndex::root(source)];
  switch (source.type) {
    case Source::Type::field:
      if (source.format != Format::json)
        return scan_binary(message_.payload, source.format, plan_.sources, sightings_);
      return scan_json(message_.payload, plan_.sources, wanted, sightings_);
    case Source::Type::protobuf_field:
      return {.damage = scan_protobuf(message_.payload, wanted)};
    case Source::Type::correlation_data:
      return {.value = plain(message_.properties.text(codec::PropertyId::correlation_data))};
    case Source::Type::user_property:
      scan_user_properties(wanted);
      break;
    case Source::Type::topic_param:
      scan_topic_params(wanted);
      break;
    case Source::Type::topic_level:
      break;
  }
  return {};
}

void ScannedMessage::note(const SourceIndex::NodeId* node, const Value& value) {
  if (node == nullptr) return;
  const auto [sighting, is_new] = sightings_.try_emplace(*node, Sighting{value});
  sighting->second.value.state = Value::State::found;
  sighting->second.repeated = !is_new;
}

void ScannedMessage::scan_user_properties(const SourceIndex::Node& wanted) {
  for (const codec::Property& property : message_.properties) {
    if (property.id == codec::PropertyId::user_property)
      note(wanted.named(property.text), {.raw = property.value});
  }
}

void ScannedMessage::scan_topic_params(const SourceIndex::Node& wanted) {
  std::string_view rest = message_.topic.substr(message_.topic.rfind('/') + 1);
  if (rest.starts_with('?')) rest.remove_prefix(1);
  while (!rest.empty()) {
    const std::string_view pair = rest.substr(0, rest.find('&'));
    rest.remove_prefix(std::min(pair.size() + 1, rest.size()));
    const std::size_t equals = pair.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string name = text_of({.form = Value::Form::percent_escaped, .raw = pair.substr(0, equals)});
    note(wanted.named(name), {.form = Value::Form::percent_escaped, .raw = pair.substr(equals + 1)});
  }
}

// Enters only the messages in which something is wanted, so it recurses no deeper than the longest path.
Sighting::Damage ScannedMessage::scan_protobuf(std::string_view message, const SourceIndex::Node& wanted) {
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    while (reader.next()) {
      const SourceIndex::NodeId* node = wanted.numbered(reader.tag());
      const Value value = take_protobuf_value(reader);
      // With 32-bit pointers, the library lets a length of 2 GiB pass.
      if (value.raw.size() > message.size()) return Sighting::Damage::throughout;
      note(node, value);
      if (node == nullptr || plan_.sources[*node].by_number.empty()) continue;
      Sighting& sighting = sightings_.at(*node);
      if (!sighting.repeated) sighting.damage = scan_protobuf(value.raw, plan_.sources[*node]);
    }
    return Sighting::Damage::none;
  } catch (const protozero::exception&) {
    return Sighting::Damage::throughout;
  }
}

}  // namespace freshgate::policy
