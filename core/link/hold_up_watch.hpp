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
    if (connections_++ > 0) return;
    last_round_ = now_;
    scheduler_.touch(*this);
  }
  void on_closed() { --connections_; }

  // Before each event.
  void on_event(Instant now) {
    now_ = now;
    if (now - tolerated <= scheduler_.next()) return;
    since_ = std::min(since_, last_round_);
    all_read_at_ = now + time_to_read;
    scheduler_.touch(*this);
  }
  // The host runs timers between two rounds of reading, so no socket has been waiting for its turn since
  // before.
  void on_timers() { last_round_ = now_; }
  // What is read now may have waited since then. Usually `never`.
  Instant since() const { return since_; }

  void step(Alarm& alarm) override {
    if (since_ != never && alarm.reached(all_read_at_)) since_ = never;
    if (connections_ > 0 && beat_) alarm.set(now_ + *beat_);
  }

 private:
  static constexpr Duration tolerated{500};
  // By then every socket has had its turn.
  static constexpr Duration time_to_read{50};

  Scheduler& scheduler_;
  std::optional<Duration> beat_;
  std::size_t connections_ = 0;
  Instant now_;
  Instant last_round_ = never;
  Instant since_ = never;
  Instant all_read_at_;
};

}  // namespace freshgate::core
