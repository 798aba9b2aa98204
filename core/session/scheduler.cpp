// The ready list and the timer heap.
#include "core/session/scheduler.hpp"

namespace freshgate::core {

void Scheduler::touch(Actor& actor) {
  if (actor.ready_ || actor.retired_) return;
  actor.ready_ = true;
  ready_.push_back(&actor);
}

void Scheduler::touch_due(Instant now) {
  while (next() <= now) {
    Actor& actor = *timers_.front().actor;
    unschedule(actor);
    touch(actor);
  }
}

void Scheduler::retire(std::unique_ptr<Part> part) {
  if (!part) return;
  part->retired_ = true;
  unschedule(*part);
  part->on_retired();
  retired_.push_back(std::move(part));
}

void Scheduler::run(Instant now) {
  // By index, because a step may touch more actors.
  for (std::size_t index = 0; index < ready_.size(); ++index) {  // NOLINT(modernize-loop-convert)
    Actor& actor = *ready_[index];
    actor.ready_ = false;
    if (actor.retired_) continue;
    Alarm alarm(now);
    actor.step(alarm);
    if (!actor.retired_ && alarm.next() != never) schedule(actor, std::max(alarm.next(), now + Duration{1}));
  }
  ready_.clear();
  retired_.clear();
}

void Scheduler::schedule(Actor& actor, Instant at) {
  if (actor.slot_ == Part::unscheduled) {
    timers_.emplace_back();
    settle(timers_.size() - 1, {at, &actor});
  } else if (at < timers_[actor.slot_].at) {
    settle(actor.slot_, {at, &actor});
  }
}

void Scheduler::unschedule(Part& part) {
  if (part.slot_ == Part::unscheduled) return;
  const std::size_t slot = part.slot_;
  part.slot_ = Part::unscheduled;
  const Timer last = timers_.back();
  timers_.pop_back();
  if (slot < timers_.size()) settle(slot, last);
}

// Puts `timer` where it belongs, starting from the hole at `slot`.
void Scheduler::settle(std::size_t slot, Timer timer) {
  const auto fill_from = [&](std::size_t other) {
    timers_[slot] = timers_[other];
    timers_[slot].actor->slot_ = static_cast<std::uint32_t>(slot);
    slot = other;
  };
  while (slot > 0 && timer.at < timers_[(slot - 1) / 2].at) fill_from((slot - 1) / 2);
  for (std::size_t child = 2 * slot + 1; child < timers_.size(); child = 2 * slot + 1) {
    if (child + 1 < timers_.size() && timers_[child + 1].at < timers_[child].at) ++child;
    if (timer.at <= timers_[child].at) break;
    fill_from(child);
  }
  timers_[slot] = timer;
  timer.actor->slot_ = static_cast<std::uint32_t>(slot);
}

}  // namespace freshgate::core
