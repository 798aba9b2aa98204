// What a database is, and whether it is sound, found without changing any file.
#pragma once

#include <cstdint>
#include <string>

#include "proxy/store/sqlite.hpp"

namespace freshgate::store {

// 0 for a file that is missing or holds nothing. Throws Fault::refused for another program's database or a
// newer version, and Fault::damaged for ours with a wrong header.
int inspect_version(const std::string& path);

// For a file of version 1 or later that has had at least `commits`. Throws Fault::damaged. A large one is not
// read through: its damage shows when a record is read.
void inspect_contents(const std::string& path, std::uint64_t commits);

// Reads all of it. Throws Fault::damaged.
void check_structure(Connection& connection);

// 0 for version 1, which did not count them.
std::uint64_t commits_in(Connection& connection);

}  // namespace freshgate::store
