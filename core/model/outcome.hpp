// How a message leaves a flow. Each has exactly one outcome.
#pragma once

#include <cstdint>
#include <string>

#include "core/model/message.hpp"

namespace freshgate::core {

struct Outcome {
  enum class Kind : std::uint8_t {
    sent,       // written at QoS 0, so nothing more can be known
    delivered,  // its receiver has acknowledged it
    refused,    // its receiver has answered with a failure code
    dropped,    // the gateway will not deliver it, and records why
    returned,   // never acknowledged, so its sender still has it
    discarded,  // as the broker itself would have: QoS 0 for an absent device, or the session has ended
  };

  Kind kind = Kind::dropped;
  DropReason reason = DropReason::expired;  // of a drop
  std::string detail;                       // the numbers behind it
};

}  // namespace freshgate::core
