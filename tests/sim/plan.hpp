// What a seed chooses before its run begins: the site, the policy, and which kinds of fault occur.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/sim/broker.hpp"
#include "tests/sim/device.hpp"
#include "tests/sim/machine.hpp"
#include "tests/sim/rules.hpp"

namespace freshgate::sim {

// A site's own client id, and what stands before its topics at the broker.
inline constexpr std::string_view site_id = "site";
inline constexpr std::string_view site_prefix = "s/";

enum class Fault : std::uint8_t {
  device_stall,
  device_cut,
  device_deaf,
  device_wipe,
  device_move,
  device_rename,
  lock_out,
  impostor,
  uplink_stall,
  uplink_cut,
  broker_restart,
  broker_wipe,
  failover,
  crash,
  reboot,
  new_container,
  clean_stop,
  hold_up,
  clock_step,
  disk_full,
  reload,
  purge,
  cancel,
  throttle,
};

enum class Weather : std::uint8_t {
  steady,  // devices stay, answer at once, and use QoS 0 and 1
  calm,    // devices come and go, and nothing else happens
  rough,
};

struct Plan {
  enum class Kind : std::uint8_t { relay, site };

  Plan(Random& random, Kind its_kind);

  bool has(Fault fault) const;
  bool has_tight_quotas() const { return limits.queue_messages < 100 || limits.queue_size < 100'000; }
  std::string describe() const;

  Kind kind;
  Weather weather;
  Duration length{0};  // of traffic and faults
  Duration mean_gap{0};
  // Only a few kinds in each run: all at once would hide each other.
  std::vector<Fault> faults;
  std::size_t fault_count = 0;
  std::vector<Sort> sorts;
  std::vector<DeviceOptions> devices;
  std::vector<Route> device_routes;
  Route uplink;
  BrokerOptions broker;
  MachineOptions machine{.note_interval = 1s};
  core::UpstreamSettings upstream{.name = "main"};
  core::Limits limits;
  core::ClockMode clock = core::ClockMode::automatic;
  bool starts_synchronised = true;
  Rules rules;
};

Rules draw_rules(Random& random);

}  // namespace freshgate::sim
