// Reads, writes and describes packets.
#include "tests/sim/wire.hpp"

#include <array>

#include "codec/decode.hpp"
#include "codec/encode.hpp"

namespace freshgate::sim {
namespace {

std::string word_if(bool condition, std::string_view word) {
  return condition ? " " + std::string(word) : "";
}

std::string number_of(codec::Properties properties, PropertyId id, std::string_view name) {
  const auto number = properties.number(id);
  return number ? " " + std::string(name) + "=" + std::to_string(*number) : "";
}

std::string reason_of(ReasonCode reason) {
  return word_if(reason != ReasonCode::success, codec::describe(reason));
}

struct Describer {
  std::string operator()(const codec::Connect& connect) const {
    return "CONNECT " + std::string(connect.client_id) + " v" +
           std::string(codec::describe(connect.version)) + word_if(connect.clean_start, "clean") +
           word_if(connect.will.has_value(), "will") +
           number_of(connect.properties, PropertyId::session_expiry_interval, "session");
  }
  std::string operator()(const codec::Connack& connack) const {
    return "CONNACK" + reason_of(connack.reason) + word_if(connack.session_present, "present");
  }
  std::string operator()(const codec::Publish& publish) const {
    return "PUBLISH " + std::string(publish.topic) + " " + std::string(publish.payload.substr(0, 60)) +
           " qos" + std::to_string(static_cast<int>(publish.qos)) +
           word_if(publish.packet_id != 0, "#" + std::to_string(publish.packet_id)) +
           word_if(publish.dup, "dup") + word_if(publish.retain, "retain") +
           number_of(publish.properties, PropertyId::message_expiry_interval, "expiry");
  }
  std::string operator()(const codec::Ack& ack) const {
    constexpr std::array names{"PUBACK #", "PUBREC #", "PUBREL #", "PUBCOMP #"};
    const auto index = static_cast<std::size_t>(ack.kind) - static_cast<std::size_t>(AckKind::puback);
    return names.at(index) + std::to_string(ack.packet_id) + reason_of(ack.reason);
  }
  std::string operator()(const codec::Subscribe& subscribe) const {
    return "SUBSCRIBE " + std::string(subscribe.subscriptions.front().filter);
  }
  std::string operator()(const codec::Suback& suback) const {
    return "SUBACK" + reason_of(suback.reasons.front());
  }
  std::string operator()(const codec::Unsubscribe& unsubscribe) const {
    return "UNSUBSCRIBE " + std::string(unsubscribe.filters.front());
  }
  std::string operator()(const codec::Disconnect& disconnect) const {
    return "DISCONNECT" + reason_of(disconnect.reason) +
           number_of(disconnect.properties, PropertyId::session_expiry_interval, "session");
  }
  std::string operator()(const codec::Unsuback& /*unsuback*/) const { return "UNSUBACK"; }
  std::string operator()(const codec::Pingreq& /*ping*/) const { return "PINGREQ"; }
  std::string operator()(const codec::Pingresp& /*pong*/) const { return "PINGRESP"; }
  std::string operator()(const codec::Auth& /*auth*/) const { return "AUTH"; }
};

template <class Source>
Letter letter_of(const Source& source) {
  return {std::string(source.topic), std::string(source.payload), source.qos,
          source.properties.number(PropertyId::message_expiry_interval), source.retain};
}

}  // namespace

Letter Letter::of(const codec::Publish& publish) {
  return letter_of(publish);
}

Letter Letter::of(const codec::Will& will) {
  return letter_of(will);
}

codec::Publish Letter::packet(PacketId id, bool dup, std::string& properties) const {
  if (expiry_s) codec::PropertyWriter(properties).add(PropertyId::message_expiry_interval, *expiry_s);
  if (identifier != 0) codec::PropertyWriter(properties).add(PropertyId::subscription_identifier, identifier);
  return {topic, payload, codec::Properties(properties), id, qos, retain, dup};
}

std::string describe(const codec::Packet& packet) {
  return std::visit(Describer{}, packet);
}

std::optional<codec::Error> PacketReader::read(
    std::string_view bytes, Version& version,
    const std::function<bool(const codec::Packet&, std::string_view frame)>& visit) {
  while (true) {
    const auto step = framer_.next(bytes, codec::max_remaining_length);
    if (step.frame.empty()) return step.error;
    codec::Packet packet;
    auto error = codec::decode(step.frame, version, sender_, packet);
    if (auto* publish = std::get_if<codec::Publish>(&packet); publish != nullptr && !error)
      error = resolve_alias(*publish);
    if (const auto* connect = std::get_if<codec::Connect>(&packet)) version = connect->version;
    if (error || !visit(packet, step.frame)) return error;
  }
}

std::optional<codec::Error> PacketReader::resolve_alias(codec::Publish& publish) {
  const auto alias = publish.properties.number(PropertyId::topic_alias);
  if (!alias) return std::nullopt;
  std::string& topic = aliases_[*alias];
  if (!publish.topic.empty()) topic = publish.topic;
  if (topic.empty()) return {{ReasonCode::protocol_error, "a Topic Alias has not been set"}};
  publish.topic = topic;
  return std::nullopt;
}

void Wire::send(const codec::Packet& packet) {
  if (!is_open()) return;
  std::string bytes;
  codec::encode(packet, version, bytes);
  socket->send(bytes);
}

void Wire::send(const Letter& letter, PacketId id, bool dup) {
  std::string properties;
  send(letter.packet(id, dup, properties));
}

void Wire::on_data(std::string_view bytes) {
  const auto error =
      reader_.read(bytes, version, [this](const codec::Packet& packet, std::string_view /*frame*/) {
        on_packet(packet);
        return is_open();
      });
  if (error) engine_.fail("protocol", std::string(error->text));
}

void Wire::on_closed(Closure /*closure*/) {
  socket->close();
  on_lost();
}

}  // namespace freshgate::sim
