// Joins the parts, checks the result as a start would, and says what became of each line.
#include "proxy/cli/import/import.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>

#include <unistd.h>

#include "proxy/admin/files.hpp"
#include "proxy/cli/import/import_bridge.hpp"
#include "proxy/cli/import/import_listeners.hpp"
#include "proxy/cli/import/mosquitto_keys.hpp"
#include "proxy/cli/offline.hpp"
#include "proxy/cli/remote/text.hpp"
#include "proxy/config/parse.hpp"
#include "proxy/config/site.hpp"

namespace freshgate::cli {
namespace {

const ConfSection& chosen_bridge(const MosquittoConf& conf, const ImportCommand& command) {
  const auto chosen = std::ranges::find_if(conf.bridges, [&](const ConfSection& bridge) {
    return command.connection.empty() || bridge.first().word() == command.connection;
  });
  if (chosen == conf.bridges.end()) {
    for (const ConfLine& line : conf.lines) {
      if (line.key == "include_dir" && line.fate == ConfLine::Fate::lost) line.fail(line.remark);
    }
    throw document::Error({command.file},
                          command.connection.empty()
                              ? "there is no bridge: no line begins with `connection`; to keep "
                                "this broker, put freshgate in front of it"
                              : "no `connection` is named " + document::quote(command.connection));
  }
  for (const ConfSection& other : conf.bridges) {
    if (&other != &*chosen) other.lose_all("a site has one bridge; --connection chooses it");
  }
  return *chosen;
}

util::Json import_limits(const ConfSection& general) {
  constexpr std::int64_t largest_packet = 268'435'455;
  util::Json limits = util::Json::object();
  const auto carry = [&](const char* key, const char* limit, std::int64_t min, std::int64_t max,
                         std::int64_t extra = 0) {
    ConfLine* line = general.take(key);
    if (line == nullptr) return;
    const std::int64_t value = line->number(-1, INT64_MAX / 2);
    if (value <= 0)
      return line->lose("nothing is unlimited; see " + document::quote(limit) + R"( in "limits")");
    limits[limit] = std::clamp(value + extra, min, max);
  };
  // That one counts only the payload.
  carry("message_size_limit", "max_packet_size", 64, largest_packet, 1024);
  carry("max_packet_size", "max_packet_size", 64, largest_packet);
  carry("max_queued_messages", "queue_messages", 1, 1'000'000'000);
  carry("max_queued_bytes", "queue_size", 1, std::int64_t{1} << 40);
  carry("global_max_connections", "max_connections", 1, 1'000'000'000);
  return limits;
}

void import_id_prefix(const ConfSection& general, util::Json& upstream) {
  const ConfLine* line = general.take("clientid_prefixes");
  if (line == nullptr) return;
  if (line->text().find_first_of("*?") != std::string::npos)
    line->fail("a prefix with * or ? cannot be matched");
  upstream["clients"] = util::Json::array({line->text() + "*"});
}

void import_expiration(const ConfSection& general, util::Json& upstream) {
  const ConfLine* line = general.take("persistent_client_expiration");
  if (line == nullptr) return;
  static const std::map<char, std::int64_t> hours_in{
      {'h', 1}, {'d', 24}, {'w', 168}, {'m', 720}, {'y', 8760}};
  const std::string word = line->word();
  const std::int64_t count = whole_number(std::string_view(word).substr(0, word.size() - 1)).value_or(0);
  if (!hours_in.contains(word.back()) || count < 1 || count > INT32_MAX)
    line->fail("the value must be a whole number and one of h, d, w, m and y");
  const std::int64_t hours = std::min(count * hours_in.at(word.back()), 10 * hours_in.at('y'));
  upstream["forget_after"] = std::to_string(hours) + "h";
  // A device is not forgotten while it is held.
  if (std::chrono::hours(hours) < core::UpstreamSettings().hold_for)
    upstream["hold_for"] = std::to_string(hours) + "h";
}

// The lines that Mosquitto would refuse have been; what remains is between lines, or in other files.
void review_import(const std::string& configuration, const ImportCommand& command,
                   std::vector<std::string>& notes) {
  const auto note = [&](const std::string& path, const std::string& problem) {
    notes.push_back("still to do: " + document::describe({.path = path}, problem));
  };
  try {
    const document::Document parsed = document::parse(configuration, "");
    config::Config config = config::parse_config(document::Node(parsed).object(config::top_level_keys()),
                                                 config::folder_of(command.file));
    config.upstreams[0].login->password_file.clear();  // not written yet
    for (const auto check : {config::review, config::review_site, config::review_files}) {
      for (const config::Finding& finding : check(config)) note(finding.path, finding.problem);
    }
  } catch (const document::Error& error) {
    note(error.place.path, error.problem);
  }
}

std::vector<std::string> notes_on_lines(MosquittoConf& conf) {
  for (ConfLine& line : conf.lines) {
    if (line.fate == ConfLine::Fate::unread) judge_unread(line);
  }
  std::vector<std::string> notes;
  // What matters comes last, where it stays on the screen.
  for (const auto& [fate, words] : {std::pair(ConfLine::Fate::needless, "not needed: "),
                                    std::pair(ConfLine::Fate::lost, "not carried over: ")}) {
    for (const ConfLine& line : conf.lines) {
      if (line.fate == fate) notes.push_back(document::describe(line.place, words + line.remark));
    }
  }
  return notes;
}

// A second import may write it again, but a slip must not destroy another file.
void keep_password(const std::string& path, const std::string& password) {
  const std::string content = password + "\n";
  std::error_code unknown;
  if (std::filesystem::file_size(path, unknown) > 0 && !unknown && document::read_file(path) != content)
    throw document::Error({path}, "this file holds something else; remove it, or name another");
  admin::replace_file(path, content);
}

ThisMachine this_machine() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return {.host_name = name.data(), .has_ipv6 = access("/proc/net/if_inet6", F_OK) == 0};
}

}  // namespace

Imported translate_mosquitto(const ImportCommand& command, const ThisMachine& machine) {
  MosquittoConf conf(command.file);
  const bool keeps_password = !command.password_file.empty();
  ImportedBridge bridge =
      import_bridge(chosen_bridge(conf, command), machine.host_name,
                    keeps_password ? config::absolute_path(command.password_file) : "bridge.password");
  import_id_prefix(conf.general, bridge.upstream);
  import_expiration(conf.general, bridge.upstream);
  std::vector<std::string> advice;
  const ImportedListeners local = import_listeners(conf, machine.has_ipv6, advice);

  util::Json configuration{{"listeners", local.listeners},
                           {"access", local.access},
                           {"upstreams", util::Json::array({bridge.upstream})}};
  if (const util::Json limits = import_limits(conf.general); !limits.empty())
    configuration["limits"] = limits;
  if (command.policy_file.empty()) {
    advice.emplace_back("no topic is a command yet; write a policy, and name it with --policy");
  } else {
    configuration["policy"] = config::absolute_path(command.policy_file);
  }

  Imported imported{.configuration =
                        configuration.dump(2, ' ', false, util::Json::error_handler_t::replace) + "\n"};
  if (bridge.password != nullptr) {
    if (bridge.password->value.empty()) bridge.password->fail("the value is missing");
    imported.password = bridge.password->value;
    if (!keeps_password) {
      bridge.password->lose(
          "a password is never printed; give --password-file FILE, or write it into bridge.password beside "
          "the "
          "configuration");
    }
  }
  imported.notes = notes_on_lines(conf);
  for (const std::string& sentence : advice) imported.notes.push_back("still to do: " + sentence);
  review_import(imported.configuration, command, imported.notes);
  return imported;
}

int import_mosquitto(const ImportCommand& command) {
  const Imported imported = translate_mosquitto(command, this_machine());
  if (imported.password && !command.password_file.empty())
    keep_password(command.password_file, *imported.password);
  print(imported.configuration);
  for (const std::string& note : imported.notes) complain(printable(note));
  return 0;
}

}  // namespace freshgate::cli
