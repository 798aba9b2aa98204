// FNV-1a, which is the same in every build. Its values are stored, so the function must never change.
// It guards against accidents only: anyone can make two inputs collide.
#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>

namespace freshgate::util {

template <typename Word>
  requires std::same_as<Word, std::uint32_t> || std::same_as<Word, std::uint64_t>
class Fnv1a {
 public:
  constexpr Fnv1a() = default;
  constexpr explicit Fnv1a(Word seed) : value_(offset_basis ^ seed) {}

  // One round, for a byte or a wider number.
  constexpr Fnv1a& mix(Word word) {
    value_ = (value_ ^ word) * prime;
    return *this;
  }
  constexpr Fnv1a& add(std::string_view bytes) {
    for (const char byte : bytes) mix(static_cast<std::uint8_t>(byte));
    return *this;
  }
  constexpr Word value() const { return value_; }

 private:
  static constexpr bool is_wide = sizeof(Word) == 8;
  static constexpr auto offset_basis = static_cast<Word>(is_wide ? 0xCBF29CE484222325 : 0x811C9DC5);
  static constexpr auto prime = static_cast<Word>(is_wide ? 0x100000001B3 : 0x1000193);

  Word value_ = offset_basis;
};

using Hash32 = Fnv1a<std::uint32_t>;
using Hash64 = Fnv1a<std::uint64_t>;

}  // namespace freshgate::util
