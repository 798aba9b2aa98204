// How much of a spool may be on its way. Pings and live messages wait behind it, so the window is kept to
// what fills the uplink and a fraction of a second more. It goes in several bursts, each ended by a ping.
#pragma once

#include <cstdint>

#include "core/model/time.hpp"

namespace freshgate::core {

class SendWindow {
 public:
  // Running totals, which may wrap.
  struct Mark {
    std::uint32_t bytes = 0;
    std::uint16_t at_most_once = 0;  // messages
    bool smallest_window = false;
  };

  bool allows_more() const { return !is_full() && !is_burst_complete(); }
  void note(std::uint64_t bytes, bool at_most_once);
  bool wants_ping() const { return sent_.bytes != pinged_bytes_ && !allows_more(); }
  bool awaits_round_trip() const { return pinged_bytes_ != confirmed_.bytes; }
  bool any_at_most_once() const { return sent_.at_most_once != confirmed_.at_most_once; }
  Mark end_burst();
  // `delay` is how much longer the burst's ping took than the connection's quickest.
  void confirm(Mark mark, Duration delay);

 private:
  static constexpr std::uint32_t bursts_per_window = 4;
  // These are lost if the connection ends under them.
  static constexpr std::uint16_t max_at_most_once = 100;

  std::uint32_t on_its_way() const { return sent_.bytes - confirmed_.bytes; }
  bool is_burst_complete() const { return sent_.bytes - pinged_bytes_ >= window_ / bursts_per_window; }
  bool is_full() const {
    return on_its_way() >= window_ ||
           static_cast<std::uint16_t>(sent_.at_most_once - confirmed_.at_most_once) >= max_at_most_once;
  }

  Mark sent_;
  Mark confirmed_;
  std::uint32_t pinged_bytes_ = 0;
  std::uint32_t window_ = 2048;
  Duration foreign_delay_{0};  // the part that the spool does not cause
};

}  // namespace freshgate::core
