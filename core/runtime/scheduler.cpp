// The ready list and the timers.
#include "core/runtime/scheduler.hpp"

namespace freshgate::core {

void Scheduler::touch(Actor& actor) {
  if (actor.ready_ || actor.retired_) return;
  actor.ready_ = true;
  ready_.push_back(&actor);
}

void Scheduler::touch_due(Instant now) {
  while (next() <= now) {
    Actor& actor = *timers_.earliest().owner;
    timers_.remove(actor);
    touch(actor);
  }
}

void Scheduler::retire(std::unique_ptr<Part> part) {
  if (!part) return;
  part->retired_ = true;
  timers_.remove(*part);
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
    if (actor.retired_ || alarm.next() == never) continue;
    timers_.schedule_no_later_than(actor, std::max(alarm.next(), now + Duration{1}));
  }
  ready_.clear();
  retired_.clear();
}

}  // namespace freshgate::core
