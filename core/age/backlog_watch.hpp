// How long a message may have waited at the broker.
#pragma once

#include <cstdint>
#include <vector>

#include "core/runtime/clock.hpp"
#include "core/runtime/scheduler.hpp"

namespace freshgate::core {

class BacklogWatch {
 public:
  explicit BacklogWatch(const SessionRecord& record)
      : caught_up_(record.caught_up), url_tag_(record.url_tag) {}
  void write_to(SessionRecord& record) const {
    record.caught_up = caught_up_;
    record.url_tag = url_tag_;
  }

  void start(Instant now, Instant connect_sent_at, std::uint64_t url_tag, bool resumed);
  // A QoS 1 or 2 message has come: the broker may have more.
  void spoil_round(Instant now);
  // The broker may be queueing, because its window is full.
  void fall_behind(Instant now);

  bool behind() const { return behind_; }
  Instant behind_since() const { return behind_since_; }
  Instant last_message() const { return last_message_; }
  // Everything that the broker had by then has been received.
  Instant caught_up() const { return caught_up_; }
  Duration bound(const Clock& clock) const;

  // `finished` says that every exchange with the broker is complete, so that a ping would be a round.
  bool wants_round(Alarm& alarm, bool finished, bool stalled, Duration settle) const;
  // Everything from the broker up to `covers` has been acknowledged.
  void pinged(Instant now, Instant covers, bool finished, Duration settle);
  void answered(Instant now, bool in_time);

 private:
  struct Round {
    Instant covers;
    bool quiet;  // every exchange was complete, and no message has come since
  };

  std::vector<Round> rounds_;
  Instant caught_up_;
  Instant last_message_;
  Instant behind_since_;
  std::uint64_t url_tag_;
  bool behind_ = false;
};

}  // namespace freshgate::core
