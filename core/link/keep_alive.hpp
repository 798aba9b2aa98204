// The pings on one broker connection: when one is due, the round trip, and whether an answer is overdue.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/link/send_window.hpp"
#include "core/runtime/scheduler.hpp"

namespace freshgate::core {

class KeepAlive {
 public:
  struct Ping {
    Instant sent;
    Instant due;                            // later than `sent` if it has had to wait behind an upload
    std::uint64_t position = 0;             // where it ends in the connection
    std::optional<SendWindow::Mark> burst;  // of the spool, which it ends
  };

  // How long the connection took to open, and the broker to answer CONNECT.
  KeepAlive(Instant now, std::uint16_t keep_alive_s, Duration opening, Duration connack, bool resumed);

  Duration interval() const { return interval_; }
  bool is_due(Alarm& alarm) const { return alarm.reached(next_ping_); }
  void ping_soon() { next_ping_ = long_ago; }
  bool may_ping() const { return unanswered_.size() < max_unanswered; }
  void pinged(Instant now, std::uint64_t position, std::optional<SendWindow::Mark> burst);
  // For the oldest ping. Returns whether it was in time.
  bool answered(Instant now);
  bool awaiting() const { return !unanswered_.empty(); }
  bool awaits_burst() const;
  const Ping& oldest() const { return unanswered_.front(); }
  Instant overdue_at() const { return awaiting() ? oldest().due + patience_ + Duration{1} : never; }
  // An upload was still moving at that moment, so no ping behind it was late yet.
  void postpone(Instant moment);

  // A stall lasts from when the connection was last known to carry, until a ping is answered in time.
  bool stalled(Instant now) const { return doubted_ || now >= overdue_at(); }
  Instant carried_at() const { return carried_at_; }
  void note_carried(Instant moment, Instant now);
  void doubt();
  // An upload has shown that the stall is over, though the pings still wait behind it.
  void resume(Instant now);

  // A CONNACK also takes the time of a login, so other connections know better at first.
  void expect_round_trip(Duration usual) { round_trip_ = std::min(round_trip_, usual); }
  Duration round_trip() const { return round_trip_; }
  Duration quickest_round_trip() const { return quickest_; }
  Duration patience() const { return patience_; }

  void check_invariants() const;

 private:
  static constexpr std::size_t max_unanswered = 64;

  void learn(Instant now, const Ping& ping);

  std::vector<Ping> unanswered_;  // several, where a round trip is longer than the time between two
  Instant next_ping_;
  Instant carried_at_;
  Instant learned_at_ = long_ago;
  Duration interval_;
  Duration round_trip_;
  Duration quickest_;
  Duration patience_;
  bool doubted_ = false;  // what follows a late answer may have been stuck as long
};

}  // namespace freshgate::core
