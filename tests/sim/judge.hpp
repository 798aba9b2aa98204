// What a scene tells its oracle of the faults that it causes.
#pragma once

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

  Time disk_filled = -far_future;
  Time broker_down = -far_future;
  Time uplink_down = -far_future;
};

class Judge : public Witness {
 public:
  explicit Judge(const Plan& plan) : age(plan) {}
  virtual ~Judge() = default;
  Judge(const Judge&) = delete;
  Judge& operator=(const Judge&) = delete;

  virtual void on_rules(const Rules& rules) = 0;
  virtual void on_death() = 0;  // just after it
  virtual void on_purge(std::size_t device) = 0;
  // Null for a row that is not in the ledger.
  virtual Entry* entry_in(const core::MessageKey& row) = 0;

  // Just before the machine's disk is made full.
  void on_disk_filling(const Machine& machine, Time now) {
    if (!is_unwritable(machine, now)) incidents.disk_filled = now;
  }

  Incidents incidents;
  TrueAge age;
  std::uint64_t commits = 0;
  std::function<void(std::size_t device)> on_session_denied;

 protected:
  // From when the disk has room, the store takes a second to notice and to write what waited.
  static bool is_unwritable(const Machine& machine, Time now) { return machine.disk_full_until + 1s >= now; }
  // What has happened from then on may have missed the last commit. One that began a moment before the disk
  // filled is stuck too.
  Time unwritten_since(const Machine& machine, Time now) const {
    const Time last_able = std::min(is_unwritable(machine, now) ? incidents.disk_filled : now,
                                    age.hold_ups.first_to_outlast(now - 1s));
    return last_able - 2 * machine.options.slowest_commit - 10ms;
  }
};

}  // namespace freshgate::sim
