// Reads past a PUBLISH that is too large to keep, saving just enough to acknowledge it and record the drop.
// Only an MQTT 5 broker can be told a limit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "codec/packets.hpp"
#include "codec/wire.hpp"

namespace freshgate::core {

class Oversize {
 public:
  enum class Result : std::uint8_t { more, done, not_a_publish };

  // `start` is what has already been read of the fixed header; the first input holds the rest of it.
  explicit Oversize(std::string start) : head_(std::move(start)), consumed_(head_.size()) {}

  Result consume(std::string_view& input) {
    if (size_ == 0) {
      const std::string header = head_ + std::string(input.substr(0, max_fixed_header));
      codec::wire::Reader reader(header);
      const unsigned first = reader.u8();
      const std::size_t remaining = reader.varint(false);
      if (first >> 4U != 3 || (first & 6U) == 6) return Result::not_a_publish;
      size_ = header.size() - reader.rest().size() + remaining;
    }
    const std::string_view piece = input.substr(0, size_ - consumed_);
    head_.append(piece.substr(0, max_head - head_.size()));
    consumed_ += piece.size();
    input.remove_prefix(piece.size());
    if (consumed_ < size_) return Result::more;
    const codec::Publish found = publish();
    const bool sound =
        !found.topic.empty() && (found.qos == codec::QoS::at_most_once || found.packet_id != 0);
    return sound ? Result::done : Result::not_a_publish;
  }

  codec::Publish publish() const {
    codec::wire::Reader reader(head_);
    codec::Publish found;
    found.qos = static_cast<codec::QoS>(reader.u8() >> 1U & 3U);
    reader.varint(false);
    found.topic = reader.binary();
    if (found.qos != codec::QoS::at_most_once) found.packet_id = reader.u16();
    return found;
  }

  std::size_t size() const { return size_; }

 private:
  static constexpr std::size_t max_fixed_header = 5;
  static constexpr std::size_t max_head = max_fixed_header + 2 + codec::max_string_size + 2;

  std::string head_;
  std::size_t consumed_;
  std::size_t size_ = 0;
};

}  // namespace freshgate::core
