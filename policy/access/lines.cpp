// Splits text into lines, and lines into words.
#include "policy/access/lines.hpp"

#include "util/document/text.hpp"
#include "util/text.hpp"

namespace freshgate::policy {

std::vector<Line> lines_of(const TextFile& file) {
  std::vector<Line> lines;
  const std::string_view text = file.text;
  int number = 0;
  for (std::size_t start = 0, end = 0; start < text.size(); start = ++end) {
    while (end < text.size() && !document::ends_line(text, end)) ++end;
    ++number;
    const std::string_view line = util::trimmed(text.substr(start, end - start));
    if (!line.empty() && !line.starts_with('#')) lines.push_back({{file.name, number}, line});
  }
  return lines;
}

std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find_first_of(" \t"));
  text = util::trimmed(text.substr(word.size()));
  return word;
}

}  // namespace freshgate::policy
