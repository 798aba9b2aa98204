// Salted, slow password hashes, as "pbkdf2-sha256$ROUNDS$SALT$HASH" in hexadecimal. Too slow for the loop.
#pragma once

#include <string>
#include <string_view>

namespace freshgate::app {

// Empty if the system has no randomness or no SHA-256 to give.
std::string hash_password(std::string_view password);
// Also takes the hashes of Mosquitto's password file.
bool verify_password(std::string_view password, std::string_view hash);

}  // namespace freshgate::app
