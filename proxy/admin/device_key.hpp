// Names a device in a path where its client id cannot: `..` would be resolved, and 65,535 bytes do not fit.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "util/hash.hpp"
#include "util/text.hpp"

namespace freshgate::admin {

// As much of a client id as the drop history keeps.
inline constexpr std::size_t id_bytes_in_drops = 256;

// It begins with the start of the id, so that the device is found without looking at all of them.
inline std::string device_key(std::string_view client_id) {
  return util::to_hex(client_id.substr(0, 48)) + '-' + std::to_string(util::Hash64().add(client_id).value());
}

}  // namespace freshgate::admin
