// One-shot timers, and the queue that runs them.
#include "proxy/net/timer.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include <sys/timerfd.h>
#include <unistd.h>

#include "proxy/net/timer_queue.hpp"

namespace freshgate::net {

void Timer::start(Millis delay) {
  const Millis now = loop_.now();
  start_at(now + std::min(delay, Millis::max() - now));
}

void Timer::start_at(Millis deadline) {
  deadline_ = deadline;
  loop_.timers().schedule(*this);
}

void Timer::stop() {
  if (active()) loop_.timers().remove(*this);
}

TimerQueue::TimerQueue(Loop& loop) : loop_(loop) {
  const int fd = timerfd_create(CLOCK_BOOTTIME, TFD_NONBLOCK | TFD_CLOEXEC);
  if (const int error = fd < 0 ? errno : alarm_.open(loop, fd, *this)) {
    throw std::system_error(error, std::generic_category(), "cannot create a timer");
  }
  alarm_.watch(Watcher::readable);
}

void TimerQueue::schedule(Timer& timer) {
  // A deadline in the past counts as now, and so queues behind the timers that are already due.
  heap_.schedule(timer, {std::max(timer.deadline_, loop_.now()), next_order_++});
}

void TimerQueue::run_due() {
  const std::uint64_t first_new = next_order_;
  while (!heap_.empty()) {
    const Due due = heap_.earliest().deadline;
    if (due.at > loop_.now() || due.order >= first_new) return;
    Timer& timer = *heap_.earliest().owner;
    remove(timer);
    const auto callback = timer.callback_;  // it may destroy its timer
    callback();
  }
}

void TimerQueue::arm() {
  if (heap_.empty() || heap_.earliest().deadline.at >= armed_for_) return;
  const Millis now = boot_now();
  const Millis wait = std::min<Millis>(heap_.earliest().deadline.at - now, std::chrono::hours(24));
  if (wait <= Millis::zero()) return loop_.turn_again();
  itimerspec setting{};
  setting.it_value.tv_sec = static_cast<time_t>(wait.count() / 1000);
  setting.it_value.tv_nsec = static_cast<long>(wait.count() % 1000) * 1'000'000;
  timerfd_settime(alarm_.fd(), 0, &setting, nullptr);
  armed_for_ = now + wait;
}

// Only ends the poll. Timers run after the reads, so that an answer which is already here beats its timeout.
void TimerQueue::on_ready(unsigned /*events*/) {
  std::uint64_t expirations = 0;
  if (read(alarm_.fd(), &expirations, sizeof expirations) > 0) armed_for_ = Millis::max();
}

}  // namespace freshgate::net
