// `freshgate import mosquitto`.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace freshgate::cli {

// Empty text means not given.
struct ImportCommand {
  std::string file;
  std::string connection;
  std::string password_file;
  std::string policy_file;
};

struct ThisMachine {
  std::string host_name;
  bool has_ipv6 = false;
};

struct Imported {
  std::string configuration;
  std::optional<std::string> password;  // the bridge's
  std::vector<std::string> notes;  // one for each line that is not carried over, and then what is left to do
};

// Writes nothing. Throws document::Error.
Imported translate_mosquitto(const ImportCommand& command, const ThisMachine& machine);

int import_mosquitto(const ImportCommand& command);

}  // namespace freshgate::cli
