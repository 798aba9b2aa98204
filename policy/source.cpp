// Words a source for people.
#include "policy/source.hpp"

#include <algorithm>

#include "policy/names.hpp"
#include "util/document/reader.hpp"

namespace freshgate::policy {
std::string describe(const Source& source) {
  std::string text(source_names.at(static_cast<std::size_t>(source.type)));
  std::replace(text.begin(), text.end(), '_', ' ');
  if (source.type == Source::Type::correlation_data) return text;
  if (source.type == Source::Type::field && source.path.empty()) return "the payload";
  const bool numbered =
      source.type == Source::Type::topic_level || source.type == Source::Type::protobuf_field;
  return text + " " + (numbered ? std::to_string(source.number) : document::quote(source.name));
}

}  // namespace freshgate::policy
