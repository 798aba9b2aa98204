// From the words on the command line to one command.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "policy/explain.hpp"
#include "proxy/cli/cli.hpp"
#include "proxy/cli/fleet/fleet.hpp"
#include "proxy/cli/import/import.hpp"
#include "proxy/cli/passwd.hpp"

namespace freshgate::cli {

// Help, or the version.
struct PrintCommand {
  std::string text;
};

struct CheckCommand {
  std::string file;
};

struct ExplainCommand {
  std::string policy_file;
  std::string payload_file;  // replaces trial.payload; "-" is standard input
  policy::Trial trial;
  bool json = false;
};

using Command = std::variant<PrintCommand, config::Source, CheckCommand, ExplainCommand, ImportCommand,
                             PasswdCommand, RemoteCommand, FleetCommand>;

// Throws std::invalid_argument with a sentence for the user. Times such as "10m" count back from `now`.
Command parse_arguments(int argc, const char* const* argv, policy::UnixTime now);

}  // namespace freshgate::cli
