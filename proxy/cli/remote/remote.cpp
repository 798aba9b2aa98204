// Chooses the command, and runs the short ones.
#include "proxy/cli/remote/remote.hpp"

#include "proxy/cli/offline.hpp"
#include "proxy/cli/remote/commands.hpp"
#include "proxy/cli/remote/json.hpp"
#include "proxy/cli/remote/text.hpp"
#include "proxy/store/backup.hpp"
#include "util/json.hpp"

namespace freshgate::cli {
namespace {

void back_up(const Client& client, const RemoteCommand& command) {
  const auto [sessions, messages, bytes] = store::back_up(client.state_dir(), command.backup_file);
  if (command.json) {
    return print(util::json_text({{"file", command.backup_file},
                                  {"sessions", sessions},
                                  {"messages", messages},
                                  {"bytes", bytes}}) +
                 '\n');
  }
  print("Backed up " + count_text(static_cast<std::int64_t>(sessions), "session") + " and " +
        count_text(static_cast<std::int64_t>(messages), "message") + " to " + printable(command.backup_file) +
        " (" + size_text(static_cast<std::int64_t>(bytes)) + ").\n");
}

void reload(const Client& client, const RemoteCommand& command) {
  const std::string body = client.ask(Path("reload"), "POST");
  if (command.json) return print(body);
  const Json answer(body);
  for (const Json& warning : answer["warnings"].items()) complain("warning: " + printable(warning.text()));
  print("Reloaded: " + count_text(answer["rules"].number(), "rule") + " in force, " +
        count_text(answer["tests"].number(), "test") + " passed.\n");
}

void show_dashboard_link(const Client& client, const RemoteCommand& command) {
  const std::string link = client.dashboard_link();
  print((command.json ? util::json_text({{"url", link}}) : link) + '\n');
}

}  // namespace

int run_remote(const RemoteCommand& command) {
  // In the order of RemoteCommand::Name.
  constexpr std::array commands = {show_status,     show_devices,       show_queue,      purge_queue,
                                   release_spool,   forget_device,      show_drops,      show_topics,
                                   show_suggestion, show_commands,      cancel_commands, back_up,
                                   reload,          show_dashboard_link};
  commands.at(static_cast<std::size_t>(command.name))(Client(command), command);
  return 0;
}

}  // namespace freshgate::cli
