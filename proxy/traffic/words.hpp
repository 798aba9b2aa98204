// What the names in topics and payloads suggest.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace freshgate::traffic {

// In lower case. "issuedAt" and "issued_at" have the same two.
std::vector<std::string> words_in(std::string_view name);
// `list` has a space between its words.
bool is_among(std::string_view word, std::string_view list);
bool has_word(std::string_view name, std::string_view list);

// Such as "7" or "gate-7", but not "v2" or "zigbee2mqtt".
bool is_numbered(std::string_view level);

enum class Role : std::uint8_t { none, command, reply, report };

Role role_of_level(std::string_view level);

struct RoleLevel {
  Role role = Role::none;
  std::size_t position = 0;
  std::string_view level;
};
// The last level that has a role decides: "status/led/set" is a command, and "cmd/7/ack" is not.
RoleLevel role_of_topic(std::string_view topic);

}  // namespace freshgate::traffic
