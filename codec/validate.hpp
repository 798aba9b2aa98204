// What the tables of properties and reason codes allow, for the codec's own use.
#pragma once

#include <cstdint>
#include <forward_list>
#include <optional>
#include <string>

#include "codec/properties.hpp"
#include "codec/types.hpp"
#include "codec/wire.hpp"

namespace freshgate::codec::wire {

// If some must be left out or respelled, `properties` becomes a view of a new element of `mended`.
std::optional<Error> check_properties(Properties& properties, PacketType packet, Sender sender,
                                      std::forward_list<std::string>& mended);

bool is_reason_allowed(ReasonCode code, PacketType packet, Sender sender);
// `code` if it is allowed, or else one that is, and that agrees on whether it is a failure. Not for AUTH.
ReasonCode nearest_reason(ReasonCode code, PacketType packet, Sender sender);

// The CONNACK return codes of 3.1 and 3.1.1.
std::uint8_t to_return_code(ReasonCode code);
std::optional<ReasonCode> from_return_code(std::uint8_t code);

}  // namespace freshgate::codec::wire
