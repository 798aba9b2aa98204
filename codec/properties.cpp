// The table of properties, and the reading, checking and writing that follow from it.
#include "codec/properties.hpp"

#include <array>

#include "codec/topic.hpp"
#include "codec/validate.hpp"
#include "codec/wire.hpp"

namespace freshgate::codec {
namespace {

using wire::PacketType;
using In = wire::PacketTypes;
using enum PacketType;
using enum PropertyId;

enum class Type : std::uint8_t { unknown, flag, u16, u32, varint, string, binary, pair };
enum class Zero : std::uint8_t { allowed, forbidden };

struct Definition {
  PropertyId id{};
  Type type = Type::unknown;
  In packets = In();
  Zero zero = Zero::allowed;
};

constexpr Definition definitions[] = {
    {payload_format_indicator, Type::flag, In(publish, will)},
    {message_expiry_interval, Type::u32, In(publish, will)},
    {content_type, Type::string, In(publish, will)},
    {response_topic, Type::string, In(publish, will)},
    {correlation_data, Type::binary, In(publish, will)},
    {subscription_identifier, Type::varint, In(publish, subscribe), Zero::forbidden},
    {session_expiry_interval, Type::u32, In(connect, connack, disconnect)},
    {assigned_client_identifier, Type::string, In(connack)},
    {server_keep_alive, Type::u16, In(connack)},
    {authentication_method, Type::string, In(connect, connack, auth)},
    {authentication_data, Type::binary, In(connect, connack, auth)},
    {request_problem_information, Type::flag, In(connect)},
    {will_delay_interval, Type::u32, In(will)},
    {request_response_information, Type::flag, In(connect)},
    {response_information, Type::string, In(connack)},
    {server_reference, Type::string, In(connack, disconnect)},
    {reason_string, Type::string,
     In(connack, puback, pubrec, pubrel, pubcomp, suback, unsuback, disconnect, auth)},
    {receive_maximum, Type::u16, In(connect, connack), Zero::forbidden},
    {topic_alias_maximum, Type::u16, In(connect, connack)},
    {topic_alias, Type::u16, In(publish), Zero::forbidden},
    {maximum_qos, Type::flag, In(connack)},
    {retain_available, Type::flag, In(connack)},
    {user_property, Type::pair,
     In(connect, connack, publish, will, puback, pubrec, pubrel, pubcomp, subscribe, suback, unsubscribe,
        unsuback, disconnect, auth)},
    {maximum_packet_size, Type::u32, In(connect, connack), Zero::forbidden},
    {wildcard_subscription_available, Type::flag, In(connack)},
    {subscription_identifier_available, Type::flag, In(connack)},
    {shared_subscription_available, Type::flag, In(connack)},
};

// Every id is below 64, so a set of them fits one word. Slot 0 is no property.
constexpr auto definitions_by_id = [] {
  std::array<Definition, 64> table{};
  for (const Definition& definition : definitions)
    table[static_cast<std::size_t>(definition.id)] = definition;
  return table;
}();

const Definition& definition_of(PropertyId id) {
  const auto index = static_cast<std::size_t>(id);
  return definitions_by_id[index < definitions_by_id.size() ? index : 0];
}

constexpr std::uint64_t bit(PropertyId id) {
  return std::uint64_t{1} << static_cast<unsigned>(id);
}

Property read_property(wire::Reader& in) {
  const std::string_view start = in.rest();
  Property property{.id = static_cast<PropertyId>(in.u8())};
  switch (definition_of(property.id).type) {
    case Type::unknown:
      in.fail({ReasonCode::malformed_packet, "a property identifier is unknown"});
      break;
    case Type::flag:
      property.number = in.u8();
      break;
    case Type::u16:
      property.number = in.u16();
      break;
    case Type::u32:
      property.number = in.u32();
      break;
    case Type::varint:
      property.number = in.varint();
      break;
    case Type::string:
    case Type::binary:
      property.text = in.binary();
      break;
    case Type::pair:
      property.text = in.binary();
      property.value = in.binary();
      break;
  }
  if (!in.failed()) property.encoded = start.substr(0, start.size() - in.rest().size());
  return property;
}

bool has_valid_text(const Property& property) {
  const Type type = definition_of(property.id).type;
  return (type != Type::string && type != Type::pair) ||
         (is_valid_string(property.text) && is_valid_string(property.value));
}

bool is_forbidden_zero(const Property& property) {
  return definition_of(property.id).zero == Zero::forbidden && property.number == 0;
}

// The next two say whether a property is against the rules, yet the packet means the same without it.
// From a client, those are the ones with which Mosquitto takes the packet.
bool is_void_from_client(const Property& property, PacketType packet, Properties block) {
  switch (property.id) {
    case subscription_identifier:
      return packet == publish;
    case payload_format_indicator:
      return In(publish, will).contains(packet) && property.number > 1;
    case response_topic:
      return In(publish, will).contains(packet) && is_valid_string(property.text) &&
             !is_valid_topic_name(property.text);
    case authentication_data:
      return packet == connect && !block.text(authentication_method);
    default:
      return false;
  }
}

// More is forgiven a server, since the only other answer is to connect again and be sent the same.
bool is_void_from_server(const Property& property, PacketType packet) {
  if (!definition_of(property.id).packets.contains(packet) || is_forbidden_zero(property)) return true;
  if (!has_valid_text(property))
    return packet == publish || property.id == reason_string || property.id == user_property;
  return (property.id == maximum_qos && property.number == 2) ||
         (property.id == session_expiry_interval && packet == disconnect);
}

std::optional<Error> check_property(const Property& property, PacketType packet) {
  const Definition& definition = definition_of(property.id);
  if (!definition.packets.contains(packet)) {
    return Error{ReasonCode::malformed_packet, "a property does not belong in this packet"};
  }
  if (!has_valid_text(property)) {
    return Error{ReasonCode::malformed_packet, "a property is not valid UTF-8, or contains U+0000"};
  }
  if (is_forbidden_zero(property)) {
    if (property.id == topic_alias) return Error{ReasonCode::topic_alias_invalid, "the Topic Alias is 0"};
    return Error{ReasonCode::protocol_error, "a property that must not be 0 is 0"};
  }
  // Brokers pass a Payload Format Indicator on unchecked.
  if (definition.type == Type::flag && property.number > 1 && packet != publish) {
    return Error{ReasonCode::protocol_error, "a property that must be 0 or 1 has another value"};
  }
  return std::nullopt;
}

template <bool stores>
void write_property(wire::Writer<stores>& out, const Property& property) {
  out.u8(static_cast<std::size_t>(property.id));
  switch (definition_of(property.id).type) {
    case Type::unknown:
      break;
    case Type::flag:
      return out.u8(property.number);
    case Type::u16:
      return out.u16(property.number);
    case Type::u32:
      return out.u32(property.number);
    case Type::varint:
      return out.varint(property.number);
    case Type::string:
      return out.string(property.text);
    case Type::binary:
      return out.binary(property.text);
    case Type::pair:
      out.string(property.text);
      return out.string(property.value);
  }
}

void append(std::string& block, const Property& property) {
  wire::Writer<false> counter;
  write_property(counter, property);
  const std::size_t start = block.size();
  block.resize(start + counter.size());
  wire::Writer<true> writer(block.data() + start);
  write_property(writer, property);
}

}  // namespace

std::optional<Error> wire::check_properties(Properties& properties, PacketType packet, Sender sender,
                                            std::forward_list<std::string>& mended) {
  const auto is_void = [&](const Property& property) {
    return sender == Sender::client ? is_void_from_client(property, packet, properties)
                                    : is_void_from_server(property, packet);
  };
  std::uint64_t ids = 0;
  bool is_bent = false;
  for (Reader in(properties.bytes()); !in.empty();) {
    const Property property = read_property(in);
    if (in.failed()) return in.error();
    const bool repeats =
        property.id == user_property || (property.id == subscription_identifier && packet == publish);
    if (!repeats && (ids & bit(property.id)) != 0) {
      return Error{ReasonCode::protocol_error, "a property that may appear once is repeated"};
    }
    ids |= bit(property.id);
    if (is_void(property)) {
      is_bent = true;
    } else if (auto error = check_property(property, packet)) {
      return error;
    } else if (property.id == subscription_identifier) {
      is_bent = is_bent || property.encoded.size() > 1 + varint_size(property.number);
    }
  }
  if (!is_bent) return std::nullopt;
  std::string& block = mended.emplace_front();
  for (const Property& property : properties) {
    if (!is_void(property)) append(block, property);
  }
  properties = Properties(block);
  return std::nullopt;
}

Properties::Iterator& Properties::Iterator::operator++() {
  wire::Reader in(rest_);
  current_ = in.empty() ? Property{} : read_property(in);
  rest_ = in.rest();
  return *this;
}

std::optional<std::uint32_t> Properties::number(PropertyId id) const {
  for (const Property& property : *this) {
    if (property.id == id) return property.number;
  }
  return std::nullopt;
}

std::optional<std::string_view> Properties::text(PropertyId id) const {
  for (const Property& property : *this) {
    if (property.id == id) return property.text;
  }
  return std::nullopt;
}

PropertyWriter& PropertyWriter::add(PropertyId id, std::uint32_t number) {
  append(block_, {.id = id, .number = number});
  return *this;
}

PropertyWriter& PropertyWriter::add(PropertyId id, std::string_view text) {
  append(block_, {.id = id, .text = text});
  return *this;
}

PropertyWriter& PropertyWriter::add_user_property(std::string_view name, std::string_view value) {
  append(block_, {.id = user_property, .text = name, .value = value});
  return *this;
}

PropertyWriter& PropertyWriter::copy(Properties from, std::initializer_list<PropertyId> except) {
  for (const Property& property : from) {
    if (std::ranges::find(except, property.id) == except.end()) block_.append(property.encoded);
  }
  return *this;
}

}  // namespace freshgate::codec
