// Finds the end of each frame from its fixed header.
#include "codec/framer.hpp"

#include "codec/wire.hpp"

namespace freshgate::codec {
namespace {

struct Extent {
  std::size_t size = 0;  // 0 while the fixed header is unfinished
  std::optional<Error> error;
};

Extent measure(std::string_view bytes, std::size_t max_packet_size) {
  std::size_t remaining = 0;
  for (std::size_t index = 1; index < bytes.size(); ++index) {
    const std::size_t digit = static_cast<std::uint8_t>(bytes[index]);
    remaining |= (digit & 0x7F) << (7 * (index - 1));
    if (digit < 0x80) {
      const std::size_t size = index + 1 + remaining;
      if (size <= max_packet_size) return {.size = size};
      return {.error =
                  Error{ReasonCode::packet_too_large, "the packet is larger than the maximum packet size"}};
    }
    if (index == wire::max_varint_size) {
      return {.error = Error{ReasonCode::malformed_packet, "the Remaining Length has more than four bytes"}};
    }
  }
  return {};
}

}  // namespace

std::size_t Framer::expected() const {
  return complete_ ? 0 : measure(partial_, SIZE_MAX).size;
}

Framer::Step Framer::next(std::string_view& input, std::size_t max_packet_size) {
  if (complete_) {
    std::string().swap(partial_);
    complete_ = false;
  }
  if (partial_.empty()) {
    const Extent extent = measure(input, max_packet_size);
    if (extent.error) return {.error = extent.error};
    if (extent.size != 0 && extent.size <= input.size()) {
      const std::string_view frame = input.substr(0, extent.size);
      input.remove_prefix(extent.size);
      return {.frame = frame};
    }
  }
  while (true) {
    const Extent extent = measure(partial_, max_packet_size);
    if (extent.error) return {.error = extent.error};
    complete_ = extent.size != 0 && extent.size == partial_.size();
    if (complete_) return {.frame = partial_};
    if (input.empty()) return {};
    // The header goes in byte by byte, so that nothing of the next frame is taken.
    const std::string_view piece = input.substr(0, extent.size == 0 ? 1 : extent.size - partial_.size());
    partial_.append(piece);
    input.remove_prefix(piece.size());
  }
}

}  // namespace freshgate::codec
