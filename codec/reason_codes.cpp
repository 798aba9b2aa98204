// The table of reason codes: their names, the packets that carry them, and their older equivalents.
#include <array>

#include "codec/types.hpp"
#include "codec/validate.hpp"

namespace freshgate::codec {
namespace {

using wire::PacketType;
using In = wire::PacketTypes;
using enum PacketType;

struct Reason {
  ReasonCode code;
  std::string_view name;
  In packets;
};

using enum ReasonCode;

constexpr Reason reasons[] = {
    {success, "success", In(connack, puback, pubrec, pubrel, pubcomp, suback, unsuback, disconnect, auth)},
    {granted_qos_1, "granted QoS 1", In(suback)},
    {granted_qos_2, "granted QoS 2", In(suback)},
    {disconnect_with_will, "disconnect with will message", In(disconnect)},
    {no_matching_subscribers, "no matching subscribers", In(puback, pubrec)},
    {no_subscription_existed, "no subscription existed", In(unsuback)},
    {continue_authentication, "continue authentication", In(auth)},
    {reauthenticate, "re-authenticate", In(auth)},
    {unspecified_error, "unspecified error", In(connack, puback, pubrec, suback, unsuback, disconnect)},
    {malformed_packet, "malformed packet", In(connack, disconnect)},
    {protocol_error, "protocol error", In(connack, disconnect)},
    {implementation_specific_error, "implementation specific error",
     In(connack, puback, pubrec, suback, unsuback, disconnect)},
    {unsupported_protocol_version, "unsupported protocol version", In(connack)},
    {client_identifier_not_valid, "client identifier not valid", In(connack)},
    {bad_user_name_or_password, "bad user name or password", In(connack)},
    {not_authorized, "not authorized", In(connack, puback, pubrec, suback, unsuback, disconnect)},
    {server_unavailable, "server unavailable", In(connack)},
    {server_busy, "server busy", In(connack, disconnect)},
    {banned, "banned", In(connack)},
    {server_shutting_down, "server shutting down", In(disconnect)},
    {bad_authentication_method, "bad authentication method", In(connack, disconnect)},
    {keep_alive_timeout, "keep alive timeout", In(disconnect)},
    {session_taken_over, "session taken over", In(disconnect)},
    {topic_filter_invalid, "topic filter invalid", In(suback, unsuback, disconnect)},
    {topic_name_invalid, "topic name invalid", In(connack, puback, pubrec, disconnect)},
    {packet_identifier_in_use, "packet identifier in use", In(puback, pubrec, suback, unsuback)},
    {packet_identifier_not_found, "packet identifier not found", In(pubrel, pubcomp)},
    {receive_maximum_exceeded, "receive maximum exceeded", In(disconnect)},
    {topic_alias_invalid, "topic alias invalid", In(disconnect)},
    {packet_too_large, "packet too large", In(connack, disconnect)},
    {message_rate_too_high, "message rate too high", In(disconnect)},
    {quota_exceeded, "quota exceeded", In(connack, puback, pubrec, suback, disconnect)},
    {administrative_action, "administrative action", In(disconnect)},
    {payload_format_invalid, "payload format invalid", In(connack, puback, pubrec, disconnect)},
    {retain_not_supported, "retain not supported", In(connack, disconnect)},
    {qos_not_supported, "QoS not supported", In(connack, disconnect)},
    {use_another_server, "use another server", In(connack, disconnect)},
    {server_moved, "server moved", In(connack, disconnect)},
    {shared_subscriptions_not_supported, "shared subscriptions not supported", In(suback, disconnect)},
    {connection_rate_exceeded, "connection rate exceeded", In(connack, disconnect)},
    {maximum_connect_time, "maximum connect time", In(disconnect)},
    {subscription_identifiers_not_supported, "subscription identifiers not supported",
     In(suback, disconnect)},
    {wildcard_subscriptions_not_supported, "wildcard subscriptions not supported", In(suback, disconnect)},
};

// Indexed by the return code.
constexpr std::array return_codes = {success,
                                     unsupported_protocol_version,
                                     client_identifier_not_valid,
                                     server_unavailable,
                                     bad_user_name_or_password,
                                     not_authorized};

const Reason* find(ReasonCode code) {
  for (const Reason& reason : reasons) {
    if (reason.code == code) return &reason;
  }
  return nullptr;
}

}  // namespace

std::string_view describe(ReasonCode code) {
  const Reason* reason = find(code);
  return reason != nullptr ? reason->name : "unknown reason";
}

std::string_view describe(Version version) {
  if (version == Version::v3_1) return "3.1";
  return version == Version::v3_1_1 ? "3.1.1" : "5";
}

bool wire::is_reason_allowed(ReasonCode code, PacketType packet, Sender sender) {
  if (sender == Sender::server) {
    // Not in the specification, but it is how Mosquitto refuses a message over its message_size_limit.
    if (code == packet_too_large && In(puback, pubrec).contains(packet)) return true;
    if (code == disconnect_with_will || code == reauthenticate) return false;
  } else if (packet == auth && code == success) {
    return false;
  }
  const Reason* reason = find(code);
  return reason != nullptr && reason->packets.contains(packet);
}

ReasonCode wire::nearest_reason(ReasonCode code, PacketType packet, Sender sender) {
  if (is_reason_allowed(code, packet, sender)) return code;
  if (!is_failure(code)) return success;
  if (In(pubrel, pubcomp).contains(packet)) return packet_identifier_not_found;
  const bool may_pass = code == message_rate_too_high || code == server_busy;
  return may_pass && is_reason_allowed(quota_exceeded, packet, sender) ? quota_exceeded : unspecified_error;
}

std::uint8_t wire::to_return_code(ReasonCode code) {
  if (code == banned || code == bad_authentication_method) code = not_authorized;
  const auto* found = std::ranges::find(return_codes, code);
  if (found == return_codes.end()) found = std::ranges::find(return_codes, server_unavailable);
  return static_cast<std::uint8_t>(found - return_codes.begin());
}

std::optional<ReasonCode> wire::from_return_code(std::uint8_t code) {
  if (code >= return_codes.size()) return std::nullopt;
  return return_codes[code];
}

}  // namespace freshgate::codec
