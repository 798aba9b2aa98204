// The tables, their version, and the way from each version to the next.
#pragma once

#include <cstdint>

#include "proxy/store/sqlite.hpp"

namespace freshgate::store {

inline constexpr std::int64_t application_id = 0x46524754;  // "FRGT"
inline constexpr std::int64_t backup_id = 0x46524742;       // "FRGB", until a start takes it over
inline constexpr int schema_version = 2;

// From any earlier version, of which an empty file is 0. In one transaction, so that a crash or a full disk
// leaves the old version whole.
void migrate(Connection& connection);

}  // namespace freshgate::store
