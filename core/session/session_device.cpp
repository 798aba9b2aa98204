// A session's dealings with its device, and what follows when that leaves.
#include "core/session/deadline.hpp"
#include "core/session/session.hpp"

namespace freshgate::core {

using codec::PropertyId;
using codec::ReasonCode;

// Each packet of a few bytes that uses an alias becomes a message with the whole topic.
constexpr std::size_t max_aliased_topic = 1024;

void Session::on_device_packet(const codec::Packet& packet) {
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) return on_device_publish(*publish);
  if (const auto* ack = std::get_if<codec::Ack>(&packet)) {
    return ack->kind == codec::AckKind::pubrel ? spool_.inbox().on_pubrel(ack->packet_id)
                                               : queue_.on_ack(*ack);
  }
  if (std::holds_alternative<codec::Pingreq>(packet)) return device_->send(codec::Pingresp{});
  if (const auto* subscribe = std::get_if<codec::Subscribe>(&packet)) {
    return subscriptions_.subscribe(*subscribe, !broker_);
  }
  if (const auto* unsubscribe = std::get_if<codec::Unsubscribe>(&packet)) {
    return subscriptions_.unsubscribe(*unsubscribe, !broker_);
  }
  if (const auto* disconnect = std::get_if<codec::Disconnect>(&packet))
    return on_device_disconnect(*disconnect);
  if (const auto* auth = std::get_if<codec::Auth>(&packet)) {
    if (record_.enhanced_auth && broker_) return broker_->send(*auth);
    return reject_device(
        {ReasonCode::protocol_error, "AUTH on a connection without an Authentication Method"});
  }
  reject_device({ReasonCode::protocol_error, "a second CONNECT"});
}

void Session::on_device_publish(codec::Publish publish) {
  if (!publish.properties.empty()) {
    if (const auto alias = publish.properties.number(PropertyId::topic_alias)) {
      if (*alias > topic_alias_maximum) {
        return reject_device({ReasonCode::topic_alias_invalid, "a Topic Alias is above the maximum"});
      }
      if (publish.topic.size() > max_aliased_topic) {
        return reject_device(
            {ReasonCode::topic_alias_invalid, "a Topic Alias stands for at most 1024 bytes"});
      }
      if (aliases_.size() < *alias) aliases_.resize(*alias);
      std::string& topic = aliases_[*alias - 1];
      if (!publish.topic.empty()) topic = publish.topic;
      if (topic.empty()) return reject_device({ReasonCode::protocol_error, "a Topic Alias has not been set"});
      publish.topic = topic;
      context_.scratch.clear();
      codec::PropertyWriter(context_.scratch).copy(publish.properties, {PropertyId::topic_alias});
      publish.properties = codec::Properties(context_.scratch);
    }
  }
  // An older device cannot be told the broker's limits, so its messages are made to fit instead.
  if (device_->speaks_5() && !record_.connack_properties.empty()) {
    const codec::Properties limits(record_.connack_properties);
    if (static_cast<unsigned>(publish.qos) > limits.number(PropertyId::maximum_qos).value_or(2)) {
      return reject_device({ReasonCode::qos_not_supported, "the broker does not support this QoS"});
    }
    if (publish.retain && limits.number(PropertyId::retain_available) == 0U) {
      return reject_device({ReasonCode::retain_not_supported, "the broker does not support retain"});
    }
  }
  if (device_->speaks_5() && publish.qos != codec::QoS::at_most_once && !publish.dup &&
      spool_.inbox().unfinished() >= receive_maximum) {
    return reject_device(
        {ReasonCode::receive_maximum_exceeded, "more messages in flight than Receive Maximum"});
  }
  spool_.receive(publish, {.stall = device_->unread_for(), .maybe_run = publish.dup});
}

void Session::on_device_disconnect(const codec::Disconnect& disconnect) {
  const std::uint32_t known_to_broker_s = record_.expiry_s;
  if (const auto expiry = disconnect.properties.number(PropertyId::session_expiry_interval)) {
    if (record_.expiry_s == 0 && *expiry != 0) {
      return reject_device(
          {ReasonCode::protocol_error, "DISCONNECT extends a session that was not to outlive it"});
    }
    record_.expiry_s = *expiry;
  }
  on_device_gone(disconnect, "it said goodbye");
  // Held on this connection, the session would not outlast a failure for as long as it now should.
  if (record_.expiry_s > known_to_broker_s && broker_ && !farewell_)
    begin_farewell({.properties = disconnect.properties});
}

void Session::watch_device(Alarm& alarm) {
  if (device_->holds_stale_bytes(alarm)) {
    ++context_.counters.stale_resets;
    report(Severity::warning, "connection reset",
           "a command was still in the device's socket at its deadline");
    device_->reset();
    return on_device_gone({ReasonCode::disconnect_with_will}, "its link did not take a command in time");
  }
  const Duration silence = std::chrono::milliseconds(1500) * record_.keep_alive_s;
  if (record_.keep_alive_s != 0 && alarm.reached(device_->last_heard() + silence)) {
    dismiss_device(ReasonCode::keep_alive_timeout, "it was silent beyond its keep-alive");
  }
}

void Session::reject_device(const codec::Error& error) {
  report(Severity::warning, "protocol error", error.text);
  dismiss_device(error.code, error.text);
}

void Session::dismiss_device(ReasonCode reason, std::string_view why) {
  if (device_->speaks_5()) {
    std::string properties;
    codec::PropertyWriter(properties).add(PropertyId::reason_string, why);
    device_->send(codec::Disconnect{reason, codec::Properties(properties)});
  }
  on_device_gone({ReasonCode::disconnect_with_will}, why);
}

void Session::part_with_device() {
  // Without a session to wait in, nothing is worth storing.
  if (record_.expiry_s == 0) queue_.drop_all(DropReason::session_ended);
  queue_.detach_receiver();
  spool_.detach_sender();
  subscriptions_.device_left();
  context_.scheduler.retire(std::move(device_));
  address_ = std::string();
  aliases_ = {};
  record_.presence = Presence::away;
  record_.left_at = context_.now;
  save();
  context_.scheduler.touch(*this);
}

void Session::on_device_gone(const codec::Disconnect& goodbye, std::string_view why) {
  report(Severity::info, "device disconnected", why);
  part_with_device();
  context_.scheduler.retire(std::move(dial_));  // it carries the will
  const bool will_is_due = record_.will && goodbye.reason != ReasonCode::success;
  if (!will_is_due) record_.will_at_broker = false;
  if (will_is_due) record_.will_state = broker_ && broker_has_will_ ? WillState::doubtful : WillState::owed;
  if (!broker_ || farewell_) return;
  if (broker_has_will_ || !why_not_held().empty() || record_.expiry_s == 0) {
    begin_farewell(will_is_due && broker_has_will_ ? goodbye
                                                   : codec::Disconnect{.properties = goodbye.properties});
  }
}

Duration Session::will_delay() const {
  if (!record_.will) return Duration{0};
  const codec::Properties properties(record_.will->properties);
  return std::chrono::seconds(
      std::min(properties.number(PropertyId::will_delay_interval).value_or(0), record_.expiry_s));
}

void Session::spool_will() {
  record_.will_state = WillState::none;
  save();
  const Will& will = *record_.will;
  Message message{.topic = will.topic,
                  .payload = will.payload,
                  .qos = will.qos,
                  .retain = will.retain,
                  .arrived = context_.now,
                  .arrived_wall = context_.wall,
                  .clock_trusted = context_.clock_trusted};
  codec::PropertyWriter(message.properties)
      .copy(codec::Properties(will.properties), {PropertyId::will_delay_interval});
  spool_.add(std::move(message), true);
  context_.scheduler.touch(*this);
}

}  // namespace freshgate::core
