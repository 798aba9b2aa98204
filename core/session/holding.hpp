// Whether the gateway stays connected to the broker for an absent device, and so queues for it.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/runtime/settings.hpp"
#include "core/session/credentials.hpp"
#include "core/session/lifetime.hpp"
#include "core/session/ownership.hpp"
#include "core/session/subscriptions.hpp"

namespace freshgate::core {

enum class Holding : std::uint8_t {
  held,
  no_session,
  clean_session,
  lost_at_broker,
  no_upstream,
  enhanced_authentication,
  login_refused,
  password_unknown,
  used_elsewhere,
  will_delay,  // connecting again would cancel the will
  hold_for_over,
  shared_subscription,  // it would take work from the group's live members
  crowded_out,
};

Holding holding(const UpstreamSettings& upstream, const Lifetime& lifetime, const Credentials& credentials,
                const Ownership& ownership, const Subscriptions& subscriptions, bool outlives_connection,
                Duration will_delay, Duration away_for);

// For people. Empty for one that is held.
std::string_view why_not(Holding holding);

}  // namespace freshgate::core
