// Follows packet ids, windows and the answers that are owed.
#include "tests/sim/protocol_watch.hpp"

namespace freshgate::sim {
namespace {

AckKind answer_to(QoS qos) {
  return qos == QoS::exactly_once ? AckKind::pubrec : AckKind::puback;
}

template <class Set>
bool take_one(Set& set, const typename Set::value_type& value) {
  return !set.extract(value).empty();
}

}  // namespace

void ProtocolWatch::read_limits(codec::Properties properties) {
  receive_maximum_ = properties.number(PropertyId::receive_maximum).value_or(receive_maximum_);
  topic_alias_maximum_ = properties.number(PropertyId::topic_alias_maximum).value_or(0);
  max_packet_size_ = properties.number(PropertyId::maximum_packet_size).value_or(max_packet_size_);
}

void ProtocolWatch::on_read(const codec::Packet& packet) {
  if (const auto* connect = std::get_if<codec::Connect>(&packet)) read_limits(connect->properties);
  if (const auto* connack = std::get_if<codec::Connack>(&packet)) read_limits(connack->properties);
  if (const auto* request = std::get_if<codec::Subscribe>(&packet)) subacks_owed_.insert(request->packet_id);
  if (std::holds_alternative<codec::Pingreq>(packet)) ++pongs_owed_;
  if (std::holds_alternative<codec::Suback>(packet)) --subacks_awaited_;
  if (const auto* publish = std::get_if<codec::Publish>(&packet); publish && publish->packet_id != 0) {
    owed_.emplace(publish->packet_id, answer_to(publish->qos));
  }
  const auto* ack = std::get_if<codec::Ack>(&packet);
  if (ack == nullptr) return;
  if (ack->kind == AckKind::pubrel) {
    owed_.emplace(ack->packet_id, AckKind::pubcomp);
  } else if (ack->kind == AckKind::pubrec && !codec::is_failure(ack->reason)) {
    in_flight_[ack->packet_id] = AckKind::pubcomp;
  } else {
    in_flight_.erase(ack->packet_id);
  }
}

std::string_view ProtocolWatch::on_written(const codec::Packet& packet, std::size_t size, bool upstream) {
  if (said_goodbye_) return "nothing follows DISCONNECT";
  const bool is_greeting = upstream ? std::holds_alternative<codec::Connect>(packet)
                                    : std::holds_alternative<codec::Connack>(packet);
  if (is_greeting == greeted_) return "CONNECT or CONNACK comes first, and once";
  greeted_ = true;
  if (const auto* connect = std::get_if<codec::Connect>(&packet))
    may_resend_ = connect->version != Version::v5;
  said_goodbye_ = std::holds_alternative<codec::Disconnect>(packet);
  if (size > max_packet_size_) return "Maximum Packet Size";
  if (std::holds_alternative<codec::Subscribe>(packet)) ++subacks_awaited_;
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) return check_publish(*publish);
  if (const auto* ack = std::get_if<codec::Ack>(&packet)) return check_ack(*ack);
  if (const auto* suback = std::get_if<codec::Suback>(&packet)) {
    if (!take_one(subacks_owed_, suback->packet_id)) return "SUBACK answers a SUBSCRIBE";
  }
  if (std::holds_alternative<codec::Pingresp>(packet) && pongs_owed_-- == 0)
    return "PINGRESP answers a PINGREQ";
  return {};
}

std::string_view ProtocolWatch::check_publish(const codec::Publish& publish) {
  if (publish.properties.number(PropertyId::topic_alias) > topic_alias_maximum_) return "Topic Alias Maximum";
  if (publish.qos == QoS::at_most_once) return {};
  const auto [awaited, is_new] = in_flight_.emplace(publish.packet_id, answer_to(publish.qos));
  if (!is_new && !(may_resend_ && publish.dup && awaited->second == answer_to(publish.qos)))
    return "its packet id is in use";
  return in_flight_.size() > receive_maximum_ ? "Receive Maximum" : "";
}

std::string_view ProtocolWatch::check_ack(const codec::Ack& ack) {
  if (ack.kind != AckKind::pubrel) {
    return take_one(owed_, {ack.packet_id, ack.kind}) ? "" : "an acknowledgement answers a packet";
  }
  // One that is resent after a reconnect has no PUBLISH on this connection.
  const auto found = in_flight_.find(ack.packet_id);
  return found == in_flight_.end() || found->second == AckKind::pubcomp ? "" : "PUBREL follows PUBREC";
}

}  // namespace freshgate::sim
