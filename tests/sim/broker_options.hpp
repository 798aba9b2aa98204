// The habits in which real brokers differ.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tests/sim/engine.hpp"

namespace freshgate::sim {

struct BrokerOptions {
  // Whose CONNACK it sends.
  enum class Make : std::uint8_t { other, mosquitto, aws };
  // When a message gets its Subscription Identifier.
  enum class Identifiers : std::uint8_t { when_queued, when_sent, never };
  // What becomes of a message that expires while it is in flight.
  enum class Expired : std::uint8_t {
    forgotten,  // neither PUBLISH nor PUBREL is resent
    resent,
    revived,  // resent with one second to live, as by EMQX
  };

  Make make = Make::other;
  bool speaks_v5 = true;
  std::size_t window = 20;            // most messages in flight to one client
  std::uint16_t receive_maximum = 0;  // 0 leaves it out of CONNACK
  bool announces_takeover = true;     // with DISCONNECT 0x8E
  bool will_on_takeover = false;
  bool refuses_by_closing = false;  // a wrong password, without CONNACK
  Expired expired = Expired::forgotten;
  bool rounds_expiry_down = false;
  bool reuses_ids = false;  // takes the lowest free packet id
  bool routes_on_pubrel = false;
  bool replays_for_wildcards = true;  // retained messages; RabbitMQ and AWS IoT do not
  Identifiers identifiers = Identifiers::when_queued;
  // The longest that a session's queue takes to react. PINGRESP does not wait for it.
  Duration handover{0};
  // Between the messages of a resumed session's backlog. Live messages pass them.
  Duration pace{0};
  // On one connection; 0 is no limit. The excess gets 0x97, or before MQTT 5 no answer at all.
  unsigned publishes_per_second = 0;
};

}  // namespace freshgate::sim
