// What the other end of a connection said that it takes, in its CONNECT or CONNACK.
#pragma once

#include <algorithm>
#include <cstdint>

#include "codec/packets.hpp"

namespace freshgate::core {

struct PeerLimits {
  std::uint32_t max_packet_size = codec::max_remaining_length;
  std::uint16_t receive_maximum = UINT16_MAX;
  codec::QoS max_qos = codec::QoS::exactly_once;
  bool retain_available = true;
  bool problem_information = true;

  void read(codec::Properties properties) {
    using codec::PropertyId;
    for (const codec::Property& property : properties) {
      const std::uint32_t number = property.number;
      if (property.id == PropertyId::receive_maximum) receive_maximum = static_cast<std::uint16_t>(number);
      if (property.id == PropertyId::maximum_packet_size) max_packet_size = std::min(max_packet_size, number);
      if (property.id == PropertyId::maximum_qos) max_qos = static_cast<codec::QoS>(number);
      if (property.id == PropertyId::retain_available) retain_available = number != 0;
      if (property.id == PropertyId::request_problem_information) problem_information = number != 0;
    }
  }
};

}  // namespace freshgate::core
