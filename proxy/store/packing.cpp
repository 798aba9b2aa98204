// The numbers, strings and checksums that packed records are made of.
#include "proxy/store/packing.hpp"

#include "proxy/store/error.hpp"

namespace freshgate::store {
namespace {

constexpr std::size_t checksum_size = 4;
constexpr std::uint32_t fnv_prime = 16777619U;

std::string bytes_of(std::uint32_t checksum) {
  std::string bytes;
  for (std::size_t i = 0; i < checksum_size; ++i) bytes += static_cast<char>(checksum >> (8 * i));
  return bytes;
}

[[noreturn]] void malformed() {
  throw Error(Fault::damaged, "a record is malformed");
}

}  // namespace

Checksum& Checksum::add(std::string_view bytes) {
  for (const unsigned char byte : bytes) value_ = (value_ ^ byte) * fnv_prime;
  return *this;
}

Checksum& Checksum::add(std::uint64_t number) {
  for (unsigned shift = 0; shift < 64; shift += 8) {
    value_ = (value_ ^ static_cast<std::uint8_t>(number >> shift)) * fnv_prime;
  }
  return *this;
}

void Packer::put_number(std::uint64_t number) {
  for (; number >= 0x80; number >>= 7U) bytes_ += static_cast<char>(number | 0x80U);
  bytes_ += static_cast<char>(number);
}

void Packer::put(const std::string& text) {
  put_number(text.size());
  bytes_ += text;
}

void Packer::put(core::Duration duration) {
  const auto doubled = static_cast<std::uint64_t>(duration.count()) << 1U;
  put_number(duration.count() < 0 ? ~doubled : doubled);
}

void Packer::seal(Checksum covered) {
  bytes_ += bytes_of(covered.add(bytes_).value());
}

std::string_view Unpacker::unseal(std::string_view bytes, Checksum covered) {
  if (bytes.size() < checksum_size) malformed();
  const std::string_view body = bytes.substr(0, bytes.size() - checksum_size);
  if (bytes.substr(body.size()) != bytes_of(covered.add(body).value())) {
    throw Error(Fault::damaged, "a record does not match its checksum");
  }
  return body;
}

std::uint64_t Unpacker::get_number() {
  std::uint64_t number = 0;
  for (unsigned shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    number |= static_cast<std::uint64_t>(byte & 0x7FU) << shift;
    if (byte < 0x80) return number;
  }
  malformed();
}

std::size_t Unpacker::get_count() {
  const std::uint64_t count = get_number();
  if (count > rest_.size()) malformed();
  return static_cast<std::size_t>(count);
}

std::string_view Unpacker::get_bytes() {
  const std::size_t size = get_count();
  const std::string_view bytes = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return bytes;
}

void Unpacker::get(core::Duration& duration) {
  const std::uint64_t number = get_number();
  duration = core::Duration(static_cast<std::int64_t>((number & 1U) != 0 ? ~(number >> 1U) : number >> 1U));
}

}  // namespace freshgate::store
