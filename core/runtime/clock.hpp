// The time of the event that is being handled. Nothing in the core reads a real clock.
#pragma once

#include <algorithm>
#include <string>

#include "core/runtime/settings.hpp"
#include "core/runtime/timeline.hpp"

namespace freshgate::core {

class Clock {
 public:
  Clock(const Meta& meta, const std::string& boot_id, const Clocks& clocks, ClockMode mode)
      : timeline_(meta, boot_id, clocks, trusts(clocks, mode)),
        now_(timeline_.at(clocks.since_boot)),
        wall_(clocks.wall),
        trusted_(trusts(clocks, mode)) {}

  // Returns whether more is now known of when this boot began.
  bool advance(const Clocks& clocks, ClockMode mode) {
    now_ = std::max(now_, timeline_.at(clocks.since_boot));
    wall_ = clocks.wall;
    trusted_ = trusts(clocks, mode);
    return trusted_ && timeline_.calibrate(clocks);
  }

  Instant now() const { return now_; }
  UnixTime wall() const { return wall_; }
  bool trusted() const { return trusted_; }
  const Timeline& timeline() const { return timeline_; }

  void stamp_arrival(Message& message) const {
    message.arrived = now_;
    message.arrived_wall = wall_;
    message.clock_trusted = trusted_;
  }

 private:
  static bool trusts(const Clocks& clocks, ClockMode mode) {
    return clocks.synchronised || mode == ClockMode::assume_correct;
  }

  Timeline timeline_;
  Instant now_;
  UnixTime wall_;
  bool trusted_;
};

}  // namespace freshgate::core
