// Steps a session's parts in their order, and passes each event to the side that it is from.
#include "core/session/session.hpp"

#include <algorithm>
#include <utility>

#include "core/runtime/invariant.hpp"
#include "core/session/broker_events.hpp"
#include "core/session/device_events.hpp"
#include "core/session/mailbox.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::ReasonCode;

constexpr std::chrono::days exchange_memory{7};
constexpr Duration outlasted_by = 10s;
constexpr std::size_t max_bytes_behind_connack = 16U << 10U;

}  // namespace

// How long the last process ran on after its last write is unknown, so whatever was open then counts as
// having ended now.
void Session::recover(const SessionRecord& record, bool may_be_outdated) {
  parts_.handle.on_record_read();
  parts_.requests.refresh_table();
  // Nothing is relayed to an absent device, so only what was noted with it can come twice.
  const std::uint64_t noted = record.flows[index_of(Direction::to_device)].repeats;
  parts_.broker.assume_repeats(record.presence == Presence::away && !may_be_outdated ? noted : UINT64_MAX);
  if (may_be_outdated && noted != UINT64_MAX && parts_.role == Role::relayed && record.present)
    parts_.handle.save();
  if (parts_.role == Role::own_login) {
    parts_.broker.assume_repeats();  // it has no device, but passes messages on all the time
    parts_.handle.save_lazily();     // it may have been made at this start
  }
  if (record.presence != Presence::away) {
    parts_.will.on_restart(record.presence);
    parts_.device.restart_absence();
    if (record.mailbox) Mailbox(parts_).close_visit();
  }
  // The CONNECT that is about to go out may cancel it, and another crash would leave no trace of that.
  if (parts_.will.maybe_published() && parts_.wants_broker() &&
      parts_.will.may_come_twice(parts_.services.flows.settings, parts_.clock(), client_id()))
    parts_.will.make_due();
  parts_.settle_charge();
  if (record.linked) parts_.credentials.note_used(parts_.clock().now());
  if (record.linked || record.presence != Presence::away ||
      (has_subscriptions() && !record.subscriptions_doubted))
    parts_.handle.save();
}

SessionRecord Session::snapshot() {
  parts_.handle.on_record_read();
  SessionRecord record{.id = id(),
                       .upstream = upstream_name(),
                       .client_id = client_id(),
                       .left_at = parts_.device.absent_since(),
                       .standing = parts_.standing};
  parts_.settle_charge();
  record.own_login = parts_.role == Role::own_login;
  if (parts_.device.is_connected())
    record.presence = parts_.broker.is_open() ? Presence::relaying : Presence::cut_off;
  [&](auto&... parts) { (parts.write_to(record), ...); }(parts_.profile, parts_.credentials, parts_.will,
                                                         parts_.subscriptions, parts_.flows, parts_.broker,
                                                         parts_.lifetime, parts_.ownership);
  if (parts_.device.holds_back_denial()) record.lost = true;  // after a crash it has yet to be told
  // A crash can lose the CONNACK that denies the session, so only a clean stop vouches for the subscriptions.
  if (has_subscriptions() && !parts_.services.stopping) record.subscriptions_doubted = true;
  return record;
}

// Until then its login and its command ids are still of use.
Instant Session::forgettable_at() const {
  if (parts_.standing > Standing::first_visit) return long_ago;
  if (!parts_.flows.ids.empty()) return never;
  const UpstreamSettings& upstream = parts_.handle.upstream();
  const Instant last_used = parts_.clock().timeline().corrected(parts_.credentials.last_used());
  // Should the broker have kept the session, the device will go on with its QoS 2 exchanges.
  const Flow* queue = parts_.flows.queue.if_awake();
  const Flow* spool = parts_.flows.spool.if_awake();
  if (parts_.profile.expiry_s != 0 && ((queue != nullptr && queue->messages().inflight().has_withheld()) ||
                                       (spool != nullptr && spool->acks().has_exchanges()))) {
    return last_used + std::max<Duration>(upstream.offline_login, exchange_memory);
  }
  if (parts_.lifetime.owes_clean_start())
    return last_used + std::max(upstream.offline_login, upstream.hold_for);
  return parts_.credentials.state() == Credentials::State::none ? long_ago
                                                                : last_used + upstream.offline_login;
}

// The empty session that the broker has in place of a lost one ends a little later, and must not pass for it.
Instant Session::denies_until() const {
  const Instant end = parts_.session_end();
  return parts_.lifetime.lost() && end != never ? end + outlasted_by : long_ago;
}

bool Session::dispensable() const {
  return is_idle() && parts_.flows.empty() && !parts_.will.is_due() && !parts_.device.is_logging_in() &&
         !parts_.broker.awaits_turn() && parts_.role != Role::own_login;
}

void Session::step(Alarm& alarm) {
  alarm.replace_earlier();
  if (const auto dismissal = parts_.device.is_connected() ? parts_.device.watch(alarm) : std::nullopt) {
    if (dismissal->reason) parts_.device.send_disconnect(*dismissal->reason, dismissal->why);
    DeviceEvents(parts_).on_gone({ReasonCode::disconnect_with_will}, dismissal->why);
  }
  if (parts_.device.is_connected()) parts_.device.answer_if_committed(alarm);
  if (!parts_.device.is_connected() && parts_.role != Role::own_login) tend_absence(alarm);
  if (parts_.local) parts_.local->step(alarm);
  move_messages(alarm);
  if (parts_.broker.is_open()) BrokerEvents(parts_).tend(alarm);
  if (!parts_.local && (!parts_.device.is_connected() || !parts_.broker.is_open())) reconnector_.steer(alarm);
  // What has just been written has a deadline too.
  if (parts_.device.is_connected() && parts_.device.connection()->holds_stale_bytes(alarm))
    parts_.handle.touch();
  if (parts_.device.any_login_waits() && !arrival().is_mid_handshake()) parts_.device.let_logins_proceed();

  if (parts_.standing == Standing::forgotten && parts_.is_idle()) finish_forgetting();

  Host& host = parts_.services.links.host;
  if (parts_.handle.poll_stored()) {
    host.report_stored(client_id(), parts_.flows.queue.usage().messages, parts_.flows.spool.usage().messages);
  }
  // The log names only the client id, which is another session's by now.
  if (parts_.standing == Standing::apart || parts_.standing == Standing::replaced) {
    parts_.reported = DeviceState::gone;
  } else if (const DeviceState now = state_of(parts_); now != parts_.reported) {
    host.report_state(client_id(), parts_.reported = now);
  }
  parts_.flows.queue.rest_if_idle(alarm);
  parts_.flows.spool.rest_if_idle(alarm);
  if (!parts_.lifetime.present() && dispensable() &&
      alarm.reached(std::max({forgettable_at(), denies_until(), parts_.flows.narrator.needed_until()})))
    parts_.services.forget(*this);
}

void Session::move_messages(Alarm& alarm) {
  Connection* device = parts_.device.connection();
  // A SUBACK promises what is published from then on, so it waits for a broker that is only slow.
  if (device != nullptr && !parts_.requests.empty() &&
      !(parts_.broker.will_answer() && parts_.subscriptions.any_unsynced())) {
    parts_.requests.answer_locally(*device, [this](const SubscriptionRecord& subscription) {
      if (parts_.local) return parts_.local->on_subscribed(subscription);
      if (parts_.flows.queue.overloaded(false)) return;  // it has not even read the last lot
      for (Message& value : parts_.services.state_cache.read(parts_.reader(), client_id(), subscription))
        parts_.flows.queue->add(std::move(value));
    });
  }
  const Sequence barrier = parts_.profile.mailbox ? Mailbox(parts_).sort(alarm) : no_barrier;
  Flow* queue = parts_.flows.queue.if_awake();
  if (queue != nullptr) {
    // The returning device's CONNECT may reach the broker first, which would then repeat these messages.
    queue->acks().hold_back(
        (parts_.device.is_logging_in() && device == nullptr && !parts_.broker.is_closing()) ||
        parts_.broker.holds_acks(alarm));
    queue->step(alarm, barrier);
  }
  parts_.broker.note_acknowledgements();
  if (queue != nullptr && queue->poll_too_many_withheld()) parts_.deny_session();
  parts_.broker.send(alarm);
  const bool held_up = parts_.local && parts_.local->overloaded();
  const bool spool_declines = parts_.flows.spool.leaves_unread(device, alarm);
  // For an absent device, holding stops instead.
  const bool queue_declines =
      parts_.flows.queue.leaves_unread(device != nullptr ? parts_.broker.connection() : nullptr, alarm);
  if (device != nullptr) {
    device->pause(held_up || spool_declines || parts_.flows.spool.overloaded(device->paused()) ||
                  parts_.requests.overloaded() || device->held_back() > max_bytes_behind_connack);
    if (const auto why = parts_.flows.queue.dead_end(alarm)) {
      DeviceEvents(parts_).dismiss(ReasonCode::implementation_specific_error, *why);
    } else if (parts_.flows.spool.full() && parts_.flows.spool->hoards_memory()) {
      DeviceEvents(parts_).dismiss(ReasonCode::quota_exceeded,
                                   "its spool has no room for a large message, and others need that memory");
    }
  }
  if (parts_.broker.is_connected())
    parts_.broker.connection()->pause(held_up || queue_declines ||
                                      parts_.flows.queue.overloaded(parts_.broker.connection()->paused()));
}

// Its drops may have left notices, which nobody can send now.
void Session::finish_forgetting() {
  parts_.lifetime.forget();
  parts_.will.cancel();
  for (FlowSlot* flow : {&parts_.flows.queue, &parts_.flows.spool}) {
    if (flow->empty() || flow->void_before() != 0) continue;
    (*flow)->drop_all(DropReason::session_ended);
    parts_.handle.touch();
  }
}

void Session::tend_absence(Alarm& alarm) {
  const UpstreamSettings& upstream = parts_.handle.upstream();
  if (parts_.lifetime.present() && parts_.session_end() == never && upstream.forget_after > 0ms &&
      parts_.standing != Standing::forgotten && !parts_.device.is_logging_in() &&
      parts_.flows.spool.empty() &&
      alarm.reached(parts_.left_at() + std::max(upstream.forget_after, upstream.hold_for))) {
    parts_.handle.report(Severity::warning, "device forgotten", "it has been away for all of forget_after");
    parts_.forget(DropReason::session_ended);
  }
  if (parts_.lifetime.present() && alarm.reached(parts_.session_end())) parts_.end_session();
  // On a full disk the will stays due, unless it can do without the disk.
  if (parts_.will.is_due() &&
      (!parts_.services.flows.quota.disk_full() ||
       (parts_.broker.is_open() && parts_.will.get()->qos == codec::QoS::at_most_once)) &&
      (!parts_.lifetime.present() || alarm.reached(parts_.left_at() + parts_.will_delay()))) {
    parts_.spool_will();
  }
  parts_.flows.ids.forget_expired(alarm);
  // That message would keep its memory until the device is back. Unacknowledged, it stays at the broker.
  if (parts_.flows.queue.full() && parts_.flows.queue->messages().holds_large_payload() && !parts_.local &&
      !parts_.device.is_logging_in() && parts_.holding() == Holding::held &&
      parts_.services.flows.quota.payloads().is_contended(parts_.clock().now())) {
    parts_.handle.report(Severity::warning, "holding stopped",
                         "its queue has no room for a large message, and others need that memory");
    parts_.ownership.crowd_out();
  }
}

void Session::on_packet(Connection& connection, const codec::Packet& packet, std::string_view /*frame*/) {
  &connection == parts_.broker.connection() ? BrokerEvents(parts_).on_packet(packet)
                                            : DeviceEvents(parts_).on_packet(packet);
}

void Session::on_oversize(Connection& /*connection*/, const codec::Publish& publish, std::size_t size) {
  BrokerEvents(parts_).on_oversize(publish, size);
}

void Session::on_malformed(Connection& /*connection*/, const codec::Publish& publish,
                           std::string_view fault) {
  BrokerEvents(parts_).on_malformed(publish, fault);
}

void Session::on_fault(Connection& connection, const codec::Error& error) {
  &connection == parts_.broker.connection() ? BrokerEvents(parts_).on_fault(error)
                                            : DeviceEvents(parts_).reject(error);
}

void Session::on_lost(Connection& connection, Closure closure, std::string_view why) {
  if (&connection == parts_.broker.connection()) return BrokerEvents(parts_).on_gone(closure, nullptr, why);
  // At a site nobody else would ask whether the will still has a right to speak.
  const bool silenced = closure == Closure::distrusted && parts_.role == Role::served;
  DeviceEvents(parts_).on_gone({silenced ? ReasonCode::success : ReasonCode::disconnect_with_will}, why);
}

void Session::on_reconfigured() {
  for (Flow* flow : {parts_.flows.queue.if_awake(), parts_.flows.spool.if_awake()}) {
    if (flow != nullptr) flow->judge_again();
  }
  if (parts_.profile.mailbox) Mailbox(parts_).on_policy_changed();
  parts_.requests.refresh_table();
  if (parts_.local) parts_.local->on_reconfigured();
  parts_.handle.touch();
}

void Session::stop() {
  for (FlowSlot* slot : {&parts_.flows.queue, &parts_.flows.spool}) {
    if (Flow* flow = slot->if_awake()) flow->keep_overdrawn();
  }
  if (parts_.device.is_connected())
    DeviceEvents(parts_).dismiss(ReasonCode::server_shutting_down, "the gateway is stopping");
  if (has_subscriptions()) parts_.handle.save();
  parts_.handle.touch();
}

void Session::on_retired() {
  if (parts_.local) parts_.local->on_retired();
  parts_.handle.erase_record();
  parts_.services.flows.quota.change_login_bytes(parts_.charged_bytes, 0);
  parts_.services.state_cache.forget_reader(parts_.credentials.identity_tag());
  if (parts_.reported != DeviceState::gone)
    parts_.services.links.host.report_state(client_id(), DeviceState::gone);
}

void Session::check_invariants() const {
  [](const auto&... parts) { (parts.check_invariants(), ...); }(
      parts_.credentials, parts_.will, parts_.subscriptions, parts_.flows, parts_.device, parts_.broker);
  require(parts_.broker.is_idle() || parts_.ownership.is_ours() || parts_.broker.has_sent_disconnect(),
          "a session that may be in use elsewhere is left alone");
  if (!parts_.device.is_connected()) return;
  require(parts_.lifetime.present(), "a connected device has a session");
  require(!parts_.will.is_due() && !parts_.will.maybe_published(), "no will is due for a connected device");
  require(!parts_.broker.is_closing(), "a connected device keeps its broker connection");
}

}  // namespace freshgate::core
