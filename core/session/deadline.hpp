// Turns the policy's verdict into a deadline on the gateway's clock, and a deadline back into an expiry.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/session/context.hpp"
#include "policy/verdict.hpp"

namespace freshgate::core {

// Judges the entry as of its arrival, by the policy in force. Its deadline only ever comes closer, unless
// its rule now merely observes.
policy::Verdict judge(const Context& context, std::string_view client_id, Entry& entry);

// Moves a message from an earlier boot by the time that the gateway's clock missed. False if that is unknown.
bool correct_for_reboots(const Context& context, Message& message);

// The properties to send: as they came, with the seconds that remain. They may live in `scratch`.
codec::Properties outgoing_properties(const Message& message, Instant now, std::string& scratch);

// The will as the policy lets the broker have it.
std::optional<Will> vet_will(const Context& context, std::string_view client_id,
                             const std::optional<Will>& will);

// Such as "12.3 s".
std::string seconds_text(Duration duration);

}  // namespace freshgate::core
