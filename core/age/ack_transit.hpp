// Acknowledgements that have been written, but that the broker may not have acted on yet. They still fill its
// window.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>

#include "core/model/time.hpp"

namespace freshgate::core {

class AckTransit {
 public:
  void on_written(std::size_t count, std::uint64_t position) {
    Group& group = older_.count == 0 ? older_ : newer_;
    if (group.count == 0) group.first = position;
    group.last = position;
    group.count += static_cast<std::uint32_t>(count);
  }

  // `reach` is how long the broker's reaction takes to come back. `has_left(position)` asks the socket.
  template <class HasLeft>
  void advance(Instant now, Duration reach, HasLeft has_left) {
    const Duration width = reach / (slots - 1) + Duration{1};
    if (now - slot_began_ >= slots * width) {
      on_their_way_ = {};
      slot_began_ = now;
    }
    for (; now - slot_began_ >= width; slot_began_ += width) {
      std::shift_right(on_their_way_.begin(), on_their_way_.end(), 1);
      on_their_way_[0] = 0;
    }
    while (older_.count > 0 && has_left(older_.first)) {
      last_left_ = now;
      if (older_.last != older_.first && !has_left(older_.last)) return;
      on_their_way_[0] =
          static_cast<std::uint16_t>(std::min<std::size_t>(on_their_way_[0] + older_.count, UINT16_MAX));
      older_ = std::exchange(newer_, {});
    }
  }

  // Behind an upload.
  std::size_t stuck() const { return older_.count + newer_.count; }
  std::size_t on_their_way() const {
    return std::accumulate(on_their_way_.begin(), on_their_way_.end(), std::size_t{0});
  }
  Instant last_left() const { return last_left_; }

 private:
  static constexpr int slots = 12;
  struct Group {
    std::uint64_t first = 0;  // positions in the connection
    std::uint64_t last = 0;
    std::uint32_t count = 0;
  };

  Group older_;
  Group newer_;
  Instant slot_began_;
  Instant last_left_ = long_ago;
  std::array<std::uint16_t, slots> on_their_way_{};  // by age
};

}  // namespace freshgate::core
