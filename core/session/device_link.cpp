// CONNACK, topic aliases, keep-alive and DISCONNECT towards a device.
#include "core/session/device_link.hpp"

#include <algorithm>
#include <utility>

#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

using codec::PropertyId;
using codec::ReasonCode;

// A disk that hangs must not lock devices out. Tasmota gives up after 4 s, of which the broker may have
// had 2.
constexpr Duration max_wait_for_disk = std::chrono::milliseconds(1500);

}  // namespace

void DeviceLink::attach(std::unique_ptr<Connection> connection, ConnectionOwner& owner, const Login& login,
                        bool session_present, codec::Properties from_broker) {
  Connection& device = *connection;
  const bool waits = answer_after_ != 0 && device.is_open();
  state_ = Connected{.connection = std::move(connection),
                     .answer_by = waits ? services_.clock.now() + max_wait_for_disk : never,
                     .session_present = session_present};
  if (waits) device.hold_back();
  device.hand_to(owner);
  device.restart_silence();
  std::size_t max_packet_size = services_.limits.max_packet_size;
  std::string properties;
  if (device.speaks_5()) {
    max_packet_size = std::min<std::size_t>(
        max_packet_size, from_broker.number(PropertyId::maximum_packet_size).value_or(UINT32_MAX));
    codec::PropertyWriter writer(properties);
    std::string without_expiry;
    if (login.mailbox) {
      codec::PropertyWriter(without_expiry).copy(from_broker, {PropertyId::session_expiry_interval});
      from_broker = codec::Properties(without_expiry);
    }
    writer.copy(from_broker, {PropertyId::receive_maximum, PropertyId::topic_alias_maximum,
                              PropertyId::maximum_packet_size, PropertyId::assigned_client_identifier});
    if (login.id_assigned) writer.add(PropertyId::assigned_client_identifier, session_.client_id());
    writer.add(PropertyId::receive_maximum, receive_maximum)
        .add(PropertyId::topic_alias_maximum, TopicAliases::maximum)
        .add(PropertyId::maximum_packet_size, static_cast<std::uint32_t>(max_packet_size));
  }
  device.limit_input(max_packet_size);
  device.send(codec::Connack{session_present, ReasonCode::success, codec::Properties(properties)});
  device.pause(false);
  flows_.narrator.on_device_back();
  flows_.queue->delivery().attach(device);
  flows_.spool->acks().attach(device);
}

void DeviceLink::answer_if_committed(Alarm& alarm) {
  Connected& device = std::get<Connected>(state_);
  if (device.answer_by == never) return;
  const FlowServices& disk = flows_.queue.services();
  if (!disk.writes.committed(answer_after_) && !disk.quota.disk_stuck() && !alarm.reached(device.answer_by))
    return session_.await_commit();
  if (holds_back_denial()) session_.save();
  device.answer_by = never;
  device.connection->let_go();
}

bool DeviceLink::holds_back_denial() const {
  const auto* device = std::get_if<Connected>(&state_);
  return device != nullptr && device->answer_by != never && !device->session_present &&
         profile_.expiry_s != 0;
}

bool DeviceLink::missed_denial() const {
  const Connected& device = std::get<Connected>(state_);
  return device.answer_by != never && !device.session_present && !device.connection->is_open();
}

void DeviceLink::send_disconnect(const codec::Disconnect& disconnect) {
  if (connection()->speaks_5()) connection()->send(disconnect);
}

void DeviceLink::send_disconnect(ReasonCode reason, std::string_view why) {
  std::string properties;
  codec::PropertyWriter(properties).add(PropertyId::reason_string, why);
  send_disconnect({reason, codec::Properties(properties)});
}

void DeviceLink::detach() {
  flows_.narrator.on_device_left(services_.clock.now());
  // Without a session to wait in, nothing is worth storing.
  if (profile_.expiry_s == 0) flows_.queue->drop_all(DropReason::session_ended);
  flows_.queue->detach_receiver();
  flows_.spool->detach_sender();
  services_.scheduler.retire(std::move(std::get<Connected>(state_).connection));
  restart_absence();
  session_.save();
  session_.touch();
}

std::optional<codec::Error> DeviceLink::accept(codec::Publish& publish, std::string& scratch) {
  // An older device cannot be told the broker's limits, so its messages are made to fit instead.
  if (!profile_.speaks_5()) return std::nullopt;
  if (auto error = std::get<Connected>(state_).aliases.resolve(publish, scratch)) return error;
  if (static_cast<unsigned>(publish.qos) > profile_.limits().number(PropertyId::maximum_qos).value_or(2)) {
    return {{ReasonCode::qos_not_supported, "the broker does not support this QoS"}};
  }
  if (publish.retain && profile_.limits().number(PropertyId::retain_available) == 0U) {
    return {{ReasonCode::retain_not_supported, "the broker does not support retain"}};
  }
  if (publish.qos != codec::QoS::at_most_once && !publish.dup &&
      flows_.spool->acks().unfinished() >= receive_maximum) {
    return {{ReasonCode::receive_maximum_exceeded, "more messages in flight than Receive Maximum"}};
  }
  return std::nullopt;
}

Screening DeviceLink::receive(const codec::Publish& publish) {
  return flows_.spool->receive(publish, {.stall = connection()->unread_for()}, publish.dup);
}

std::optional<DeviceLink::Dismissal> DeviceLink::watch(Alarm& alarm) {
  Connection& device = *connection();
  if (device.holds_stale_bytes(alarm)) {
    ++services_.counters.stale_resets;
    session_.report(Severity::warning, "connection reset",
                    "a command was still in the device's socket at its deadline");
    device.reset();
    return Dismissal{std::nullopt, "its link did not take a command in time"};
  }
  const Duration silence = std::chrono::milliseconds(1500) * profile_.keep_alive_s;
  if (profile_.keep_alive_s == 0 || !alarm.reached(device.last_heard() + silence)) return std::nullopt;
  return Dismissal{ReasonCode::keep_alive_timeout, "it was silent beyond its keep-alive"};
}

void DeviceLink::expect(Actor& handshake) {
  logins_.push_back(&handshake);
  logins_wait_ = true;
}

void DeviceLink::stop_expecting(const Actor& handshake) {
  std::erase(logins_, &handshake);
  if (logins_.empty()) logins_.shrink_to_fit();
}

void DeviceLink::let_logins_proceed() {
  logins_wait_ = false;
  for (Actor* handshake : logins_) services_.scheduler.touch(*handshake);
}

void DeviceLink::check_invariants() const {
  require(flows_.queue.receiver() == connection(), "the queue delivers to the connected device");
  if (is_connected()) connection()->check_invariants();
}

}  // namespace freshgate::core
