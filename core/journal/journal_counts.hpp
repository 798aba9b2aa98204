// What has become of commands since the gateway started, and how long that took.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "core/model/time.hpp"
#include "policy/command_outcome.hpp"

namespace freshgate::core {

struct Histogram {
  static constexpr std::array<std::int64_t, 13> bounds_ms{
      5, 25, 100, 250, 500, 1000, 2500, 5000, 10'000, 30'000, 300'000, 3'600'000, 86'400'000};

  void add(Duration span) {
    ++buckets[std::ranges::lower_bound(bounds_ms, span.count()) - bounds_ms.begin()];
    sum += span;
  }

  std::array<std::uint64_t, bounds_ms.size() + 1> buckets{};  // up to each bound from the last, then the rest
  Duration sum{0};
};

struct JournalCounts {
  // Rules come and go with reloads. Those beyond this many share one name, so that labels stay bounded.
  static constexpr std::size_t max_rules = 200;
  static constexpr std::string_view other_rules = "(other)";
  using ByOutcome = std::array<std::uint64_t, policy::command_outcome_count>;

  ByOutcome& of(std::string_view rule) {
    if (const auto found = by_rule.find(rule); found != by_rule.end()) return found->second;
    return by_rule[std::string(by_rule.size() < max_rules ? rule : other_rules)];
  }

  std::map<std::string, ByOutcome, std::less<>> by_rule;
  Histogram delivery;  // from its arrival here
  Histogram reply;     // from when it was written to the device
  std::size_t awaiting_reply = 0;
};

}  // namespace freshgate::core
