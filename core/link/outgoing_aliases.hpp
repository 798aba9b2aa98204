// The Topic Aliases that the gateway sets on one connection.
//
// An alias keeps its topic as long as the connection lasts. A broker may discard a message, over a quota say,
// before it reads the alias; had that alias been another topic's, later messages would arrive there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "codec/packets.hpp"

namespace freshgate::core {

class OutgoingAliases {
 public:
  OutgoingAliases(std::uint32_t offered, std::size_t max_packet_size);

  // The packet to send in its place, which views this table until the next call.
  codec::Publish shorten(const codec::Publish& publish);

 private:
  bool has_earned_one(std::string_view topic);

  std::size_t maximum_;
  std::size_t max_packet_size_;
  std::map<std::string, std::uint16_t, std::less<>> aliases_;
  std::map<std::uint64_t, unsigned> uses_;  // by the hash of a topic that has no alias
  std::string properties_;
};

}  // namespace freshgate::core
