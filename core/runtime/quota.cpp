// The reserves within each quota.
#include "core/runtime/quota.hpp"

#include <algorithm>

namespace freshgate::core {
namespace {

// A flow this short may use the part of the store that is kept back, so that full ones cannot block it.
constexpr std::uint64_t short_flow = 16;
constexpr std::uint64_t fits_the_reserve = 1U << 20U;
constexpr Duration measurement_holds = std::chrono::seconds(2);

// A tenth is kept for commands.
std::uint64_t share(std::uint64_t quota, bool all) {
  return all || quota < 2 ? quota : quota - std::max<std::uint64_t>(quota / 10, 1);
}

}  // namespace

std::uint64_t Quota::max_login_bytes() const {
  return std::min<std::uint64_t>(settings_.limits.store_size / 4, 32U << 20U);
}

bool Quota::has_room(const Usage& flow, std::uint64_t size, Claim claim) const {
  if (disk_full()) return false;
  const Limits& limits = settings_.limits;
  const bool whole_store = claim != Claim::ordinary || flow.messages < short_flow;
  if (stored_bytes_ + login_bytes_ + size > share(limits.store_size, whole_store)) return false;
  // A will may be the one that passes the quota, or a full spool would leave its device "online".
  if (claim == Claim::will) return flow.messages <= limits.queue_messages && flow.bytes <= limits.queue_size;
  const bool all = claim == Claim::command || !settings_.policy->has_commands();
  return flow.messages == 0 || (flow.messages < share(limits.queue_messages, all) &&
                                flow.bytes + size <= share(limits.queue_size, all));
}

bool Quota::could_have_room(const Usage& flow, std::uint64_t kept_bytes, std::uint64_t size,
                            Claim claim) const {
  const Limits& limits = settings_.limits;
  const bool all = claim != Claim::ordinary || !settings_.policy->has_commands();
  return stored_bytes_ + login_bytes_ - flow.bytes + kept_bytes + size <= limits.store_size &&
         kept_bytes + size <= share(limits.queue_size, all);
}

bool Quota::may_overdraw(std::uint64_t size, Claim claim) const {
  const std::uint64_t limit = std::max<std::uint64_t>(settings_.limits.store_size / 20, 2U << 20U);
  return overdrawn_bytes_ + size <= share(limit, claim != Claim::ordinary);
}

Quota::DiskRoom Quota::disk_room_for(std::uint64_t size, Instant now) const {
  if (size <= fits_the_reserve) return DiskRoom::enough;
  if (now - disk_measured_at_ > measurement_holds) return DiskRoom::unknown;
  // It is written to the log, and then to the file. The batch before it may hold another as large.
  return 4 * size <= disk_room_ ? DiskRoom::enough : DiskRoom::too_little;
}

void Quota::set_disk_room(std::uint64_t bytes, Instant now) {
  disk_room_ = bytes;
  disk_measured_at_ = now;
}

}  // namespace freshgate::core
