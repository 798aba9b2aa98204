// Learns the round trip, and tells a stall from it.
#include "core/link/keep_alive.hpp"

#include <algorithm>

#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

Duration patience_for(Duration round_trip) {
  return std::max<Duration>(std::chrono::seconds(1), 4 * round_trip);
}

}  // namespace

KeepAlive::KeepAlive(Instant now, std::uint16_t keep_alive_s, Duration opening, Duration connack,
                     bool resumed)
    : carried_at_(now),
      interval_(Duration{950} * keep_alive_s),
      round_trip_(connack),
      quickest_(connack),
      // Either wait may itself have been a stall, which must not pass for the usual round trip.
      patience_(patience_for(std::min(opening, connack))) {
  next_ping_ = now + interval_;
  if (connack <= patience_) return;
  // The next answer tells a slow link from a stall. A backlog has waited behind that CONNACK.
  ping_soon();
  doubted_ = resumed;
  if (resumed) carried_at_ = now - connack;
}

void KeepAlive::pinged(Instant now, std::uint64_t position, std::optional<SendWindow::Mark> burst) {
  unanswered_.push_back({now, now, position, burst});
  next_ping_ = now + interval_;
}

bool KeepAlive::answered(Instant now) {
  const Ping ping = oldest();
  // Two answers in a row that take as long show a slow link, so the first ping is judged by what it teaches.
  if (learned_at_ == long_ago) learn(now, ping);
  doubted_ = now >= overdue_at();
  // Pings that were stuck together count as one sample.
  if (ping.sent >= learned_at_) learn(now, ping);
  unanswered_.erase(unanswered_.begin());
  note_carried(now, now);
  if (doubted_ && !awaiting()) ping_soon();
  return !doubted_;
}

bool KeepAlive::awaits_burst() const {
  return std::ranges::any_of(unanswered_, [](const Ping& ping) { return ping.burst.has_value(); });
}

void KeepAlive::postpone(Instant moment) {
  if (moment >= overdue_at()) return;
  for (Ping& ping : unanswered_) ping.due = std::max(ping.due, moment);
}

void KeepAlive::note_carried(Instant moment, Instant now) {
  if (!stalled(now)) carried_at_ = std::max(carried_at_, moment);
}

void KeepAlive::doubt() {
  doubted_ = true;
  if (!awaiting()) ping_soon();
}

void KeepAlive::resume(Instant now) {
  for (Ping& ping : unanswered_) ping.due = now;
  doubted_ = false;
  carried_at_ = now;
}

void KeepAlive::learn(Instant now, const Ping& ping) {
  if (ping.due != ping.sent) return;
  const Duration took = now - ping.sent;
  quickest_ = std::min(quickest_, took);
  // A stall moves the estimate only a little, but a link that stays slow is learned.
  round_trip_ = learned_at_ == long_ago ? quickest_
                : took < round_trip_    ? (round_trip_ + 3 * took) / 4
                                        : (3 * round_trip_ + std::min(took, patience_)) / 4;
  patience_ = patience_for(round_trip_);
  learned_at_ = now;
}

void KeepAlive::check_invariants() const {
  require(unanswered_.size() <= max_unanswered, "unanswered pings are bounded");
  require(std::ranges::is_sorted(unanswered_, {}, &Ping::sent), "pings are answered in order");
}

}  // namespace freshgate::core
