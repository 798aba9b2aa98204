// What a device asked for in its last accepted CONNECT, and what the broker allowed it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/model/records.hpp"

namespace freshgate::core {

inline constexpr std::uint32_t session_never_expires = UINT32_MAX;

// A device's CONNECT, and where it came from.
struct Login {
  std::string client_id;
  Identity identity;
  std::optional<std::string> password;
  std::optional<Will> will;
  std::string properties;  // without those that belong to one hop
  std::string address;
  std::uint16_t port = 0;
  codec::Version version = codec::Version::v5;
  std::uint16_t keep_alive_s = 0;
  std::uint32_t expiry_s = 0;
  bool clean_start = false;
  bool bridge = false;
  bool certificate_names_id = false;
  bool enhanced_auth = false;
  bool id_assigned = false;
  bool mailbox = false;  // then expiry_s and clean_start are those of the mailbox
};

struct ClientProfile {
  explicit ClientProfile(const SessionRecord& record);
  void write_to(SessionRecord& record) const;

  void accept(const Login& login, codec::Properties connack);
  // What a device that logs in while cut off must be told as well.
  void remember_limits(codec::Properties connack);
  codec::Properties limits() const { return codec::Properties(connack_properties); }
  bool speaks_5() const { return version == codec::Version::v5; }

  std::string connect_properties;
  std::string connack_properties;
  std::string address;
  std::uint32_t expiry_s;
  std::uint16_t port;
  std::uint16_t keep_alive_s;
  codec::Version version;
  bool bridge;
  bool certificate_names_id;
  bool mailbox;
};

}  // namespace freshgate::core
