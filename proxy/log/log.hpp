// Structured log lines on stderr: log::info("device connected", {{"client_id", id}, {"clean", true}});
// Any thread may call these, and none of them waits for stderr. Values may be a peer's raw bytes.
#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace freshgate::log {

enum class Level : std::uint8_t { debug, info, warn, error };
enum class Format : std::uint8_t { text, json };

// Borrows its text. An empty optional leaves the field out.
struct Value {
  enum class Type : std::uint8_t { absent, text, flag, integer, natural, real };

  Value(std::string_view value) : type(Type::text), text(value) {}
  Value(const std::string& value) : type(Type::text), text(value) {}
  Value(const char* value) : type(Type::text), text(value == nullptr ? "" : value) {}
  Value(bool value) : type(Type::flag), natural(value ? 1 : 0) {}
  Value(double value) : type(Type::real), real(value) {}
  template <std::signed_integral T>
  Value(T value) : type(Type::integer), integer(value) {}
  template <std::unsigned_integral T>
  Value(T value) : type(Type::natural), natural(value) {}
  // Whole milliseconds: end the key in _ms.
  template <typename Rep, typename Period>
  Value(std::chrono::duration<Rep, Period> value)
      : Value(std::chrono::duration_cast<std::chrono::milliseconds>(value).count()) {}
  template <typename T>
  Value(const std::optional<T>& value) {
    if (value) *this = Value(*value);
  }

  Type type = Type::absent;
  std::string_view text;
  std::int64_t integer = 0;
  std::uint64_t natural = 0;
  double real = 0;
};

struct Field {
  std::string_view key;
  Value value;
};

using Fields = std::initializer_list<Field>;

void configure(Level level, Format format);

// Keep `message` constant and put what varies in the fields: lines are rate-limited by their message.
void write(Level level, std::string_view message, std::span<const Field> fields);

inline void debug(std::string_view message, Fields fields = {}) {
  write(Level::debug, message, fields);
}
inline void info(std::string_view message, Fields fields = {}) {
  write(Level::info, message, fields);
}
inline void warn(std::string_view message, Fields fields = {}) {
  write(Level::warn, message, fields);
}
inline void error(std::string_view message, Fields fields = {}) {
  write(Level::error, message, fields);
}

// Waits up to two seconds for stderr to take what is queued. Also runs at exit.
void flush();

struct Counts {
  std::uint64_t suppressed = 0;  // held back by the rate limit
  std::uint64_t lost = 0;        // stderr was too slow, or closed
};
Counts counts();

}  // namespace freshgate::log
