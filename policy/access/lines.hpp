// The lines of a file in one of Mosquitto's formats.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "util/document/error.hpp"

namespace freshgate::policy {

// A file's content in UTF-8, and its name for messages.
struct TextFile {
  std::string name;
  std::string text;
};

struct Line {
  document::Place place;
  std::string_view text;  // within the file's, without blanks at its ends
};

// Leaves out empty lines and comments, which begin with #.
std::vector<Line> lines_of(const TextFile& file);
std::vector<Line> lines_of(TextFile&&) = delete;

// Removes the first word, and the blanks after it, from `text`.
std::string_view take_word(std::string_view& text);

}  // namespace freshgate::policy
