// Runs slow work, such as a password hash, in order on a thread of its own, and reports back on the loop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "proxy/net/loop.hpp"

namespace freshgate::net {

class Worker {
 public:
  // Jobs of the first kind pass those of the second. Each kind keeps its order.
  enum class Kind : std::uint8_t { continuing, fresh };

  // The thread starts with the first job. Name lookups never use it.
  Worker(Loop& loop, std::size_t max_jobs);
  // Waits for the job that is running and drops the rest; no `done` is called any more. Not from within one.
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // Runs `work` on the thread, then `done` on the loop. False, and runs neither, if `max_jobs` are unfinished
  // or no thread can be started. An exception from `work` is rethrown from Loop::run().
  [[nodiscard]] bool submit(std::function<void()> work, std::function<void()> done, Kind kind = Kind::fresh);

  std::size_t unfinished() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace freshgate::net
