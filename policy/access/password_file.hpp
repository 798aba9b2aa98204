// Mosquitto's password file: a line "USER:HASH" for each user.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/access/lines.hpp"

namespace freshgate::policy {

// "$6$SALT$DIGEST" is one round of SHA-512, and "$7$ROUNDS$SALT$DIGEST" is PBKDF2 with it.
struct HashParts {
  std::optional<int> pbkdf2_rounds;
  std::string_view salt;  // both in Base64
  std::string_view digest;
};
std::optional<HashParts> split_hash(std::string_view hash);

// Empty if the line has none.
std::string_view user_of(const Line& line);

using PasswordHashes = std::map<std::string, std::string, std::less<>>;

// As in Mosquitto, a line that cannot be used lets nobody in and does not keep the others out. No warning
// repeats a line, which might be a password.
PasswordHashes read_password_file(const TextFile& file, std::vector<std::string>& warnings);

}  // namespace freshgate::policy
