// Follows an upload through TCP. Pings and acknowledgements wait behind it, but while it moves the path works
// both ways.
#pragma once

#include <cstdint>
#include <utility>

#include "core/link/connection.hpp"

namespace freshgate::core {

class UploadWatch {
 public:
  // Whether what ends at `position` can have left. Only behind an upload does that cost a system call.
  bool has_left(Connection& connection, std::uint64_t position) {
    if (position <= through_ + small) return true;
    if (!connection.acknowledged(position)) return false;
    through_ = position;
    return true;
  }

  // Returns whether an upload has moved since the last look. What TCP takes at once proves nothing, because
  // a tunnel may have taken it.
  bool poll(Connection& connection, Alarm& alarm, Instant now) {
    if (look_at_ == never && connection.written() <= through_ + small) return false;
    if (look_at_ != never && !alarm.reached(look_at_)) return false;
    const auto progress = static_cast<std::uint32_t>(connection.progress());
    const bool moved = std::exchange(progress_, progress) != progress;
    const bool was_slow = std::exchange(slow_, look_at_ != never && !has_left(connection, end_));
    if (!slow_) end_ = connection.written();
    look_at_ = end_ <= through_ + small ? never : now + spacing;
    alarm.set(look_at_);
    if (!moved || !(slow_ || was_slow)) return false;
    if (now - std::exchange(moved_at_, now) > longest_gap) moving_since_ = now;
    return true;
  }
  Instant moved_at() const { return moved_at_; }
  Instant moving_since() const { return moving_since_; }

 private:
  static constexpr std::uint64_t small = 8U << 10U;
  static constexpr Duration spacing{250};
  static constexpr Duration longest_gap{1000};

  std::uint64_t through_ = 0;
  std::uint64_t end_ = 0;  // of what is being followed
  Instant look_at_ = never;
  Instant moved_at_ = long_ago;
  Instant moving_since_ = never;
  std::uint32_t progress_ = 0;
  bool slow_ = false;
};

}  // namespace freshgate::core
