// Counts drops under a bounded number of rule names.
#include "proxy/admin/drop_counts.hpp"

#include "core/model/records.hpp"

namespace freshgate::admin {

void DropCounts::add(const core::Drop& drop) {
  auto row = rows_.find(drop.rule);
  if (row == rows_.end()) {
    const bool fits = rows_.size() < max_rules || drop.rule.empty();
    row = rows_.try_emplace(fits ? drop.rule : std::string(other_rules)).first;
  }
  ++(drop.observed ? row->second.observed : row->second.dropped)[static_cast<std::size_t>(drop.reason)];
  ++(drop.observed ? observed_ : dropped_);
  if (drop.reason == policy::DropReason::unknown_age && !drop.observed)
    last_unknown_age_ = {drop.time, drop.rule};
}

}  // namespace freshgate::admin
