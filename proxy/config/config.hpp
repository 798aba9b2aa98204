// Every setting, with its default. Paths are absolute. docs/configuration.md says what each one means.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/runtime/settings.hpp"
#include "proxy/config/url.hpp"
#include "proxy/log/log.hpp"
#include "proxy/net/tls.hpp"

namespace freshgate::config {

using Duration = std::chrono::milliseconds;

inline constexpr std::uint64_t mebibyte = std::uint64_t{1} << 20;
inline constexpr std::string_view client_id_placeholder = "{client_id}";

enum class Protocol : std::uint8_t { automatic, v5, v3_1_1 };
enum class WhenFull : std::uint8_t { wait, drop_oldest };
enum class ClockMode : std::uint8_t { automatic, assume_correct, require_sync };

struct Listener {
  Url url{Scheme::mqtt, "0.0.0.0", 1883};
  std::optional<net::TlsServerOptions> tls;  // set exactly when the URL uses TLS
  std::string upstream;                      // empty: the first upstream whose `clients` match
  std::vector<std::string> origins;          // as a browser writes them, or "*"
};

struct Login : core::LoginSettings {
  std::string password_file;  // load() reads `password` from it
};

struct Control {
  std::string topic;
  std::vector<std::string> key_files;
  Duration interval = std::chrono::minutes(5);
};

struct Upstream {
  std::string name = "main";
  std::vector<Url> urls;             // at least one
  std::vector<std::string> clients;  // globs; none means every client
  Protocol protocol = Protocol::automatic;
  net::TlsClientOptions tls;  // for those URLs that use TLS
  bool tls_given = false;
  Duration hold_for = std::chrono::days(7);
  Duration offline_login = std::chrono::days(7);
  // Unless it was given, load() derives it from the policy.
  std::optional<Duration> probe_interval;
  Duration connect_timeout = std::chrono::seconds(10);
  Duration backlog_settle{0};
  Duration spool_for = std::chrono::days(7);
  Duration forget_after = std::chrono::days(30);  // 0 means never
  std::size_t connect_rate = 100;                 // a second
  std::size_t publish_rate = 0;                   // a second; 0 is no limit
  bool proxy_protocol = false;
  std::optional<Login> login;
  std::optional<std::vector<core::BridgedTopic>> bridge;
  std::optional<Control> control;

  // If so, tls.cert and perhaps tls.key hold client_id_placeholder.
  bool has_device_certificates() const { return tls.cert.find(client_id_placeholder) != std::string::npos; }
};

struct Access {
  std::string password_file;  // empty means none
  std::string acl_file;
  bool anonymous = false;
  policy::CertificateUser certificate_user = policy::CertificateUser::none;
};

struct Limits {
  std::size_t max_packet_size = 16 * mebibyte;
  std::size_t max_devices = 10'000;
  std::size_t queue_messages = 100'000;      // a device
  std::uint64_t queue_size = 64 * mebibyte;  // a device
  std::uint64_t store_size = 1024 * mebibyte;
  WhenFull when_full = WhenFull::wait;
  std::size_t max_connections = 20'000;
  std::size_t max_connections_per_address = 10'000;
  Duration handshake_timeout = std::chrono::seconds(10);
  std::size_t login_failures = 10;        // a minute
  std::size_t max_subscriptions = 1'000;  // a device
  std::size_t max_ids = 10'000;           // a device
  std::size_t max_state_values = 10'000;
  std::uint64_t state_size = 16 * mebibyte;
  std::size_t drop_history = 100'000;

  // If not, a small machine lowers them.
  bool store_size_given = false;
  bool max_connections_given = false;
  bool max_connections_per_address_given = false;
};

struct Admin {
  bool enabled = true;
  Endpoint listen{"127.0.0.1", 8383};
  bool listen_given = false;  // if not, a busy port is only worth a warning
  std::optional<net::TlsServerOptions> tls;
  bool private_network = false;  // other machines may send the token without TLS
  std::vector<std::string>
      hosts;  // further names allowed in the Host header: lower case, no port or brackets
};

struct Log {
  log::Level level = log::Level::info;
  log::Format format = log::Format::text;
  bool payloads = false;
};

struct Journal {
  std::size_t history = 100'000;  // commands; 0 keeps no journal
  bool payloads = true;
};

struct Config {
  std::vector<Listener> listeners;  // at least one
  std::vector<Upstream> upstreams;  // at least one; names are unique
  std::optional<Access> access;
  std::string state_dir;
  Admin admin;
  Limits limits;
  Journal journal;
  ClockMode clock = ClockMode::automatic;
  Log log;
};

// The keys that differ and that a reload cannot apply, such as "state_dir". When there are none, listeners
// and upstreams correspond by position.
std::vector<std::string> changes_needing_restart(const Config& running, const Config& next);

// $STATE_DIRECTORY, else /var/lib/freshgate for root, else freshgate in the user's XDG state folder.
std::string default_state_dir();

}  // namespace freshgate::config
