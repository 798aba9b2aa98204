// Reads the start of a PUBLISH, and forgives whatever is wrong with it.
#include "core/link/oversize.hpp"

#include <algorithm>
#include <utility>

#include "codec/topic.hpp"
#include "codec/wire.hpp"

namespace freshgate::core {
namespace {

constexpr std::size_t max_fixed_header = 5;
constexpr std::size_t max_head = max_fixed_header + 2 + codec::max_string_size + 2;

}  // namespace

PublishHead::PublishHead(std::string_view frame) {
  codec::wire::Reader reader(frame);
  const unsigned first = reader.u8();
  const unsigned qos = first >> 1U & 3U;
  retain_ = (first & 1U) != 0;
  reader.varint(false);
  topic_ = reader.binary();
  if (qos == 1 || qos == 2) packet_id_ = reader.u16();
  if (packet_id_ != 0) qos_ = static_cast<codec::QoS>(qos);
  const bool is_text = codec::is_valid_string(topic_);
  std::ranges::replace_if(
      topic_,
      [&](unsigned char byte) {
        return byte < ' ' || byte == '+' || byte == '#' || (!is_text && byte > '~');
      },
      '?');
  if (topic_.empty()) topic_ = "?";
}

Oversize::Oversize(std::string start) : head_(std::move(start)), consumed_(head_.size()) {}

Oversize::Result Oversize::consume(std::string_view& input) {
  if (size_ == 0) {
    const std::string header = head_ + std::string(input.substr(0, max_fixed_header));
    if (!PublishHead::is_publish(header)) return Result::not_a_publish;
    codec::wire::Reader reader(header);
    reader.u8();
    const std::size_t remaining = reader.varint(false);
    size_ = header.size() - reader.rest().size() + remaining;
  }
  const std::string_view piece = input.substr(0, size_ - consumed_);
  head_.append(piece.substr(0, max_head - head_.size()));
  consumed_ += piece.size();
  input.remove_prefix(piece.size());
  return consumed_ < size_ ? Result::more : Result::done;
}

}  // namespace freshgate::core
