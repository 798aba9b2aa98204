// How fast a flow may publish: within `publish_rate`, and within what its receiver has lately been taking.
#pragma once

#include <chrono>
#include <cstdint>

#include "core/model/time.hpp"

namespace freshgate::core {

class Pacer {
 public:
  // A `configured` rate of 0 is no limit.
  Instant next_turn(std::uint32_t configured) const;
  void note_sent(Instant now, std::uint32_t configured);
  // Messages a second; 0 is no limit.
  std::uint32_t rate(Instant now, std::uint32_t configured) const;

  // `in_order` says that nothing earlier is unanswered or refused.
  void on_accepted(Instant now, bool in_order);
  // A setback pauses the flow, for longer each time, and it goes on more slowly.
  void on_setback(Instant now);
  Instant paused_until() const { return paused_until_; }
  void resume(Instant now);
  unsigned setbacks() const { return setbacks_; }
  bool can_rest(Instant now) const {
    return setbacks_ == 0 && learnt_rate_ == 0 && next_send_ <= now.time_since_epoch();
  }

  // When nothing has been taken for a while, a few go at once. That tells a receiver that takes nothing from
  // one that does not take the first of them.
  bool is_probing() const { return probes_ > 0; }
  void stop_probing() { probes_ = 0; }
  bool has_probed() const { return setbacks_ > setbacks_before_probing; }

 private:
  using Fine = std::chrono::microseconds;
  static constexpr unsigned setbacks_before_probing = 3;

  Fine next_send_{INT64_MIN / 2};
  Instant paused_until_ = long_ago;
  Instant counting_since_ = long_ago;
  std::uint32_t accepted_ = 0;  // in the second from then
  std::uint32_t accepted_before_ = 0;
  std::uint32_t learnt_rate_ = 0;  // as of the end of the pause
  std::uint16_t probes_ = 0;
  std::uint8_t setbacks_ = 0;  // in a row
};

}  // namespace freshgate::core
