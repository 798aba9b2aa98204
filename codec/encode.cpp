// Writes each packet's layout. It is measured first, so that the output grows once.
#include "codec/encode.hpp"

#include "codec/validate.hpp"
#include "codec/wire.hpp"

namespace freshgate::codec {
namespace {

using wire::PacketType;

template <class Enum>
constexpr unsigned number(Enum value) {
  return static_cast<unsigned>(value);
}

constexpr unsigned flag_if(bool condition, unsigned flag) {
  return condition ? flag : 0;
}

void write_properties(auto& out, Properties properties, Version version) {
  if (version != Version::v5) return;
  out.varint(properties.bytes().size());
  out.bytes(properties.bytes());
}

// The tail of an acknowledgement or a DISCONNECT, in its shortest form.
void write_outcome(auto& out, ReasonCode reason, Properties properties, Version version) {
  if (version != Version::v5 || (reason == ReasonCode::success && properties.empty())) return;
  out.u8(number(reason));
  if (!properties.empty()) write_properties(out, properties, version);
}

void write_body(auto& out, const Connect& packet, Version version) {
  // Before MQTT 5 a password needs a user name. An empty one keeps the login from turning anonymous.
  const bool has_user_name = packet.user_name || (packet.password && version != Version::v5);
  unsigned flags = flag_if(packet.clean_start, wire::connect_clean_start) |
                   flag_if(has_user_name, wire::connect_user_name) |
                   flag_if(packet.password.has_value(), wire::connect_password);
  if (packet.will) {
    flags |= wire::connect_will | number(packet.will->qos) << wire::connect_will_qos_shift |
             flag_if(packet.will->retain, wire::connect_will_retain);
  }
  out.string(wire::protocol_name(version));
  out.u8(number(version) | flag_if(packet.bridge && version != Version::v5, wire::bridge_level));
  out.u8(flags);
  out.u16(packet.keep_alive_s);
  write_properties(out, packet.properties, version);
  out.string(packet.client_id);
  if (packet.will) {
    write_properties(out, packet.will->properties, version);
    out.string(packet.will->topic);
    out.binary(packet.will->payload);
  }
  if (has_user_name) out.string(packet.user_name.value_or(""));
  if (packet.password) out.binary(*packet.password);
}

void write_body(auto& out, const Connack& packet, Version version) {
  out.u8(flag_if(packet.session_present && !is_failure(packet.reason) && version != Version::v3_1, 1));
  out.u8(version == Version::v5 ? number(packet.reason) : wire::to_return_code(packet.reason));
  write_properties(out, packet.properties, version);
}

void write_body(auto& out, const Publish& packet, Version version) {
  out.string(packet.topic);
  if (packet.qos != QoS::at_most_once) out.u16(packet.packet_id);
  write_properties(out, packet.properties, version);
  out.bytes(packet.payload);
}

void write_body(auto& out, const Ack& packet, Version version) {
  out.u16(packet.packet_id);
  write_outcome(out, packet.reason, packet.properties, version);
}

void write_body(auto& out, const Subscribe& packet, Version version) {
  out.u16(packet.packet_id);
  write_properties(out, packet.properties, version);
  for (const auto& [filter, options] : packet.subscriptions) {
    const unsigned v5_options = flag_if(options.no_local, wire::option_no_local) |
                                flag_if(options.retain_as_published, wire::option_retain_as_published) |
                                number(options.retain_handling) << wire::option_retain_handling_shift;
    out.string(filter);
    out.u8(number(options.qos) | flag_if(version == Version::v5, v5_options));
  }
}

void write_body(auto& out, const Suback& packet, Version version) {
  out.u16(packet.packet_id);
  write_properties(out, packet.properties, version);
  for (const ReasonCode reason : packet.reasons) {
    out.u8(number(version != Version::v5 && is_failure(reason) ? ReasonCode::unspecified_error : reason));
  }
}

void write_body(auto& out, const Unsubscribe& packet, Version version) {
  out.u16(packet.packet_id);
  write_properties(out, packet.properties, version);
  for (const std::string_view filter : packet.filters) out.string(filter);
}

void write_body(auto& out, const Unsuback& packet, Version version) {
  out.u16(packet.packet_id);
  if (version != Version::v5) return;
  write_properties(out, packet.properties, version);
  for (const ReasonCode reason : packet.reasons) out.u8(number(reason));
}

void write_body(auto& /*out*/, const Pingreq& /*packet*/, Version /*version*/) {}

void write_body(auto& /*out*/, const Pingresp& /*packet*/, Version /*version*/) {}

void write_body(auto& out, const Disconnect& packet, Version version) {
  write_outcome(out, packet.reason, packet.properties, version);
}

// Unlike a DISCONNECT, an AUTH with a reason code cannot leave out its Property Length.
void write_body(auto& out, const Auth& packet, Version version) {
  if (packet.reason == ReasonCode::success && packet.properties.empty()) return;
  out.u8(number(packet.reason));
  write_properties(out, packet.properties, version);
}

unsigned flags_of(const Publish& packet) {
  return flag_if(packet.dup && packet.qos != QoS::at_most_once, wire::publish_dup) |
         number(packet.qos) << wire::publish_qos_shift | flag_if(packet.retain, wire::publish_retain);
}

std::size_t body_size(const auto& packet, Version version) {
  wire::Writer<false> counter;
  write_body(counter, packet, version);
  return counter.size();
}

constexpr std::size_t frame_size(std::size_t remaining) {
  return 1 + wire::varint_size(remaining) + remaining;
}

// The caller goes on with `more` bytes.
void append(PacketType type, const auto& packet, Version version, std::string& out, unsigned flags = 0,
            std::size_t more = 0) {
  const std::size_t remaining = body_size(packet, version) + more;
  const std::size_t start = out.size();
  out.resize(start + frame_size(remaining) - more);
  wire::Writer<true> writer(out.data() + start);
  writer.u8(number(type) << 4 | wire::fixed_flags(type) | flags);
  writer.varint(std::min(remaining, max_remaining_length));
  write_body(writer, packet, version);
}

}  // namespace

void encode(const Connect& packet, Version /*version*/, std::string& out) {
  append(PacketType::connect, packet, packet.version, out);
}

void encode(const Connack& packet, Version version, std::string& out) {
  append(PacketType::connack, packet, version, out);
}

void encode(const Publish& packet, Version version, std::string& out) {
  append(PacketType::publish, packet, version, out, flags_of(packet));
}

void encode_head(const Publish& packet, Version version, std::string& out) {
  Publish head = packet;
  head.payload = {};
  append(PacketType::publish, head, version, out, flags_of(packet), packet.payload.size());
}

void encode(const Ack& packet, Version version, std::string& out) {
  append(static_cast<PacketType>(packet.kind), packet, version, out);
}

void encode(const Subscribe& packet, Version version, std::string& out) {
  append(PacketType::subscribe, packet, version, out);
}

void encode(const Suback& packet, Version version, std::string& out) {
  append(PacketType::suback, packet, version, out);
}

void encode(const Unsubscribe& packet, Version version, std::string& out) {
  append(PacketType::unsubscribe, packet, version, out);
}

void encode(const Unsuback& packet, Version version, std::string& out) {
  append(PacketType::unsuback, packet, version, out);
}

void encode(const Pingreq& packet, Version version, std::string& out) {
  append(PacketType::pingreq, packet, version, out);
}

void encode(const Pingresp& packet, Version version, std::string& out) {
  append(PacketType::pingresp, packet, version, out);
}

void encode(const Disconnect& packet, Version version, std::string& out) {
  append(PacketType::disconnect, packet, version, out);
}

void encode(const Auth& packet, Version version, std::string& out) {
  if (version == Version::v5) append(PacketType::auth, packet, version, out);
}

void encode(const Packet& packet, Version version, std::string& out) {
  std::visit([&](const auto& alternative) { encode(alternative, version, out); }, packet);
}

std::size_t encoded_size(const Publish& packet, Version version) {
  return frame_size(body_size(packet, version));
}

}  // namespace freshgate::codec
