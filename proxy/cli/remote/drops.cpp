// `freshgate drops`.
#include <algorithm>
#include <thread>
#include <utility>

#include "policy/text.hpp"
#include "proxy/admin/device_key.hpp"
#include "proxy/cli/offline.hpp"
#include "proxy/cli/remote/commands.hpp"
#include "proxy/cli/remote/json.hpp"
#include "proxy/cli/remote/text.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::cli {
namespace {

constexpr std::chrono::milliseconds poll_interval{300};
constexpr std::size_t largest_page = 1000;

Path search_for(const RemoteCommand& command) {
  return Path("drops")
      .with("device", document::utf8_prefix(command.device, admin::id_bytes_in_drops))
      .with("topic", command.topic)
      .with("rule", command.rule)
      .with("reason", command.reason)
      .with("since", command.since ? policy::time_text(*command.since) : "")
      .with("until", command.until ? policy::time_text(*command.until) : "");
}

std::vector<std::string> row_of(const Json& drop) {
  return {local_time_text(drop["time_ms"].number()),
          drop["device"].text(),
          drop["direction"].text() == "to_device" ? "to" : "from",
          drop["topic"].text(),
          drop["rule"].text(),
          drop["reason"].text() + (drop["observed"].flag() ? " (observed)" : ""),
          drop["age_ms"].is_null()
              ? "unknown"
              : (drop["age_is_bound"].flag() ? "at most " : "") + span_text(drop["age_ms"].number()),
          drop["detail"].text()};
}

// One drop as it will be printed, which is far smaller than the page it came in.
using Entry = std::vector<std::string>;

Entry entry_of(const Json& drop, const RemoteCommand& command) {
  return command.json ? Entry{drop.source()} : row_of(drop);
}

struct History {
  std::vector<Entry> entries;  // oldest first
  std::string newest;
  bool more = false;
};

History recent_drops(const Client& client, const RemoteCommand& command) {
  const std::size_t limit = command.limit.value_or(command.since ? largest_page : command.follow ? 10 : 50);
  History history;
  std::string cursor;
  do {
    // One more than wanted shows whether there are more.
    const std::size_t wanted = std::min(largest_page, limit + 1 - history.entries.size());
    const Json page(
        client.ask(search_for(command).with("limit", std::to_string(wanted)).with("cursor", cursor)));
    if (cursor.empty()) history.newest = page["newest"].text();
    for (const Json& drop : page["drops"].items()) history.entries.push_back(entry_of(drop, command));
    cursor = page["next"].text();
  } while (!cursor.empty() && history.entries.size() <= limit);
  history.more = history.entries.size() > limit;
  if (history.more) history.entries.resize(limit);
  std::ranges::reverse(history.entries);
  return history;
}

Table table_with_headings() {
  Table table;
  table.add({"TIME", "DEVICE", "WAY", "TOPIC", "RULE", "REASON", "AGE", "WHY"});
  return table;
}

std::string where_else_to_look(const Client& client, const RemoteCommand& command) {
  if (std::string line = latest_command_line(client, command); !line.empty()) return line;
  if (std::string line = device_perhaps_meant(client, command); !line.empty()) return line;
  return "A missing message may have been delivered or may still be waiting ('freshgate commands', "
         "'freshgate queue ID'), or may never have reached this gateway.\n";
}

void print_history(const Client& client, const History& history, const RemoteCommand& command) {
  if (command.json) {
    std::string text;
    for (const Entry& entry : history.entries) text += (text.empty() ? "" : ",") + entry[0];
    return print(R"({"drops":[)" + text + R"(],"more":)" + (history.more ? "true" : "false") + "}\n");
  }
  if (history.entries.empty()) {
    const auto bound = [](const char* word, std::optional<policy::UnixTime> time) {
      return time ? word + local_time_text(time->time_since_epoch().count()) : "";
    };
    const std::string span = bound(" from ", command.since) + bound(" up to ", command.until);
    return print("No drops match. " + (span.empty() ? "" : "The search was" + span + ". ") +
                 where_else_to_look(client, command));
  }
  Table table = table_with_headings();
  for (const Entry& entry : history.entries) table.add(entry);
  print(table.take());
  if (history.more)
    complain("these are the latest " + std::to_string(history.entries.size()) + "; --limit shows more");
}

// With --json, one object a line.
[[noreturn]] void follow(const Client& client, const RemoteCommand& command, History history) {
  Table table = table_with_headings();
  for (bool reachable = true;;) {
    std::string lines;
    for (const Entry& entry : std::exchange(history.entries, {})) {
      if (command.json) {
        lines += entry[0] + '\n';
      } else {
        table.add(entry);
      }
    }
    print(command.json ? lines : table.take());
    if (!std::exchange(history.more, false)) std::this_thread::sleep_for(poll_interval);
    try {
      const Json page(client.ask(search_for(command).with("limit", "1000").with("after", history.newest)));
      for (const Json& drop : page["drops"].items()) history.entries.push_back(entry_of(drop, command));
      history.more = !page["next"].is_null();
      history.newest = page[history.more ? "next" : "newest"].text();
      reachable = true;
    } catch (const Unreachable&) {
      if (std::exchange(reachable, false)) complain("the proxy has stopped answering; waiting for it");
    }
  }
}

}  // namespace

void show_drops(const Client& client, const RemoteCommand& command) {
  History history = recent_drops(client, command);
  if (command.follow) follow(client, command, std::move(history));
  print_history(client, history, command);
  if (!command.json) print(why_nothing_is_kept(client, command));
}

}  // namespace freshgate::cli
