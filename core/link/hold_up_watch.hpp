// Notices that the process has stood still: stopped, swapped out, suspended, or busy with one long turn. What
// it then finds in its sockets may have lain there all that time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>

#include "core/runtime/scheduler.hpp"

namespace freshgate::core {

class HoldUpWatch final : public Actor {
 public:
  explicit HoldUpWatch(Scheduler& scheduler) : scheduler_(scheduler) {}

  // A hold-up shows as a timer that is late, so one shorter than this can go unseen.
  void set_beat(std::optional<Duration> beat) {
    beat_ = beat;
    scheduler_.touch(*this);
  }
  void on_opened() {
    if (connections_++ == 0) scheduler_.touch(*this);
  }
  void on_closed() { --connections_; }

  // Before each event.
  void on_event(Instant now) {
    if (now - tolerated > scheduler_.next() && now - tolerated > last_event_) {
      since_ = std::min(since_, last_event_);
      all_read_at_ = now + time_to_read;
      scheduler_.touch(*this);
    }
    last_event_ = now;
  }
  // What is read now may have waited since then. Usually `never`.
  Instant since() const { return since_; }

  void step(Alarm& alarm) override {
    if (since_ != never && alarm.reached(all_read_at_)) since_ = never;
    if (connections_ > 0 && beat_) alarm.set(last_event_ + *beat_);
  }

 private:
  static constexpr Duration tolerated{500};
  // Timers run between two rounds of reading, so by then every socket has had its turn.
  static constexpr Duration time_to_read{50};

  Scheduler& scheduler_;
  std::optional<Duration> beat_;
  std::size_t connections_ = 0;
  Instant last_event_ = never;
  Instant since_ = never;
  Instant all_read_at_;
};

}  // namespace freshgate::core
