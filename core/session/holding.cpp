// The reasons not to hold, in the order in which an operator is told them.
#include "core/session/holding.hpp"

namespace freshgate::core {

Holding holding(const UpstreamSettings& upstream, const Lifetime& lifetime, const Credentials& credentials,
                const Ownership& ownership, const Subscriptions& subscriptions, bool outlives_connection,
                Duration will_delay, Duration away_for) {
  if (!outlives_connection) return Holding::clean_session;
  if (!lifetime.present()) return Holding::no_session;
  if (lifetime.lost() && subscriptions.all().empty()) return Holding::lost_at_broker;
  if (upstream.url_count() == 0) return Holding::no_upstream;
  switch (credentials.state()) {
    case Credentials::State::device_only:
      return Holding::enhanced_authentication;
    case Credentials::State::none:
      return Holding::login_refused;
    case Credentials::State::hash_only:
      return Holding::password_unknown;
    case Credentials::State::in_memory:
      break;
  }
  if (!ownership.is_ours()) return Holding::used_elsewhere;
  if (will_delay > Duration{0}) return Holding::will_delay;
  if (away_for >= upstream.hold_for) return Holding::hold_for_over;
  if (subscriptions.any_shared()) return Holding::shared_subscription;
  return ownership.state() == Ownership::State::crowded_out ? Holding::crowded_out : Holding::held;
}

std::string_view why_not(Holding holding) {
  switch (holding) {
    case Holding::held:
      break;
    case Holding::no_session:
      return "it has no session";
    case Holding::clean_session:
      return "it connects with a clean session, so nothing is kept for it while it is away, unless it has "
             "subscribed to a topic whose rule has \"mailbox\": true";
    case Holding::crowded_out:
      return "the broker takes no more connections, and another device needed this one; or its queue had no "
             "room for a large message, and others needed that memory";
    case Holding::lost_at_broker:
      return "the broker has lost its session";
    case Holding::no_upstream:
      return "its upstream is no longer configured";
    case Holding::enhanced_authentication:
      return "it uses enhanced authentication";
    case Holding::login_refused:
      return "the broker has refused its login";
    case Holding::password_unknown:
      return "its password is not kept across a restart";
    case Holding::used_elsewhere:
      return "the broker may have given its session to another connection";
    case Holding::will_delay:
      return "it has a Will Delay";
    case Holding::hold_for_over:
      return "hold_for is over";
    case Holding::shared_subscription:
      return "it has a shared subscription";
  }
  return {};
}

}  // namespace freshgate::core
