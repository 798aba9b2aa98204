// Spaces messages evenly. A rate that was learnt is held for a while, then grows until it is no limit.
#include "core/flow/pacer.hpp"

#include <algorithm>
#include <cmath>

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

// A late timer may be made up for by this much. The spacing allows for it, so that no second holds too many.
constexpr Duration slack = 20ms;
constexpr Duration max_pause = 30s;
constexpr Duration hold_rate_for = 30s;
constexpr Duration growth_step = 5s;
constexpr double growth = 1.25;
constexpr double no_limit_above = 1e6;
constexpr unsigned max_setbacks = 10;

}  // namespace

std::uint32_t Pacer::rate(Instant now, std::uint32_t configured) const {
  if (learnt_rate_ == 0) return configured;
  const auto steps = std::max<Duration>(now - paused_until_ - hold_rate_for, 0ms) / growth_step;
  const double grown =
      learnt_rate_ * std::pow(growth, static_cast<double>(std::min<std::int64_t>(steps, 100)));
  if (grown > (configured == 0 ? no_limit_above : configured)) return configured;
  return static_cast<std::uint32_t>(grown);
}

Instant Pacer::next_turn(std::uint32_t configured) const {
  const Instant pause_ends = is_probing() ? long_ago : paused_until_;
  if (configured == 0 && (learnt_rate_ == 0 || is_probing())) return pause_ends;
  return std::max(pause_ends, Instant(std::chrono::ceil<Duration>(next_send_ - slack)));
}

void Pacer::note_sent(Instant now, std::uint32_t configured) {
  if (is_probing()) --probes_;
  const std::uint32_t limit = is_probing() ? configured : rate(now, configured);
  if (limit != 0) {
    next_send_ =
        std::max<Fine>(next_send_, now.time_since_epoch()) + (Fine(1s + slack) + Fine(limit - 1)) / limit;
  } else if (!is_probing()) {
    learnt_rate_ = 0;
  }
}

void Pacer::on_accepted(Instant now, bool in_order) {
  if (now - counting_since_ >= 1s) {
    accepted_before_ = now - counting_since_ < 2s ? accepted_ : 0;
    accepted_ = 0;
    counting_since_ = now;
  }
  ++accepted_;
  if (!in_order) return;
  setbacks_ = 0;
  stop_probing();
}

void Pacer::on_setback(Instant now) {
  learnt_rate_ = rate(now, 0);
  paused_until_ = now + std::min<Duration>(1s * (1U << setbacks_), max_pause);
  if (setbacks_ < max_setbacks) ++setbacks_;
}

void Pacer::resume(Instant now) {
  paused_until_ = now;
  if (setbacks_ >= setbacks_before_probing)
    probes_ = static_cast<std::uint16_t>(2U << (setbacks_ - setbacks_before_probing));
  // A receiver that has taken nothing since the last setback has said nothing new about its rate.
  if (setbacks_ > 1 && learnt_rate_ != 0) return;
  const std::uint32_t taken = std::max(accepted_, accepted_before_);
  learnt_rate_ = std::max((learnt_rate_ == 0 ? taken : std::min(taken, learnt_rate_)) * 4 / 5, 1U);
}

}  // namespace freshgate::core
