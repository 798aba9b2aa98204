// What the session machines need of the configuration.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codec/types.hpp"
#include "core/model/time.hpp"
#include "core/runtime/control.hpp"
#include "policy/access/access.hpp"
#include "policy/policy.hpp"

namespace freshgate::core {

// The gateway's own connection to a broker.
struct LoginSettings {
  std::string client_id;
  std::optional<std::string> user_name;
  std::optional<std::string> password;  // for the CONNECT, and nowhere else
  // Short enough for a carrier's NAT to remember the connection.
  std::uint16_t keep_alive_s = 60;
  std::uint32_t session_expiry_s = 7 * 24 * 3600;  // 0 means a clean session
  // Each has a retained "1" while the uplink is connected, and "0" otherwise. Empty means none.
  std::string state_topic;  // at the broker
  std::string local_state_topic;
};

enum class BridgeDirection : std::uint8_t { in, out, both };

struct BridgedTopic {
  std::string filter;  // may be empty: then the prefixes are one topic's two names
  BridgeDirection direction = BridgeDirection::out;
  std::string local_prefix;
  std::string remote_prefix;
  codec::QoS qos = codec::QoS::at_least_once;  // the highest at which a message crosses

  std::string local_filter() const { return local_prefix + filter; }
  std::string remote_filter() const { return remote_prefix + filter; }
  bool operator==(const BridgedTopic&) const = default;
};

struct UpstreamSettings {
  std::string name;
  std::vector<std::uint64_t> url_tags{0};  // one for each address, and the same after a restart
  std::vector<std::string> clients;        // globs; none means all
  std::optional<codec::Version> protocol;  // none means 5, falling back to 3.1.1
  bool device_certificates = false;        // each device is shown to the broker with its own
  Duration hold_for = std::chrono::days(7);
  Duration offline_login = std::chrono::days(7);
  std::optional<Duration> probe_interval;  // none means derived from the policy
  Duration connect_timeout = std::chrono::seconds(10);
  Duration backlog_settle{0};
  Duration spool_for = std::chrono::days(7);
  Duration forget_after = std::chrono::days(30);  // 0 means never
  std::uint32_t connects_per_second = 100;
  std::uint32_t publish_rate = 0;  // a second, on one connection; 0 is no limit
  // A reload neither adds nor removes these two, and changes neither the client id nor the topics.
  std::optional<LoginSettings> login;
  std::optional<std::vector<BridgedTopic>> bridge;  // if set, even to nothing, the devices are served here
  std::optional<ControlTopics> control;             // likewise, and on one upstream at most

  std::size_t url_count() const { return url_tags.size(); }
  bool has_own_session() const { return login && (bridge || control); }
};

struct Limits {
  std::size_t max_packet_size = 16U << 20U;
  std::size_t max_devices = 10'000;
  std::uint64_t queue_messages = 100'000;
  std::uint64_t queue_size = 64U << 20U;
  std::uint64_t store_size = 1U << 30U;
  bool drop_oldest = false;
  Duration handshake_timeout = std::chrono::seconds(10);
  std::uint32_t login_failures_per_minute = 10;
  std::size_t max_subscriptions = 1'000;
  std::size_t max_ids = 10'000;
  std::size_t max_state_values = 10'000;
  std::uint64_t state_size = 16U << 20U;
};

enum class ClockMode : std::uint8_t { automatic, assume_correct, require_sync };

struct JournalSettings {
  bool enabled = true;
  bool payloads = true;
};

struct Settings {
  std::vector<UpstreamSettings> upstreams;  // the same names in the same order for a gateway's whole life
  Limits limits;
  JournalSettings journal;
  ClockMode clock = ClockMode::automatic;
  std::shared_ptr<const policy::Policy> policy;
  std::uint64_t policy_fingerprint = 0;          // when it changes, stored messages are judged again
  std::shared_ptr<const policy::Access> access;  // set if any upstream has a bridge
};

}  // namespace freshgate::core
