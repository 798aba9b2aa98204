// Walks the lists and maps of a binary payload along the wanted paths.
#include "policy/binary_scan.hpp"

#include "policy/binary_items.hpp"
#include "policy/value_text.hpp"

namespace freshgate::policy {
namespace {

class BinaryScanner {
 public:
  BinaryScanner(BinaryItems& items, const SourceIndex& index, Sightings& sightings)
      : items_(items), index_(index), sightings_(sightings) {}

  // Nothing at damage. With `wanted` null, it only steps over the value.
  std::optional<Value> take_value(const SourceIndex::Node* wanted, std::size_t depth) {
    const char* const start = items_.rest().data();
    const auto item = items_.take(wanted != nullptr);
    if (!item) return std::nullopt;
    if (item->shape == BinaryItem::Shape::scalar) return item->value;
    if (depth == max_binary_depth) return std::nullopt;
    for (std::size_t count = 0; items_.has_more(*item, count); ++count) {
      const bool sound = item->shape == BinaryItem::Shape::map
                             ? take_pair(wanted, depth + 1)
                             : take_child(wanted != nullptr ? wanted->numbered(count) : nullptr, depth + 1);
      if (!sound) return std::nullopt;
    }
    const auto size = static_cast<std::size_t>(items_.rest().data() - start);
    return Value{.state = Value::State::found, .form = Value::Form::structure, .raw = {start, size}};
  }

 private:
  // A key that is a number is named by its digits.
  bool take_pair(const SourceIndex::Node* wanted, std::size_t depth) {
    static const SourceIndex::Node leaf;
    const auto key = take_value(wanted != nullptr ? &leaf : nullptr, depth);
    if (!key) return false;
    if (wanted == nullptr || key->state != Value::State::found) return take_child(nullptr, depth);
    return take_child(with_text(*key, [&](std::string_view name) { return wanted->named(name); }), depth);
  }

  bool take_child(const SourceIndex::NodeId* node, std::size_t depth) {
    if (node == nullptr) return take_value(nullptr, depth).has_value();
    const auto [sighting, is_new] = sightings_.try_emplace(*node);
    const auto value = take_value(is_new ? &index_[*node] : nullptr, depth);
    if (value && is_new) sighting->second.value = *value;
    sighting->second.repeated = !is_new;
    return value.has_value();
  }

  BinaryItems& items_;
  const SourceIndex& index_;
  Sightings& sightings_;
};

}  // namespace

Sighting scan_binary(std::string_view payload, Format format, const SourceIndex& index,
                     Sightings& sightings) {
  constexpr Sighting damaged{.value = {.state = Value::State::malformed},
                             .damage = Sighting::Damage::throughout};
  if (payload.empty()) return {};
  if (payload.size() > max_binary_bytes) return damaged;
  BinaryItems items(payload, format, *sightings.get_allocator().resource());
  const SourceIndex::Node& root = index[SourceIndex::root({.format = format})];
  const auto value = BinaryScanner(items, index, sightings).take_value(&root, 0);
  // Firmware may send its whole buffer.
  const bool ended_well = items.rest().find_first_not_of('\0') == std::string_view::npos;
  return value && ended_well ? Sighting{*value} : damaged;
}

std::vector<std::string_view> binary_elements(std::string_view list, Format format) {
  static const SourceIndex nothing_wanted;
  Sightings none;
  BinaryItems items(list, format, *std::pmr::null_memory_resource());
  const auto header = items.take(false);
  if (!header || header->shape != BinaryItem::Shape::list) return {};
  std::vector<std::string_view> elements;
  while (items.has_more(*header, elements.size())) {
    const char* const start = items.rest().data();
    if (elements.size() == max_list_elements ||
        !BinaryScanner(items, nothing_wanted, none).take_value(nullptr, 1))
      return {};
    elements.emplace_back(start, items.rest().data());
  }
  return elements;
}

}  // namespace freshgate::policy
