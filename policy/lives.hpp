// How short the lives of a policy's commands are, and so how often the way to the broker must be probed.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "policy/policy.hpp"

namespace freshgate::policy {

inline constexpr Duration min_probe_interval = std::chrono::seconds(1);

// Of the commands whose age only the gateway can bound. A timestamp vouches for its command by itself.
inline std::optional<Duration> shortest_undated_life(const Policy& policy, bool clock_trusted) {
  std::optional<Duration> shortest;
  for (const Rule& rule : policy.rules()) {
    const bool dated = clock_trusted && rule.timestamp && rule.timestamp->missing == Action::drop;
    if (rule.kind != Kind::command || rule.unknown_age == Action::deliver || dated) continue;
    for (const std::optional<Duration>& life : {rule.ttl, rule.sent_expiry}) {
      if (life) shortest = std::min(*life, shortest.value_or(*life));
    }
  }
  return shortest;
}

// What is taken off a command's life. Some silence is the price of not pinging without pause, but nothing is
// excused of one that outlasts the life.
inline Duration charged_silence(Duration silence, Duration life) {
  const Duration excused = silence < life ? life / 3 + std::chrono::seconds(1) : Duration::zero();
  return std::max(silence - excused, Duration::zero());
}

// Even a `setting` must leave a fresh command most of its life.
inline std::optional<Duration> probe_interval(std::optional<Duration> life, std::optional<Duration> setting) {
  if (!life) return setting;
  if (setting) return std::min(*setting, std::max(*life / 2, min_probe_interval));
  return std::clamp<Duration>(*life * 2 / 5, min_probe_interval, std::chrono::seconds(30));
}

}  // namespace freshgate::policy
