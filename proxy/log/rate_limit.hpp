// Decides which lines are printed, and counts the rest. It has no clock of its own.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/log/log.hpp"

namespace freshgate::log {

class RateLimit {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // A burst, and after it one line in each interval.
  struct Allowance {
    int burst;
    std::chrono::milliseconds interval;
  };
  static constexpr Allowance per_message{1000, std::chrono::milliseconds(50)};
  static constexpr Allowance per_identical_line{20, std::chrono::seconds(1)};
  static constexpr std::size_t max_messages = 256;  // any more share one allowance

  struct Summary {
    Level level;
    std::string message;
    std::uint64_t count;
  };

  bool admit(Level level, std::string_view message, std::string_view body, Time now);

  std::vector<Summary> take_summaries();

 private:
  struct Bucket {
    bool take(const Allowance& allowance, Time now);
    Time full_at = Time::min();
  };
  struct MessageEntry {
    Bucket bucket;
    Level level = Level::debug;
    std::uint64_t suppressed = 0;
  };
  struct LineEntry {
    std::size_t hash = 0;
    Bucket bucket;
  };

  MessageEntry& entry_for(std::string_view message);

  std::map<std::string, MessageEntry, std::less<>> messages_;
  std::array<LineEntry, 256> lines_;  // a collision forgets the older line, which only prints more
};

}  // namespace freshgate::log
