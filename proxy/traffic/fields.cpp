// Tries each format on a payload.
#include "proxy/traffic/fields.hpp"

#include <memory_resource>

#include "policy/binary_items.hpp"
#include "policy/binary_scan.hpp"
#include "policy/names.hpp"
#include "policy/text.hpp"
#include "policy/value_text.hpp"
#include "util/document/reader.hpp"

namespace freshgate::traffic {
namespace {

using policy::BinaryItem;
using policy::Format;

constexpr std::size_t deepest_field = 3;
constexpr std::size_t max_fields = 32;
constexpr std::size_t longest_key = 64;

// Nothing for a key that is better not written into a policy.
std::optional<std::string> pointer_to(const std::optional<std::string>& parent, const std::string& key) {
  if (!parent || key.size() > longest_key || !policy::is_printable(key)) return std::nullopt;
  return (util::Json::json_pointer(*parent) / key).to_string();
}

void note_field(Fields& fields, Place place, std::string value) {
  if (fields.size() < max_fields) fields.emplace(std::move(place), std::move(value));
}

void add_json_fields(const util::Json& object, const std::string& path, std::size_t depth, Fields& fields) {
  for (const auto& member : object.items()) {
    const util::Json& value = member.value();
    const auto pointer = pointer_to(path, member.key());
    if (!pointer || value.is_null()) continue;
    if (value.is_primitive())
      note_field(fields, {Format::json, *pointer},
                 value.is_string() ? value.get<std::string>() : value.dump());
    if (value.is_object() && depth + 1 < deepest_field) add_json_fields(value, *pointer, depth + 1, fields);
  }
}

class BinaryWalk {
 public:
  BinaryWalk(std::string_view payload, Format format) : items_(payload, format, memory_), format_(format) {}

  // Empty unless the whole payload is one sound map.
  Fields all() {
    const auto root = items_.take(false);
    const bool sound = root && root->shape == BinaryItem::Shape::map && take_members(*root, "", 0);
    return sound && items_.rest().empty() ? fields_ : Fields();
  }

 private:
  bool take_members(const BinaryItem& container, const std::optional<std::string>& path, std::size_t depth) {
    if (depth == policy::max_binary_depth) return false;
    for (std::size_t count = 0; items_.has_more(container, count); ++count) {
      std::optional<std::string> pointer;
      if (container.shape == BinaryItem::Shape::map) {
        const auto key = items_.take(true);
        if (!key || key->value.state != policy::Value::State::found) return false;
        if (depth < deepest_field) pointer = pointer_to(path, policy::text_of(key->value));
      }
      const auto item = items_.take(true);
      if (!item) return false;
      if (item->shape != BinaryItem::Shape::scalar && !take_members(*item, pointer, depth + 1)) return false;
      if (pointer && item->value.state == policy::Value::State::found)
        note_field(fields_, {format_, *pointer}, policy::text_of(item->value));
    }
    return true;
  }

  std::pmr::monotonic_buffer_resource memory_;
  policy::BinaryItems items_;
  Format format_;
  Fields fields_;
};

}  // namespace

util::Json Place::source() const {
  util::Json source = {{format ? "field" : "user_property", path}};
  if (format && format != Format::json)
    source["format"] = policy::format_names.at(static_cast<std::size_t>(*format));
  return source;
}

std::string Place::text() const {
  return (format ? "the field " : "the user property ") + document::quote(path);
}

Fields fields_of(const Sample& sample) {
  Fields fields;
  if (!sample.whole) return fields;
  const util::Json tree = util::Json::parse(sample.payload, nullptr, false);
  if (tree.is_object()) add_json_fields(tree, "", 0, fields);
  for (const Format format : {Format::cbor, Format::msgpack}) {
    if (fields.empty()) fields = BinaryWalk(sample.payload, format).all();
  }
  for (const codec::Property& property : codec::Properties(sample.properties)) {
    if (property.id == codec::PropertyId::user_property && !property.text.empty() &&
        policy::is_printable(property.text))
      note_field(fields, {std::nullopt, std::string(property.text)}, std::string(property.value));
  }
  return fields;
}

}  // namespace freshgate::traffic
