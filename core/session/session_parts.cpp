// What holds of a session as a whole.
#include "core/session/session_parts.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

std::uint64_t size_of_login(std::string_view client_id, const Identity& identity,
                            const std::optional<std::string>& password, const Will* will) {
  return client_id.size() + (identity.user_name ? identity.user_name->size() : 0) +
         identity.certificate.size() + (password ? password->size() : 0) +
         (will != nullptr ? will->topic.size() + will->payload.size() + will->properties.size() : 0);
}

}  // namespace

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
      flows(shared.links.host, shared.flows, shared.journal, shared.heirs, handle, role, record),
      device(shared.links, handle, profile, flows, record.left_at),
      broker(shared.links, shared.age, handle, upstream, flows, requests, record),
      lifetime(record),
      ownership(record),
      standing(record.standing) {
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
  return core::holding(handle.upstream(), lifetime, credentials, ownership, subscriptions,
                       profile.expiry_s != 0, will_delay(), clock().now() - left_at());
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

// The broker counts the delay from when it saw the connection end, which a stall can put off.
Instant SessionParts::will_waits_at_broker_until() const {
  if (device.is_connected() || !lifetime.present() || !will.at_broker() || will_delay() == 0ms)
    return long_ago;
  return std::max(left_at(), clock().timeline().corrected(credentials.last_used())) + will_delay() + 2s;
}

// By pushing out the connection that has it, or by ending its delay.
bool SessionParts::login_would_cancel_will() const {
  return device.is_connected() || will.maybe_published() || (will.is_due() && will_delay() > 0ms) ||
         clock().now() < will_waits_at_broker_until();
}

bool SessionParts::spool_is_stranded() const {
  const bool could_drain = credentials.state() == Credentials::State::in_memory &&
                           ownership.state() != Ownership::State::elsewhere &&
                           handle.upstream().url_count() > 0;
  return !could_drain && role == Role::relayed && is_idle() && standing != Standing::forgotten &&
         flows.spool.usage().messages > 0 && flows.spool.void_before() == 0;
}

std::uint64_t SessionParts::charge_for(std::uint64_t bytes) {
  constexpr std::uint64_t usual = 1024;
  return std::max(bytes, usual) - usual;
}

std::uint64_t SessionParts::bytes_of(const Login& login) {
  return size_of_login(login.client_id, login.identity, login.password, login.will ? &*login.will : nullptr) +
         login.properties.size();
}

std::uint64_t SessionParts::login_bytes() const {
  return size_of_login(handle.client_id(), credentials.identity(), credentials.password(), will.get()) +
         profile.connect_properties.size() + subscriptions.bytes();
}

void SessionParts::settle_charge() {
  const std::uint64_t charge = standing == Standing::forgotten ? 0 : charge_for(login_bytes());
  services.flows.quota.change_login_bytes(std::exchange(charged_bytes, charge), charge);
}

void SessionParts::give_way() {
  handle.report(Severity::warning, "identity changed",
                "the session of this client id has gone to another user name or certificate");
  standing = Standing::replaced;
  lifetime.forget();
  ownership.on_taken_over();
  credentials.revoke();
  will.cancel();
  requests.clear();
  flows.queue->drop_all(DropReason::identity_changed);
  flows.queue->receiver_forgot();
  flows.spool->receiver_forgot();
  flows.spool->acks().forget_all();
  services.state_cache.forget_reader(credentials.identity_tag());
  handle.save();
  handle.touch();
}

// Without credentials nothing is held. The rest follows when the broker connection has closed.
void SessionParts::forget(DropReason reason) {
  standing = Standing::forgotten;
  credentials.revoke();
  flows.queue->drop_all(reason);
  if (reason == DropReason::purged) flows.spool->drop_all(reason);
  if (broker.is_connected()) broker.begin_draining({});
  settle_charge();
  handle.save();
  handle.touch();
}

void SessionParts::end_session() {
  const bool ours = broker.is_open() || holding() == Holding::held;
  if (broker.is_connected()) broker.begin_draining({});
  const bool broker_keeps_it =
      broker.persistence() == BrokerLink::Persistence::until_wiped && ownership.is_ours();
  broker_keeps_it ? lifetime.end_here_only(ours) : lifetime.end();
  // An empty one that the gateway began unawares may outlive it at the broker, and must not pass for it.
  if (subscriptions.doubted()) lifetime.on_lost();
  // QoS 2 exchanges are forgotten only at a login: the broker may yet say that the session goes on.
  flows.queue->drop_all(DropReason::session_ended);
  if (!broker.is_open()) requests.clear();
  handle.save();
}

void SessionParts::deny_session() {
  lifetime.on_lost();
  handle.save();
}

void SessionParts::spool_will() {
  const Message message = will.take(clock());
  services.state_cache.on_published(reader(), message.topic, flows.spool->add(message));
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
