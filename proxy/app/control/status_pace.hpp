// When a status is due. It reads no clock.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

namespace freshgate::app {

class StatusPace {
 public:
  using Millis = std::chrono::milliseconds;

  // Changes, questions and refusals come at no cost to whoever causes them, and the link may be metered.
  static constexpr int burst = 10;
  static constexpr Millis spacing = std::chrono::seconds(10);
  // A cluster can publish the last connection's will after this one's first status.
  static constexpr Millis will_may_trail = std::chrono::seconds(20);

  void on_connected(Millis now) {
    urge(now);
    repeat_at_ = now + will_may_trail;
  }
  void urge(Millis now) { wanted_at_ = now; }
  void wish(Millis now) {
    if (wanted_at_) return;
    wanted_at_ = std::max(now, paid_until_ - (burst - 1) * spacing);
    paid_until_ = std::max(paid_until_, now) + spacing;
  }
  // An order that was taken shows that the questions come from an operator.
  void forgive() { paid_until_ = {}; }

  Millis due(Millis interval) const {
    return std::min(
        {sent_at_ + interval, wanted_at_.value_or(Millis::max()), repeat_at_.value_or(Millis::max())});
  }
  void on_sent(Millis now) {
    sent_at_ = now;
    wanted_at_.reset();
    if (repeat_at_ <= now) repeat_at_.reset();
  }

 private:
  Millis sent_at_{0};
  Millis paid_until_{0};
  std::optional<Millis> wanted_at_;
  std::optional<Millis> repeat_at_;
};

}  // namespace freshgate::app
