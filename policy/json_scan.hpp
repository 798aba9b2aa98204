// Finds values in a JSON payload without building a tree.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "policy/source_index.hpp"

namespace freshgate::policy {

inline constexpr std::size_t max_pointer_steps = 64;

// Nothing if this is not an RFC 6901 pointer of at most max_pointer_steps.
std::optional<std::vector<PointerStep>> parse_pointer(std::string_view pointer);

// One pass, which notes what it meets below `root`, and returns the root's own sighting. A null is missing.
// Off the wanted paths only strings and the nesting depth are checked, so one path never spoils another.
Sighting scan_json(std::string_view payload, const SourceIndex& index, const SourceIndex::Node& root,
                   Sightings& sightings);

// The text of each element. None if this is not a sound array of at most max_list_elements.
std::vector<std::string_view> json_elements(std::string_view array);

// The value of the empty pointer. The payload need not be JSON for this.
Value read_whole_payload(std::string_view payload);

}  // namespace freshgate::policy
