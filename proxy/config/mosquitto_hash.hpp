// The hashes in Mosquitto's password file. Too slow for the loop.
#pragma once

#include <string>
#include <string_view>

namespace freshgate::config {

// In the $7$ form. Empty if the system has no randomness or no SHA-512 to give.
std::string make_mosquitto_hash(std::string_view password);
bool matches_mosquitto_hash(std::string_view password, std::string_view hash);

}  // namespace freshgate::config
