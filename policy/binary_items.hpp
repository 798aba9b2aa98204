// Reads CBOR or MessagePack an item at a time. A list or map is only its header: what it holds follows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <string_view>

#include "policy/source.hpp"

namespace freshgate::policy {

struct BinaryItem {
  enum class Shape : std::uint8_t { scalar, list, map };

  Shape shape = Shape::scalar;
  Value value;                      // of a scalar; a time is RFC 3339 text
  std::optional<std::size_t> size;  // elements or pairs; without one, they run to an end mark
};

class BinaryItems {
 public:
  // Text that is not in the payload, such as a negative number's, is put in `memory`.
  BinaryItems(std::string_view payload, Format format, std::pmr::memory_resource& memory)
      : rest_(payload), format_(format), memory_(&memory) {}

  // Nothing at damage. Only a scalar that is wanted gets its text.
  std::optional<BinaryItem> take(bool wanted);
  // Is there an element or pair after the first `count`? If not, takes any end mark.
  bool has_more(const BinaryItem& container, std::size_t count);
  std::string_view rest() const { return rest_; }

 private:
  std::optional<std::uint64_t> take_tags();
  std::optional<BinaryItem> take_chunks(bool wanted);
  bool take_byte(unsigned char byte);
  Value kept(std::string_view text);

  std::string_view rest_;
  Format format_;
  std::pmr::memory_resource* memory_;
};

}  // namespace freshgate::policy
