// MQTT does not mark the end of a backlog. A broker answers in order, though, so if a ping sent with nothing
// left to acknowledge comes back ahead of any QoS 1 or 2 message, the broker had none waiting.
#include "core/session/pulse.hpp"

#include <algorithm>

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

Duration patience_for(Duration round_trip) {
  return std::max<Duration>(1s, 4 * round_trip);
}

}  // namespace

void Pulse::start(Instant now, Duration opening, Duration greeting, bool backlog) {
  *this = {};
  next_ping_ = never;
  heard_in_time_ = last_message_ = behind_since_ = now;
  round_trip_ = quickest_ = greeting;
  // Either wait may itself have been a stall, which must not pass for the usual round trip.
  patience_ = patience_for(std::min(opening, greeting));
  behind_ = backlog;
  // The backlog has waited behind that CONNACK, so the stall goes on until a ping is answered in time.
  if (backlog && greeting > patience_) heard_in_time_ = next_ping_ = now - greeting;
}

void Pulse::set_interval(Instant now, Duration interval) {
  next_ping_ = std::min(next_ping_, interval < interval_ ? now : now + interval);
  interval_ = interval;
}

void Pulse::heard(Instant now) {
  if (!stalled(now)) heard_in_time_ = now;
}

void Pulse::spoil_round(Instant now) {
  for (Ping& ping : unanswered_) ping.quiet = false;
  last_message_ = now;
}

void Pulse::fall_behind(Instant now) {
  if (!behind_) behind_since_ = now;
  behind_ = true;
  spoil_round(now);
}

bool Pulse::awaits_burst() const {
  return std::ranges::any_of(unanswered_, [](const Ping& ping) { return ping.burst.has_value(); });
}

bool Pulse::wants_ping(Alarm& alarm, bool finished, Duration settle) const {
  if (!may_ping()) return false;
  if (alarm.reached(next_ping_)) return true;
  // If the next round waited for the end of a spoilt one, short pauses in the traffic would be missed.
  const bool spoilt = unanswered_.size() == 1 && !oldest().quiet && !stalled(last_message_);
  return behind_ && finished && (!awaiting() || spoilt) && alarm.reached(last_message_ + settle);
}

void Pulse::pinged(Instant now, Ping ping, Duration settle) {
  ping.sent = now;
  // If this process was itself held up, what waits in the socket is as old as after a stall.
  ping.due = now > next_ping_ + patience_ ? next_ping_ : now;
  ping.quiet = ping.quiet && now >= last_message_ + settle;
  unanswered_.push_back(ping);
  next_ping_ = now + interval_;
}

Instant Pulse::answered(Instant now) {
  if (!awaiting()) return long_ago;
  answered_late_ = overdue(now);
  const Ping ping = oldest();
  unanswered_.erase(unanswered_.begin());
  // Pings that were stuck together count as one sample.
  if (ping.sent >= learned_at_) learn(now, ping);
  heard(now);
  if (answered_late_) {
    if (!awaiting()) next_ping_ = std::min(next_ping_, now);
    // More may have waited at the broker than fitted into the connection.
    fall_behind(now);
    return long_ago;
  }
  if (behind_ && !ping.quiet) return long_ago;
  behind_ = false;
  return ping.covers;
}

void Pulse::learn(Instant now, const Ping& ping) {
  const Duration took = now - ping.sent;
  quickest_ = std::min(quickest_, took);
  // A stall moves the estimate only a little, but a link that stays slow is learned.
  round_trip_ = learned_at_ == long_ago ? quickest_ : (3 * round_trip_ + std::min(took, patience_)) / 4;
  patience_ = patience_for(round_trip_);
  learned_at_ = now;
}

}  // namespace freshgate::core
