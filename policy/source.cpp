// Words a source for people.
#include "policy/source.hpp"

#include <algorithm>

#include "policy/binary_scan.hpp"
#include "policy/names.hpp"
#include "util/document/reader.hpp"

namespace freshgate::policy {
std::string describe(const Source& source) {
  std::string text(source_names.at(static_cast<std::size_t>(source.type)));
  std::replace(text.begin(), text.end(), '_', ' ');
  if (source.type == Source::Type::correlation_data) return text;
  if (source.type == Source::Type::topic_level) return text + " " + std::to_string(source.number);
  if (source.type == Source::Type::protobuf_field) return text + " " + source.name;
  if (source.type == Source::Type::field && source.path.empty()) return "the payload";
  return text + " " + document::quote(source.name);
}

std::string describe_damage(const Source& source) {
  if (source.format == Format::json) return "the payload is malformed";
  return "the payload is not " + std::string(format_names.at(static_cast<std::size_t>(source.format))) +
         " of at most " + document::format_size(max_binary_bytes) + " and " +
         std::to_string(max_binary_depth) + " levels";
}

}  // namespace freshgate::policy
