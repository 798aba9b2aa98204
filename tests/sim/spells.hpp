// Stretches of true time in which something was so: a link was down, a broker kept messages back.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "tests/sim/engine.hpp"

namespace freshgate::sim {

class Spells {
 public:
  // In the order of their beginnings.
  void add(Time from, Time until) {
    if (spells_.empty() || spells_.back().until < from) spells_.push_back({from, until});
    spells_.back().until = std::max(spells_.back().until, until);
  }
  // For one whose end is not known beforehand.
  void set(bool holds, Time now) {
    if (holds) add(now, far_future);
    if (!holds && !spells_.empty()) spells_.back().until = std::min(spells_.back().until, now);
  }

  Duration within(Time from, Time until) const {
    Duration sum{0};
    for (const Spell& spell : spells_)
      sum += std::max(std::min(spell.until, until) - std::max(spell.from, from), 0ms);
    return sum;
  }
  bool touches(Time from, Time until) const { return first_to_outlast(from) <= until; }
  // The beginning of the earliest that ends at `time` or later.
  Time first_to_outlast(Time time) const {
    const auto found = std::ranges::lower_bound(spells_, time, {}, &Spell::until);
    return found == spells_.end() ? far_future : found->from;
  }

 private:
  struct Spell {
    Time from;
    Time until;
  };
  std::vector<Spell> spells_;
};

// When the chain of spells began that reaches up to `time`, with no gap longer than `gap`.
inline Time start_of_chain(std::span<const Spells* const> all, Time time, Duration gap) {
  for (Time later = far_future; time < later;) {
    later = time;
    for (const Spells* spells : all) time = std::min(time, spells->first_to_outlast(later - gap));
  }
  return time;
}

}  // namespace freshgate::sim
