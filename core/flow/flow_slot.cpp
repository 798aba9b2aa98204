// Wakes a flow, and lets it rest.
#include "core/flow/flow_slot.hpp"

#include <chrono>
#include <utility>

namespace freshgate::core {
namespace {

// Longer than a Pacer remembers what was accepted.
constexpr Duration idle_before_rest = std::chrono::seconds(2);
// Flows go to rest together, so that it costs few wake-ups.
using RestBeat = std::chrono::duration<std::int64_t, std::ratio<4>>;

}  // namespace

FlowSlot::FlowSlot(FlowServices& services, const FlowTraits& traits, SessionHandle& session, CommandIds& ids,
                   OutcomeSink& sink, const FlowRecord& record)
    : services_(services),
      traits_(traits),
      session_(session),
      ids_(ids),
      sink_(sink),
      awake_(std::make_unique<Awake>(*this, record)) {
  rest_if_possible();
}

Flow& FlowSlot::wake() {
  awake_ = std::make_unique<Awake>(*this, FlowRecord{});
  awake_->flow.resume(rest_);
  return awake_->flow;
}

void FlowSlot::rest_if_idle(Alarm& alarm) {
  if (!awake_ || !awake_->flow.empty()) return;
  const std::uint32_t departures = awake_->flow.messages().departures();
  if (std::exchange(awake_->departures, departures) != departures) awake_->used_at = services_.clock.now();
  if (alarm.reached(std::chrono::ceil<RestBeat>(awake_->used_at + idle_before_rest))) rest_if_possible();
}

void FlowSlot::rest_if_possible() {
  if (!awake_->flow.can_rest()) return;
  rest_ = awake_->flow.rest();
  awake_.reset();
}

void FlowSlot::write_to(FlowRecord& record) const {
  record.heard_since_restore = rest_.doubt >= Flow::Doubt::until_detached;
  if (awake_) awake_->flow.write_to(record);
}

}  // namespace freshgate::core
