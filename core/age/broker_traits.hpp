// What is known of how one broker hands over waiting messages. docs/internals/age.md has the measurements.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "codec/packets.hpp"
#include "core/model/time.hpp"

namespace freshgate::core {

struct BrokerTraits {
  enum class Kind : std::uint8_t {
    unknown,
    unpaced,   // it has been seen to send a backlog faster than a pacing broker can
    in_order,  // it sends all that its window allows before it answers a ping
    paced,     // it sends a resumed session's backlog at ten a second, and lets live messages pass
  };

  // No broker names itself, but Mosquitto and AWS IoT each have a CONNACK of their own.
  void recognise(codec::Properties connack, std::size_t own_receive_maximum) {
    using codec::PropertyId;
    const auto limit = connack.number(PropertyId::receive_maximum);
    const auto has_identifiers = connack.number(PropertyId::subscription_identifier_available);
    if (limit && connack.number(PropertyId::topic_alias_maximum) == 10U && !has_identifiers &&
        !connack.number(PropertyId::shared_subscription_available)) {
      kind = Kind::in_order;
      // One setting of Mosquitto's limits both directions.
      window = std::min<std::size_t>(*limit, own_receive_maximum);
    } else if (has_identifiers == 0U && connack.number(PropertyId::maximum_qos) == 1U) {
      kind = Kind::paced;
    } else if (kind != Kind::unpaced) {
      kind = Kind::unknown;
    }
  }

  Kind kind = Kind::unknown;
  std::size_t window = 1;  // it has had this many in flight at once, so with fewer it has room
  Instant next_window_test = long_ago;
  Duration rest_from_tests{0};  // grows with each that shows no more
  bool resends_late = false;    // not on resuming, but by a timer of its own, behind newer messages
};

}  // namespace freshgate::core
