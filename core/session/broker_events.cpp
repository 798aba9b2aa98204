// Routes a broker's packets, and finds out what its closing means.
#include "core/session/broker_events.hpp"

#include <string>
#include <utility>
#include <variant>

#include "core/session/device_events.hpp"

namespace freshgate::core {
namespace {

using codec::PropertyId;
using codec::ReasonCode;

}  // namespace

void BrokerEvents::attach(AcceptedLink link, bool session_present) {
  session_.credentials.note_used(session_.clock().now());
  session_.credentials.on_checked();
  session_.broker_aliases.reset();
  session_.lifetime.on_broker_connected();
  session_.will.on_broker_connected(link.has_will);
  session_.subscriptions.forget_last_message();
  session_.broker.attach(std::move(link), session_.owner, session_present);
}

void BrokerEvents::tend(Alarm& alarm) {
  if (const auto failure = session_.broker.watch(alarm, session_.commands())) {
    on_gone(Closure::failed, nullptr, *failure);
  } else if (session_.broker.has_sent_disconnect() && session_.broker.close_is_overdue(alarm)) {
    session_.broker.connection()->reset();
    on_closed(false);
  } else if (session_.broker.is_draining() &&
             session_.broker.is_drained(alarm, session_.lifetime.present())) {
    disconnect();
  }
}

// A will is judged as of now, and has to follow what the device published. The broker publishes it at once
// all the same: the spool may take long, and after a crash there may be no password to send it with.
void BrokerEvents::disconnect() {
  ReasonCode reason = session_.broker.disconnect_reason();
  if (reason != ReasonCode::success) {
    const bool follows_spool = !session_.flows.spool.empty();
    if (!session_.vetted_will() || (follows_spool && will_only_follows())) reason = ReasonCode::success;
    if (reason == ReasonCode::success || follows_spool) session_.will.make_due();
    if (session_.will.is_due()) session_.handle.save();
  }
  session_.broker.send_disconnect(reason, session_.lifetime.present(), session_.remaining_expiry_s());
}

// Where the spool cannot be drained now, the device must not look alive until it is.
bool BrokerEvents::will_only_follows() const {
  const FlowServices& flows = session_.services.flows;
  return !session_.will.may_come_twice(flows.settings, flows.clock, session_.handle.client_id()) &&
         session_.ownership.is_ours() && session_.could_connect() && !flows.quota.disk_full();
}

void BrokerEvents::on_packet(const codec::Packet& packet) {
  if (std::holds_alternative<codec::Pingresp>(packet)) return on_pingresp();
  session_.broker.heard();
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) return on_publish(*publish);
  if (const auto* disconnect = std::get_if<codec::Disconnect>(&packet)) {
    // Before MQTT 5 it gives no reason, and so says no more than a close.
    return on_gone(Closure::closed, session_.broker.connection()->speaks_5() ? disconnect : nullptr,
                   "the broker said: " + std::string(describe(disconnect->reason)));
  }
  const auto* ack = std::get_if<codec::Ack>(&packet);
  if (ack != nullptr && ack->kind == codec::AckKind::pubrel) return session_.broker.on_pubrel(ack->packet_id);
  if (session_.broker.has_sent_disconnect()) return;
  if (ack != nullptr) {
    session_.flows.spool->delivery().on_ack(*ack);
  } else if (const auto* suback = std::get_if<codec::Suback>(&packet)) {
    session_.requests.visit_answered(*suback, [this](std::string_view filter, Sequence sent_at) {
      session_.services.state_cache.on_subscribed(session_.reader(), filter, sent_at);
    });
    if (session_.requests.on_suback(*suback, session_.device.connection())) return;
    session_.handle.report(
        Severity::warning, "subscription refused",
        session_.local
            ? "the broker refuses one of the gateway's own; check its ACL against \"bridge\" and \"control\""
            : "the broker refuses one that was made while cut off");
    session_.deny_session();
    if (session_.device.is_connected())
      DeviceEvents(session_).dismiss(ReasonCode::not_authorized,
                                     "the broker refused a subscription made while cut off");
  } else if (const auto* unsuback = std::get_if<codec::Unsuback>(&packet)) {
    session_.requests.on_unsuback(*unsuback, session_.device.connection());
  } else if (std::holds_alternative<codec::Auth>(packet) &&
             session_.credentials.state() == Credentials::State::device_only) {
    if (session_.device.is_connected()) session_.device.connection()->send(std::get<codec::Auth>(packet));
  } else if (std::holds_alternative<codec::Pingreq>(packet)) {
    session_.broker.connection()->send(codec::Pingresp{});
  } else if (const auto* connack = std::get_if<codec::Connack>(&packet);
             connack == nullptr || is_failure(connack->reason)) {
    on_fault({ReasonCode::protocol_error, "it sent CONNACK or AUTH out of turn"});
  }
}

void BrokerEvents::on_pingresp() {
  UpstreamHealth& upstream = session_.broker.upstream();
  upstream.note_pingresp(session_.broker.url());
  if (session_.ownership.is_contested() && !session_.ownership.is_newly_contested(session_.clock().now())) {
    session_.ownership.end_contest();
    upstream.note_identities_kept_apart();
  }
  session_.broker.on_pingresp();
}

void BrokerEvents::on_publish(codec::Publish publish) {
  std::string without_alias;  // not the shared scratch, which the next steps write to
  if (!publish.properties.empty() && publish.properties.number(PropertyId::topic_alias)) {
    if (!session_.broker_aliases) session_.broker_aliases = std::make_unique<TopicAliases>();
    if (const auto error = session_.broker_aliases->resolve(publish, without_alias, codec::max_string_size)) {
      publish.topic = "?";
      publish.payload = {};
      return on_malformed(publish, error->text);
    }
  }
  if (session_.broker.ignores(publish)) return;
  session_.broker.read_tag(publish, session_.services.flows.scratch);
  if (!session_.broker.connection()->speaks_5() && session_.profile.speaks_5()) {
    std::string& properties = session_.services.flows.scratch;
    properties.clear();
    if (!session_.subscriptions.emulate_options(publish, properties))
      return session_.flows.queue->skip(publish);
    publish.properties = codec::Properties(properties);
  }
  if (session_.subscriptions.is_copy(publish)) return session_.flows.queue->skip(publish);
  if (session_.local) return session_.local->on_publish(publish);
  if (!session_.device.is_connected() && publish.qos == codec::QoS::at_most_once)
    session_.subscriptions.forget_last_message();
  const Screening screening = session_.broker.receive(publish);
  const bool is_command = screening.rule != nullptr && screening.rule->kind == policy::Kind::command;
  if (is_command && session_.commands() != Commands::expected) session_.expect_any_command();
  session_.services.state_cache.on_delivered(session_.reader(), publish, screening);
}

void BrokerEvents::on_oversize(const codec::Publish& publish, std::size_t size) {
  session_.broker.heard();
  if (!session_.broker.ignores(publish))
    session_.services.state_cache.on_delivered(session_.reader(), publish,
                                               session_.flows.queue->receive_oversize(publish, size));
}

void BrokerEvents::on_malformed(const codec::Publish& publish, std::string_view fault) {
  session_.broker.heard();
  if (!session_.broker.ignores(publish))
    session_.services.state_cache.on_delivered(session_.reader(), publish,
                                               session_.flows.queue->receive_malformed(publish, fault));
}

void BrokerEvents::on_fault(const codec::Error& error) {
  Connection& connection = *session_.broker.connection();
  if (connection.speaks_5() && !session_.broker.has_sent_disconnect())
    connection.send(codec::Disconnect{error.code});
  connection.close();
  on_gone(Closure::failed, nullptr, "the broker broke the protocol: " + std::string(error.text));
}

// Hosted brokers refuse a SUBSCRIBE or a PUBLISH by closing.
bool BrokerEvents::blames_own_packets() {
  const SubscribeRequests::Blame blame = session_.requests.blame_unanswered();
  if (blame == SubscribeRequests::Blame::given_up) session_.deny_session();
  if (blame != SubscribeRequests::Blame::none) return true;
  const std::uint64_t spooled = session_.flows.spool.usage().messages;
  if (!session_.flows.spool->delivery().suspect_in_flight()) {
    // A spooled QoS 0 message is gone once it is written. The back-off stays, in case this was a takeover.
    if (session_.flows.spool.empty() || !session_.flows.spool->delivery().any_at_most_once_on_its_way())
      return false;
    session_.ownership.on_cause_removed();
    return true;
  }
  if (session_.flows.spool.usage().messages < spooled) {
    // The message that the broker objects to is gone, and the rest need not pay for it.
    session_.ownership.on_cause_removed();
    session_.broker.reset_backoff();
  }
  return true;
}

void BrokerEvents::on_gone(Closure closure, const codec::Disconnect* disconnect, std::string_view why) {
  const ReasonCode reason = disconnect != nullptr ? disconnect->reason : ReasonCode::unspecified_error;
  const bool taken_over =
      reason == ReasonCode::session_taken_over || reason == ReasonCode::administrative_action;
  const bool by_broker = by_other_end(closure);
  const bool replaced = by_broker && reason != ReasonCode::server_shutting_down &&
                        session_.ownership.is_newly_contested(session_.clock().now());
  if (taken_over) session_.ownership.on_taken_over();
  if (session_.broker.has_sent_disconnect()) {
    // A reset can also come from the way there. Then the ping before DISCONNECT has no answer.
    const bool was_cut = closure == Closure::reset && session_.broker.awaits_pingresp();
    return on_closed(by_broker && !was_cut);
  }

  const bool expected = session_.device.is_logging_in();
  session_.handle.report(expected ? Severity::debug : Severity::info, "broker connection ended", why);
  const bool throttled = may_succeed_later(reason);
  if (throttled) session_.flows.spool->delivery().slow_down();
  const bool blamed = by_broker && !throttled && !taken_over && !replaced &&
                      reason != ReasonCode::server_shutting_down && !expected && blames_own_packets();
  const bool triggers_will =
      session_.broker.has_will() &&
      (session_.device.is_connected() || session_.broker.disconnect_reason() != ReasonCode::success);
  // So that it says "online" again, after the will that the broker now sends.
  if (session_.device.is_connected())
    DeviceEvents(session_).displace(disconnect, "its connection to the broker has ended");
  if (triggers_will) {
    using Loss = LastWill::Loss;
    session_.will.on_broker_lost(taken_over  ? Loss::taken_over
                                 : by_broker ? Loss::seen_by_broker
                                             : Loss::unseen_by_broker,
                                 session_.flows.spool.empty());
  }
  // After a stall or a hold-up, closes that were far apart are read together.
  const bool is_recent = !session_.broker.is_stalled() && session_.services.links.hold_ups.since() == never;
  session_.broker.detach_and_back_off(closure);
  after_close();
  if (replaced) return session_.give_way();
  if (taken_over && !expected) session_.note_use_elsewhere();
  if (!by_broker || disconnect != nullptr) return;
  session_.ownership.on_bare_close(blamed);
  if (!expected && is_recent) session_.broker.upstream().note_bare_close();
}

// After the gateway's own DISCONNECT.
void BrokerEvents::on_closed(bool in_order) {
  if (session_.broker.disconnect_reason() != ReasonCode::success) session_.will.after_disconnect(in_order);
  session_.broker.detach();
  after_close();
}

void BrokerEvents::after_close() {
  // It was never shown that both identities may be connected.
  if (session_.ownership.is_contested() && !session_.broker.upstream().keeps_identities_apart())
    session_.ownership.on_taken_over();
  session_.ownership.end_contest();
  if (!session_.lifetime.present()) session_.requests.clear();
  session_.credentials.note_used(session_.clock().now());
}

}  // namespace freshgate::core
