// One whole frame to one lawful packet. Where a sender bends the specification and its meaning is still
// plain, that is the packet it meant: tests/data/bent_packets.txt lists the cases.
#pragma once

#include <optional>
#include <string_view>

#include "codec/packets.hpp"

namespace freshgate::codec {

// `frame` includes the fixed header. A CONNECT names its own version, so `version` is ignored for it; when
// one fails after its protocol level was read, `out` holds a Connect with that version, for the refusal.
// A refusing CONNACK in the 3.1.1 layout is accepted under MQTT 5: that is how an older broker says no.
// In a server's PUBLISH the topic may contain a wildcard, and the Response Topic may not be a valid topic
// name: brokers pass those on, and would send the message again on every connection if it were refused.
std::optional<Error> decode(std::string_view frame, Version version, Sender sender, Packet& out);

}  // namespace freshgate::codec
