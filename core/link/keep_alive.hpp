// The pings on one broker connection: when one is due, the round trip, and whether an answer is overdue.
#pragma once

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
    Instant due;                            // earlier than `sent` if this process was held up
    std::uint64_t position = 0;             // where it ends in the connection
    std::optional<SendWindow::Mark> burst;  // of the spool, which it ends
  };

  // How long the connection took to open, and the broker to answer CONNECT.
  void start(Instant now, Duration opening, Duration connack, bool resumed);
  void set_interval(Instant now, Duration interval);
  // For every packet from the broker, before it is handled.
  void heard(Instant now);

  bool stalled(Instant now) const { return answered_late_ || overdue(now); }
  Duration stall(Instant now) const { return stalled(now) ? now - heard_in_time_ : Duration{0}; }
  Duration round_trip() const { return round_trip_; }
  Duration quickest_round_trip() const { return quickest_; }

  bool awaiting() const { return !unanswered_.empty(); }
  bool awaits_burst() const;
  bool may_ping() const { return unanswered_.size() < max_unanswered; }
  bool is_due(Alarm& alarm) const { return alarm.reached(next_ping_); }
  const Ping& oldest() const { return unanswered_.front(); }
  void pinged(Instant now, std::uint64_t position, std::optional<SendWindow::Mark> burst);
  // For the oldest ping. Returns whether it was in time.
  bool answered(Instant now);

  void check_invariants() const;

 private:
  static constexpr std::size_t max_unanswered = 64;

  bool overdue(Instant now) const { return now > (awaiting() ? oldest().due : next_ping_) + patience_; }
  void learn(Instant now, const Ping& ping);

  std::vector<Ping> unanswered_;  // several, where a round trip is longer than the interval
  Instant next_ping_;
  Instant heard_in_time_;
  Instant learned_at_ = long_ago;
  Duration interval_{0};
  Duration round_trip_{0};
  Duration quickest_{0};
  Duration patience_{0};
  bool answered_late_ = false;  // what follows that answer may have been stuck as long
};

}  // namespace freshgate::core
