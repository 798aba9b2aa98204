// What a scene tells its oracle of the faults that it causes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "tests/sim/fullness.hpp"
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
  Time broker_down = -far_future;
  Time uplink_down = -far_future;
};

class Judge : public Witness {
 public:
  Judge(Engine& engine, const Plan& plan) : age(plan), fullness(engine, plan) {}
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
  Fullness fullness;
  Spells deaths;
  Spells full_disk;
  Spells no_disk_room;  // as far as the gateway knew
  Spells no_commits;    // likewise
  std::uint64_t commits = 0;
  std::function<void(std::size_t device)> on_session_denied;

  bool lacked_room(const Fullness::Flow& flow, Time from, Time until) const {
    return fullness.touches(flow, from, until) || no_disk_room.touches(from, until);
  }

  // Whether the notice of that drop can have been waiting for room in this spool when the gateway died.
  bool may_have_lost_notice(const std::string& client_id, const Entry& entry,
                            const ReportedDrop& drop) const {
    const Time death = deaths.first_to_outlast(drop.time);
    return entry.notice == Entry::Notice::none && death != far_future &&
           lacked_room({client_id, Direction::from_device}, drop.time, death);
  }

  // Whether the gateway cannot know that the broker took this message.
  bool is_unproven(const Plan& plan, const Entry& entry) const {
    if (entry.socket != nullptr) return !entry.socket->is_open();
    const Duration until_death = incidents.death - entry.confirmed;
    return entry.confirmed == far_future ||
           (until_death >= 0ms && until_death <= 2 * plan.machine.slowest_commit + 10ms);
  }

 protected:
  void note_death(const Machine& machine, Time now) {
    incidents.death = incidents.restart = now;
    deaths.add(now, now);
    fullness.on_death(unwritten_since(machine, now));
  }
  void note_disk(const Machine& machine, Time now) {
    if (machine.last_full() >= 0ms)
      no_disk_room.add(std::min(noted_disk_, machine.last_full()), machine.last_full());
    if (machine.last_stuck() >= 0ms)
      no_commits.add(std::min(noted_disk_, machine.last_stuck()), machine.last_stuck());
    noted_disk_ = now;
  }
  void note_drop(const Machine& machine, const core::Drop& drop, Time now) {
    if (machine.last_full() < now && !drop.observed) fullness.on_drop(drop);
  }

  // From when the disk has room, the store takes a second to notice and to write what waited.
  static bool is_unwritable(const Machine& machine, Time now) {
    return std::max(machine.disk_stuck_until, machine.last_stuck()) + 1s >= now;
  }
  // What has happened from then on may have missed the last commit. One that began a moment before the disk
  // filled is stuck too.
  Time unwritten_since(const Machine& machine, Time now) const {
    return start_of_chain(std::array{&full_disk, &age.hold_ups}, now, 1s + machine.options.slowest_commit) -
           2 * machine.options.slowest_commit - 10ms;
  }

 private:
  Time noted_disk_{0};
};

}  // namespace freshgate::sim
