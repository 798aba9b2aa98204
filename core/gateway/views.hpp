// What the gateway shows of itself to an operator.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/batch.hpp"
#include "core/runtime/host.hpp"

namespace freshgate::core {

struct Counters {
  std::array<std::uint64_t, 2> received{};  // by Direction
  std::array<std::uint64_t, 2> delivered{};
  std::array<std::uint64_t, 2> stored{};
  std::uint64_t logins_accepted = 0;
  std::uint64_t logins_cut_off = 0;
  std::uint64_t logins_refused = 0;
  std::uint64_t protocol_errors = 0;
  std::uint64_t stale_resets = 0;  // connections reset with a stale command in their socket
};

struct UpstreamView {
  std::string name;
  std::optional<bool> reachable;  // unknown before the first attempt
  std::size_t url = 0;            // the one that answered last, or that gave last_error
  std::size_t connections = 0;
  std::string last_error;
};

struct StatusView {
  std::vector<UpstreamView> upstreams;
  bool clock_trusted = false;
  bool disk_full = false;
  std::array<std::size_t, 5> devices{};  // by DeviceState; `gone` ones are only remembered logins
  std::size_t devices_full = 0;
  std::size_t devices_catching_up = 0;
  std::size_t devices_stalled = 0;
  std::array<Usage, 2> stored;  // by Direction
  std::size_t state_values = 0;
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
  std::array<Usage, 2> stored;            // by Direction
  std::array<std::size_t, 2> unstored{};  // only in memory, and not yet acknowledged to their sender
  std::array<Sequence, 2> void_before{};  // stored messages before these are as good as dropped
  std::vector<SubscriptionRecord> subscriptions;
};

}  // namespace freshgate::core
