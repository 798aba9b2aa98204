// A copy of the database, taken by another process while the gateway runs, and put back as freshgate.db.
#pragma once

#include <cstdint>
#include <string>

namespace freshgate::store {

struct BackupContents {
  std::uint64_t sessions = 0;
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
};

// Changes nothing in the state folder, and replaces `target` only with a whole backup. Throws Error.
BackupContents back_up(const std::string& state_dir, const std::string& target);

// While it is, the log must not start over. Whoever cannot wait only makes the copy begin again.
bool is_being_backed_up(const std::string& log);

}  // namespace freshgate::store
