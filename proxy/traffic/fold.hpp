// Folds topics that differ only in the name of a thing into one filter, such as plant/+/set.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/traffic/tally.hpp"

namespace freshgate::traffic {

inline constexpr std::size_t max_levels = 16;

// Only tallies with the same direction and label are folded together. The result is in the order of filters.
std::vector<Tally> folded(std::vector<Tally> tallies);

// May a + stand for this level? Not for one that says what a message is, such as "set".
bool is_foldable(std::string_view level, std::size_t position);

// Bit N of `wildcards` puts a + in place of level N.
void append_filter(std::string& text, std::span<const std::string_view> levels, std::uint32_t wildcards);
// The start of a key that tells tallies apart. The filter follows it.
void start_key(std::string& key, Direction direction, std::string_view label);

}  // namespace freshgate::traffic
