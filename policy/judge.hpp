// Decides whether a message may pass, and for how long.
#pragma once

#include "policy/policy.hpp"
#include "policy/verdict.hpp"

namespace freshgate::policy {

// Applies Message Expiry, `ttl`, `require_expiry`, `retain`, `timestamp`, unseen time and the clock rules,
// and reads the id. Duplicates, queue modes, `resend` and observe mode are the caller's, so the verdict is
// filled in even for a drop.
//
// Arrival's backlog, stall and silence are all measured back from the arrival: `ttl` is charged the longest.
// A device's empty retained publish gets its rule, its own expiry and nothing else.
Verdict judge(const Policy& policy, const Message& message, const Arrival& arrival);
// For a message from Policy::scan(), of which more will be asked.
Verdict judge(const Policy& policy, ScannedMessage& scanned, const Arrival& arrival);

}  // namespace freshgate::policy
