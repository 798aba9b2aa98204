// Runs slow work in order on a thread of its own, and reports back on the loop.
#include "proxy/net/worker.hpp"

#include <condition_variable>
#include <deque>
#include <exception>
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

  State(Loop& loop, std::size_t limit) : max_jobs(limit), waker(loop, [this] { report(); }) {}

  void serve() {
    // On Linux each thread has a priority of its own, and commands come first.
    const auto self = static_cast<id_t>(gettid());
    setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + 5);
    std::unique_lock lock(mutex);
    while (true) {
      wanted.wait(lock, [this] { return closing || finished < jobs.size(); });
      if (closing) return;
      Job& job = jobs[finished];  // a deque keeps it in place while others come and go
      lock.unlock();
      try {
        job.work();
      } catch (...) {
        job.exception = std::current_exception();
      }
      lock.lock();
      ++finished;
      waker.wake();
    }
  }

  // Jobs are destroyed here, so what they captured is released on the loop.
  void report() {
    std::unique_lock lock(mutex);
    for (std::size_t count = finished; count > 0; --count) {
      {
        const Job job = std::move(jobs.front());
        jobs.pop_front();
        --finished;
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

  std::mutex mutex;
  std::condition_variable wanted;
  std::deque<Job> jobs;  // changed by the loop alone
  std::size_t finished = 0;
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

bool Worker::submit(std::function<void()> work, std::function<void()> done) {
  if (unfinished() >= state_->max_jobs) return false;
  try {
    if (!state_->thread.joinable()) state_->thread = std::thread([state = state_.get()] { state->serve(); });
  } catch (const std::system_error&) {
    return false;
  }
  const std::lock_guard lock(state_->mutex);
  state_->jobs.push_back({std::move(work), std::move(done), nullptr});
  state_->wanted.notify_one();
  return true;
}

std::size_t Worker::unfinished() const {
  return state_->jobs.size();
}

}  // namespace freshgate::net
