// The process's one logger.
#include "proxy/log/log.hpp"

#include <cstdlib>

#include <unistd.h>

#include "proxy/log/logger.hpp"

namespace freshgate::log {
namespace {

// Never destroyed: other threads may log during exit, and its own may be stuck on a stalled stderr.
Logger& logger() {
  static Logger* const instance = [] {
    std::atexit(flush);
    return new Logger(STDERR_FILENO);
  }();
  return *instance;
}

}  // namespace

void configure(Level level, Format format) {
  logger().configure(level, format);
}

void write(Level level, std::string_view message, std::span<const Field> fields) {
  logger().write(level, message, fields);
}

void flush() {
  logger().flush(std::chrono::seconds(2));
}

Counts counts() {
  return logger().counts();
}

}  // namespace freshgate::log
