// Decides which lines go to the output: by level, and by the rate limit.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>

#include "proxy/log/log.hpp"
#include "proxy/log/output.hpp"
#include "proxy/log/rate_limit.hpp"

namespace spdlog::details {
class periodic_worker;
}  // namespace spdlog::details

namespace freshgate::log {

class Logger {
 public:
  explicit Logger(int descriptor);
  ~Logger();  // waits until everything queued is written

  void configure(Level level, Format format);
  void write(Level level, std::string_view message, std::span<const Field> fields);
  // False if lines are still waiting after `patience`.
  bool flush(std::chrono::milliseconds patience);
  Counts counts();

 private:
  bool admit(Level level, std::string_view message, std::string_view body);
  void post_summaries();

  std::atomic<Level> level_ = Level::info;
  std::atomic<Format> format_ = Format::text;
  Output output_;

  std::mutex mutex_;  // guards all below
  RateLimit rate_limit_;
  std::uint64_t suppressed_ = 0;
  std::unique_ptr<spdlog::details::periodic_worker> summariser_;  // from the first suppressed line on
};

}  // namespace freshgate::log
