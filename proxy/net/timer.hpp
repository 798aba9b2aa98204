// One-shot timers on the boot-time clock. Starting and stopping one allocates nothing.
#pragma once

#include <functional>

#include "proxy/net/loop.hpp"
#include "util/timer_heap.hpp"

namespace freshgate::net {

// Never fires early, nor from within start(). The callback may restart or destroy its timer.
class Timer : public util::TimerHook {
 public:
  Timer(Loop& loop, std::function<void()> callback) : loop_(loop), callback_(std::move(callback)) {}
  ~Timer() { stop(); }
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  void start(Millis delay);
  // `deadline` is a time of Loop::now().
  void start_at(Millis deadline);
  // Only ever moves the timer earlier. The cheapest way to follow a deadline that changes with every message:
  // let it fire early, and start it again then.
  void start_no_later_than(Millis deadline) {
    if (!active() || deadline < deadline_) start_at(deadline);
  }
  void stop();

  bool active() const { return is_scheduled(); }
  Millis deadline() const { return deadline_; }

 private:
  friend class TimerQueue;

  Loop& loop_;
  std::function<void()> callback_;
  Millis deadline_{};
};

}  // namespace freshgate::net
