// Tests a message against conditions.
#pragma once

#include <cstdint>
#include <vector>

#include "policy/rule.hpp"
#include "policy/scanned_message.hpp"

namespace freshgate::policy {

// A value that is repeated or sits in a damaged payload is unclear: its receiver may read it either way.
enum class Holds : std::uint8_t { no, unclear, yes };

Holds all_hold(const std::vector<Condition>& conditions, ScannedMessage& message);

}  // namespace freshgate::policy
