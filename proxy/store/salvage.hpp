// Copies what can still be trusted from a damaged database into a new one.
#pragma once

#include <functional>

#include "proxy/store/database.hpp"
#include "proxy/store/store.hpp"

namespace freshgate::store {

// Reads `report.path`, which should have had `commits`, leaves it as it was, and fills in the counts. Stops
// early when `has_room` says no.
void salvage(SetAside& report, std::uint64_t commits, Database& target,
             const std::function<bool()>& has_room);

}  // namespace freshgate::store
