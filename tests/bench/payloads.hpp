// The load generator's messages: JSON with a number, the moment of sending, and a timestamp.
#pragma once

#include <array>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>
#include <utility>

#include "proxy/net/system.hpp"

namespace freshgate::bench {

// Dashes are overwritten. The time comes last, so that a gateway has to read everything.
inline constexpr std::string_view blank =
    R"({"id":"----------","sent":"-------------------","action":"open","gate":"north-12",)"
    R"("issuedAt":"-------------------.---Z"})";
static_assert(blank.size() == 120);
struct Field {
  std::size_t start;
  std::size_t size;
  std::size_t end() const { return start + size; }
};
inline constexpr Field id_field{blank.find("--"), 10};
inline constexpr Field sent_field{blank.find("--", id_field.start + id_field.size), 19};
inline constexpr Field date_field{blank.find("--", sent_field.start + sent_field.size), 19};
inline constexpr Field millis_field{date_field.start + date_field.size + 1, 3};

class Payloads {
 public:
  std::string_view make(std::uint64_t id) {
    const std::int64_t wall_ms = net::wall_now().count();
    if (const std::time_t second = wall_ms / 1000; std::exchange(second_, second) != second) {
      std::tm parts{};
      std::array<char, date_field.size + 1> date{};
      std::strftime(date.data(), date.size(), "%FT%T", gmtime_r(&second, &parts));
      text_.replace(date_field.start, date_field.size, date.data());
    }
    put(millis_field, wall_ms % 1000);
    put(id_field, id);
    put(sent_field, std::chrono::steady_clock::now().time_since_epoch().count());
    return text_;
  }

  static bool intact(std::string_view payload) {
    const auto fixed = [](std::string_view text) {
      return text.substr(sent_field.end(), date_field.start - sent_field.end());
    };
    return payload.size() == blank.size() && fixed(payload) == fixed(blank);
  }

  static std::uint64_t get(std::string_view payload, Field field) {
    std::uint64_t number = 0;
    std::from_chars(&payload[field.start], &payload[field.end()], number);
    return number;
  }

 private:
  void put(Field field, std::uint64_t number) {
    for (std::size_t at = field.end(); at > field.start; number /= 10)
      text_[--at] = static_cast<char>('0' + number % 10);
  }

  std::string text_{blank};
  std::time_t second_ = 0;
};

}  // namespace freshgate::bench
