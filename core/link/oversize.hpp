// A PUBLISH from a broker that cannot be taken, because it is too large or malformed. Closing would only make
// the broker send it again, so just enough of it is read to acknowledge it and record the drop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "codec/packets.hpp"

namespace freshgate::core {

class PublishHead {
 public:
  static bool is_publish(std::string_view frame) {
    return static_cast<unsigned char>(frame.front()) >> 4U == 3;
  }

  // From as much of its frame as there is.
  explicit PublishHead(std::string_view frame);
  // Without a payload. It is QoS 0 if it cannot be acknowledged, and its topic is fit for a record or a
  // notice.
  codec::Publish publish() const {
    return {.topic = topic_, .packet_id = packet_id_, .qos = qos_, .retain = retain_};
  }

 private:
  std::string topic_;
  codec::PacketId packet_id_ = 0;
  codec::QoS qos_ = codec::QoS::at_most_once;
  bool retain_ = false;
};

// Reads past a packet, and keeps its start.
class Oversize {
 public:
  enum class Result : std::uint8_t { more, done, not_a_publish };

  // `start` is what has already been read of the fixed header; the first input holds the rest of it.
  explicit Oversize(std::string start);

  Result consume(std::string_view& input);
  PublishHead head() const { return PublishHead(head_); }
  std::size_t size() const { return size_; }

 private:
  std::string head_;
  std::size_t consumed_;
  std::size_t size_ = 0;
};

}  // namespace freshgate::core
