// Escaping and formatting for notices and explanations.
#include "policy/text.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "util/document/utf8.hpp"
#include "util/text.hpp"

namespace freshgate::policy {
namespace {

struct Character {
  std::string_view bytes;
  bool printable = false;
};

// Brokers may close the connection over a control character or a non-character (MQTT 5, 1.5.4).
Character take_character(std::string_view& text) {
  const std::size_t size = document::utf8_length(text);
  const std::string_view bytes = text.substr(0, std::max<std::size_t>(size, 1));
  text.remove_prefix(bytes.size());
  char32_t code = static_cast<unsigned char>(bytes.front()) & (size > 1 ? 0x7FU >> size : 0xFFU);
  for (const char c : bytes.substr(1)) code = (code << 6) | (c & 0x3FU);
  const bool non_character = (code >= 0xFDD0 && code <= 0xFDEF) || (code & 0xFFFE) == 0xFFFE;
  return {bytes, size > 0 && !document::is_control(code) && !non_character};
}

}  // namespace

void append_percent_escaped(std::string& out, std::string_view text, std::string_view also) {
  while (!text.empty()) {
    const Character character = take_character(text);
    if (character.printable && also.find(character.bytes) == std::string_view::npos) {
      out += character.bytes;
      continue;
    }
    for (const char& c : character.bytes) out += '%' + util::to_hex({&c, 1});
  }
}

bool is_printable(std::string_view text) {
  while (!text.empty()) {
    if (text.front() >= ' ' && text.front() <= '~') {
      text.remove_prefix(1);
    } else if (!take_character(text).printable) {
      return false;
    }
  }
  return true;
}

std::string time_text(UnixTime time) {
  using namespace std::chrono;
  if (time < sys_days{year{0} / 1 / 1}) return "a time before the year 0";
  if (time >= sys_days{year{10000} / 1 / 1}) return "a time after the year 9999";
  const auto midnight = floor<days>(time);
  const year_month_day date{midnight};
  const auto ms = static_cast<int>((time - midnight).count());
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%04d-%02u-%02uT%02d:%02d:%02d.%03dZ",
                static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                static_cast<unsigned>(date.day()), ms / 3'600'000, ms / 60'000 % 60, ms / 1000 % 60,
                ms % 1000);
  return text.data();
}

}  // namespace freshgate::policy
