// Callers only format and queue.
#include "proxy/log/logger.hpp"

#include <spdlog/common.h>
#include <spdlog/details/periodic_worker.h>

#include "proxy/log/line.hpp"

namespace freshgate::log {

Logger::Logger(int descriptor) : output_(descriptor) {}

Logger::~Logger() {
  summariser_.reset();
  post_summaries();
}

void Logger::configure(Level level, Format format) {
  level_ = level;
  format_ = format;
}

void Logger::write(Level level, std::string_view message, std::span<const Field> fields) {
  if (level < level_.load(std::memory_order_relaxed)) return;
  const Format format = format_;
  const std::string body = format_body(format, message, fields);
  // Whoever switches debugging on wants every line of it.
  if (level == Level::debug || admit(level, message, body))
    output_.post(level, format, body, std::chrono::system_clock::now());
}

bool Logger::flush(std::chrono::milliseconds patience) {
  post_summaries();
  return output_.flush(patience);
}

Counts Logger::counts() {
  const std::lock_guard lock(mutex_);
  return {.suppressed = suppressed_, .lost = output_.lost()};
}

bool Logger::admit(Level level, std::string_view message, std::string_view body) {
  constexpr std::chrono::seconds summary_interval{5};
  const std::lock_guard lock(mutex_);
  if (rate_limit_.admit(level, message, body, std::chrono::steady_clock::now())) return true;
  if (suppressed_++ == 0) {
    summariser_ =
        std::make_unique<spdlog::details::periodic_worker>([this] { post_summaries(); }, summary_interval);
  }
  return false;
}

void Logger::post_summaries() {
  const Format format = format_;
  const std::lock_guard lock(mutex_);
  for (const RateLimit::Summary& summary : rate_limit_.take_summaries()) {
    const std::string body = format_body(format, "similar lines suppressed",
                                         Fields{{"like", summary.message}, {"count", summary.count}});
    output_.post(summary.level, format, body, std::chrono::system_clock::now());
  }
}

}  // namespace freshgate::log
