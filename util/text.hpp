// Small operations on text that every folder needs.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace freshgate::util {

// Without the spaces and ASCII control characters at both ends.
constexpr std::string_view trimmed(std::string_view text) {
  const auto is_padding = [](char byte) { return static_cast<unsigned char>(byte) <= ' '; };
  while (!text.empty() && is_padding(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_padding(text.back())) text.remove_suffix(1);
  return text;
}

constexpr std::optional<std::string_view> unless_empty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

// Of ASCII letters only, whatever the locale.
inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

enum class Letters : std::uint8_t { upper, lower };

// Two digits for each byte of a text or an array.
template <typename Bytes = std::string_view>
std::string to_hex(const Bytes& bytes, Letters letters = Letters::upper) {
  const std::string_view digits = letters == Letters::upper ? "0123456789ABCDEF" : "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {digits[byte >> 4U], digits[byte & 0xFU]};
  return text;
}

// Nothing unless the whole text is pairs of digits.
inline std::optional<std::string> from_hex(std::string_view digits) {
  std::string bytes;
  for (; digits.size() >= 2; digits.remove_prefix(2)) {
    unsigned byte = 0;
    const char* const first = &digits.front();
    if (std::from_chars(first, first + 2, byte, 16).ptr != first + 2) return std::nullopt;
    bytes += static_cast<char>(byte);
  }
  return digits.empty() ? std::optional(bytes) : std::nullopt;
}

}  // namespace freshgate::util
