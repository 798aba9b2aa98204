// Runs the chosen command, and turns whatever it throws into a sentence and an exit status.
#include "proxy/cli/cli.hpp"

#include <exception>

#include "proxy/cli/arguments.hpp"
#include "proxy/cli/offline.hpp"

namespace freshgate::cli {

int main(int argc, const char* const* argv, const Runner& run, const RemoteRunner& remote) {
  try {
    const auto now = std::chrono::floor<policy::Duration>(std::chrono::system_clock::now());
    // The parser is gone by the time the proxy runs.
    const Command command = parse_arguments(argc, argv, now);
    if (const auto* source = std::get_if<config::Source>(&command)) return run(*source);
    if (const auto* request = std::get_if<RemoteCommand>(&command)) return remote(*request);
    if (const auto* checked = std::get_if<CheckCommand>(&command)) return check(*checked);
    if (const auto* explained = std::get_if<ExplainCommand>(&command)) return explain(*explained, now);
    if (const auto* moved = std::get_if<ImportCommand>(&command)) return import_mosquitto(*moved);
    if (const auto* login = std::get_if<PasswdCommand>(&command)) return passwd(*login);
    if (const auto* fleet = std::get_if<FleetCommand>(&command))
      return fleet->name == FleetCommand::Name::status ? show_fleet(*fleet) : give_orders(*fleet);
    print(std::get<PrintCommand>(command).text);
    return 0;
  } catch (const std::exception& error) {
    complain(error.what());
    return exit_bad_input;
  }
}

const char* version() {
  return FRESHGATE_VERSION;
}

}  // namespace freshgate::cli
