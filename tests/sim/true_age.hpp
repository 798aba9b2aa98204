// The least and the most that the gateway may take off a command's life. Both follow from what truly happened
// and from the promises in docs/internals/age.md; nothing here knows of pings or acknowledgements.
#pragma once

#include <span>
#include <vector>

#include "tests/sim/ledger.hpp"
#include "tests/sim/plan.hpp"
#include "tests/sim/spells.hpp"

namespace freshgate::sim {

class TrueAge {
 public:
  // What has kept one device's messages from flowing freely.
  struct Way {
    Spells unlinked;
    Spells kept_back;  // by the broker
    Spells busy;       // some message was unacknowledged
    Spells unproven;   // from the last word from the broker that outlived a crash, until that crash
    Time heard{0};
    Time heard_when_noted{0};
    Time session_began{0};
    bool beginning_forgotten = false;  // in a crash
    Time changed_hands = -far_future;  // to another user name, which has no past
    std::size_t url = 0;
    unsigned failovers = 0;
    Time changed_queue = -far_future;  // to another address, with nothing to show that they share sessions

    void on_linked(std::size_t new_url, Time now);
    void on_message(const codec::Publish& publish, std::span<const std::uint64_t> url_tags);
  };

  explicit TrueAge(const Plan& plan) : ways(plan.devices.size()), plan_(plan) {}

  void on_noted();
  void on_death(Time now);
  // Its connection was `opened` then.
  void charge_from_broker(const Entry& entry, Arrival& arrival, Time opened,
                          std::span<const Rules> history) const;
  // It reached the gateway's machine at `landed`.
  void charge_from_device(const Entry& entry, Arrival& arrival, Time landed,
                          std::span<const Rules> history) const;

  std::vector<Way> ways;
  Spells stalls;                   // of the uplink
  Spells hold_ups;                 // of the gateway
  Spells full;                     // a queue or the disk
  Spells unwatched;                // the policy has no commands
  Time memory_lost = -far_future;  // all but the disk: a reboot, or a new container

 private:
  Duration longest_unseen_stall(std::span<const Rules> history) const;
  Duration most_to_assume(const Way& way, Time opened, Time now, Doubt doubt,
                          std::span<const Rules> history) const;

  const Plan& plan_;
};

}  // namespace freshgate::sim
