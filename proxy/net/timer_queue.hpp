// Orders all timers of a loop behind one timerfd, which unlike libuv's timers counts time spent suspended.
#pragma once

#include <cstdint>

#include "proxy/net/timer.hpp"
#include "proxy/net/watcher.hpp"

namespace freshgate::net {

class TimerQueue final : private Watcher::Handler {
 public:
  explicit TimerQueue(Loop& loop);

  void schedule(Timer& timer);
  void remove(Timer& timer) { heap_.remove(timer); }
  // Timers started meanwhile wait for the next turn, so that none can starve the sockets.
  void run_due();
  // Arranges to wake for the earliest timer. A system call only when that is sooner than already arranged.
  void arm();

 private:
  // Timers that are due together run in the order in which they were started.
  struct Due {
    Millis at;
    std::uint64_t order;

    bool operator<(const Due& other) const { return at != other.at ? at < other.at : order < other.order; }
  };

  void on_ready(unsigned events) override;

  Loop& loop_;
  Watcher alarm_;
  Millis armed_for_ = Millis::max();
  std::uint64_t next_order_ = 0;
  util::TimerHeap<Timer, Due> heap_;
};

}  // namespace freshgate::net
