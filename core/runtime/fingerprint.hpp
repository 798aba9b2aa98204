// A short stand-in for some texts (FNV-1a). Fingerprints are stored, so the function must never change.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "util/hash.hpp"

namespace freshgate::core {

// Never 0, which callers use for "none".
constexpr std::uint64_t fingerprint(std::uint64_t seed, std::initializer_list<std::string_view> texts) {
  util::Hash64 hash;
  hash.mix(seed);
  for (const std::string_view text : texts) hash.add(text).mix(text.size() + 256);
  return hash.value() == 0 ? 1 : hash.value();
}

}  // namespace freshgate::core
