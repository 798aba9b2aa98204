// The text of one log line.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "proxy/log/log.hpp"

namespace freshgate::log {

inline constexpr std::size_t max_value_bytes = 1024;

// What follows the time and the level. Two lines with equal bodies are repeats.
std::string format_body(Format format, std::string_view message, std::span<const Field> fields);

}  // namespace freshgate::log
