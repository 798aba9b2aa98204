// Holds a flow, or the little that is left of one at rest. Most devices are idle most of the time, and a flow
// is a third of a device's memory. `->` wakes it; the other members answer for it as it is.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "core/flow/flow.hpp"

namespace freshgate::core {

class FlowSlot {
 public:
  FlowSlot(FlowServices& services, const FlowTraits& traits, SessionHandle& session, CommandIds& ids,
           OutcomeSink& sink, const FlowRecord& record);

  Flow& operator*() { return awake_ ? awake_->flow : wake(); }
  Flow* operator->() { return &**this; }
  // Null at rest.
  Flow* if_awake() { return awake_ ? &awake_->flow : nullptr; }
  const Flow* if_awake() const { return awake_ ? &awake_->flow : nullptr; }
  // At the end of its session's step, when nothing refers to the flow.
  void rest_if_idle(Alarm& alarm);

  FlowServices& services() const { return services_; }
  SessionHandle& session() const { return session_; }
  void write_to(FlowRecord& record) const;
  bool empty() const { return !awake_ || awake_->flow.empty(); }
  bool any_only_on_disk() const { return awake_ && awake_->flow.any_only_on_disk(); }
  bool full() const { return awake_ && awake_->flow.full(); }
  bool overloaded(bool paused) const { return awake_ && awake_->flow.overloaded(paused); }
  Usage usage() const { return awake_ ? awake_->flow.messages().usage() : Usage{}; }
  Sequence void_before() const { return awake_ ? awake_->flow.messages().voided().before : 0; }
  Connection* receiver() const {
    return awake_ ? awake_->flow.messages().inflight().receiver() : rest_.receiver;
  }

  void on_sender_idle() {
    if (services_.restored_before != 0 && (awake_ || rest_.doubt < Flow::Doubt::until_detached))
      (**this).on_sender_idle();
  }
  void step(Alarm& alarm, Sequence barrier) {
    if (awake_) awake_->flow.step(alarm, barrier);
  }
  bool leaves_unread(const Connection* sender, Alarm& alarm) {
    return (awake_ || (sender != nullptr && sender->upcoming_large().size != 0)) &&
           (**this).leaves_unread(sender, alarm);
  }
  std::optional<std::string_view> dead_end(Alarm& alarm) {
    return awake_ ? awake_->flow.delivery().dead_end(alarm) : std::nullopt;
  }

 private:
  struct Awake {
    Awake(FlowSlot& slot, const FlowRecord& record)
        : flow(slot.services_, slot.traits_, slot.session_, slot.ids_, slot.sink_, record) {}

    Flow flow;
    Instant used_at = long_ago;
    std::uint32_t departures = 0;  // by then
  };

  Flow& wake();
  void rest_if_possible();

  FlowServices& services_;
  const FlowTraits& traits_;
  SessionHandle& session_;
  CommandIds& ids_;
  OutcomeSink& sink_;
  std::unique_ptr<Awake> awake_;
  Flow::Rest rest_;
};

}  // namespace freshgate::core
