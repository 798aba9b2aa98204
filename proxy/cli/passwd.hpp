// `freshgate passwd`.
#pragma once

#include <optional>
#include <string>

#include "policy/access/lines.hpp"

namespace freshgate::cli {

struct PasswdCommand {
  std::string file;
  std::string user;
  bool remove = false;
};

// The file with `hash` as the user's, or without the user. Every other line stays as it is.
std::string with_password(const policy::TextFile& file, const std::string& user,
                          const std::optional<std::string>& hash);

int passwd(const PasswdCommand& command);

}  // namespace freshgate::cli
