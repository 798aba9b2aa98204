// Parses and fills the templates of notices.
#include "policy/template.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <stdexcept>

#include "policy/filter.hpp"
#include "policy/names.hpp"
#include "policy/notice.hpp"
#include "policy/rule.hpp"
#include "policy/text.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::policy {
namespace {

using Context = Template::Context;
using Slot = Template::Slot;

constexpr auto slot_names =
    words("", "reason", "rule", "topic", "client_id", "id", "age_ms", "age_is_bound", "outcome", "number");

// The name between the braces at the start of the text. Other braces, such as JSON's, are ordinary text.
std::optional<std::string_view> placeholder_at(std::string_view text) {
  if (!text.starts_with('{')) return std::nullopt;
  const std::size_t end =
      text.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:-", 1);
  if (end == 1 || end == std::string_view::npos || text[end] != '}') return std::nullopt;
  return text.substr(1, end - 1);
}

Template::Part part_named(std::string_view name, Context context) {
  Template::Part part{.slot = Slot::topic_level, .context = context};
  const auto* const found = std::find(slot_names.begin(), slot_names.end(), name);
  if (found != slot_names.end()) {
    part.slot = static_cast<Slot>(found - slot_names.begin());
    return part;
  }
  constexpr std::string_view level_prefix = "topic_level:";
  if (name.starts_with(level_prefix)) {
    const char* const last = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + level_prefix.size(), last, part.level);
    if (parsed.ec == std::errc{} && parsed.ptr == last) return part;
  }
  throw std::invalid_argument(
      "unknown placeholder {" + std::string(name) +
      "}; there are {outcome}, {reason}, {number}, {rule}, {topic}, {client_id}, {id}, "
      "{age_ms}, {age_is_bound} and {topic_level:N}");
}

Template parse(std::string_view text, Context context) {
  Template result;
  bool escaped = false;
  while (!text.empty()) {
    if (const auto name = escaped ? std::nullopt : placeholder_at(text)) {
      result.parts.push_back(part_named(*name, context));
      text.remove_prefix(name->size() + 2);
      continue;
    }
    const char c = text.front();
    text.remove_prefix(1);
    if (result.parts.empty() || result.parts.back().slot != Slot::literal) result.parts.emplace_back();
    result.parts.back().literal += c;
    if (c == '"' && context == Context::json_value) {
      context = Context::json_string;
    } else if (c == '"' && context == Context::json_string && !escaped) {
      context = Context::json_value;
    }
    escaped = context == Context::json_string && c == '\\' && !escaped;
  }
  return result;
}

std::optional<std::string> value_for(const Template::Part& part, const Occasion& occasion) {
  std::optional<std::string_view> text;
  switch (part.slot) {
    case Slot::literal:
      return part.literal;
    case Slot::age_ms:
      if (const auto age = known_age_ms(occasion.age)) return std::to_string(*age);
      break;
    case Slot::age_is_bound:
      text = occasion.age_is_bound ? "true" : "false";
      break;
    case Slot::number:
      if (occasion.number) return std::to_string(*occasion.number);
      break;
    case Slot::outcome:
      text = name_of(occasion.outcome);
      break;
    case Slot::reason:
      if (occasion.outcome == CommandOutcome::dropped) text = name_of(occasion.reason);
      break;
    case Slot::rule:
      if (occasion.rule != nullptr) text = occasion.rule->name;
      break;
    case Slot::topic:
      text = occasion.message.topic;
      break;
    case Slot::client_id:
      text = occasion.message.client_id;
      break;
    case Slot::id:
      if (!occasion.id.empty()) text = occasion.id;
      break;
    case Slot::topic_level:
      text = topic_level(occasion.message.topic, part.level);
      break;
  }
  return text ? std::optional<std::string>(*text) : std::nullopt;
}

bool needs_no_quotes(Slot slot) {
  return slot == Slot::literal || slot == Slot::age_ms || slot == Slot::age_is_bound || slot == Slot::number;
}

void append_to_topic(std::string& out, Slot slot, std::string_view value) {
  // A topic and its levels are already topic text, and a sender must find them unchanged.
  if (slot == Slot::topic || slot == Slot::topic_level) {
    append_percent_escaped(out, value, out.empty() && slot == Slot::topic_level ? "+#$" : "+#");
  } else {
    append_percent_escaped(out, value, out.empty() ? "+#/%$" : "+#/%");
  }
}

}  // namespace

Template Template::for_topic(std::string_view text) {
  if (text.empty()) throw std::invalid_argument("a topic cannot be empty");
  if (text.find_first_of("+#") != std::string_view::npos || !is_printable(text)) {
    throw std::invalid_argument("a notice's topic cannot hold a wildcard or a control character");
  }
  Template result = parse(text, Context::topic);
  for (const Part& part : result.parts) {
    if (part.literal.find_first_of("{}") != std::string::npos) {
      throw std::invalid_argument(
          "a brace in a notice's topic must belong to a placeholder, such as {client_id}");
    }
  }
  return result;
}

Template Template::for_payload(std::string_view text) {
  const std::string_view start = text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  // Text can begin as JSON does, as in "[gate] dropped: {reason}", so the end must fit too.
  const std::size_t opening =
      start.empty() ? std::string_view::npos : std::string_view("{[\"").find(start[0]);
  const bool is_json = opening != std::string_view::npos && !placeholder_at(start) &&
                       start[start.find_last_not_of(std::string_view(" \t\r\n\0", 5))] == "}]\""[opening];
  return parse(text, is_json ? Context::json_value : Context::text);
}

std::string Template::render(const Occasion& occasion) const {
  std::string out;
  for (const Part& part : parts) {
    const auto value = value_for(part, occasion);
    if (!value) {
      if (part.context == Context::json_value) out += "null";
    } else if (needs_no_quotes(part.slot)) {
      out += *value;
    } else if (part.context == Context::topic) {
      append_to_topic(out, part.slot, *value);
    } else if (part.context == Context::text) {
      append_percent_escaped(out, *value, {});
    } else if (part.context == Context::json_string) {
      document::append_escaped(out, *value);
    } else {
      out += document::json_string(*value);
    }
  }
  return out;
}

}  // namespace freshgate::policy
