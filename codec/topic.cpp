// Checks and matches strings, topic names and filters.
#include "codec/topic.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "codec/types.hpp"

namespace freshgate::codec {
namespace {

constexpr std::uint64_t every_byte = 0x0101010101010101;
constexpr std::uint64_t high_bits = every_byte * 0x80;

// Among ASCII bytes, subtracting 1 from each sets a high bit only if one of them was 0.
template <char... refused>
bool is_plain_ascii(std::uint64_t word) {
  return ((word | ... | ((word ^ (every_byte * refused)) - every_byte)) & high_bits) == 0;
}

// The length of the well-formed sequence of two to four bytes that begins `text`, or 0.
std::size_t sequence_length(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text[0]);
  if (lead < 0xC0 || lead > 0xF4) return 0;
  const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (length > text.size()) return 0;
  std::uint32_t point = lead & (0x7FU >> length);
  for (std::size_t index = 1; index < length; ++index) {
    const auto byte = static_cast<std::uint8_t>(text[index]);
    if ((byte & 0xC0) != 0x80) return 0;
    point = point << 6 | (byte & 0x3FU);
  }
  const std::uint32_t smallest = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
  return point >= smallest && point <= 0x10FFFF && !surrogate ? length : 0;
}

template <char... refused>
bool is_utf8_without(std::string_view text) {
  if (text.size() > max_string_size) return false;
  while (!text.empty()) {
    std::uint64_t word = 0;
    if (text.size() >= sizeof word) {
      std::memcpy(&word, text.data(), sizeof word);
      if (is_plain_ascii<refused...>(word)) {
        text.remove_prefix(sizeof word);
        continue;
      }
    }
    const char first = text.front();
    if (((first == refused) || ...)) return false;
    const std::size_t length = static_cast<std::uint8_t>(first) < 0x80 ? 1 : sequence_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

}  // namespace

bool is_valid_string(std::string_view text) {
  return is_utf8_without<'\0'>(text);
}

bool is_valid_topic_name(std::string_view topic) {
  return !topic.empty() && is_utf8_without<'\0', '+', '#'>(topic);
}

bool is_valid_topic_filter(std::string_view filter) {
  if (filter.empty() || !is_valid_string(filter)) return false;
  Levels levels(filter);
  while (const auto level = levels.next()) {
    if (level == "#") return !levels.next();
    if (level != "+" && level->find_first_of("+#") != std::string_view::npos) return false;
  }
  return true;
}

bool is_too_deep(std::string_view topic) {
  constexpr std::ptrdiff_t max_separators = 200;
  return topic.size() > max_separators && std::ranges::count(topic, '/') > max_separators;
}

bool topic_matches(std::string_view filter, std::string_view topic) {
  if (topic.starts_with('$') && (filter.starts_with('+') || filter.starts_with('#'))) return false;
  Levels names(topic);
  Levels patterns(filter);
  while (const auto pattern = patterns.next()) {
    if (pattern == "#") return true;
    const auto name = names.next();
    if (!name || (pattern != "+" && pattern != name)) return false;
  }
  return !names.next();
}

std::optional<std::string_view> shared_filter(std::string_view filter) {
  constexpr std::string_view queue = "$queue/";
  constexpr std::string_view share = "$share/";
  if (filter.starts_with(queue)) {
    filter.remove_prefix(queue.size());
  } else if (filter.starts_with(share)) {
    filter.remove_prefix(share.size());
    const std::size_t group_end = filter.find_first_of("/+#");
    if (group_end == 0 || group_end == std::string_view::npos || filter[group_end] != '/')
      return std::nullopt;
    filter.remove_prefix(group_end + 1);
  } else {
    return std::nullopt;
  }
  if (filter.empty()) return std::nullopt;
  return filter;
}

}  // namespace freshgate::codec
