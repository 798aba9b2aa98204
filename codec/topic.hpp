// Topic names and filters.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace freshgate::codec {

// Walks the levels of a topic name or filter. "a/" has two, the second empty.
class Levels {
 public:
  explicit Levels(std::string_view topic) : rest_(topic) {}

  std::optional<std::string_view> next() {
    if (done_) return std::nullopt;
    const std::size_t slash = rest_.find('/');
    const std::string_view level = rest_.substr(0, slash);
    done_ = slash == std::string_view::npos;
    if (!done_) rest_.remove_prefix(slash + 1);
    return level;
  }

 private:
  std::string_view rest_;
  bool done_ = false;
};

// Well-formed UTF-8 without U+0000, as every MQTT string must be.
bool is_valid_string(std::string_view text);
bool is_valid_topic_name(std::string_view topic);
bool is_valid_topic_filter(std::string_view filter);

// Over 201 levels, which Mosquitto refuses too. In a tree of topics, each level costs a node and a call.
bool is_too_deep(std::string_view topic);

// A leading wildcard does not match a topic that begins with '$'.
bool topic_matches(std::string_view filter, std::string_view topic);

// For "$share/GROUP/FILTER" and "$queue/FILTER", the FILTER.
std::optional<std::string_view> shared_filter(std::string_view filter);

}  // namespace freshgate::codec
