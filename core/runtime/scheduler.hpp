// Runs the machines that have something to do, and folds all their deadlines into one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/model/time.hpp"
#include "util/timer_heap.hpp"

namespace freshgate::core {

// Asks whether moments have come, and remembers the earliest that has not.
class Alarm {
 public:
  explicit Alarm(Instant now) : now_(now) {}

  bool reached(Instant moment) {
    if (moment <= now_) return true;
    set(moment);
    return false;
  }
  void set(Instant moment) { next_ = std::min(next_, moment); }
  Instant next() const { return next_; }
  // This step names every moment that matters, so the timers of earlier steps need not fire.
  void replace_earlier() { replaces_earlier_ = true; }
  bool replaces_earlier() const { return replaces_earlier_; }

 private:
  Instant now_;
  Instant next_ = never;
  bool replaces_earlier_ = false;
};

// Something that may be discarded from inside its own callback.
class Part : public util::TimerHook {
 public:
  virtual ~Part() = default;

  // Lets go of the world at once; the memory stays until the current event is over.
  virtual void on_retired() {}

 private:
  friend class Scheduler;

  bool ready_ = false;
  bool retired_ = false;
};

class Actor : public Part {
 public:
  // Does whatever is due. An early or repeated call is harmless.
  virtual void step(Alarm& alarm) = 0;

 private:
  friend class Scheduler;

  Instant not_before_ = long_ago;  // a timer that is set earlier is outdated
};

class Scheduler {
 public:
  // The actor takes a step before the current event is over.
  void touch(Actor& actor);
  void touch_due(Instant now);
  void retire(std::unique_ptr<Part> part);
  void run(Instant now);
  Instant next() const { return timers_.empty() ? never : timers_.earliest().deadline; }

 private:
  void correct_first_timer();

  util::TimerHeap<Actor, Instant> timers_;
  std::vector<Actor*> ready_;
  std::vector<std::unique_ptr<Part>> retired_;
};

}  // namespace freshgate::core
