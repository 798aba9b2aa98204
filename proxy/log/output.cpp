// A reader of stderr that stalls holds up nobody but spdlog's thread.
#include "proxy/log/output.hpp"

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <utility>

#include <poll.h>
#include <spdlog/async_logger.h>
#include <spdlog/details/thread_pool.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/log/line.hpp"

namespace freshgate::log {
namespace {

// By Format, and by Level.
constexpr std::array patterns{"%Y-%m-%dT%H:%M:%S.%eZ %-5l %v",
                              R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})"};
constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                            spdlog::level::err};

// systemd names the stream it captures in JOURNAL_STREAM, and reads a priority from a prefix on each line.
bool is_journal(int descriptor) {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status{};
  return stream != nullptr && fstat(descriptor, &status) == 0 &&
         std::to_string(status.st_dev) + ":" + std::to_string(status.st_ino) == stream;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count > 0) {
      bytes.remove_prefix(count);
    } else if (count < 0 && errno == EAGAIN) {
      pollfd writable{descriptor, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

// Signals belong to the loop, and a closed pipe must not end the process.
void block_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
}

}  // namespace

// spdlog's own sinks go through stdio, which tears lines on a non-blocking pipe and hides failures.
class Output::Sink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  Sink(Output& output, int descriptor, Format format)
      : output_(output), descriptor_(descriptor), format_(format) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    output_.on_written(format_, message.payload.size(), write_all(descriptor_, {line.data(), line.size()}));
  }
  void flush_() override {}

  Output& output_;
  int descriptor_;
  Format format_;
};

Output::Output(int descriptor)
    : thread_(std::make_shared<spdlog::details::thread_pool>(max_lines, 1, block_signals)) {
  const std::string prefix = is_journal(descriptor) ? "<%L>" : "";
  for (const Format format : {Format::text, Format::json}) {
    const auto index = static_cast<std::size_t>(format);
    loggers_[index] =
        std::make_shared<spdlog::async_logger>("", std::make_shared<Sink>(*this, descriptor, format), thread_,
                                               spdlog::async_overflow_policy::overrun_oldest);
    loggers_[index]->set_pattern(prefix + patterns[index], spdlog::pattern_time_type::utc);
    loggers_[index]->set_level(spdlog::level::debug);
  }
}

Output::~Output() {
  std::unique_lock lock(mutex_);
  drained_.wait(lock, [this] { return lines_ == 0; });
}

void Output::post(Level level, Format format, std::string_view body,
                  std::chrono::system_clock::time_point time) {
  const std::lock_guard lock(mutex_);
  if (lines_ < max_lines && bytes_ + body.size() <= max_bytes) return enqueue(level, format, body, time);
  ++lost_;
  ++unreported_;
}

bool Output::flush(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  return drained_.wait_for(lock, patience, [this] { return lines_ == 0; });
}

std::uint64_t Output::lost() {
  const std::lock_guard lock(mutex_);
  return lost_;
}

void Output::enqueue(Level level, Format format, std::string_view body,
                     std::chrono::system_clock::time_point time) {
  ++lines_;
  bytes_ += body.size();
  loggers_[static_cast<std::size_t>(format)]->log(time, {}, levels[static_cast<std::size_t>(level)], body);
}

void Output::on_written(Format format, std::size_t body_size, bool succeeded) {
  const std::lock_guard lock(mutex_);
  --lines_;
  bytes_ -= body_size;
  if (!succeeded) ++lost_;
  if (unreported_ > 0 && lines_ < max_lines / 2 && bytes_ < max_bytes / 2) {
    const std::string body =
        format_body(format, "log lines lost", Fields{{"count", std::exchange(unreported_, 0)}});
    enqueue(Level::warn, format, body, std::chrono::system_clock::now());
  }
  if (lines_ == 0) drained_.notify_all();
}

}  // namespace freshgate::log
