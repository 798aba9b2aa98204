// MQTT's data types on the wire, for the codec's own use.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "codec/types.hpp"

namespace freshgate::codec::wire {

enum class PacketType : std::uint8_t {
  will = 0,  // reserved on the wire; here it names the properties of a will
  connect,
  connack,
  publish,
  puback,
  pubrec,
  pubrel,
  pubcomp,
  subscribe,
  suback,
  unsubscribe,
  unsuback,
  pingreq,
  pingresp,
  disconnect,
  auth,
};

class PacketTypes {
 public:
  template <class... Types>
  constexpr explicit PacketTypes(Types... types) : bits_((0U | ... | bit(types))) {}
  constexpr bool contains(PacketType type) const { return (bits_ & bit(type)) != 0; }

 private:
  static constexpr unsigned bit(PacketType type) { return 1U << static_cast<unsigned>(type); }
  unsigned bits_;
};

// The low four bits of the first byte, for every packet but PUBLISH.
constexpr unsigned fixed_flags(PacketType type) {
  using enum PacketType;
  return PacketTypes(pubrel, subscribe, unsubscribe).contains(type) ? 0x02 : 0x00;
}

constexpr unsigned publish_retain = 0x01;
constexpr unsigned publish_qos_shift = 1;
constexpr unsigned publish_dup = 0x08;

constexpr unsigned bridge_level = 0x80;
constexpr unsigned connect_reserved = 0x01;
constexpr unsigned connect_clean_start = 0x02;
constexpr unsigned connect_will = 0x04;
constexpr unsigned connect_will_qos_shift = 3;
constexpr unsigned connect_will_retain = 0x20;
constexpr unsigned connect_password = 0x40;
constexpr unsigned connect_user_name = 0x80;

constexpr unsigned option_no_local = 0x04;
constexpr unsigned option_retain_as_published = 0x08;
constexpr unsigned option_retain_handling_shift = 4;

constexpr std::size_t max_varint_size = 4;

constexpr std::string_view protocol_name(Version version) {
  return version == Version::v3_1 ? "MQIsdp" : "MQTT";
}

constexpr std::size_t varint_size(std::size_t value) {
  return value < 0x80 ? 1 : value < 0x4000 ? 2 : value < 0x200000 ? 3 : 4;
}

// After its first fault a reader is empty and yields zeros, so a caller may check once, at the end.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }
  bool failed() const { return !error_.text.empty(); }
  const Error& error() const { return error_; }

  void fail(const Error& error) {
    if (!failed()) error_ = error;
    rest_ = {};
  }

  std::string_view bytes(std::size_t count) {
    if (count > rest_.size()) {
      fail({ReasonCode::malformed_packet, "a field runs past the end of the packet"});
      return {};
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint8_t u8() { return static_cast<std::uint8_t>(big_endian(1)); }
  std::uint16_t u16() { return static_cast<std::uint16_t>(big_endian(2)); }
  std::uint32_t u32() { return big_endian(4); }
  std::string_view binary() { return bytes(u16()); }

  // Also in a longer form than it needs: small clients reserve the bytes before they know the length.
  std::uint32_t varint(bool /*shortest*/ = false) {
    std::uint32_t value = 0;
    for (std::size_t index = 0; index < max_varint_size; ++index) {
      const std::uint32_t digit = u8();
      value |= (digit & 0x7F) << (7 * index);
      if (digit < 0x80) return failed() ? 0 : value;
    }
    fail({ReasonCode::malformed_packet, "a variable byte integer has more than four bytes"});
    return 0;
  }

 private:
  std::uint32_t big_endian(std::size_t count) {
    std::uint32_t value = 0;
    for (const char byte : bytes(count)) value = value << 8 | static_cast<std::uint8_t>(byte);
    return value;
  }

  std::string_view rest_;
  Error error_;
};

// Runs the same calls twice: a Writer<false> counts the bytes, then a Writer<true> stores them.
template <bool stores>
class Writer {
 public:
  explicit Writer(char* out = nullptr) : out_(out) {}

  std::size_t size() const { return size_; }

  void u8(std::size_t value) {
    if constexpr (stores) out_[size_] = static_cast<char>(value & 0xFF);
    ++size_;
  }
  void u16(std::size_t value) {
    u8(value >> 8);
    u8(value);
  }
  void u32(std::uint32_t value) {
    u16(value >> 16);
    u16(value);
  }
  void varint(std::size_t value) {
    for (; value >= 0x80; value >>= 7) u8(value | 0x80);
    u8(value);
  }
  void bytes(std::string_view data) {
    if constexpr (stores) {
      if (!data.empty()) std::memcpy(out_ + size_, data.data(), data.size());
    }
    size_ += data.size();
  }
  // Cut rather than let a wrapped length turn the excess into fields of its own.
  void binary(std::string_view data) {
    const std::size_t length = std::min(data.size(), max_string_size);
    u16(length);
    bytes(data.substr(0, length));
  }
  void string(std::string_view text) {
    std::size_t length = std::min(text.size(), max_string_size);
    while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
    binary(text.substr(0, length));
  }

 private:
  char* out_;
  std::size_t size_ = 0;
};

}  // namespace freshgate::codec::wire
