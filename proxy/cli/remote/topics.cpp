// `freshgate topics` and `freshgate suggest`.
#include "proxy/cli/offline.hpp"
#include "proxy/cli/remote/commands.hpp"
#include "proxy/cli/remote/json.hpp"
#include "proxy/cli/remote/text.hpp"

namespace freshgate::cli {
namespace {

std::string expiry_text(const Json& topic) {
  const Json expiry = topic["expiry"];
  if (expiry.is_null()) return {};
  const std::string least = span_text(1000 * expiry["least_s"].number());
  const std::string most = span_text(1000 * expiry["most_s"].number());
  return (least == most ? most : least + " to " + most) +
         (expiry["count"].number() < topic["count"].number() ? " in " + expiry["count"].text() : "");
}

std::string rule_text(const Json& topic) {
  if (topic["rule"].is_null()) return "none";
  return topic["rule"].text() + (topic["mode"].text() == "observe" ? " (observed)" : "");
}

}  // namespace

void show_topics(const Client& client, const RemoteCommand& command) {
  Table table;
  table.add({"TOPIC", "WAY", "COUNT", "PER MIN", "LAST", "RETAINED", "EXPIRY", "RULE"});
  std::string listed;
  std::string cursor;
  std::int64_t forgotten = 0;
  do {
    const Json page(client.ask(Path("topics").with("limit", "1000").with("cursor", cursor)));
    for (const Json& topic : page["topics"].items()) {
      listed += (listed.empty() ? "" : ",") + topic.source();
      table.add(
          {topic["filter"].text(), topic["direction"].text() == "to_device" ? "to device" : "from device",
           topic["count"].text(), topic["per_minute"].text(), span_text(topic["idle_ms"].number()) + " ago",
           topic["retained"].number() > 0 ? topic["retained"].text() : "", expiry_text(topic),
           rule_text(topic)});
    }
    forgotten = page["forgotten"].number();
    cursor = page["next"].text();
  } while (!cursor.empty());

  if (command.json)
    return print(R"({"topics":[)" + listed + R"(],"forgotten":)" + std::to_string(forgotten) + "}\n");
  print(listed.empty() ? "No message has passed since the proxy started.\n" : table.take());
  if (forgotten > 0)
    complain("not listed: " + count_text(forgotten, "message") + " on rare topics, for lack of room");
}

// Only the policy goes to standard output, so that it can be saved.
void show_suggestion(const Client& client, const RemoteCommand& command) {
  const std::string body = client.ask(Path("suggestion"));
  if (command.json) return print(body);
  const Json suggestion(body);
  print(suggestion["policy"].text());
  if (suggestion["guesses"].items().empty())
    complain("nothing that has passed looks like a command; send each kind once, and ask again");
  for (const Json& filter : suggestion["left_alone"].items())
    complain("no rule for " + printable(filter.text()) + "; add one if it carries commands");
  for (const Json& message : suggestion["would_stop"].items())
    complain("enforcing would have dropped a message on " + printable(message["topic"].text()) + ": " +
             message["reason"].text());
}

}  // namespace freshgate::cli
