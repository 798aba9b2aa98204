// The pings on one broker connection, and the unseen time that they reveal: a backlog, or a stall.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/session/pace.hpp"
#include "core/session/scheduler.hpp"

namespace freshgate::core {

class Pulse {
 public:
  struct Ping {
    Instant covers;                   // everything from the broker up to then has been acknowledged
    std::uint64_t position = 0;       // where it ends in the connection
    bool quiet = false;               // every exchange was complete, and no message has come since
    std::optional<Pace::Mark> burst;  // of the spool, which it ends
    Instant sent;
    Instant due;  // earlier than `sent` if this process was held up
  };

  // How long the connection took to open, and the broker to answer CONNECT.
  void start(Instant now, Duration opening, Duration greeting, bool backlog);
  void set_interval(Instant now, Duration interval);

  // For every packet from the broker, before it is handled.
  void heard(Instant now);
  // A QoS 1 or 2 message has come: the broker may have more.
  void spoil_round(Instant now);
  // The broker may be queueing, because its window is full.
  void fall_behind(Instant now);

  bool behind() const { return behind_; }
  Instant behind_since() const { return behind_since_; }
  bool stalled(Instant now) const { return answered_late_ || overdue(now); }
  Duration stall(Instant now) const { return stalled(now) ? now - heard_in_time_ : Duration{0}; }
  Duration round_trip() const { return round_trip_; }
  Duration quickest_round_trip() const { return quickest_; }
  bool awaiting() const { return !unanswered_.empty(); }
  bool awaits_burst() const;
  bool may_ping() const { return unanswered_.size() < max_unanswered; }
  const Ping& oldest() const { return unanswered_.front(); }

  // `finished` says that every exchange with the broker is complete, so that a ping would be a round.
  bool wants_ping(Alarm& alarm, bool finished, Duration settle) const;
  void pinged(Instant now, Ping ping, Duration settle);
  // Returns the moment at which the proxy is now known to have been caught up, or long_ago.
  Instant answered(Instant now);

 private:
  static constexpr std::size_t max_unanswered = 64;

  bool overdue(Instant now) const { return now > (awaiting() ? oldest().due : next_ping_) + patience_; }
  void learn(Instant now, const Ping& ping);

  std::vector<Ping> unanswered_;  // several, where a round trip is longer than the interval
  Instant next_ping_;
  Instant heard_in_time_;
  Instant last_message_;
  Instant behind_since_;
  Instant learned_at_ = long_ago;
  Duration interval_{0};
  Duration round_trip_{0};
  Duration quickest_{0};
  Duration patience_{0};
  bool behind_ = false;
  bool answered_late_ = false;  // what follows that answer may have been stuck as long
};

}  // namespace freshgate::core
