// The design's arithmetic of deadlines, in true time.
#include "tests/sim/ledger.hpp"

#include <algorithm>

namespace freshgate::sim {
namespace {

struct Charge {
  Duration expiry{0};
  Duration ttl{0};
};

Time deadline_of(const Entry& entry, const Arrival& arrival, const Rules& rules, Charge charge) {
  const bool excused = entry.sort == Sort::dated && entry.issued && arrival.clock_trusted;
  if (!rules.enforced() || !is_command(entry.sort)) charge = {};
  if (excused) charge.ttl = 0ms;

  Time deadline = far_future;
  const auto limit = [&](Duration lifetime) { deadline = std::min(deadline, arrival.time + lifetime); };
  if (const auto expiry_s = arrival.letter.expiry_s) {
    if (*expiry_s != 0) limit(std::chrono::seconds(*expiry_s) - charge.expiry);
    if (*expiry_s == 0 && entry.direction == Direction::to_device) limit(1ms - charge.expiry);
  }
  if (!rules.enforced()) return deadline;
  if (const auto ttl = rules.ttl_of(entry.sort)) limit(*ttl - charge.ttl);
  if (entry.sort == Sort::dated && entry.issued) limit(*entry.issued + rules.max_age - arrival.wall);
  return deadline;
}

}  // namespace

Time latest_deadline(const Entry& entry, std::span<const Rules> history) {
  Time latest = -far_future;
  for (const Arrival& arrival : entry.arrivals) {
    const Charge charge{arrival.must_charge_expiry, arrival.must_charge_ttl};
    latest = std::max(latest, deadline_of(entry, arrival, history.back(), charge));
  }
  return latest;
}

Time earliest_deadline(const Entry& entry, std::span<const Rules> history, Doubt doubt) {
  Time earliest = far_future;
  for (const Arrival& arrival : entry.arrivals) {
    for (const Rules& rules : history.subspan(arrival.rules)) {
      const Duration most = arrival.may_charge[static_cast<std::size_t>(doubt)];
      const Charge charge{most, most};
      earliest = std::min(earliest, deadline_of(entry, arrival, rules, charge));
    }
  }
  return earliest;
}

bool holds_with_least_doubt(Situations& situations, const std::function<bool(Doubt)>& holds) {
  return holds(Doubt::none) || situations.excuse(Excuse::traffic_or_backlog, holds(Doubt::traffic)) ||
         situations.excuse(Excuse::caught_up_forgotten, holds(Doubt::forgotten)) ||
         situations.excuse(Excuse::queues_may_differ, holds(Doubt::other_queue));
}

}  // namespace freshgate::sim
