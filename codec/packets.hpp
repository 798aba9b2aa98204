// Every MQTT packet. Text and payloads are views: they live as long as the bytes they were decoded from.
#pragma once

#include <cstdint>
#include <forward_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "codec/properties.hpp"
#include "codec/types.hpp"

namespace freshgate::codec {

struct Will {
  std::string_view topic;
  std::string_view payload;
  Properties properties;
  QoS qos = QoS::at_most_once;
  bool retain = false;
  bool operator==(const Will&) const = default;
};

struct Connect {
  Version version = Version::v5;
  bool bridge = false;  // protocol level 0x83 or 0x84
  bool clean_start = false;
  std::uint16_t keep_alive_s = 0;
  std::string_view client_id;
  std::optional<std::string_view> user_name;
  std::optional<std::string_view> password;
  std::optional<Will> will;
  Properties properties;
  bool operator==(const Connect&) const = default;
};

struct Connack {
  bool session_present = false;
  ReasonCode reason = ReasonCode::success;
  Properties properties;
  bool operator==(const Connack&) const = default;
};

struct Publish {
  std::string_view topic;
  std::string_view payload;
  Properties properties;
  PacketId packet_id = 0;
  QoS qos = QoS::at_most_once;
  bool retain = false;
  bool dup = false;
  bool operator==(const Publish&) const = default;
};

// The four packets that finish a QoS 1 or 2 exchange share one layout.
enum class AckKind : std::uint8_t { puback = 4, pubrec = 5, pubrel = 6, pubcomp = 7 };

struct Ack {
  AckKind kind = AckKind::puback;
  PacketId packet_id = 0;
  ReasonCode reason = ReasonCode::success;
  Properties properties;
  bool operator==(const Ack&) const = default;
};

enum class RetainHandling : std::uint8_t { send = 0, send_if_new = 1, do_not_send = 2 };

struct SubscriptionOptions {
  QoS qos = QoS::at_most_once;
  bool no_local = false;
  bool retain_as_published = false;
  RetainHandling retain_handling = RetainHandling::send;
  bool operator==(const SubscriptionOptions&) const = default;
};

struct Subscription {
  std::string_view filter;
  SubscriptionOptions options;
  bool operator==(const Subscription&) const = default;
};

struct Subscribe {
  PacketId packet_id = 0;
  std::vector<Subscription> subscriptions;
  Properties properties;
  bool operator==(const Subscribe&) const = default;
};

struct Suback {
  PacketId packet_id = 0;
  std::vector<ReasonCode> reasons;
  Properties properties;
  bool operator==(const Suback&) const = default;
};

struct Unsubscribe {
  PacketId packet_id = 0;
  std::vector<std::string_view> filters;
  Properties properties;
  bool operator==(const Unsubscribe&) const = default;
};

struct Unsuback {
  PacketId packet_id = 0;
  std::vector<ReasonCode> reasons;  // none before MQTT 5, nor from some brokers since
  Properties properties;
  bool operator==(const Unsuback&) const = default;
};

struct Pingreq {
  bool operator==(const Pingreq&) const = default;
};

struct Pingresp {
  bool operator==(const Pingresp&) const = default;
};

struct Disconnect {
  ReasonCode reason = ReasonCode::success;
  Properties properties;
  bool operator==(const Disconnect&) const = default;
};

struct Auth {
  ReasonCode reason = ReasonCode::success;
  Properties properties;
  bool operator==(const Auth&) const = default;
};

struct Packet : std::variant<Pingreq, Pingresp, Connect, Connack, Publish, Ack, Subscribe, Suback,
                             Unsubscribe, Unsuback, Disconnect, Auth> {
  using variant::variant;

  // Property blocks that decoding had to rewrite. Views of those live as long as this Packet.
  std::forward_list<std::string> mended;
};

}  // namespace freshgate::codec
