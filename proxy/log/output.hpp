// Hands lines to spdlog, which stamps them and writes them to a file descriptor from a thread of its own.
#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string_view>

#include "proxy/log/log.hpp"

namespace spdlog {
class logger;
namespace details {
class thread_pool;
}  // namespace details
}  // namespace spdlog

namespace freshgate::log {

class Output {
 public:
  explicit Output(int descriptor);
  ~Output();  // waits until everything queued is written

  // Never waits: a line for which the queue has no room is lost, and a later line says so.
  void post(Level level, Format format, std::string_view body, std::chrono::system_clock::time_point time);
  // False if lines are still waiting after `patience`.
  bool flush(std::chrono::milliseconds patience);
  std::uint64_t lost();

 private:
  class Sink;

  // spdlog allocates its whole queue at once, at 400 bytes a line. This holds a burst of the rate limit.
  static constexpr std::size_t max_lines = 1024;
  static constexpr std::size_t max_bytes = std::size_t{1} << 20;

  void enqueue(Level level, Format format, std::string_view body, std::chrono::system_clock::time_point time);
  void on_written(Format format, std::size_t body_size, bool succeeded);

  std::mutex mutex_;  // guards the counts, and is never held during a write
  std::condition_variable drained_;
  std::size_t lines_ = 0;
  std::size_t bytes_ = 0;
  std::uint64_t lost_ = 0;
  std::uint64_t unreported_ = 0;

  std::array<std::shared_ptr<spdlog::logger>, 2> loggers_;  // by Format
  std::shared_ptr<spdlog::details::thread_pool> thread_;
};

}  // namespace freshgate::log
