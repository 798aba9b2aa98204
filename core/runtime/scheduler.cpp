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
    correct_first_timer();
  }
}

// Nearly every message sets a timer that its acknowledgement makes needless. Moving each back at once would
// cost more than the message, and so would waking for it.
void Scheduler::correct_first_timer() {
  while (!timers_.empty() && next() < timers_.earliest().owner->not_before_) {
    Actor& actor = *timers_.earliest().owner;
    actor.not_before_ == never ? timers_.remove(actor) : timers_.schedule(actor, actor.not_before_);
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
    if (actor.retired_) continue;
    const Instant due = std::max(alarm.next(), now + Duration{1});
    actor.not_before_ = alarm.replaces_earlier() ? due : long_ago;
    if (due != never) timers_.schedule_no_later_than(actor, due);
  }
  correct_first_timer();
  ready_.clear();
  retired_.clear();
}

}  // namespace freshgate::core
