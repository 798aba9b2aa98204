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

void KeepAlive::start(Instant now, Duration opening, Duration connack, bool resumed) {
  *this = {};
  next_ping_ = never;
  heard_in_time_ = now;
  round_trip_ = quickest_ = connack;
  // Either wait may itself have been a stall, which must not pass for the usual round trip.
  patience_ = patience_for(std::min(opening, connack));
  // The backlog has waited behind that CONNACK, so the stall goes on until a ping is answered in time.
  if (resumed && connack > patience_) heard_in_time_ = next_ping_ = now - connack;
}

void KeepAlive::set_interval(Instant now, Duration interval) {
  next_ping_ = std::min(next_ping_, interval < interval_ ? now : now + interval);
  interval_ = interval;
}

void KeepAlive::heard(Instant now) {
  if (!stalled(now)) heard_in_time_ = now;
}

bool KeepAlive::awaits_burst() const {
  return std::ranges::any_of(unanswered_, [](const Ping& ping) { return ping.burst.has_value(); });
}

void KeepAlive::pinged(Instant now, std::uint64_t position, std::optional<SendWindow::Mark> burst) {
  // If this process was itself held up, what waits in the socket is as old as after a stall.
  unanswered_.push_back({now, now > next_ping_ + patience_ ? next_ping_ : now, position, burst});
  next_ping_ = now + interval_;
}

bool KeepAlive::answered(Instant now) {
  answered_late_ = overdue(now);
  const Ping ping = oldest();
  unanswered_.erase(unanswered_.begin());
  // Pings that were stuck together count as one sample.
  if (ping.sent >= learned_at_) learn(now, ping);
  heard(now);
  if (answered_late_ && !awaiting()) next_ping_ = std::min(next_ping_, now);
  return !answered_late_;
}

void KeepAlive::learn(Instant now, const Ping& ping) {
  const Duration took = now - ping.sent;
  quickest_ = std::min(quickest_, took);
  // A stall moves the estimate only a little, but a link that stays slow is learned.
  round_trip_ = learned_at_ == long_ago ? quickest_ : (3 * round_trip_ + std::min(took, patience_)) / 4;
  patience_ = patience_for(round_trip_);
  learned_at_ = now;
}

void KeepAlive::check_invariants() const {
  require(unanswered_.size() <= max_unanswered, "unanswered pings are bounded");
  require(std::ranges::is_sorted(unanswered_, {}, &Ping::sent), "pings are answered in order");
}

}  // namespace freshgate::core
