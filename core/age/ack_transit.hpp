// Acknowledgements that have been written, but that the broker may not have acted on yet. They still fill its
// window.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>

#include "core/runtime/scheduler.hpp"

namespace freshgate::core {

// The longest that a message waited for an acknowledgement that is not yet known to have arrived.
class AckDelay {
 public:
  // Those written before `proven` have arrived.
  void note(Instant now, Duration delay, Instant proven) {
    if (proven >= newer_.last) newer_ = {};
    if (proven >= older_.last) older_ = std::exchange(newer_, {});
    newer_ = {std::max(newer_.longest, delay), now};
  }
  Duration longest() const { return std::max(older_.longest, newer_.longest); }

 private:
  struct Group {
    Duration longest{0};
    Instant last = long_ago;
  };
  Group older_;
  Group newer_;
};

class AckTransit {
 public:
  // TCP should have confirmed them when they are `due`.
  void on_written(std::size_t count, std::uint64_t position, Instant due) {
    (next_check_.due == never ? next_check_ : last_check_) = {position, due};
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
      left_until_ = older_.last;
      older_ = std::exchange(newer_, {});
    }
  }

  // Those that have left and are overdue count as leaving now, and are asked about again after `reach`.
  template <class HasArrived>
  bool are_overdue(Alarm& alarm, Instant now, Duration reach, HasArrived has_arrived) {
    while (alarm.reached(next_check_.due)) {
      if (!has_arrived(std::min(next_check_.position, left_until_))) {
        last_left_ = now;
        next_check_.due = now + reach;
        alarm.set(next_check_.due);
        return true;
      }
      if (next_check_.position > left_until_) break;
      next_check_ = std::exchange(last_check_, {});
    }
    return false;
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

  struct Check {
    std::uint64_t position = 0;
    Instant due = never;
  };

  Check next_check_;
  Check last_check_;
  Group older_;
  Group newer_;
  std::uint64_t left_until_ = 0;
  Instant slot_began_;
  Instant last_left_ = long_ago;
  std::array<std::uint16_t, slots> on_their_way_{};  // by age
};

}  // namespace freshgate::core
