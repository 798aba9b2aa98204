// Counts the rows of each flow.
#include "tests/sim/fullness.hpp"

#include <algorithm>

namespace freshgate::sim {
namespace {

// A padded message, or a notice.
constexpr std::uint64_t largest_row = 500;

}  // namespace

// The last tenth is for commands.
bool Fullness::is_full(const core::Usage& usage) const {
  const core::Limits& limits = plan_.limits;
  return usage.messages + std::max<std::uint64_t>(limits.queue_messages / 10, 1) >= limits.queue_messages ||
         usage.bytes + largest_row + limits.queue_size / 10 > limits.queue_size;
}

void Fullness::on_batch_taken() {
  batch_began_ = std::exchange(batch_taken_, engine_.now());
}

// A batch does not say in which order its rows came and went, so all count as having been there together.
void Fullness::on_applied(const core::Batch& batch) {
  if (!plan_.has_tight_quotas()) return;
  for (const core::SessionRecord& record : batch.sessions) client_ids_[record.id] = record.client_id;
  for (const core::Message& message : batch.messages) {
    Level& level = levels_[{client_ids_[message.key.session], message.key.direction}];
    rows_[message.key] = {&level, message.size()};
    ++level.usage.messages;
    level.usage.bytes += message.size();
    if (is_full(level.usage)) level.full.add(batch_began_, far_future);
  }
  for (const core::MessageKey& key : batch.erased) {
    const auto row = rows_.extract(key);
    if (!row) continue;
    const auto [level, size] = row.mapped();
    --level->usage.messages;
    level->usage.bytes -= size;
    if (!is_full(level->usage)) level->full.set(false, engine_.now());
  }
}

bool Fullness::touches(const Flow& flow, Time from, Time until) const {
  const auto level = levels_.find(flow);
  return (level != levels_.end() && level->second.full.touches(from, until)) ||
         (plan_.has_tight_quotas() && unwritten_.touches(from, until));
}

void Fullness::on_drop(const core::Drop& drop) {
  if (drop.reason == core::DropReason::queue_full || drop.detail.find("queue_full: ") != std::string::npos)
    claims_.push_back({{drop.device, drop.direction}, engine_.now(), drop.topic});
}

void Fullness::audit() const {
  for (const auto& [flow, time, topic] : claims_) {
    if (touches(flow, time, time)) continue;
    engine_.fail("a drop has grounds",
                 topic + " was dropped at " + seconds_text(time) + " as queue_full, with room to spare");
  }
}

}  // namespace freshgate::sim
