// `freshgate status`.
#include "proxy/cli/offline.hpp"
#include "proxy/cli/remote/commands.hpp"
#include "proxy/cli/remote/json.hpp"
#include "proxy/cli/remote/text.hpp"

namespace freshgate::cli {
namespace {

// Without an open connection, only the last attempt is known, and it may be long past.
std::string reach_text(const Json& upstream) {
  if (upstream["reachable"].is_null()) return "not tried yet: no device has connected";
  if (!upstream["reachable"].flag()) return "the last attempt FAILED";
  const std::int64_t connections = upstream["connections"].number();
  return connections == 0 ? "the last attempt succeeded, no connections"
                          : "reachable, " + count_text(connections, "connection");
}

std::string upstream_text(const Json& upstream) {
  return upstream["name"].text() + ", " + upstream["url"].text() + ", " + reach_text(upstream);
}

// In powers of 1000, as carriers count.
std::string data_size_text(const Json& bytes) {
  const std::int64_t count = bytes.number();
  const std::int64_t unit = count < 1'000'000 ? 1000 : 1'000'000;
  const std::int64_t tenths = (count + unit / 20) / (unit / 10);
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + (unit == 1000 ? " kB" : " MB");
}

std::string data_text(const Json& data) {
  std::string used =
      data_size_text(data["sent_bytes"]) + " sent, " + data_size_text(data["received_bytes"]) + " received";
  if (data["month_bytes"].is_null()) return used;
  return used + "; " + data_size_text(data["month_bytes"]) + " a month at the rate of the last " +
         span_text(data["measured_ms"].number());
}

std::string clock_text(const Json& clock) {
  return local_time_text(clock["now_ms"].number()) + (clock["synchronised"].flag() ? ", synchronised"
                                                      : clock["trusted"].flag()    ? ", assumed correct"
                                                                                   : ", NOT TRUSTED");
}

std::string policy_text(const Json& policy) {
  const std::int64_t rules = policy["rules"].number();
  const std::int64_t observing = policy["observing"].number();
  const std::string mode = rules == 0           ? ": only a message's own expiry applies"
                           : observing == 0     ? ", enforced"
                           : observing == rules ? ", only OBSERVED"
                                                : ", " + std::to_string(observing) + " of them only OBSERVED";
  return count_text(rules, "rule") + mode +
         (policy["file"].is_null() ? "" : ", from " + policy["file"].text());
}

std::string devices_text(const Json& devices) {
  const std::int64_t catching_up = devices["catching_up"].number();
  return devices["relaying"].text() + " relaying, " + devices["holding"].text() + " holding, " +
         devices["cut_off"].text() + " cut off, " + devices["parked"].text() + " parked" +
         (catching_up == 0 ? "" : "; " + std::to_string(catching_up) + " catching up");
}

std::string waiting_text(const Json& status) {
  return status["queued"]["messages"].text() + " for devices, " + status["spooled"]["messages"].text() +
         " for the broker, " +
         size_text(status["queued"]["bytes"].number() + status["spooled"]["bytes"].number()) + " of " +
         size_text(status["store"]["limit_bytes"].number());
}

}  // namespace

void show_status(const Client& client, const RemoteCommand& command) {
  const std::string body = client.ask(Path("status"));
  if (command.json) return print(body);
  const Json status(body);
  const Json messages = status["messages"];
  Table table;
  table.add({"freshgate", status["version"].text() + ", up " + span_text(status["uptime_ms"].number()) +
                              (status["ready"].flag() ? ", ready" : ", NOT READY")});
  for (const Json& listener : status["listeners"].items()) table.add({"listener", listener.text()});
  for (const Json& upstream : status["upstreams"].items()) {
    table.add({"upstream", upstream_text(upstream)});
    table.add({"data", data_text(upstream["data"])});
  }
  table.add({"clock", clock_text(status["clock"])});
  table.add({"policy", policy_text(status["policy"])});
  table.add({"devices", devices_text(status["devices"])});
  table.add({"waiting", waiting_text(status)});
  table.add({"state", count_text(status["state_values"].number(), "value")});
  table.add({"delivered", messages["delivered"]["to_device"].text() + " to devices, " +
                              messages["delivered"]["from_device"].text() + " to the broker"});
  table.add({"dropped",
             messages["dropped"].text() + (messages["observed"].number() == 0
                                               ? ""
                                               : "; observe mode let pass " + messages["observed"].text())});
  for (const Json& warning : status["warnings"].items()) table.add({"warning", warning.text()});
  for (const Json& alarm : status["alarms"].items()) table.add({"ALARM", alarm["text"].text()});
  print(table.take());
}

}  // namespace freshgate::cli
