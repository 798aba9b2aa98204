// Finds the commands and the state in traffic that no ready policy covers.
#pragma once

#include <vector>

#include "proxy/traffic/guess.hpp"

namespace freshgate::traffic {

inline constexpr std::size_t max_guessed_rules = 100;

// Looks at the tallies that have no label, and labels those that it finds a rule for. The names may repeat.
std::vector<Guess> guess_rules(std::vector<Tally>& tallies);

}  // namespace freshgate::traffic
