// `freshgate commands` and `cancel`.
#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "policy/text.hpp"
#include "proxy/admin/story_listing.hpp"
#include "proxy/cli/offline.hpp"
#include "proxy/cli/remote/commands.hpp"
#include "proxy/cli/remote/story_text.hpp"
#include "proxy/cli/remote/text.hpp"
#include "util/document/reader.hpp"
#include "util/document/utf8.hpp"
#include "util/json.hpp"

namespace freshgate::cli {
namespace {

constexpr std::chrono::milliseconds story_poll_interval{300};
constexpr std::size_t stories_in_a_page = 1000;
// Following shows what has changed, however much that is; a journal of the default size bounds it.
constexpr std::size_t most_stories_followed = 100'000;

Path journal_search(const RemoteCommand& command) {
  return Path("commands")
      .with("device", document::utf8_prefix(command.device, core::max_story_text))
      .with("id", document::utf8_prefix(command.id, core::max_story_text))
      .with("topic", command.topic)
      .with("rule", command.rule)
      .with("outcome", command.outcome)
      .with("since", command.since ? policy::time_text(*command.since) : "")
      .with("until", command.until ? policy::time_text(*command.until) : "");
}

struct Stories {
  std::vector<Json> commands;  // oldest first
  std::vector<Json> gaps;      // likewise
  std::string newest;
  bool more = false;
};

Stories read_stories(const Client& client, const Path& search, std::size_t limit) {
  Stories stories;
  std::string cursor;
  do {
    // One more than wanted shows whether there are more.
    const std::size_t wanted = std::min(stories_in_a_page, limit + 1 - stories.commands.size());
    const Path path = search.with("limit", std::to_string(wanted)).with("cursor", cursor);
    const Json page(client.is_stopped() ? admin::list_stopped_journal(client.state_dir(), "/" + path.text())
                                        : client.ask(path));
    if (cursor.empty()) {
      stories.newest = page["newest"].text();
      stories.gaps = page["gaps"].items();
    }
    for (const Json& command : page["commands"].items()) stories.commands.push_back(command);
    cursor = page["next"].text();
  } while (!cursor.empty() && stories.commands.size() <= limit);
  stories.more = stories.commands.size() > limit;
  if (stories.more) stories.commands.pop_back();
  std::ranges::reverse(stories.commands);
  std::ranges::reverse(stories.gaps);
  // Of a time that is not shown, gaps would only distract.
  std::erase_if(stories.gaps, [&](const Json& gap) {
    return stories.more && gap["until_ms"].number() < stories.commands.front()["time_ms"].number();
  });
  return stories;
}

std::string array_of(const std::vector<Json>& items) {
  std::string text;
  for (const Json& item : items) text += (text.empty() ? "" : ",") + item.source();
  return '[' + text + ']';
}

std::string gap_lines(const std::vector<Json>& gaps) {
  std::string lines;
  for (const Json& gap : gaps) lines += gap_text(gap) + '\n';
  return lines;
}

void print_stories(const Client& client, const Stories& stories, const RemoteCommand& command) {
  if (command.json) {
    return print(R"({"commands":)" + array_of(stories.commands) + R"(,"gaps":)" + array_of(stories.gaps) +
                 R"(,"more":)" + (stories.more ? "true" : "false") + "}\n");
  }
  Table table = story_table();
  for (const Json& story : stories.commands) table.add(story_row(story));
  print(stories.commands.empty()
            ? "No commands match. Only messages under a rule of the kind \"command\" are in "
              "the journal, and only if they reached this gateway.\n"
            : table.take());
  if (stories.commands.empty()) {
    print(command.device.empty() || client.is_stopped() ? mailbox_hint()
                                                        : device_perhaps_meant(client, command));
  }
  print(gap_lines(stories.gaps) + why_nothing_is_kept(client, command));
  if (stories.more)
    complain("these are the latest " + std::to_string(stories.commands.size()) + "; --limit shows more");
}

// A command is printed again when its story has gone on. With --json, one object a line.
[[noreturn]] void follow_stories(const Client& client, const RemoteCommand& command, Stories stories) {
  Table table = story_table();
  std::int64_t last_gap = 0;
  for (bool running = true;;) {
    std::string lines;
    for (const Json& story : std::exchange(stories.commands, {})) {
      command.json ? void(lines += story.source() + '\n') : table.add(story_row(story));
    }
    print(command.json ? lines : table.take());
    for (const Json& gap : std::exchange(stories.gaps, {})) {
      if (gap["from_ms"].number() <= last_gap) continue;
      last_gap = gap["from_ms"].number();
      complain(gap_text(gap));
    }
    std::this_thread::sleep_for(story_poll_interval);
    try {
      if (client.is_stopped()) throw Unreachable("it is not running");
      stories =
          read_stories(client, journal_search(command).with("after", stories.newest), most_stories_followed);
      running = true;
    } catch (const std::runtime_error& error) {
      if (dynamic_cast<const Unreachable*>(&error) == nullptr && !client.is_stopped()) throw;
      if (std::exchange(running, false)) complain("the proxy is not answering; waiting for it");
    }
  }
}

// One for each receiver. Copies that were dropped as duplicates say nothing of the command.
std::vector<std::string> numbers_with_id(const Client& client, const RemoteCommand& command) {
  client.ask(Path("status"));  // only a running proxy can cancel
  std::vector<Json> stories = read_stories(client, journal_search(command), most_stories_followed).commands;
  std::erase_if(stories, [](const Json& story) { return story["reason"].text() == "duplicate"; });
  // An id may have been used before, for a command that is long over.
  std::set<std::string> receivers;
  std::vector<std::string> numbers;
  for (auto story = stories.rbegin(); story != stories.rend(); ++story) {
    const bool is_latest = receivers.insert((*story)["device_key"].text()).second;
    if (is_latest || (*story)["outcome"].text() == "queued") numbers.push_back((*story)["number"].text());
  }
  std::ranges::reverse(numbers);
  return numbers;
}

}  // namespace

std::string latest_command_line(const Client& client, const RemoteCommand& command) {
  const Stories stories = read_stories(client, journal_search(command), 1);
  if (stories.commands.empty()) return "";
  const Json& story = stories.commands.back();
  return "The latest such command, number " + story["number"].text() + ", is " + story["outcome"].text() +
         "; 'freshgate commands' tells its story.\n";
}

void show_commands(const Client& client, const RemoteCommand& command) {
  const std::size_t limit = command.limit.value_or(command.since    ? stories_in_a_page
                                                   : command.follow ? 10
                                                                    : 50);
  Stories stories = read_stories(client, journal_search(command), limit);
  if (command.follow) follow_stories(client, command, std::move(stories));
  print_stories(client, stories, command);
}

void cancel_commands(const Client& client, const RemoteCommand& command) {
  util::Json cancelled = util::Json::array();
  std::string refusals;
  std::set<std::string> tried;
  const auto cancel = [&](const std::string& number) {
    if (!tried.insert(number).second) return;
    try {
      cancelled.push_back(Json(client.ask(Path("commands/" + number), "DELETE"))["cancelled"].number());
      if (!command.json) print("Cancelled command " + number + "; it was never sent.\n");
    } catch (const Unreachable&) {
      throw;
    } catch (const std::runtime_error& error) {
      refusals += (refusals.empty() ? "command " : "\ncommand ") + number + ": " + error.what();
    }
  };
  if (command.id.empty()) {
    cancel(command.number);
  } else {
    std::ranges::for_each(numbers_with_id(client, command), cancel);
    // The journal may have let a story go.
    const Path stored =
        Path("commands/stored").with("id", document::utf8_prefix(command.id, core::max_story_text));
    for (const Json& number : Json(client.ask(stored))["numbers"].items()) cancel(number.text());
    if (tried.empty())
      throw std::runtime_error("the journal and the queues on disk have no command with the id " +
                               document::quote(command.id));
  }
  if (command.json) print(util::json_text({{"cancelled", cancelled}}) + '\n');
  if (!refusals.empty()) throw std::runtime_error(refusals);
}

}  // namespace freshgate::cli
