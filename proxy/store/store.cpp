// The store's thread: what it does next, and how its results reach the loop.
#include "proxy/store/store.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "proxy/store/disk.hpp"

namespace freshgate::store {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
constexpr Clock::time_point no_time = Clock::time_point::max();

constexpr Clock::duration first_retry = 20ms;
constexpr Clock::duration slowest_retry = 1s;
constexpr Clock::duration poll_while_full = 250ms;
// A queue that is still draining will free the pages that shrinking would move.
constexpr Clock::duration settle_before_shrinking = 1s;

}  // namespace

class Store::Thread {
 public:
  Thread(const Options& options, std::function<void()> wake)
      : disk_(options),
        wake_(std::move(wake)),
        size_(disk_.size()),
        drop_history_(options.drop_history),
        journal_history_(options.journal_history) {
    // So that a caller who collects at once never takes a full disk for one with room.
    reported_ = disk_.condition();
    if (reported_.full()) events_.condition = reported_;
    thread_ = std::thread([this] { run(); });
  }

  ~Thread() {
    hand_over([&] { stopping_ = true; });
    thread_.join();
  }

  void submit(core::Batch batch) {
    if (std::exchange(batch_out_, true)) throw Error(Fault::logic, "a second batch was submitted");
    hand_over([&] { submitted_ = std::move(batch); });
  }

  bool read(ReadJob job) {
    if (jobs_out_ >= max_read_jobs) return false;
    ++jobs_out_;
    hand_over([&] { jobs_.push_back({std::move(job)}); });
    return true;
  }

  // The store's thread touches neither of these.
  core::Snapshot take_snapshot() { return disk_.take_snapshot(); }
  const std::optional<SetAside>& set_aside() const { return disk_.set_aside(); }

  void set_drop_history(std::uint64_t rows) { drop_history_ = rows; }
  void set_journal_history(std::uint64_t stories) { journal_history_ = stories; }
  std::uint64_t size() const { return size_; }

  Events collect() {
    std::unique_lock lock(mutex_);
    Events events = std::exchange(events_, {});
    const std::vector<Job> finished = std::exchange(finished_, {});
    lock.unlock();
    if (events.outcome) batch_out_ = false;
    jobs_out_ -= finished.size();
    for (const Job& job : finished) {
      if (job.calls.done) job.calls.done(job.failure);
    }
    return events;
  }

 private:
  struct Job {
    ReadJob calls;
    std::optional<std::string> failure;
  };

  template <typename Change>
  void hand_over(const Change& change) {
    {
      const std::lock_guard lock(mutex_);
      change();
    }
    work_waiting_.notify_one();
  }

  template <typename Change>
  void hand_back(const Change& change) {
    {
      const std::lock_guard lock(mutex_);
      change();
    }
    wake_();
  }

  // A turn is at most one batch, one read job and one step of upkeep, so that none starves the others.
  void run() {
    if (reported_.full()) wake_();
    guarded([&] { after_disk_work(); });
    for (bool stopping = false; !stopping;) {
      std::optional<Job> job;
      stopping = wait_for_work(job);
      disk_.set_drop_history(drop_history_);
      disk_.set_journal_history(journal_history_);
      if (batch_ && (stopping || Clock::now() >= retry_at_)) guarded([&] { try_batch(); });
      if (job) run_job(std::move(*job));
      if (!stopping && !batch_) guarded([&] { keep_up(); });
    }
  }

  // Returns whether to stop.
  bool wait_for_work(std::optional<Job>& job) {
    const Clock::time_point deadline = fatal_   ? no_time
                                       : batch_ ? retry_at_
                                                : std::min(review_at_, shrink_at_);
    const auto has_work = [&] { return stopping_ || submitted_ || !jobs_.empty(); };
    std::unique_lock lock(mutex_);
    if (deadline == no_time) {
      work_waiting_.wait(lock, has_work);
    } else {
      work_waiting_.wait_until(lock, deadline, has_work);
    }
    if (submitted_) {
      batch_ = std::exchange(submitted_, std::nullopt);
      retry_at_ = {};
      retry_delay_ = first_retry;
    }
    if (!stopping_ && !jobs_.empty()) {
      job = std::move(jobs_.front());
      jobs_.pop_front();
    }
    return stopping_;
  }

  void try_batch() {
    std::optional<core::BatchResult> outcome = disk_.try_apply(*batch_);
    const bool committed = outcome.has_value();
    // Before the loop hears of it: a large payload that is still here passes for one that costs no memory.
    if (committed) batch_.reset();
    after_disk_work(std::move(outcome));
    if (committed) return;
    retry_at_ = Clock::now() + retry_delay_;
    retry_delay_ = std::min(retry_delay_ * 2, slowest_retry);
  }

  void run_job(Job job) {
    try {
      if (!fatal_) job.calls.work(disk_.database());
    } catch (const Error& error) {
      job.failure = error.what();
      if (error.fault() == Fault::damaged) give_up(error);
    } catch (const std::exception& error) {
      job.failure = error.what();
    }
    if (fatal_) job.failure = fatal_;
    hand_back([&] { finished_.push_back(std::move(job)); });
  }

  void keep_up() {
    const Clock::time_point now = Clock::now();
    if (now >= review_at_) {
      disk_.review();
    } else if (now >= shrink_at_) {
      if (!disk_.shrink()) shrink_at_ = no_time;
    } else {
      return;
    }
    after_disk_work();
  }

  // Plans the upkeep, and tells the loop what is new.
  void after_disk_work(std::optional<core::BatchResult> outcome = std::nullopt) {
    const Clock::time_point now = Clock::now();
    review_at_ = disk_.condition().full() ? now + poll_while_full : no_time;
    const std::int64_t spare = disk_.spare_bytes();
    if (spare > most_spare_) shrink_at_ = now + settle_before_shrinking;
    most_spare_ = spare == 0 ? 0 : std::max(most_spare_, spare);
    size_ = disk_.size();

    const bool changed = disk_.condition() != reported_;
    if (!changed && !outcome) return;
    reported_ = disk_.condition();
    hand_back([&] {
      if (changed) events_.condition = reported_;
      if (outcome) events_.outcome = std::move(outcome);
    });
  }

  template <typename Step>
  void guarded(const Step& step) {
    try {
      if (!fatal_) step();
    } catch (const Error& error) {
      give_up(error);
    } catch (const std::exception& error) {
      give_up(Error(Fault::logic, error.what()));
    }
  }

  void give_up(const Error& error) {
    fatal_ = disk_.give_up(error);
    hand_back([&] { events_.fatal = fatal_; });
  }

  // The store thread's own.
  Disk disk_;
  std::optional<core::Batch> batch_;
  Clock::time_point retry_at_;
  Clock::duration retry_delay_{};
  Clock::time_point review_at_ = no_time;
  Clock::time_point shrink_at_ = no_time;
  std::int64_t most_spare_ = 0;
  Condition reported_;
  std::optional<std::string> fatal_;

  const std::function<void()> wake_;
  std::atomic<std::uint64_t> size_;
  std::atomic<std::uint64_t> drop_history_;
  std::atomic<std::uint64_t> journal_history_;

  // The loop's own.
  bool batch_out_ = false;
  std::size_t jobs_out_ = 0;

  // Shared, under the mutex.
  std::mutex mutex_;
  std::condition_variable work_waiting_;
  bool stopping_ = false;
  std::optional<core::Batch> submitted_;
  std::deque<Job> jobs_;
  std::vector<Job> finished_;
  Events events_;

  std::thread thread_;
};

Store::Store(const Options& options, std::function<void()> wake)
    : thread_(std::make_unique<Thread>(options, std::move(wake))) {}

Store::~Store() = default;

core::Snapshot Store::take_snapshot() {
  return thread_->take_snapshot();
}

const std::optional<SetAside>& Store::set_aside() const {
  return thread_->set_aside();
}

void Store::submit(core::Batch batch) {
  thread_->submit(std::move(batch));
}

bool Store::read(ReadJob job) {
  return thread_->read(std::move(job));
}

Events Store::collect() {
  return thread_->collect();
}

void Store::set_drop_history(std::uint64_t rows) {
  thread_->set_drop_history(rows);
}

void Store::set_journal_history(std::uint64_t stories) {
  thread_->set_journal_history(stories);
}

std::uint64_t Store::size_on_disk() const {
  return thread_->size();
}

}  // namespace freshgate::store
