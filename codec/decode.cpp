// Reads each packet's layout and refuses what is ambiguous or unsafe.
#include "codec/decode.hpp"

#include "codec/topic.hpp"
#include "codec/validate.hpp"
#include "codec/wire.hpp"

namespace freshgate::codec {
namespace {

using wire::PacketType;
using wire::PacketTypes;

// The first fault is the one reported. After it every read yields zeros, and every later fault is ignored.
class Decoder {
 public:
  Decoder(std::string_view frame, Version version, Sender sender, std::forward_list<std::string>& mended)
      : in_(frame), version_(version), sender_(sender), mended_(mended) {}

  std::optional<Error> decode(Packet& out) {
    const unsigned first_byte = in_.u8();
    type_ = static_cast<PacketType>(first_byte >> 4);
    flags_ = first_byte & 0x0F;
    const std::size_t remaining = in_.varint();
    well_formed(remaining == in_.rest().size(), "the Remaining Length is not the length of the packet");
    check_direction();
    // Flags mean nothing here, but a packet that cancels a will or proves who one is must be beyond doubt.
    if (type_ == PacketType::auth || (type_ == PacketType::disconnect && sender_ == Sender::client))
      check_flags();
    if (in_.failed()) {
      out.emplace<Pingreq>();
    } else {
      read_body(out);
    }
    well_formed(in_.empty() || ignores_trailing_bytes(), "bytes follow the last field of the packet");
    if (in_.failed()) return in_.error();
    return std::nullopt;
  }

 private:
  bool v5() const { return version_ == Version::v5; }
  // MQTT 3.1 calls spare bits "not used" and sets no value for them.
  bool v3_1() const { return version_ == Version::v3_1; }

  void require(bool condition, ReasonCode code, std::string_view fault) {
    if (!condition) in_.fail({code, fault});
  }
  void well_formed(bool condition, std::string_view fault) {
    require(condition, ReasonCode::malformed_packet, fault);
  }
  void lawful(bool condition, std::string_view fault) {
    require(condition, ReasonCode::protocol_error, fault);
  }

  // An answer to nothing, or a ping or a goodbye in the wrong direction, does no harm. A request might.
  void check_direction() {
    using enum PacketType;
    well_formed(type_ != will && (type_ != auth || v5()), "the packet type is reserved");
    if (sender_ == Sender::client) {
      lawful(type_ != connack, "only a server may send this packet");
    } else {
      lawful(!PacketTypes(connect, subscribe, unsubscribe).contains(type_),
             "only a client may send this packet");
    }
  }

  void check_flags() {
    well_formed(flags_ == 0 || v3_1(), "the reserved flags of the fixed header are wrong");
  }

  // In the others they could be a field whose flag is missing, or the layout of another version.
  bool ignores_trailing_bytes() const {
    using enum PacketType;
    return PacketTypes(puback, pubrec, pubrel, pubcomp, unsuback, pingreq, pingresp).contains(type_) ||
           (type_ == disconnect && sender_ == Sender::server);
  }

  void read_body(Packet& out) {
    switch (type_) {
      case PacketType::connect:
        return read_connect(out);
      case PacketType::connack:
        return read(out.emplace<Connack>());
      case PacketType::publish:
        return read(out.emplace<Publish>());
      case PacketType::puback:
      case PacketType::pubrec:
      case PacketType::pubrel:
      case PacketType::pubcomp:
        return read(out.emplace<Ack>());
      case PacketType::subscribe:
        return read(out.emplace<Subscribe>());
      case PacketType::suback:
        return read(out.emplace<Suback>());
      case PacketType::unsubscribe:
        return read(out.emplace<Unsubscribe>());
      case PacketType::unsuback:
        return read(out.emplace<Unsuback>());
      case PacketType::pingreq:
        out.emplace<Pingreq>();
        return;
      case PacketType::pingresp:
        out.emplace<Pingresp>();
        return;
      case PacketType::disconnect:
        return read_outcome(out.emplace<Disconnect>());
      case PacketType::auth:
        return read(out.emplace<Auth>());
      case PacketType::will:
        return;
    }
  }

  std::string_view string(std::string_view fault) {
    const std::string_view text = in_.binary();
    well_formed(is_valid_string(text), fault);
    return text;
  }

  void check_topic_name(std::string_view topic) {
    if (is_valid_topic_name(topic)) return;
    well_formed(is_valid_string(topic), "the topic name is not valid UTF-8, or contains U+0000");
    if (sender_ == Sender::server && !topic.empty()) return;
    in_.fail({ReasonCode::topic_name_invalid,
              topic.empty() ? "the topic name is empty" : "the topic name contains a wildcard"});
  }

  std::string_view topic_filter() {
    const std::string_view filter = string("a topic filter is not valid UTF-8, or contains U+0000");
    require(is_valid_topic_filter(filter), ReasonCode::topic_filter_invalid,
            "a topic filter is empty or has a misplaced wildcard");
    return filter;
  }

  PacketId packet_id() {
    const PacketId id = in_.u16();
    lawful(id != 0, "the packet identifier is 0");
    return id;
  }

  Properties properties(PacketType owner) {
    if (!v5()) return {};
    Properties block(in_.bytes(in_.varint()));
    if (block.empty()) return block;
    if (const auto error = wire::check_properties(block, owner, sender_, mended_)) in_.fail(*error);
    return block;
  }

  ReasonCode reason_code() { return wire::nearest_reason(static_cast<ReasonCode>(in_.u8()), type_, sender_); }

  // The tail of an acknowledgement or a DISCONNECT, which may stop early.
  void read_outcome(auto& packet) {
    if (!v5()) return;
    if (!in_.empty()) packet.reason = reason_code();
    if (!in_.empty()) packet.properties = properties(type_);
  }

  void read_connect(Packet& out) {
    const std::string_view name = in_.binary();
    const unsigned level = in_.u8();
    require(name == wire::protocol_name(Version::v5) || name == wire::protocol_name(Version::v3_1),
            ReasonCode::unsupported_protocol_version, "the protocol name is neither MQTT nor MQIsdp");
    if (in_.failed()) {
      out.emplace<Pingreq>();
      return;
    }
    Connect& packet = out.emplace<Connect>();
    packet.bridge = (level & wire::bridge_level) != 0;
    version_ = static_cast<Version>(level & ~wire::bridge_level);
    const bool known = (v3_1() || version_ == Version::v3_1_1 || (v5() && !packet.bridge)) &&
                       name == wire::protocol_name(version_);
    // Clients of every version understand a refusal in the 3.1.1 layout.
    packet.version = known ? version_ : Version::v3_1_1;
    require(known, ReasonCode::unsupported_protocol_version, "the protocol level is not 3.1, 3.1.1 or 5");
    check_flags();
    read(packet);
  }

  void read(Connect& packet) {
    const unsigned flags = in_.u8();
    const auto has = [flags](unsigned flag) { return (flags & flag) != 0; };
    const unsigned will_qos = flags >> wire::connect_will_qos_shift & 3;
    well_formed(!has(wire::connect_reserved) || v3_1(), "the reserved connect flag is set");
    well_formed(!has(wire::connect_password) || has(wire::connect_user_name) || v5(),
                "a password comes without a user name");
    packet.clean_start = has(wire::connect_clean_start);
    packet.keep_alive_s = in_.u16();
    packet.properties = properties(type_);
    packet.client_id = string("the client identifier is not valid UTF-8, or contains U+0000");
    if (has(wire::connect_will)) {
      well_formed(will_qos != 3, "the Will QoS is 3");
      Will will{.qos = static_cast<QoS>(will_qos), .retain = has(wire::connect_will_retain)};
      will.properties = properties(PacketType::will);
      will.topic = in_.binary();
      check_topic_name(will.topic);
      will.payload = in_.binary();
      packet.will = will;
    }
    // In 3.1 the Remaining Length overrules these two flags.
    const auto follows = [&](unsigned flag) { return has(flag) && !(v3_1() && in_.empty()); };
    if (follows(wire::connect_user_name)) {
      packet.user_name = string("the user name is not valid UTF-8, or contains U+0000");
    }
    if (follows(wire::connect_password)) packet.password = in_.binary();
  }

  // Brokers mix up the codes of the two versions. Whatever is not 0 is a refusal.
  ReasonCode connack_code() {
    const std::uint8_t number = in_.u8();
    const auto code = static_cast<ReasonCode>(number);
    if (!is_failure(code)) return wire::from_return_code(number).value_or(ReasonCode::not_authorized);
    if (v5()) return wire::nearest_reason(code, type_, sender_);
    return wire::from_return_code(wire::to_return_code(code)).value_or(code);
  }

  void read(Connack& packet) {
    const unsigned flags = in_.u8();
    packet.reason = connack_code();
    packet.session_present = (flags & 1) != 0 && !v3_1() && !is_failure(packet.reason);
    if (!in_.empty()) {
      packet.properties = properties(type_);
    } else {
      // A broker that overlooked the protocol level would go on to misread every packet.
      well_formed(!v5() || is_failure(packet.reason), "the CONNACK has no Property Length");
    }
  }

  void read(Publish& packet) {
    const unsigned qos = flags_ >> wire::publish_qos_shift & 3;
    const bool dup = (flags_ & wire::publish_dup) != 0;
    well_formed(qos != 3, "the QoS is 3");
    packet.qos = static_cast<QoS>(qos);
    packet.dup = dup && qos != 0;
    packet.retain = (flags_ & wire::publish_retain) != 0;
    packet.topic = in_.binary();
    if (qos != 0) packet.packet_id = packet_id();
    packet.properties = properties(type_);
    if (v5() && packet.topic.empty()) {
      lawful(packet.properties.number(PropertyId::topic_alias).has_value(),
             "the topic name is empty and there is no Topic Alias");
    } else {
      check_topic_name(packet.topic);
    }
    packet.payload = in_.bytes(in_.rest().size());
  }

  void read(Ack& packet) {
    packet.kind = static_cast<AckKind>(type_);
    packet.packet_id = packet_id();
    read_outcome(packet);
    const bool looks_like_refusal = !v5() && sender_ == Sender::server && !in_.empty() &&
                                    is_failure(static_cast<ReasonCode>(in_.rest().front()));
    well_formed(!looks_like_refusal, "an acknowledgement has a failure code of MQTT 5");
  }

  SubscriptionOptions subscription_options() {
    const unsigned bits = in_.u8() & (v3_1() ? 0x03U : 0xFFU);
    const unsigned qos = bits & 3;
    const unsigned retain_handling = bits >> wire::option_retain_handling_shift & 3;
    well_formed(bits <= (v5() ? 0x3FU : 0x03U), "the reserved bits of the subscription options are set");
    require(qos != 3, v5() ? ReasonCode::protocol_error : ReasonCode::malformed_packet,
            "the requested QoS is 3");
    lawful(retain_handling != 3, "the Retain Handling is 3");
    return {.qos = static_cast<QoS>(qos),
            .no_local = (bits & wire::option_no_local) != 0,
            .retain_as_published = (bits & wire::option_retain_as_published) != 0,
            .retain_handling = static_cast<RetainHandling>(retain_handling)};
  }

  void read_list_header(auto& packet, std::string_view fault_if_empty) {
    packet.packet_id = packet_id();
    packet.properties = properties(type_);
    lawful(!in_.empty(), fault_if_empty);
  }

  void read(Subscribe& packet) {
    read_list_header(packet, "the SUBSCRIBE has no topic filter");
    while (!in_.empty()) {
      const std::string_view filter = topic_filter();
      SubscriptionOptions options = subscription_options();
      options.no_local = options.no_local && !filter.starts_with("$share/");
      packet.subscriptions.push_back({filter, options});
    }
  }

  void read(Suback& packet) {
    read_list_header(packet, "the SUBACK has no reason code");
    while (!in_.empty()) {
      const auto code = static_cast<ReasonCode>(in_.u8());
      lawful(is_failure(code) || code <= ReasonCode::granted_qos_2, "the SUBACK grants an unknown QoS");
      packet.reasons.push_back(v5() ? wire::nearest_reason(code, type_, sender_)
                                    : std::min(code, ReasonCode::unspecified_error));
    }
  }

  void read(Unsubscribe& packet) {
    read_list_header(packet, "the UNSUBSCRIBE has no topic filter");
    while (!in_.empty()) packet.filters.push_back(topic_filter());
  }

  void read(Unsuback& packet) {
    packet.packet_id = packet_id();
    if (!v5() || in_.empty()) return;
    packet.properties = properties(type_);
    while (!in_.empty()) packet.reasons.push_back(reason_code());
  }

  void read(Auth& packet) {
    if (in_.empty()) {
      lawful(sender_ == Sender::server, "only a server may say that authentication succeeded");
      return;
    }
    packet.reason = static_cast<ReasonCode>(in_.u8());
    lawful(wire::is_reason_allowed(packet.reason, type_, sender_), "the reason code does not belong in AUTH");
    packet.properties = properties(type_);
    lawful(packet.properties.text(PropertyId::authentication_method) || packet == Auth{},
           "the AUTH has no Authentication Method");
  }

  wire::Reader in_;
  Version version_;
  Sender sender_;
  std::forward_list<std::string>& mended_;
  PacketType type_{};
  unsigned flags_ = 0;
};

}  // namespace

std::optional<Error> decode(std::string_view frame, Version version, Sender sender, Packet& out) {
  out.mended.clear();
  return Decoder(frame, version, sender, out.mended).decode(out);
}

}  // namespace freshgate::codec
