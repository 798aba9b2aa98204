// Writes guesses as a policy that people can edit.
#pragma once

#include <string>
#include <vector>

#include "proxy/traffic/guess.hpp"

namespace freshgate::traffic {

std::string policy_text(const std::vector<Guess>& guesses, const std::vector<util::Json>& tests);

// That each guess does what it is meant to, and that the others are left alone.
std::vector<util::Json> tests_for(const std::vector<Guess>& guesses, const std::vector<Tally>& others);

}  // namespace freshgate::traffic
