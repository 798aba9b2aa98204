// What the gateway shows of itself to an operator.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/link/upstream_health.hpp"
#include "core/model/batch.hpp"
#include "core/runtime/counters.hpp"
#include "core/runtime/host.hpp"

namespace freshgate::core {

struct StatusView {
  std::vector<UpstreamView> upstreams;
  bool clock_trusted = false;
  bool disk_full = false;
  std::array<std::size_t, 5> devices{};  // by DeviceState; `gone` ones are only remembered logins
  std::size_t devices_full = 0;
  std::size_t devices_catching_up = 0;
  std::size_t devices_stalled = 0;
  std::size_t devices_stranded = 0;     // their spools cannot go out
  std::size_t devices_crowded_out = 0;  // of the broker
  std::string first_stranded;
  std::string first_full;
  bool at_device_limit = false;
  bool retained_full = false;
  std::array<Usage, 2> stored;  // by Direction
  std::size_t state_values = 0;
  // The life of commands for which an upstream's probe_interval is too long, and so is not obeyed.
  std::optional<Duration> life_against_probe_interval;
  Counters counters;
};

struct DeviceView {
  SessionId id = 0;
  std::string upstream;
  std::string client_id;
  Identity identity;
  DeviceState state = DeviceState::gone;
  std::string note;     // why it is not held, if it is not
  std::string address;  // while connected
  codec::Version version = codec::Version::v5;
  std::optional<codec::Version> upstream_version;
  std::uint32_t session_expiry_s = 0;
  std::optional<Duration> away_for;
  std::optional<Duration> catching_up_for;  // how much unseen time a command is being charged
  bool stalled = false;
  bool full = false;
  bool stranded = false;
  bool has_login = false;      // that the broker has accepted, and not refused since
  bool could_connect = false;  // the gateway, in its name
  bool has_namesakes = false;  // other sessions with its client id at its upstream
  Standing standing = Standing::regular;
  std::array<Usage, 2> stored;            // by Direction
  std::array<std::size_t, 2> unstored{};  // only in memory, and not yet acknowledged to their sender
  std::array<Sequence, 2> void_before{};  // stored messages before these are as good as dropped
  std::vector<SubscriptionRecord> subscriptions;
};

struct SessionParts;

DeviceState state_of(const SessionParts& session);
DeviceView view_of(const SessionParts& session);
void count_into(StatusView& status, const SessionParts& session);

}  // namespace freshgate::core
