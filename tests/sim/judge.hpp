// What a scene tells its oracle of the faults that it causes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "tests/sim/machine.hpp"
#include "tests/sim/situations.hpp"
#include "tests/sim/true_age.hpp"

namespace freshgate::sim {

// When each last happened.
struct Incidents {
  Time death = -far_future;    // a crash or a power cut
  Time restart = -far_future;  // those, or a clean stop
  Time reboot = -far_future;
  Time clock_doubt = -far_future;  // the clock was not to be trusted
  Time full = -far_future;         // a queue or the disk
  Time broker_down = -far_future;
  Time uplink_down = -far_future;
  Time uplink_reset = -far_future;  // by the gateway, for a command in its socket
};

class Judge : public Witness {
 public:
  explicit Judge(const Plan& plan) : age(plan) {}
  virtual ~Judge() = default;
  Judge(const Judge&) = delete;
  Judge& operator=(const Judge&) = delete;

  void on_noted() final { age.on_noted(); }
  virtual void on_rules(const Rules& rules) = 0;
  virtual void on_death() = 0;  // just after it
  virtual void on_purge(std::size_t device) = 0;
  // Null for a row that is not in the ledger.
  virtual Entry* entry_in(const core::MessageKey& row) = 0;

  Incidents incidents;
  TrueAge age;
  Spells full_disk;
  std::uint64_t commits = 0;
  std::function<void(std::size_t device)> on_session_denied;

  // Whether the notice of that drop can have been only in memory when the gateway died.
  bool may_have_lost_notice(const Plan& plan, const Entry& entry, const ReportedDrop& drop) const {
    return entry.notice == Entry::Notice::none && incidents.death >= drop.time &&
           (plan.has_tight_quotas() || full_disk.touches(drop.time - 1s, incidents.death));
  }

  // Whether the gateway cannot know that the broker took this message.
  bool is_unproven(const Plan& plan, const Entry& entry) const {
    if (entry.socket != nullptr) return !entry.socket->is_open();
    const Duration until_death = incidents.death - entry.confirmed;
    return entry.confirmed == far_future ||
           (until_death >= 0ms && until_death <= 2 * plan.machine.slowest_commit + 10ms);
  }

  // How long before its deadline a command for the broker may be given up, with an excuse.
  Duration margin_for(const Plan& plan, const Entry& entry) const {
    const bool applies =
        is_command(entry.sort) && entry.direction == Direction::from_device && incidents.uplink_reset > 0ms;
    return applies ? 3 * plan.uplink.delay + 20ms : 0ms;
  }

 protected:
  // From when the disk has room, the store takes a second to notice and to write what waited.
  static bool is_unwritable(const Machine& machine, Time now) {
    return std::max(machine.disk_full_until, machine.last_stuck()) + 1s >= now;
  }
  // What has happened from then on may have missed the last commit. One that began a moment before the disk
  // filled is stuck too.
  Time unwritten_since(const Machine& machine, Time now) const {
    return start_of_chain(std::array{&full_disk, &age.hold_ups}, now, 1s + machine.options.slowest_commit) -
           2 * machine.options.slowest_commit - 10ms;
  }
};

}  // namespace freshgate::sim
