// Mosquitto sends a client with overlapping subscriptions one copy of a message before MQTT 5, and one for
// each subscription under MQTT 5. The proxy speaks MQTT 5 for older devices, and "toggle" must not arrive
// twice. So it gives such subscriptions identifiers, by which a further copy can be told from a further
// message.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/model/records.hpp"

namespace freshgate::core {

// Added to a subscription's identifier while the broker queues its retained messages.
inline constexpr std::uint32_t replay_mark = 1U << 20U;

// For a new filter: the lowest identifier that no overlapping one of `known` has, where 0 means none.
std::uint32_t identifier_for(std::string_view filter, const std::vector<SubscriptionRecord>& known);

class CopyDetector {
 public:
  // True if it directly follows the same message, and came for other subscriptions that are still `known`.
  bool is_copy(const codec::Publish& publish, const std::vector<SubscriptionRecord>& known);
  void reset() { seen_.clear(); }

 private:
  std::uint64_t fingerprint_ = 0;
  std::vector<std::uint32_t> seen_;
};

}  // namespace freshgate::core
