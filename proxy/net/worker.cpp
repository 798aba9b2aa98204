// Runs slow work in order on a thread of its own, and reports back on the loop.
#include "proxy/net/worker.hpp"

#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>
#include <thread>

#include <sys/resource.h>
#include <unistd.h>

#include "proxy/net/events.hpp"

namespace freshgate::net {

struct Worker::State {
  struct Job {
    std::function<void()> work;
    std::function<void()> done;
    std::exception_ptr exception;
  };
  using Jobs = std::list<Job>;

  State(Loop& loop, std::size_t limit) : max_jobs(limit), waker(loop, [this] { report(); }) {}

  void serve() {
    // On Linux each thread has a priority of its own, and commands come first.
    const auto self = static_cast<id_t>(gettid());
    setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + 5);
    std::unique_lock lock(mutex);
    while (true) {
      wanted.wait(lock, [this] { return closing || !continuing.empty() || !fresh.empty(); });
      if (closing) return;
      Jobs& waiting = continuing.empty() ? fresh : continuing;
      Job& job = waiting.front();
      lock.unlock();
      try {
        job.work();
      } catch (...) {
        job.exception = std::current_exception();
      }
      lock.lock();
      finished.splice(finished.end(), waiting, waiting.begin());
      waker.wake();
    }
  }

  // Jobs are destroyed here, so what they captured is released on the loop.
  void report() {
    std::unique_lock lock(mutex);
    for (std::size_t count = finished.size(); count > 0; --count) {
      {
        const Job job = std::move(finished.front());
        finished.pop_front();
        --unreported;
        lock.unlock();
        if (job.exception) std::rethrow_exception(job.exception);
        job.done();
      }
      lock.lock();
    }
  }

  const std::size_t max_jobs;
  Waker waker;
  std::thread thread;
  std::size_t unreported = 0;

  std::mutex mutex;
  std::condition_variable wanted;
  Jobs continuing;
  Jobs fresh;
  Jobs finished;
  bool closing = false;
};

Worker::Worker(Loop& loop, std::size_t max_jobs) : state_(std::make_unique<State>(loop, max_jobs)) {}

Worker::~Worker() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->closing = true;
  }
  state_->wanted.notify_one();
  if (state_->thread.joinable()) state_->thread.join();
}

bool Worker::submit(std::function<void()> work, std::function<void()> done, Kind kind) {
  if (unfinished() >= state_->max_jobs) return false;
  try {
    if (!state_->thread.joinable()) state_->thread = std::thread([state = state_.get()] { state->serve(); });
  } catch (const std::system_error&) {
    return false;
  }
  const std::lock_guard lock(state_->mutex);
  ++state_->unreported;
  (kind == Kind::fresh ? state_->fresh : state_->continuing)
      .push_back({std::move(work), std::move(done), nullptr});
  state_->wanted.notify_one();
  return true;
}

std::size_t Worker::unfinished() const {
  return state_->unreported;
}

}  // namespace freshgate::net
