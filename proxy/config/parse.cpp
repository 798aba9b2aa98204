// One function for each object of the configuration.
#include "proxy/config/parse.hpp"

#include <cctype>
#include <climits>
#include <stdexcept>

#include <unistd.h>

#include "proxy/config/control.hpp"
#include "proxy/config/site.hpp"

namespace freshgate::config {
namespace {

using document::Node;
using document::Object;

constexpr std::int64_t max_count = 1'000'000'000;
constexpr std::uint64_t largest_mqtt_packet = 268'435'460;
constexpr Duration shortest_timeout{10};
constexpr Duration longest_timeout = std::chrono::hours(1);

template <typename Result>
Result parsed(const Node& node, Result (*parse)(std::string_view)) {
  try {
    return parse(node.string());
  } catch (const std::invalid_argument& error) {
    node.fail(error.what());
  }
}

// The checks between entries compare each with every other.
std::vector<Node> short_list(const Node& node) {
  constexpr std::size_t max_entries = 64;
  if (node.type() == document::Type::array && node.value().children.size() > max_entries) {
    node.fail("the list can have at most " + std::to_string(max_entries) + " entries");
  }
  return node.one_or_more();
}

void read_count(const Object& object, std::string_view key, std::size_t& count, std::int64_t min = 1) {
  if (const auto node = object.find(key)) count = static_cast<std::size_t>(node->integer(min, max_count));
}

void read_size(const Object& object, std::string_view key, std::uint64_t& size) {
  if (const auto node = object.find(key)) size = node->size(1);
}

void read_duration(const Object& object, std::string_view key, Duration& duration) {
  if (const auto node = object.find(key)) duration = node->duration();
}

void read_timeout(const Object& object, std::string_view key, Duration& timeout) {
  if (const auto node = object.find(key)) timeout = node->duration(shortest_timeout, longest_timeout);
}

std::string optional_path(const Object& object, std::string_view key, const std::string& folder) {
  const auto node = object.find(key);
  return node ? read_path(*node, folder) : "";
}

net::TlsServerOptions read_server_tls(const Object& tls, const std::string& folder) {
  if (tls.has("crl") && !tls.has("client_ca")) {
    tls.require("crl").fail(
        R"(a revocation list needs "client_ca"; without it no device shows a certificate)");
  }
  return {.cert = read_path(tls.require("cert"), folder),
          .key = read_path(tls.require("key"), folder),
          .client_ca = optional_path(tls, "client_ca", folder),
          .crl = optional_path(tls, "crl", folder)};
}

net::TlsClientOptions read_client_tls(const Node& node, const std::string& folder) {
  const Object tls = node.object({"ca", "cert", "key", "alpn", "server_name"});
  net::TlsClientOptions options{.ca = optional_path(tls, "ca", folder)};
  if (tls.has("cert") || tls.has("key")) {
    options.cert = read_path(tls.require("cert"), folder);
    options.key = read_path(tls.require("key"), folder);
  }
  if (const auto alpn = tls.find("alpn")) {
    for (const Node& name : alpn->one_or_more()) {
      if (name.string().size() > 255) name.fail("a protocol name has at most 255 bytes");
      options.alpn.push_back(name.nonempty_string());
    }
  }
  if (const auto name = tls.find("server_name")) options.server_name = parsed(*name, parse_host);
  return options;
}

// In the one spelling that a browser sends, whichever was copied from its address bar.
std::string read_origin(const Node& node) {
  std::string origin = node.nonempty_string();
  if (origin == "*") return origin;
  for (char& letter : origin) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const std::size_t scheme_end = origin.find("://");
  if (origin.ends_with('/') && !origin.ends_with("://")) origin.pop_back();
  if (scheme_end == 0 || scheme_end == std::string::npos || origin.starts_with("ws") ||
      origin.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_:[]", scheme_end + 3) !=
          std::string::npos) {
    node.fail(R"(give the scheme, host and any port of the page, such as "https://panel.example:8443", with )"
              R"(no path or wildcard; or "*" for every page)");
  }
  if ((origin.starts_with("http:") && origin.ends_with(":80")) ||
      (origin.starts_with("https:") && origin.ends_with(":443"))) {
    origin.erase(origin.rfind(':'));
  }
  return origin;
}

Listener read_listener(const Node& node, const std::string& folder) {
  const Object object = node.object({"url", "tls", "upstream", "origins"});
  Listener listener{.url = parsed(object.require("url"), parse_listener_url)};
  if (const auto tls = object.find("tls")) {
    listener.tls = read_server_tls(tls->object({"cert", "key", "client_ca", "crl"}), folder);
  }
  if (const auto name = object.find("upstream")) listener.upstream = name->nonempty_string();
  if (const auto origins = object.find("origins")) {
    for (const Node& origin : short_list(*origins)) listener.origins.push_back(read_origin(origin));
  }
  return listener;
}

std::string read_name(const Node& node) {
  const std::string& name = node.nonempty_string();
  // It becomes a key in the store and a label in the metrics.
  if (name.size() > 64 || document::quote(name).size() != name.size() + 2) {
    node.fail("a name has at most 64 bytes, and no quotes, backslashes or control characters");
  }
  return name;
}

Upstream read_upstream(const Node& node, const std::string& folder, bool is_alone) {
  // The nearest key would be "name", which only misleads.
  for (const Node& member : node.members()) {
    if (member.key().starts_with("user") || member.key().starts_with("pass")) {
      member.fail("unknown key " + document::quote(member.key()) +
                  "; each device logs in to the broker with its own user name and password, unless there are "
                  "\"login\" and \"bridge\"");
    }
  }
  const Object object =
      node.object({"name", "urls", "clients", "protocol", "tls", "hold_for", "offline_login",
                   "probe_interval", "connect_timeout", "backlog_settle", "spool_for", "forget_after",
                   "connect_rate", "publish_rate", "proxy_protocol", "login", "bridge", "control"});
  Upstream upstream;
  if (!is_alone || object.has("name")) upstream.name = read_name(object.require("name"));
  for (const Node& url : short_list(object.require("urls"))) {
    upstream.urls.push_back(parsed(url, parse_broker_url));
  }
  if (const auto clients = object.find("clients")) {
    for (const Node& glob : clients->one_or_more()) upstream.clients.push_back(glob.nonempty_string());
  }
  if (const auto protocol = object.find("protocol")) {
    upstream.protocol = protocol->choice<Protocol>(
        {{"auto", Protocol::automatic}, {"5", Protocol::v5}, {"3.1.1", Protocol::v3_1_1}});
  }
  if (const auto tls = object.find("tls")) {
    upstream.tls = read_client_tls(*tls, folder);
    upstream.tls_given = true;
  }
  read_duration(object, "hold_for", upstream.hold_for);
  read_duration(object, "offline_login", upstream.offline_login);
  if (object.has("probe_interval")) read_timeout(object, "probe_interval", upstream.probe_interval.emplace());
  read_timeout(object, "connect_timeout", upstream.connect_timeout);
  if (const auto settle = object.find("backlog_settle")) {
    upstream.backlog_settle = settle->duration({}, longest_timeout);
  }
  read_duration(object, "spool_for", upstream.spool_for);
  read_duration(object, "forget_after", upstream.forget_after);
  read_count(object, "connect_rate", upstream.connect_rate);
  read_count(object, "publish_rate", upstream.publish_rate, 0);
  if (const auto enabled = object.find("proxy_protocol")) upstream.proxy_protocol = enabled->boolean();
  if (const auto login = object.find("login")) upstream.login = read_login(*login, folder);
  if (const auto bridge = object.find("bridge")) upstream.bridge = read_bridge(*bridge);
  if (const auto control = object.find("control")) upstream.control = read_control(*control, folder);
  return upstream;
}

Limits read_limits(const Node& node) {
  const Object object = node.object(
      {"max_packet_size", "max_devices", "queue_messages", "queue_size", "store_size", "when_full",
       "max_connections", "max_connections_per_address", "handshake_timeout", "login_failures",
       "max_subscriptions", "max_ids", "max_state_values", "state_size", "drop_history"});
  Limits limits{.store_size_given = object.has("store_size"),
                .max_connections_given = object.has("max_connections"),
                .max_connections_per_address_given = object.has("max_connections_per_address")};
  if (const auto size = object.find("max_packet_size")) {
    limits.max_packet_size = static_cast<std::size_t>(size->size(64, largest_mqtt_packet));
  }
  read_count(object, "max_devices", limits.max_devices);
  read_count(object, "queue_messages", limits.queue_messages);
  read_size(object, "queue_size", limits.queue_size);
  read_size(object, "store_size", limits.store_size);
  if (const auto when_full = object.find("when_full")) {
    limits.when_full =
        when_full->choice<WhenFull>({{"wait", WhenFull::wait}, {"drop_oldest", WhenFull::drop_oldest}});
  }
  read_count(object, "max_connections", limits.max_connections);
  read_count(object, "max_connections_per_address", limits.max_connections_per_address);
  read_timeout(object, "handshake_timeout", limits.handshake_timeout);
  read_count(object, "login_failures", limits.login_failures);
  read_count(object, "max_subscriptions", limits.max_subscriptions);
  read_count(object, "max_ids", limits.max_ids);
  read_count(object, "max_state_values", limits.max_state_values);
  read_size(object, "state_size", limits.state_size);
  read_count(object, "drop_history", limits.drop_history, 0);
  return limits;
}

Admin read_admin(const Node& node, const std::string& folder) {
  if (node.type() == document::Type::boolean) return {.enabled = node.boolean()};
  const Object object = node.object({"listen", "tls", "private_network", "hosts"});
  Admin admin{.listen_given = object.has("listen")};
  if (const auto listen = object.find("listen")) admin.listen = parsed(*listen, parse_endpoint);
  if (const auto tls = object.find("tls")) admin.tls = read_server_tls(tls->object({"cert", "key"}), folder);
  if (const auto is_private = object.find("private_network")) admin.private_network = is_private->boolean();
  if (const auto hosts = object.find("hosts")) {
    for (const Node& host : hosts->one_or_more()) admin.hosts.push_back(parsed(host, parse_host));
  }
  return admin;
}

Journal read_journal(const Node& node) {
  const Object object = node.object({"history", "payloads"});
  Journal journal;
  read_count(object, "history", journal.history, 0);
  if (const auto payloads = object.find("payloads")) journal.payloads = payloads->boolean();
  return journal;
}

Log read_log(const Node& node) {
  const Object object = node.object({"level", "format", "payloads"});
  Log settings;
  if (const auto level = object.find("level")) settings.level = read_log_level(*level);
  if (const auto format = object.find("format")) settings.format = read_log_format(*format);
  if (const auto payloads = object.find("payloads")) settings.payloads = payloads->boolean();
  return settings;
}

}  // namespace

std::vector<std::string_view> top_level_keys() {
  return {"$schema", "listeners", "upstreams", "access", "state_dir", "admin",
          "policy",  "limits",    "journal",   "clock",  "log"};
}

Config parse_config(const Object& top, const std::string& folder) {
  Config config;
  if (const auto listeners = top.find("listeners")) {
    for (const Node& node : short_list(*listeners)) config.listeners.push_back(read_listener(node, folder));
  } else {
    config.listeners.emplace_back();
  }
  const std::vector<Node> upstreams = short_list(top.require("upstreams"));
  for (const Node& node : upstreams)
    config.upstreams.push_back(read_upstream(node, folder, upstreams.size() == 1));
  if (const auto access = top.find("access")) config.access = read_access(*access, folder);
  config.state_dir = top.has("state_dir") ? read_path(top.require("state_dir"), folder) : default_state_dir();
  if (const auto admin = top.find("admin")) config.admin = read_admin(*admin, folder);
  if (const auto limits = top.find("limits")) config.limits = read_limits(*limits);
  if (const auto journal = top.find("journal")) config.journal = read_journal(*journal);
  if (const auto clock = top.find("clock")) {
    config.clock = clock->choice<ClockMode>({{"auto", ClockMode::automatic},
                                             {"assume_correct", ClockMode::assume_correct},
                                             {"require_sync", ClockMode::require_sync}});
  }
  if (const auto settings = top.find("log")) config.log = read_log(*settings);
  return config;
}

std::string read_path(const Node& node, const std::string& folder) {
  const std::string& path = node.nonempty_string();
  if (path.starts_with("-----BEGIN")) node.fail("give the path of a file, not its content");
  for (const unsigned char byte : path) {
    if (byte < ' ') node.fail("the path has a control character; separate folders with /, not \\");
  }
  if (path.starts_with('~') || path.starts_with('$')) {
    node.fail("~ and $VARIABLE are not expanded; write the full path, or one relative to this file");
  }
  return join_path(folder, path);
}

log::Level read_log_level(const Node& node) {
  using log::Level;
  return node.choice<Level>(
      {{"debug", Level::debug}, {"info", Level::info}, {"warn", Level::warn}, {"error", Level::error}});
}

log::Format read_log_format(const Node& node) {
  return node.choice<log::Format>({{"text", log::Format::text}, {"json", log::Format::json}});
}

std::string join_path(const std::string& folder, const std::string& path) {
  const std::string whole = (path.starts_with('/') ? path : folder + "/" + path) + "/";
  std::string joined;
  for (std::size_t start = 0, end = 0; (end = whole.find('/', start)) != std::string::npos; start = end + 1) {
    const std::string level = whole.substr(start, end - start);
    if (!level.empty() && level != ".") joined += "/" + level;
  }
  return joined.empty() ? "/" : joined;
}

std::string absolute_path(const std::string& path) {
  char working[PATH_MAX] = "";
  if (!path.starts_with('/') && getcwd(working, sizeof working) == nullptr) {
    throw document::Error({path}, "the working directory is gone; give an absolute path");
  }
  return join_path(working, path);
}

std::string folder_of(const std::string& file) {
  return absolute_path(file.substr(0, file.rfind('/') + 1));
}

}  // namespace freshgate::config
