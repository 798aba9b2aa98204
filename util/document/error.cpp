// The wording of an error's place.
#include "util/document/error.hpp"

namespace freshgate::document {

std::string describe(const Place& place, const std::string& problem) {
  std::string text = place.file;
  if (place.line > 0) text += (text.empty() ? "line " : ":") + std::to_string(place.line);
  if (!text.empty()) text += ": ";
  if (!place.path.empty()) text += place.path + ": ";
  return text + problem;
}

Error::Error(Place where, std::string what_is_wrong, std::vector<std::string> valid)
    : std::runtime_error(describe(where, what_is_wrong)),
      place(std::move(where)),
      problem(std::move(what_is_wrong)),
      valid_names(std::move(valid)) {}

}  // namespace freshgate::document
