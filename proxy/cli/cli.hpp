// The command line. `check` and `explain` run here; the rest is handed to the caller's functions.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "policy/verdict.hpp"
#include "proxy/config/load.hpp"

namespace freshgate::cli {

inline constexpr int exit_bad_input = 2;

// A command for the running proxy. Empty text means not given.
struct RemoteCommand {
  enum class Name : std::uint8_t {
    status,
    devices,
    queue,
    purge,
    release,
    forget,
    drops,
    topics,
    suggest,
    commands,
    cancel,
    backup,
    reload,
    dashboard
  };

  Name name = Name::status;
  bool json = false;
  std::string config_file;
  std::string state_dir;
  std::string device;    // the ID of a command, or the --device of a search
  std::string upstream;  // narrows that ID
  std::string session;   // and so does this number
  std::string heir;      // the session that release sends a spool under
  bool spool = false;    // purge that in place of the queue
  std::string before;    // purge only messages with a lower number

  std::string number;  // of the command to cancel
  std::string id;      // of a command
  std::string backup_file;

  // The rest of drops and commands.
  bool follow = false;
  std::string topic;
  std::string rule;
  std::string reason;   // a valid drop reason
  std::string outcome;  // a valid one
  std::optional<policy::UnixTime> since;
  std::optional<policy::UnixTime> until;
  std::optional<std::uint32_t> limit;
};

// Each returns the exit status. An exception that leaves one is printed as a sentence, with exit_bad_input.
using Runner = std::function<int(const config::Source&)>;
using RemoteRunner = std::function<int(const RemoteCommand&)>;

int main(int argc, const char* const* argv, const Runner& run, const RemoteRunner& remote);

// Such as "0.1.0".
const char* version();

}  // namespace freshgate::cli
