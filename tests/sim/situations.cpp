// The list of situations.
#include "tests/sim/situations.hpp"

#include <stdexcept>
#include <string>

namespace freshgate::sim {

Situations::Situations() {
  for (const char* name : {
           "command: cancelled in time",
           "command: overtook by its rule",
           "command: reached a device, then recorded unconfirmed",
           "command: released after a reconnect",
           "command: resent in time",
           "command: reset out of a socket",
           "command: sent after a reboot",
           "command: sent in answer to online",
           "command: stale after a backlog",
           "command: stale after a stall",
           "device: logged in while cut off",
           "device: moved, and the gateway let go",
           "device: refused with a wrong password while cut off",
           "device: refused because the broker closed",
           "device: told that its session was lost",
           "device: was served a state value while cut off",
           "drop: cancelled",
           "drop: clock_untrusted",
           "drop: duplicate",
           "drop: expired",
           "drop: identity_changed",
           "drop: not_queued",
           "drop: observed",
           "drop: purged",
           "drop: queue_full",
           "drop: retained_command",
           "drop: session_ended",
           "drop: superseded",
           "drop: timestamp_future",
           "drop: timestamp_missing",
           "drop: timestamp_stale",
           "drop: too_large",
           "drop: ttl_exceeded",
           "drop: unconfirmed",
           "drop: unknown_age",
           "drop: upstream_refused",
           "machine: clean stop",
           "machine: clock stepped with messages stored",
           "machine: crashed with a batch out",
           "machine: disk full",
           "machine: queue full",
           "machine: reloaded with messages stored",
           "message: QoS 2 came again from its sender",
           "message: QoS 2 resent after a crash",
           "message: delivered from the disk after a crash",
           "message: got through after the broker had throttled it",
           "message: forwarded from the spool",
           "message: held for an absent device",
           "message: left with expiry counted down",
           "message: passed one that had no room",
           "message: passed one that the broker had throttled",
           "message: relayed without the disk",
           "message: released from a stranded spool",
           "journal: a command waited through a crash",
           "journal: a late answer corrected a story",
           "journal: delivered",
           "journal: dropped",
           "journal: executed",
           "journal: lost a story in a gap",
           "journal: rejected",
           "journal: sent",
           "journal: unanswered",
           "notice: reached the broker",
           "protocol: fell back to 3.1.1",
           "protocol: receive maximum reached",
           "site: command went ahead in the spool",
           "site: copy delivered from the disk after a crash",
           "site: copy dropped for a full receiver",
           "site: local delivery without the uplink",
           "site: login without the uplink",
           "site: notice reached the broker",
           "site: own message came back",
           "site: retained message served",
           "site: sender spared a slow receiver",
           "site: the broker's value was right in the end",
           "status: ended offline",
           "status: ended online",
           "will: forwarded from the spool",
       }) {
    counts_.emplace(name, 0);
  }
}

void Situations::reach(std::string_view name) {
  const auto found = counts_.find(name);
  if (found == counts_.end()) throw std::logic_error("unlisted situation: " + std::string(name));
  ++found->second;
}

bool Situations::excuse(Excuse excuse, bool applies) {
  if (applies) ++excuses_.at(static_cast<std::size_t>(excuse));
  return applies;
}

void Situations::add(const Situations& others) {
  for (std::size_t index = 0; index < excuses_.size(); ++index) excuses_[index] += others.excuses_[index];
  for (const auto& [name, count] : others.counts_) counts_[name] += count;
}

}  // namespace freshgate::sim
