// Values and tables for a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace freshgate::cli {

class Json;

// With visible escapes in place of whatever could move the cursor or is not UTF-8.
std::string printable(std::string_view text);

// Rounded to what a person cares about: "350ms", "4.2s", "12m5s", "3d4h".
std::string span_text(std::int64_t milliseconds);
std::string size_text(std::int64_t bytes);
std::string local_time_text(std::int64_t unix_ms);
// The start of a payload as the API gives it.
std::string payload_text(const Json& payload);
// "1 rule", "2 rules".
std::string count_text(std::int64_t count, std::string_view noun);

// Cells are made printable, and an empty one is shown as "-".
class Table {
 public:
  void add(const std::vector<std::string>& cells);
  // The rows added since the last call, aligned. Columns never shrink, so later rows stay under earlier ones.
  std::string take();

 private:
  std::vector<std::vector<std::string>> rows_;
  std::vector<std::size_t> widths_;
};

}  // namespace freshgate::cli
