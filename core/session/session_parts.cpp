// What holds of a session as a whole.
#include "core/session/session_parts.hpp"

#include <algorithm>

namespace freshgate::core {

SessionParts::SessionParts(SessionServices& shared, ConnectionOwner& session, UpstreamHealth& upstream,
                           const SessionRecord& record)
    : services(shared),
      owner(session),
      handle(shared.links.host, shared.links.scheduler, shared.flows.writes, session, record.id,
             upstream.settings(), record.client_id),
      role(role_of(upstream.settings(), record.client_id)),
      profile(record),
      credentials(record),
      will(record),
      subscriptions(record),
      requests(shared.flows, handle, profile, subscriptions),
      flows(shared.links.host, shared.flows, handle, role, record),
      device(shared.links, handle, profile, flows, record.left_at),
      broker(shared.links, shared.age, handle, upstream, flows, requests, record),
      lifetime(record),
      ownership(record) {
  if (role != Role::relayed) local = shared.make_local_end(*this);
}

Instant SessionParts::session_end() const {
  return profile.expiry_s == session_never_expires ? never
                                                   : left_at() + std::chrono::seconds(profile.expiry_s);
}

std::uint32_t SessionParts::remaining_expiry_s() const {
  if (!lifetime.present()) return 0;
  if (profile.expiry_s == session_never_expires) return session_never_expires;
  const auto remaining = std::chrono::ceil<std::chrono::seconds>(session_end() - clock().now());
  return static_cast<std::uint32_t>(std::max<std::int64_t>(remaining.count(), 0));
}

Holding SessionParts::holding() const {
  return core::holding(handle.upstream(), lifetime, credentials, ownership, subscriptions, will_delay(),
                       clock().now() - left_at());
}

bool SessionParts::could_connect() const {
  return !services.stopping && handle.upstream().url_count() > 0 &&
         credentials.state() == Credentials::State::in_memory;
}

bool SessionParts::needs_broker() const {
  return device.is_connected() || holding() == Holding::held || !flows.spool.empty() ||
         lifetime.state() == Lifetime::State::ended_needs_wipe ||
         (lifetime.present() && subscriptions.any_unsynced());
}

std::optional<Will> SessionParts::vetted_will() const {
  return LastWill::vetted(services.flows.settings, clock(), handle.client_id(), will.get());
}

void SessionParts::end_session() {
  const bool ours = broker.is_open() || holding() == Holding::held;
  if (broker.is_connected()) broker.begin_draining({});
  const bool broker_keeps_it =
      broker.persistence() == BrokerLink::Persistence::until_wiped && ownership.is_ours();
  broker_keeps_it ? lifetime.end_here_only(ours) : lifetime.end();
  // QoS 2 exchanges are forgotten only at a login: the broker may yet say that the session goes on.
  flows.queue.drop_all(DropReason::session_ended);
  if (!broker.is_open()) requests.clear();
  handle.save();
}

void SessionParts::deny_session() {
  lifetime.on_lost();
  handle.save();
}

void SessionParts::spool_will() {
  const Message message = will.take(clock());
  services.state_cache.on_published(reader(), message.topic, flows.spool.add(message));
  handle.save();
  handle.touch();
}

// From now on, commands can come on any topic.
void SessionParts::expect_any_command() {
  if (!subscriptions.mark_incomplete()) return;
  requests.refresh_table();
  handle.save();
}

// The session has a past that this gateway did not see: subscriptions, and messages that reached the device.
void SessionParts::note_use_elsewhere() {
  expect_any_command();
  broker.assume_repeats();
}

}  // namespace freshgate::core
