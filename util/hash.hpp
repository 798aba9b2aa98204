// Hashes that are the same in every build. Their values are stored, so the functions must never change.
// They guard against accidents only: anyone can make two inputs collide.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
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

// Eight bytes at a time, for what every message passes through.
inline std::uint64_t hash_words(std::uint64_t seed, std::string_view bytes) {
  static_assert(std::endian::native == std::endian::little);
  std::uint64_t sum = seed + bytes.size();
  const auto take = [&](std::size_t size) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), size);
    sum = std::rotl((sum ^ word) * 0x9E3779B97F4A7C15U, 29);
    bytes.remove_prefix(size);
  };
  while (bytes.size() >= sizeof sum) take(sizeof sum);
  if (!bytes.empty()) take(bytes.size());
  return sum;
}

}  // namespace freshgate::util
