// A short stand-in for some texts (FNV-1a). Fingerprints are stored, so the function must never change.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace freshgate::core {

// Never 0, which callers use for "none".
constexpr std::uint64_t fingerprint(std::uint64_t seed, std::initializer_list<std::string_view> texts) {
  constexpr std::uint64_t prime = 0x100000001B3;
  std::uint64_t hash = (0xCBF29CE484222325 ^ seed) * prime;
  for (const std::string_view text : texts) {
    for (const char byte : text) hash = (hash ^ static_cast<std::uint8_t>(byte)) * prime;
    hash = (hash ^ (text.size() + 256)) * prime;
  }
  return hash == 0 ? 1 : hash;
}

}  // namespace freshgate::core
