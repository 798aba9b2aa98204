// What every flow shares. One pointer to this costs each of thousands less than one to each member.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/flow/entry.hpp"
#include "core/runtime/counters.hpp"
#include "core/runtime/quota.hpp"

namespace freshgate::core {

struct FlowServices {
  const Clock& clock;
  const Settings& settings;
  WriteBatch& writes;
  Quota& quota;
  Counters& counters;
  Sequence restored_before = 0;  // see Meta
  Entries under_review;          // empty between events
  Entries spare_entries;
  OwedAcks spare_acks;
  std::string scratch;
  std::vector<std::weak_ptr<Fanout>> copying;  // QoS 2 messages whose exchange may have yet to be written
};

}  // namespace freshgate::core
