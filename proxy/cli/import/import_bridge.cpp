// Where Mosquitto's default differs from freshgate's, it is written out.
#include "proxy/cli/import/import_bridge.hpp"

#include <algorithm>
#include <stdexcept>

#include "policy/access/lines.hpp"
#include "proxy/config/site.hpp"
#include "util/text.hpp"

namespace freshgate::cli {
namespace {

// Null without TLS.
util::Json import_bridge_tls(const ConfSection& connection) {
  const ConfLine* authorities = connection.take("bridge_cafile");
  ConfLine* folder = connection.take("bridge_capath");
  const bool trusts_system = connection.take_flag("bridge_tls_use_os_certs");
  if (authorities == nullptr && folder == nullptr && !trusts_system &&
      connection.find("bridge_psk") == nullptr)
    return nullptr;

  util::Json tls = util::Json::object();
  if (authorities != nullptr) {
    tls["ca"] = authorities->path();
    constexpr const char* only_file = "only the CAs in bridge_cafile are trusted";
    if (folder != nullptr) folder->lose(only_file);
    if (trusts_system) connection.find("bridge_tls_use_os_certs")->lose(only_file);
  } else if (folder != nullptr && folder->path() != "/etc/ssl/certs") {
    folder->lose(
        R"(the system's CAs are trusted; for others, join them in one file and name it "ca" in "tls")");
  }
  if (const ConfLine* line = connection.take("bridge_certfile")) tls["cert"] = line->path();
  if (const ConfLine* line = connection.take("bridge_keyfile")) tls["key"] = line->path();
  if (const ConfLine* line = connection.take("bridge_alpn")) tls["alpn"] = util::Json::array({line->text()});
  return tls;
}

// The port follows the last colon, also in an IPv6 address, and is 1883 even with TLS.
std::string url_of_address(const std::string& address, bool with_tls) {
  const std::size_t colon = address.ends_with(']') ? std::string::npos : address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.find(':') != std::string::npos && !host.starts_with('[')) host = "[" + host + "]";
  return (with_tls ? "mqtts://" : "mqtt://") + host +
         (colon == std::string::npos ? ":1883" : address.substr(colon));
}

util::Json import_addresses(const ConfSection& connection, bool with_tls) {
  const ConfLine* line = connection.take("address");
  if (line == nullptr) connection.first().fail("this bridge has no `address`");
  util::Json urls = util::Json::array();
  for (const std::string& address : words_of(line->value)) {
    const std::string url = url_of_address(address, with_tls);
    try {
      config::parse_broker_url(url);
    } catch (const std::invalid_argument&) {
      line->fail("write HOST or HOST:PORT, with no scheme, user or placeholder");
    }
    urls.push_back(url);
  }
  if (urls.empty()) line->fail("the value is missing");
  return urls;
}

util::Json import_login(const ConfSection& connection, const std::string& host_name) {
  const ConfLine* id = connection.take("remote_clientid");
  util::Json login{{"client_id", id != nullptr ? id->text() : host_name + "." + connection.first().word()}};
  if (const ConfLine* line = connection.take("remote_username")) login["username"] = line->text();
  if (const ConfLine* line = connection.take("keepalive_interval"))
    login["keep_alive"] = std::to_string(std::max<std::int64_t>(line->number(0, UINT16_MAX), 5)) + "s";
  if (connection.take_flag("cleansession")) {
    login["session_expiry"] = 0;
  } else if (const ConfLine* line = connection.take("bridge_session_expiry_interval")) {
    constexpr std::int64_t longest = std::int64_t{3650} * 86'400;
    login["session_expiry"] = std::to_string(std::min(line->number(0, UINT32_MAX), longest)) + "s";
  }
  return login;
}

// Mosquitto's default, which few know of, is left out unless a line speaks of it.
void import_notifications(const ConfSection& connection, util::Json& login) {
  const ConfLine* switched = connection.take("notifications");
  const ConfLine* named = connection.take("notification_topic");
  const bool local_only = connection.take_flag("notifications_local_only");
  if (switched != nullptr ? !switched->flag() : named == nullptr && !local_only) return;
  const std::string topic =
      named != nullptr ? named->text()
                       : "$SYS/broker/connection/" + login["client_id"].get<std::string>() + "/state";
  if (!local_only) login["state_topic"] = topic;
  login["local_state_topic"] = topic;
}

// "" is nothing. Newer versions also take a filter with spaces in quotes.
std::string take_filter(const ConfLine& line, std::string_view& rest) {
  if (!rest.starts_with('"')) return std::string(policy::take_word(rest));
  const std::size_t end = rest.find('"', 1);
  if (end == std::string_view::npos) line.fail("the closing quote is missing");
  std::string filter(rest.substr(1, end - 1));
  rest = util::trimmed(rest.substr(end + 1));
  return filter;
}

// FILTER [DIRECTION [QOS [LOCAL_PREFIX [REMOTE_PREFIX]]]]
std::optional<util::Json> import_topic(ConfLine& line) {
  if (line.text().find("“") != std::string::npos || line.text().find("”") != std::string::npos)
    line.fail(R"(it has curly quotes; write "" for no prefix)");
  std::string_view rest = line.text();
  core::BridgedTopic topic{.filter = take_filter(line, rest)};
  std::vector<std::string> words = words_of(rest);
  words.resize(4);
  const std::string direction = words[0].empty() ? "out" : util::lower_case(words[0]);
  if (direction != "in" && direction != "out" && direction != "both")
    line.fail("the direction must be in, out or both");
  const std::int64_t qos = words[1].empty() ? 0 : whole_number(words[1]).value_or(-1);
  if (qos < 0 || qos > 2) line.fail("a QoS of 0, 1 or 2 must follow the direction, before any prefix");
  if (words[2] != R"("")") topic.local_prefix = words[2];
  if (words[3] != R"("")") topic.remote_prefix = words[3];
  if (const auto problem = config::problem_of(topic)) {
    line.lose(*problem);
    return std::nullopt;
  }
  if (direction != "in" && (topic.local_prefix + topic.filter).starts_with("$SYS/")) {
    line.lose("there are no $SYS topics here");
    return std::nullopt;
  }
  util::Json entry{{"filter", topic.filter}, {"direction", direction}, {"qos", qos}};
  if (!topic.local_prefix.empty()) entry["local_prefix"] = topic.local_prefix;
  if (!topic.remote_prefix.empty()) entry["remote_prefix"] = topic.remote_prefix;
  return entry;
}

void import_protocol(const ConfSection& connection, util::Json& upstream) {
  ConfLine* line = connection.take("bridge_protocol_version");
  if (line == nullptr) return;
  const std::string version = line->word();
  if (version == "mqttv31") return line->lose("the uplink speaks MQTT 5 or 3.1.1");
  if (version != "mqttv311" && version != "mqttv50")
    line->fail("the value must be mqttv31, mqttv311 or mqttv50");
  upstream["protocol"] = version == "mqttv50" ? "5" : "3.1.1";
}

}  // namespace

ImportedBridge import_bridge(const ConfSection& connection, const std::string& host_name,
                             const std::string& password_file) {
  ImportedBridge imported;
  util::Json& upstream = imported.upstream;
  const util::Json tls = import_bridge_tls(connection);
  upstream["name"] = connection.take("connection")->word();
  upstream["urls"] = import_addresses(connection, !tls.is_null());
  import_protocol(connection, upstream);
  if (!tls.empty()) upstream["tls"] = tls;
  upstream["login"] = import_login(connection, host_name);
  import_notifications(connection, upstream["login"]);
  if (upstream["login"].contains("username")) imported.password = connection.take("remote_password");
  if (imported.password != nullptr) upstream["login"]["password_file"] = password_file;
  upstream["bridge"] = util::Json::array();
  for (ConfLine* line : connection.take_all("topic")) {
    if (auto entry = import_topic(*line)) upstream["bridge"].push_back(std::move(*entry));
  }
  return imported;
}

}  // namespace freshgate::cli
