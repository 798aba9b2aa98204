// Reads times as publishers write them.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "policy/rule.hpp"
#include "policy/verdict.hpp"

namespace freshgate::policy {

// Numbers beyond this are read as this, so sums of times and durations cannot overflow.
inline constexpr Duration farthest_time = 100 * endless;

struct TimeReading {
  std::optional<UnixTime> time;
  // Without a time, why not. With one, a doubt worth telling if the time then causes a drop.
  std::string_view remark;
  bool unit_guessed = false;
  std::optional<UnixTime> again;  // the later reading of a local time in the hour that repeats
};

// Uses the rule's `unit`, `zone` and `date_order`. Cuts to whole milliseconds, and allocates nothing.
TimeReading read_time(std::string_view text, const TimestampRule& rule);

// The whole text as "Z", "UTC", "+01", "+0100", "+01:00" or "UTC+1".
std::optional<std::chrono::seconds> read_offset(std::string_view text);

}  // namespace freshgate::policy
