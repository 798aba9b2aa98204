// Finds values in a CBOR or MessagePack payload without building a tree.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "policy/source_index.hpp"

namespace freshgate::policy {

// A payload past either counts as malformed.
inline constexpr std::size_t max_binary_bytes = std::size_t{1} << 20;
inline constexpr std::size_t max_binary_depth = 64;

// One pass, which notes what it meets below the format's root, and returns the root's own sighting. Damage
// anywhere spoils it all, since a wrong length shifts whatever follows. Values may point into the memory of
// `sightings`, which must be of the kind that is freed as a whole.
Sighting scan_binary(std::string_view payload, Format format, const SourceIndex& index, Sightings& sightings);

// The bytes of each element. None if this is not a sound list of at most max_list_elements.
std::vector<std::string_view> binary_elements(std::string_view list, Format format);

}  // namespace freshgate::policy
