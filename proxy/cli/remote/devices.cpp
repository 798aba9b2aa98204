// `freshgate devices`, `queue` and `purge`.
#include <functional>
#include <utility>

#include "proxy/admin/device_key.hpp"
#include "proxy/cli/offline.hpp"
#include "proxy/cli/remote/commands.hpp"
#include "proxy/cli/remote/json.hpp"
#include "proxy/cli/remote/text.hpp"
#include "util/document/reader.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::cli {
namespace {

using Row = std::vector<std::string>;
using Visitor = std::function<void(const std::vector<Json>&)>;

// A page at a time, so that a long queue costs no memory.
void for_each_page(const Client& client, const Path& path, std::string_view key, const Visitor& visit) {
  std::string cursor;
  do {
    const Json page(client.ask(path.with("limit", "1000").with("cursor", cursor)));
    visit(page[key].items());
    cursor = page["next"].text();
  } while (!cursor.empty());
}

// Prints `opening`, then all pages as one JSON array.
void print_array(const Client& client, const Path& path, std::string_view key, std::string opening) {
  const char* separator = "";
  std::string text = std::move(opening) + '[';
  for_each_page(client, path, key, [&](const std::vector<Json>& items) {
    for (const Json& item : items) text.append(std::exchange(separator, ",")).append(item.source());
    print(std::exchange(text, {}));
  });
  print("]");
}

// Returns whether there was anything to print.
bool print_table(const Client& client, const Path& path, std::string_view key, const Row& headings,
                 Row (*row_of)(const Json&), const std::string& title = {}) {
  Table table;
  table.add(headings);
  bool any = false;
  for_each_page(client, path, key, [&](const std::vector<Json>& items) {
    if (items.empty()) return;
    for (const Json& item : items) table.add(row_of(item));
    print((std::exchange(any, true) ? "" : title) + table.take());
  });
  return any;
}

std::string notes_on(const Json& device) {
  std::string notes = device["note"].text();
  const auto add = [&](const std::string& note) { notes += (notes.empty() ? "" : "; ") + note; };
  if (device["shares_id"].flag())
    add("session " + device["session"].text() + " of this id, user " + device["user_name"].text());
  if (device["full"].flag()) add("no room to store more");
  if (device["stalled"].flag()) add("the uplink is stalled");
  if (!device["catching_up_ms"].is_null()) add("catching up with the broker");
  return notes;
}

std::string whereabouts(const Json& device) {
  return device["away_ms"].is_null() ? device["address"].text()
                                     : "away " + span_text(device["away_ms"].number());
}

// `lane` is "queue" or "spool".
std::string short_count_text(const Json& device, std::string_view lane) {
  const Json unstored = device["unstored"][lane];
  return device[lane]["messages"].text() + (unstored.number() == 0 ? "" : "+" + unstored.text());
}

Row device_row(const Json& device) {
  return {device["id"].text(),
          device["state"].text(),
          whereabouts(device),
          device["protocol"].text(),
          device["upstream"].text(),
          short_count_text(device, "queue"),
          short_count_text(device, "spool"),
          notes_on(device)};
}

Row message_row(const Json& message) {
  const Json remaining = message["remaining_ms"];
  return {local_time_text(message["arrived_ms"].number()),
          remaining.is_null() ? "no limit" : span_text(remaining.number()),
          message["stage"].text(),
          message["qos"].text(),
          message["rule"].text(),
          message["topic"].text(),
          payload_text(message["payload"])};
}

std::string usage_text(const Json& device, std::string_view lane) {
  const Json unstored = device["unstored"][lane];
  return count_text(device[lane]["messages"].number(), "message") + ", " +
         size_text(device[lane]["bytes"].number()) +
         (unstored.number() == 0 ? "" : "; " + unstored.text() + " more only in memory");
}

std::string unlisted_text(std::int64_t count) {
  if (count == 0) return {};
  return "Not listed: " + count_text(count, "message") +
         " only in memory, not yet acknowledged to the sender.\n";
}

Path device_path(const RemoteCommand& command, std::string_view rest = {}) {
  const std::string& id = command.device;
  const bool fits_a_path = id.size() <= admin::id_bytes_in_drops && id != "." && id != "..";
  const Path path =
      fits_a_path ? Path::device(id, rest) : Path::device(admin::device_key(id), rest).with("by", "key");
  return path.with("upstream", command.upstream).with("session", command.session);
}

void show_device(const Json& device) {
  const std::int64_t expiry_s = device["session_expiry_s"].number();
  Table table;
  table.add({"device", device["id"].text()});
  table.add({"state", device["state"].text()});
  table.add({"where", whereabouts(device)});
  table.add({"note", notes_on(device)});
  table.add({"MQTT", device["protocol"].text()});
  table.add({"upstream", device["upstream"].text()});
  table.add({"user", device["user_name"].text()});
  const Json certificate = device["certificate"];
  table.add({"certificate", certificate["subject"].text()});
  if (!certificate.is_null()) table.add({"issued by", certificate["issuer"].text()});
  table.add({"session", expiry_s == 0 ? "ends with the connection"
                        : expiry_s == UINT32_MAX
                            ? "never expires"
                            : "outlives the connection by " + span_text(expiry_s * 1000)});
  table.add({"queue", usage_text(device, "queue")});
  table.add({"spool", usage_text(device, "spool")});
  for (const Json& subscription : device["subscriptions"].items()) {
    const Json pending = subscription["pending"];
    table.add(
        {"subscription", subscription["filter"].text() + ", QoS " + subscription["qos"].text() +
                             (pending.is_null() ? "" : ", yet to " + pending.text() + " at the broker")});
  }
  print(table.take());
}

}  // namespace

void show_devices(const Client& client, const RemoteCommand& command) {
  if (!command.device.empty()) {
    const std::string body = client.ask(device_path(command));
    return command.json ? print(body) : show_device(Json(body));
  }
  if (command.json) {
    print_array(client, Path("devices"), "devices", R"({"devices":)");
    return print("}\n");
  }
  const Row headings = {"DEVICE", "STATE", "WHERE", "MQTT", "UPSTREAM", "QUEUE", "SPOOL", "NOTE"};
  if (!print_table(client, Path("devices"), "devices", headings, device_row)) print("No devices.\n");
}

void show_queue(const Client& client, const RemoteCommand& command) {
  const Path queue = device_path(command, "/queue");
  const Path spool = queue.with("direction", "from_device");
  const Json device(client.ask(device_path(command)));
  const Json unstored = device["unstored"];
  if (command.json) {
    print_array(client, queue, "messages", R"({"messages":)");
    print_array(client, spool, "messages", R"(,"spool":)");
    return print(R"(,"unstored":)" + (unstored.is_null() ? "null" : unstored.source()) +
                 R"(,"next_number":)" + std::to_string(device["next_number"].number()) + "}\n");
  }
  const Row headings = {"ARRIVED", "TIME LEFT", "STAGE", "QOS", "RULE", "TOPIC", "PAYLOAD"};
  const std::string more_queued = unlisted_text(unstored["queue"].number());
  const bool any_queued = print_table(client, queue, "messages", headings, message_row);
  print(any_queued || !more_queued.empty()
            ? more_queued
            : "Nothing is waiting for this device.\n" + why_nothing_is_kept(client, command));

  const std::string title = "\nFrom the device, waiting for the broker:\n";
  const std::string more_spooled = unlisted_text(unstored["spool"].number());
  const bool any_spooled = print_table(client, spool, "messages", headings, message_row, title);
  if (!more_spooled.empty()) print((any_spooled ? "" : title) + more_spooled);
}

std::string device_perhaps_meant(const Client& client, const RemoteCommand& command) {
  if (command.device.empty() || client.is_stopped()) return {};
  std::vector<Json> found;
  try {
    const Json page(client.ask(Path("devices").with("search", command.device)));
    found = page["devices"].items();
  } catch (const std::runtime_error&) {
    return {};  // not every client id can be searched for
  }
  for (const Json& device : found) {
    if (device["id"].text() == command.device) return {};
  }
  if (found.empty()) return {};
  return "--device takes an exact client id; did you mean " +
         printable(document::quote(found.front()["id"].text())) + "?\n";
}

std::string mailbox_hint() {
  return "What is sent to a device with a clean session while it is away is not kept, unless its rule says "
         "\"mailbox\": true.\n";
}

std::string why_nothing_is_kept(const Client& client, const RemoteCommand& command) {
  if (command.device.empty() || client.is_stopped()) return {};
  try {
    const Json device(client.ask(device_path(command)));
    if (device["state"].text() == "gone" && !device["note"].is_null())
      return "The device is away, and " + device["note"].text() + ".\n";
    return device["session_expiry_s"].number() == 0 ? "This device has a clean session. " + mailbox_hint()
                                                    : "";
  } catch (const std::runtime_error&) {
    return mailbox_hint();  // a site forgets such a device as soon as it leaves
  }
}

void release_spool(const Client& client, const RemoteCommand& command) {
  const std::string body = client.ask(device_path(command, "/release").with("to", command.heir), "POST");
  if (command.json) return print(body);
  const Json answer(body);
  print(
      "Released " + count_text(answer["released"].number(), "message") +
      (answer["user_name"].is_null() ? "" : " under the user name " + printable(answer["user_name"].text())) +
      (answer["waits"].flag() ? ". They go when the device next logs in.\n" : ".\n"));
}

void forget_device(const Client& client, const RemoteCommand& command) {
  const std::string body = client.ask(device_path(command), "DELETE");
  print(command.json ? body
                     : "Forgotten, with " + count_text(Json(body)["purged"].number(), "message") + ".\n");
}

void purge_queue(const Client& client, const RemoteCommand& command) {
  // Asked first: a device with nothing left may be forgotten.
  const Json device(client.ask(device_path(command)));
  const std::string body = client.ask(device_path(command, "/queue")
                                          .with("direction", command.spool ? "from_device" : "to_device")
                                          .with("before", command.before),
                                      "DELETE");
  if (command.json) return print(body);
  print("Purged " + count_text(Json(body)["purged"].number(), "message") +
        (command.spool ? " from the spool.\n" : ".\n"));
  const std::int64_t spooled = device["spool"]["messages"].number() + device["unstored"]["spool"].number();
  if (!command.spool && spooled > 0)
    print("Its spool still has " + count_text(spooled, "message") +
          " for the broker; --spool purges that.\n");
}

}  // namespace freshgate::cli
