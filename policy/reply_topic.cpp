// Parses and fills the topics of replies.
#include "policy/reply_topic.hpp"

#include <algorithm>
#include <charconv>
#include <span>
#include <stdexcept>

#include "policy/filter.hpp"
#include "policy/json_scan.hpp"
#include "policy/scanned_message.hpp"
#include "policy/value_text.hpp"

namespace freshgate::policy {
namespace {

bool is_wildcard_level(std::string_view level) {
  return level == "+" || spans_levels(level);
}

std::optional<std::int32_t> whole_number(std::string_view text) {
  std::int32_t number = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), number);
  return parsed.ec == std::errc{} && parsed.ptr == text.end() ? std::optional(number) : std::nullopt;
}

ReplyTopic::Part reply_placeholder(std::string_view name) {
  if (const auto number = whole_number(name); number > 0)
    return ReplyTopic::Wildcard{static_cast<std::size_t>(*number)};
  const std::string_view argument = name.substr(name.find(':') + 1);
  if (const auto level = whole_number(argument); level && name.starts_with("topic_level:"))
    return Source{.type = Source::Type::topic_level, .number = *level};
  if (auto path = parse_pointer(argument); path && name.starts_with("field:"))
    return Source{.name = std::string(argument), .path = std::move(*path)};
  throw std::invalid_argument("unknown placeholder {" + std::string(name) +
                              "}; there are {1} for what the command's first wildcard matched, "
                              "{topic_level:N} and {field:/POINTER}");
}

// The levels of `topic` that each wildcard takes, for a filter that matches it. Each `**` takes as few as it
// can, so only the latest one ever needs to take more.
std::vector<std::span<const std::string_view>> wildcard_matches(const std::vector<std::string_view>& filter,
                                                                const std::vector<std::string_view>& topic) {
  std::vector<std::size_t> starts(filter.size() + 1, topic.size());
  std::size_t after_span = 0;
  for (std::size_t step = 0, at = 0; at < topic.size();) {
    starts[step] = at;
    if (step < filter.size() && spans_levels(filter[step])) {
      after_span = ++step;
    } else if (step < filter.size() && (filter[step] == "+" || filter[step] == topic[at])) {
      starts[++step] = ++at;
    } else {
      step = after_span;
      at = ++starts[step];
      std::fill(starts.begin() + static_cast<std::ptrdiff_t>(step) + 1, starts.end(), topic.size());
    }
  }
  std::vector<std::span<const std::string_view>> matches;
  for (std::size_t step = 0; step < filter.size(); ++step) {
    if (is_wildcard_level(filter[step]))
      matches.push_back(std::span(topic).subspan(starts[step], starts[step + 1] - starts[step]));
  }
  return matches;
}

}  // namespace

std::size_t count_wildcards(std::string_view filter) {
  return static_cast<std::size_t>(std::ranges::count_if(split_levels(filter), is_wildcard_level));
}

ReplyTopic ReplyTopic::parse(std::string_view text) {
  ReplyTopic topic;
  while (!text.empty()) {
    const std::size_t end = text.find(text.starts_with('{') ? '}' : '{');
    if (!text.starts_with('{')) {
      const std::string_view literal = text.substr(0, end);
      if (literal.find_first_of("+#*}") != std::string_view::npos)
        throw std::invalid_argument("a topic with placeholders cannot also have a wildcard or a lone brace");
      topic.parts.emplace_back(std::string(literal));
      text.remove_prefix(literal.size());
    } else if (end == std::string_view::npos) {
      throw std::invalid_argument("a placeholder lacks its closing brace");
    } else {
      topic.parts.push_back(reply_placeholder(text.substr(1, end - 1)));
      text.remove_prefix(end + 1);
    }
  }
  return topic;
}

std::string ReplyTopic::filter() const {
  std::string marked;
  for (const Part& part : parts) {
    const auto* literal = std::get_if<std::string>(&part);
    marked += literal != nullptr ? *literal : "#";
  }
  std::string result;
  for (const std::string_view level : split_levels(marked))
    result.append(level.find('#') == std::string_view::npos ? level : "**") += '/';
  result.pop_back();
  return result;
}

std::optional<std::string> ReplyTopic::render(const std::vector<std::string>& filters,
                                              ScannedMessage& command) const {
  const std::string_view topic = command.message().topic;
  const auto matching =
      std::ranges::find_if(filters, [&](const std::string& each) { return filter_matches(each, topic); });
  if (matching == filters.end()) return std::nullopt;
  const auto levels = split_levels(topic);
  const auto matches = wildcard_matches(split_levels(*matching), levels);

  std::string text;
  bool skip_slash = false;
  for (const Part& part : parts) {
    if (const auto* literal = std::get_if<std::string>(&part)) {
      text.append(*literal, skip_slash && literal->starts_with('/') ? 1 : 0);
      skip_slash = false;
    } else if (const auto* source = std::get_if<Source>(&part)) {
      const Value value = command.read(*source);
      if (value.state != Value::State::found) return std::nullopt;
      text += text_of(value);
    } else if (const auto match = matches.at(std::get<Wildcard>(part).number - 1); !match.empty()) {
      text.append(match.front().begin(), match.back().end());
    } else if (text.ends_with('/')) {
      // A wildcard that matched no level leaves no empty one behind.
      text.pop_back();
    } else {
      skip_slash = text.empty();
    }
  }
  return text;
}

}  // namespace freshgate::policy
