// Durations and sizes as people write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace freshgate::document {

inline constexpr std::chrono::milliseconds max_duration = std::chrono::hours(24 * 365 * 100);
inline constexpr std::uint64_t max_size = std::uint64_t{1} << 50;

// "30" (seconds), "1.5s", "500ms", "1h30m", "7d". Never negative, and never rounded down to nothing.
std::optional<std::chrono::milliseconds> parse_duration(std::string_view text);
// "4096" (bytes), "64MiB", "1.5 GB". "64M" could mean either, and is refused.
std::optional<std::uint64_t> parse_size(std::string_view text);

// Exact: "1h30m", "1.5s", "250ms", "-2s"; "64MiB", "1000B".
std::string format_duration(std::chrono::milliseconds duration);
std::string format_size(std::uint64_t bytes);

}  // namespace freshgate::document
