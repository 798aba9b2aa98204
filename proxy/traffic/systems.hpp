// Recognises the systems that have a ready policy.
#pragma once

#include <vector>

#include "proxy/traffic/guess.hpp"

namespace freshgate::traffic {

inline constexpr std::string_view system_label = "system";

// Labels the tallies that belong to one with system_label, and all others with nothing.
std::vector<Guess> recognise_systems(std::vector<Tally>& tallies);

}  // namespace freshgate::traffic
