// CONNACK, topic aliases, keep-alive and DISCONNECT towards a device.
#include "core/session/device_link.hpp"

#include <algorithm>
#include <utility>

#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

using codec::PropertyId;
using codec::ReasonCode;

constexpr std::uint16_t topic_alias_maximum = 32;
// Each packet of a few bytes that uses an alias becomes a message with the whole topic.
constexpr std::size_t max_aliased_topic = 1024;

}  // namespace

void DeviceLink::attach(std::unique_ptr<Connection> connection, ConnectionOwner& owner, const Login& login,
                        bool session_present, codec::Properties from_broker) {
  Connection& device = *connection;
  state_ = Connected{std::move(connection), login.address};
  device.hand_to(owner);
  device.restart_silence();
  std::size_t max_packet_size = services_.limits.max_packet_size;
  std::string properties;
  if (device.speaks_5()) {
    max_packet_size = std::min<std::size_t>(
        max_packet_size, from_broker.number(PropertyId::maximum_packet_size).value_or(UINT32_MAX));
    codec::PropertyWriter writer(properties);
    writer.copy(from_broker, {PropertyId::receive_maximum, PropertyId::topic_alias_maximum,
                              PropertyId::maximum_packet_size, PropertyId::assigned_client_identifier});
    if (login.id_assigned) writer.add(PropertyId::assigned_client_identifier, session_.client_id());
    writer.add(PropertyId::receive_maximum, receive_maximum)
        .add(PropertyId::topic_alias_maximum, topic_alias_maximum)
        .add(PropertyId::maximum_packet_size, static_cast<std::uint32_t>(max_packet_size));
  }
  device.limit_input(max_packet_size);
  device.send(codec::Connack{session_present, ReasonCode::success, codec::Properties(properties)});
  device.pause(false);
  flows_.queue.delivery().attach(device);
  flows_.spool.acks().attach(device);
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
  // Without a session to wait in, nothing is worth storing.
  if (profile_.expiry_s == 0) flows_.queue.drop_all(DropReason::session_ended);
  flows_.queue.detach_receiver();
  flows_.spool.detach_sender();
  services_.scheduler.retire(std::move(std::get<Connected>(state_).connection));
  restart_absence();
  session_.save();
  session_.touch();
}

std::optional<codec::Error> DeviceLink::accept(codec::Publish& publish, std::string& scratch) {
  // An older device cannot be told the broker's limits, so its messages are made to fit instead.
  if (!profile_.speaks_5()) return std::nullopt;
  if (const auto alias = publish.properties.number(PropertyId::topic_alias)) {
    if (auto error = resolve_alias(publish, *alias, scratch)) return error;
  }
  if (static_cast<unsigned>(publish.qos) > profile_.limits().number(PropertyId::maximum_qos).value_or(2)) {
    return {{ReasonCode::qos_not_supported, "the broker does not support this QoS"}};
  }
  if (publish.retain && profile_.limits().number(PropertyId::retain_available) == 0U) {
    return {{ReasonCode::retain_not_supported, "the broker does not support retain"}};
  }
  if (publish.qos != codec::QoS::at_most_once && !publish.dup &&
      flows_.spool.acks().unfinished() >= receive_maximum) {
    return {{ReasonCode::receive_maximum_exceeded, "more messages in flight than Receive Maximum"}};
  }
  return std::nullopt;
}

Screening DeviceLink::receive(const codec::Publish& publish) {
  return flows_.spool.receive(publish, {.stall = connection()->unread_for()}, publish.dup);
}

std::optional<codec::Error> DeviceLink::resolve_alias(codec::Publish& publish, std::uint32_t alias,
                                                      std::string& scratch) {
  if (alias > topic_alias_maximum)
    return {{ReasonCode::topic_alias_invalid, "a Topic Alias is above the maximum"}};
  if (publish.topic.size() > max_aliased_topic) {
    return {{ReasonCode::topic_alias_invalid, "a Topic Alias stands for at most 1024 bytes"}};
  }
  std::vector<std::string>& aliases = std::get<Connected>(state_).aliases;
  if (aliases.size() < alias) aliases.resize(alias);
  std::string& topic = aliases[alias - 1];
  if (!publish.topic.empty()) topic = publish.topic;
  if (topic.empty()) return {{ReasonCode::protocol_error, "a Topic Alias has not been set"}};
  publish.topic = topic;
  scratch.clear();
  codec::PropertyWriter(scratch).copy(publish.properties, {PropertyId::topic_alias});
  publish.properties = codec::Properties(scratch);
  return std::nullopt;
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
  require(flows_.queue.messages().inflight().receiver() == connection(),
          "the queue delivers to the connected device");
  if (is_connected()) connection()->check_invariants();
}

}  // namespace freshgate::core
