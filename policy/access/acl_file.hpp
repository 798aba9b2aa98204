// Mosquitto's ACL file: `user`, `topic` and `pattern` lines.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "policy/access/lines.hpp"

namespace freshgate::policy {

enum class Right : std::uint8_t { deny, read, write, read_write };

struct AclEntry {
  Right right = Right::deny;
  std::string filter;
};
// Those that deny come first.
using AclEntries = std::vector<AclEntry>;

struct Acl {
  std::map<std::string, AclEntries, std::less<>> of_user;  // the empty name has the anonymous clients'
  AclEntries patterns;                                     // for everyone, with %u and %c
};

// Throws document::Error: to skip a line could grant what it denies.
Acl read_acl_file(const TextFile& file, std::vector<std::string>& warnings);

}  // namespace freshgate::policy
