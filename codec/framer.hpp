// Cuts a byte stream into frames. Only a frame that straddles two reads is copied.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "codec/types.hpp"

namespace freshgate::codec {

class Framer {
 public:
  struct Step {
    std::string_view frame;  // empty when more bytes are needed; valid until the next call
    std::optional<Error> error;
  };

  // Takes the next frame from the front of `input`. Call until the frame is empty, which also frees the
  // copy. A frame over `max_packet_size` is refused from its header, and memory grows only with the bytes
  // that really arrive.
  Step next(std::string_view& input, std::size_t max_packet_size);

  // Bytes of an unfinished frame.
  std::size_t buffered() const { return complete_ ? 0 : partial_.size(); }
  // The whole size of that frame, or 0 while its fixed header is unfinished.
  std::size_t expected() const;
  // Its type and flags, if it has begun.
  unsigned char first_byte() const { return static_cast<unsigned char>(partial_[0]); }
  // Spares a large frame the copies of growing.
  void reserve() { partial_.reserve(expected()); }
  // Gives them up, to a caller that reads past a refused frame itself.
  std::string take_buffered() { return std::exchange(partial_, {}); }

 private:
  std::string partial_;
  bool complete_ = false;
};

}  // namespace freshgate::codec
