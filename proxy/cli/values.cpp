// Numbers, properties, reasons and times as people type them.
#include "proxy/cli/values.hpp"

#include <charconv>
#include <ctime>
#include <stdexcept>

#include "policy/explain.hpp"
#include "policy/names.hpp"
#include "policy/read_choice.hpp"
#include "proxy/config/control.hpp"
#include "util/document/reader.hpp"

namespace freshgate::cli {
namespace {

using document::quote;

policy::UnixTime from_local(std::tm fields) {
  fields.tm_isdst = -1;
  return policy::UnixTime(std::chrono::seconds(std::mktime(&fields)));
}

policy::UnixTime start_of_next(std::tm fields, std::string_view format) {
  if (format.ends_with("%S")) return from_local(fields) + std::chrono::seconds(1);
  if (format.ends_with("%M")) return from_local(fields) + std::chrono::minutes(1);
  ++fields.tm_mday;  // not always 24 hours on
  return from_local(fields);
}

std::optional<policy::UnixTime> read_local_time(const std::string& text, policy::UnixTime now, Edge edge) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(now).time_since_epoch().count();
  std::tm midnight{};
  localtime_r(&seconds, &midnight);
  midnight.tm_hour = midnight.tm_min = midnight.tm_sec = 0;

  for (const std::string_view format :
       {"%H:%M", "%H:%M:%S", "%F", "%F %H:%M", "%F %H:%M:%S", "%FT%H:%M", "%FT%H:%M:%S"}) {
    std::tm fields = midnight;
    const char* end = strptime(text.c_str(), std::string(format).c_str(), &fields);
    if (end == nullptr || *end != '\0') continue;
    const auto date = std::chrono::year(fields.tm_year + 1900) / (fields.tm_mon + 1) / fields.tm_mday;
    if (!date.ok() || fields.tm_year < 70) return std::nullopt;
    if (format.starts_with("%H") && from_local(fields) > now) --fields.tm_mday;
    return edge == Edge::start ? from_local(fields) : start_of_next(fields, format) - policy::Duration(1);
  }
  return std::nullopt;
}

// With the words that a file would get for the same mistake.
template <typename Read>
auto read_as_in_file(const std::string& text, Read read) {
  const document::Document value{.root = {.type = document::Type::string, .text = text}};
  try {
    return read(document::Node(value));
  } catch (const document::Error& error) {
    throw std::invalid_argument(error.problem);
  }
}

}  // namespace

std::uint32_t read_whole_number(const std::string& text, std::uint32_t min) {
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < min) {
    throw std::invalid_argument("expected a whole number from " + std::to_string(min) + " to " +
                                std::to_string(UINT32_MAX) + ", but found " + quote(text));
  }
  return number;
}

std::pair<std::string, std::string> read_user_property(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos)
    throw std::invalid_argument("expected NAME=VALUE, but found " + quote(text));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

policy::Duration read_duration(const std::string& text) {
  return read_as_in_file(text, [](const document::Node& node) { return node.duration(); });
}

policy::Direction read_direction(const std::string& text) {
  return read_as_in_file(text, [](const document::Node& node) {
    return policy::choice_of<policy::Direction>(node, policy::direction_names);
  });
}

policy::Duration read_span(const std::string& text) {
  return read_as_in_file(text, [](const document::Node& node) { return node.duration(policy::Duration{1}); });
}

std::string read_control_filter(const std::string& text) {
  if (const auto problem = config::problem_of_control_filter(text)) throw std::invalid_argument(*problem);
  return text;
}

std::string read_drop_reason(const std::string& text) {
  return read_as_in_file(text, [](const document::Node& node) {
    return std::string(name_of(policy::choice_of<policy::DropReason>(node, policy::drop_reason_names)));
  });
}

std::string read_outcome(const std::string& text) {
  return read_as_in_file(text, [](const document::Node& node) {
    return std::string(
        name_of(policy::choice_of<policy::CommandOutcome>(node, policy::command_outcome_names)));
  });
}

policy::UnixTime read_past_time(const std::string& text, policy::UnixTime now) {
  return read_past_time(text, now, now);
}

policy::UnixTime read_past_time(const std::string& text, policy::UnixTime now, policy::UnixTime latest,
                                Edge edge) {
  const bool has_unit = !text.empty() && text.back() >= 'a' && text.back() <= 'z';
  if (const auto ago = document::parse_duration(text); ago && has_unit) return now - *ago;
  if (const auto local = read_local_time(text, latest, edge)) return *local;
  // A small bare number is a forgotten unit, not a moment in 1970.
  if (text.size() >= 9) {
    try {
      return policy::read_now(text);
    } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch): more forms are valid here
    }
  }
  throw std::invalid_argument(
      "expected a time such as 10m, 14:02, \"2025-06-01 14:02\" or 2025-06-01T12:02:00Z, "
      "but found " +
      quote(text));
}

}  // namespace freshgate::cli
