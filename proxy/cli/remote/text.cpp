// Escapes, rounds and aligns.
#include "proxy/cli/remote/text.hpp"

#include <algorithm>
#include <cstdio>
#include <ctime>

#include "proxy/cli/remote/json.hpp"
#include "util/document/units.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::cli {
namespace {

// One long topic pushes only its own row out of line.
constexpr std::size_t widest_column = 48;
constexpr std::size_t payload_characters = 60;

std::size_t characters_in(std::string_view text) {
  return std::ranges::count_if(text,
                               [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; });
}

}  // namespace

std::string printable(std::string_view text) {
  // JSON's escapes, but for the quotes and backslashes, which do a terminal no harm.
  std::string shown;
  while (!text.empty()) {
    const std::size_t end = std::min(text.size(), text.find_first_of("\"\\"));
    document::append_escaped(shown, text.substr(0, end));
    shown += text.substr(end, 1);
    text.remove_prefix(std::min(text.size(), end + 1));
  }
  return shown;
}

std::string span_text(std::int64_t milliseconds) {
  const std::int64_t size = std::abs(milliseconds);
  const std::int64_t step = size < 1000         ? 1
                            : size < 10'000     ? 100
                            : size < 3'600'000  ? 1000
                            : size < 86'400'000 ? 60'000
                                                : 3'600'000;
  return document::format_duration(std::chrono::milliseconds(milliseconds / step * step));
}

std::string size_text(std::int64_t bytes) {
  if (bytes < 1024) return std::to_string(bytes) + " B";
  double size = static_cast<double>(bytes) / 1024;
  std::string_view prefixes = "KMGT";
  for (; size >= 1024 && prefixes.size() > 1; prefixes.remove_prefix(1)) size /= 1024;
  char text[32];
  std::snprintf(text, sizeof text, "%.1f %ciB", size, prefixes.front());
  return text;
}

std::string local_time_text(std::int64_t unix_ms) {
  const std::time_t seconds = unix_ms / 1000;
  std::tm fields{};
  char text[40];
  if (localtime_r(&seconds, &fields) == nullptr) return std::to_string(unix_ms);
  return {text, std::strftime(text, sizeof text, "%F %T", &fields)};
}

std::string payload_text(const Json& payload) {
  const std::string preview = payload["preview"].text();
  const std::string_view shown = document::utf8_prefix(preview, payload_characters);
  const bool cut = payload["cut"].flag() || shown.size() < preview.size();
  return (payload["encoding"].text() == "hex" ? "0x" : "") + std::string(shown) +
         (cut ? "... (" + size_text(payload["size"].number()) + ")" : "");
}

std::string count_text(std::int64_t count, std::string_view noun) {
  return std::to_string(count) + ' ' + std::string(noun) + (count == 1 ? "" : "s");
}

void Table::add(const std::vector<std::string>& cells) {
  std::vector<std::string>& row = rows_.emplace_back();
  widths_.resize(std::max(widths_.size(), cells.size()));
  for (std::size_t column = 0; column < cells.size(); ++column) {
    row.push_back(cells[column].empty() ? "-" : printable(cells[column]));
    if (const std::size_t width = characters_in(row.back()); width <= widest_column) {
      widths_[column] = std::max(widths_[column], width);
    }
  }
}

std::string Table::take() {
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      text += row[column];
      if (column + 1 == row.size()) break;
      text.append(2 + widths_[column] - std::min(widths_[column], characters_in(row[column])), ' ');
    }
    text += '\n';
  }
  rows_.clear();
  return text;
}

}  // namespace freshgate::cli
