// Routes a device's packets, and ends its connection.
#include "core/session/device_events.hpp"

#include <variant>

#include "core/session/mailbox.hpp"

namespace freshgate::core {
namespace {

using codec::PropertyId;
using codec::ReasonCode;

}  // namespace

void DeviceEvents::on_packet(const codec::Packet& packet) {
  Connection& device = *session_.device.connection();
  if (const auto* received = std::get_if<codec::Publish>(&packet)) {
    codec::Publish publish = *received;
    if (const auto error = session_.device.accept(publish, session_.services.flows.scratch))
      return reject(*error);
    if (session_.local) return session_.local->on_publish(publish);
    session_.services.state_cache.on_published(session_.reader(), publish.topic,
                                               session_.device.receive(publish));
  } else if (const auto* ack = std::get_if<codec::Ack>(&packet)) {
    ack->kind == codec::AckKind::pubrel ? session_.flows.spool->acks().on_pubrel(ack->packet_id)
                                        : session_.flows.queue->delivery().on_ack(*ack);
  } else if (std::holds_alternative<codec::Pingreq>(packet)) {
    device.send(codec::Pingresp{});
    session_.flows.spool.on_sender_idle();
  } else if (const auto* subscribe = std::get_if<codec::Subscribe>(&packet)) {
    on_subscribe(*subscribe);
  } else if (const auto* unsubscribe = std::get_if<codec::Unsubscribe>(&packet)) {
    session_.requests.unsubscribe(*unsubscribe, !session_.broker.is_open());
  } else if (const auto* disconnect = std::get_if<codec::Disconnect>(&packet)) {
    on_disconnect(*disconnect);
  } else if (const auto* auth = std::get_if<codec::Auth>(&packet)) {
    if (session_.credentials.state() == Credentials::State::device_only && session_.broker.is_open())
      return session_.broker.connection()->send(*auth);
    reject({ReasonCode::protocol_error, "AUTH on a connection without an Authentication Method"});
  } else if (std::holds_alternative<codec::Connect>(packet)) {
    reject({ReasonCode::protocol_error, "a second CONNECT"});
  }
  // Any other is an answer to nothing.
}

void DeviceEvents::on_subscribe(const codec::Subscribe& subscribe) {
  session_.requests.subscribe(subscribe, !session_.broker.is_open(), [this](std::uint64_t added) {
    session_.settle_charge();
    const std::uint64_t charge = SessionParts::charge_for(session_.login_bytes() + added);
    return session_.services.make_room(charge - session_.charged_bytes, session_.handle.id());
  });
  session_.settle_charge();
  if (session_.profile.mailbox) Mailbox(session_).on_subscribed();
}

void DeviceEvents::detach() {
  if (session_.profile.mailbox) {
    Mailbox(session_).close_visit();
  } else if (session_.profile.expiry_s != 0 && session_.device.missed_denial()) {
    session_.deny_session();
  }
  session_.device.detach();
  session_.requests.device_left();
}

void DeviceEvents::on_disconnect(const codec::Disconnect& disconnect) {
  const std::uint32_t known_to_broker_s = session_.profile.mailbox ? 0 : session_.profile.expiry_s;
  const std::uint32_t expiry_s =
      disconnect.properties.number(PropertyId::session_expiry_interval).value_or(known_to_broker_s);
  if (known_to_broker_s == 0 && expiry_s != 0) {
    return reject({ReasonCode::protocol_error, "DISCONNECT extends a session that was not to outlive it"});
  }
  if (!session_.profile.mailbox) session_.profile.expiry_s = expiry_s;
  session_.flows.spool.on_sender_idle();
  on_gone(disconnect, "it said goodbye");
  // Held on this connection, the session would not outlast a failure for as long as it now should.
  if (expiry_s > known_to_broker_s && session_.broker.is_connected())
    session_.broker.begin_draining({.properties = disconnect.properties});
}

void DeviceEvents::reject(const codec::Error& error) {
  session_.handle.report(Severity::warning, "protocol error", error.text);
  dismiss(error.code, error.text);
}

void DeviceEvents::dismiss(ReasonCode reason, std::string_view why) {
  session_.device.send_disconnect(reason, why);
  on_gone({ReasonCode::disconnect_with_will}, why);
}

// It will come back by itself, and then repeat whatever it has not had acknowledged.
void DeviceEvents::displace(const codec::Disconnect* disconnect, std::string_view why) {
  if (disconnect != nullptr) session_.device.send_disconnect(*disconnect);
  session_.handle.report(Severity::info, "device disconnected", why);
  session_.flows.spool->return_unacknowledged();
  detach();
}

void DeviceEvents::on_gone(const codec::Disconnect& disconnect, std::string_view why) {
  session_.handle.report(Severity::info, "device disconnected", why);
  detach();
  session_.broker.cancel_attempt();  // it carries the will
  const bool broker_publishes_will =
      session_.will.on_device_left(disconnect.reason, session_.broker.has_will());
  if (!session_.broker.is_connected()) return;
  // A connection that has the will cannot go on to hold the session.
  if (session_.broker.has_will() || session_.holding() != Holding::held) {
    session_.broker.begin_draining(
        broker_publishes_will ? disconnect : codec::Disconnect{.properties = disconnect.properties});
  }
  if (session_.profile.mailbox && session_.profile.expiry_s != 0) session_.requests.resync();
}

}  // namespace freshgate::core
