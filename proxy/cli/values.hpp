// Reads the values of flags. Each throws std::invalid_argument with a sentence that says what is expected.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "policy/verdict.hpp"

namespace freshgate::cli {

std::uint32_t read_whole_number(const std::string& text, std::uint32_t min);
std::pair<std::string, std::string> read_user_property(const std::string& text);
policy::Duration read_duration(const std::string& text);
policy::Direction read_direction(const std::string& text);
std::string read_drop_reason(const std::string& text);
std::string read_outcome(const std::string& text);
// Above zero.
policy::Duration read_span(const std::string& text);
std::string read_control_filter(const std::string& text);

// "10m" ago; the last "14:02", or "2025-06-01 14:02", in local time; or anything that --now takes.
policy::UnixTime read_past_time(const std::string& text, policy::UnixTime now);

// A local time names a whole day, minute or second.
enum class Edge : std::uint8_t { start, end };
// As above, but "14:02" is the last one that starts up to `latest`.
policy::UnixTime read_past_time(const std::string& text, policy::UnixTime now, policy::UnixTime latest,
                                Edge edge = Edge::start);

}  // namespace freshgate::cli
