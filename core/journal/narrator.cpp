// Turns a flow's milestones and outcomes into the steps of a story.
#include "core/journal/narrator.hpp"

#include <utility>

namespace freshgate::core {
namespace {

constexpr std::size_t max_dropped_while_away = 32;

// A reload can change a message's kind, and a story that has begun must still end.
bool is_narrated(const Entry& entry) {
  return entry.progress.journaled || entry.is_command() ||
         (entry.matched != nullptr && entry.matched->notify);
}

// A broker that refuses a message for now makes it unwritten again, and receipts must not go back.
bool was_sent(const Entry& entry) {
  return entry.written || entry.written_at != Instant{};
}

}  // namespace

void Narrator::on_milestone(Entry& entry, Milestone milestone) {
  if (milestone == Milestone::judged) {
    const bool from_device = entry.key.direction == Direction::from_device && entry.origin == Origin::sender;
    if (!from_device || journal_.replies().awaited().empty()) return;
    // At a site, a reply shares its way out with every device's telemetry.
    if (journal_.replies().on_publish(entry, session_.client_id()) && session_.upstream().bridge)
      entry.urgent = true;
    return journal_.on_changed();
  }
  if (!is_narrated(entry)) return;
  switch (milestone) {
    case Milestone::storing:
      if (entry.progress.journaled || begin(entry, true)) journal_.stories().note_stored(entry.number);
      break;
    case Milestone::loaded:
      on_loaded(entry);
      break;
    case Milestone::waiting:
      if (was_sent(entry)) break;
      tell(entry, {.outcome = CommandOutcome::queued});
      announce(entry, {.outcome = CommandOutcome::queued});
      tell_absence(entry);
      break;
    case Milestone::writing:
      on_writing(entry);
      break;
    case Milestone::routed:
      tell(entry,
           {.outcome = CommandOutcome::sent, .text = "it was routed here; each copy has its own story"});
      break;
    case Milestone::judged:
      break;
  }
  journal_.on_changed();
}

// It is older than the journal, or a crash has cost its story. The store ignores a second beginning.
void Narrator::on_loaded(Entry& entry) {
  StoryBuffer& stories = journal_.stories();
  const bool was_journaled = entry.progress.journaled;
  if ((was_journaled && !stories.may_lack_story(entry.number)) || !begin(entry, true)) return;
  stories.note_stored(entry.number);
  if (!entry.written) stories.add(entry.number, entry.arrived_wall, Step{.outcome = CommandOutcome::queued});
  if (!was_journaled) journal_.writes().update(entry);
}

void Narrator::on_writing(Entry& entry) {
  if (entry.written && journal_.replies().answered_early(entry)) return;
  const Step sent{.outcome = CommandOutcome::sent};
  if (!was_sent(entry)) {
    tell(entry, sent);
    announce(entry, sent);
    tell_absence(entry);
  } else if (entry.progress.journaled && journal_.began_earlier(entry.number)) {
    journal_.stories().add(entry.number, journal_.clock().wall(), sent);
  }
  journal_.replies().on_written(entry, session_.client_id());
}

bool Narrator::on_outcome(Entry& entry, const Outcome& outcome) {
  Replies& replies = journal_.replies();
  if (!is_narrated(entry) && (entry.key.direction == Direction::from_device || replies.awaited().empty()))
    return true;
  if (replies.forget_early_answer(entry)) {
    if (policy::announces(entry.matched, CommandOutcome::dropped)) journal_.marks().add(entry);
    if (entry.is_command()) journal_.counts().delivery.add(journal_.clock().now() - entry.arrived);
    // A crash may have cost the story its answer, and it must still end.
    if (entry.progress.journaled && journal_.began_earlier(entry.number)) {
      journal_.stories().add(entry.number, journal_.clock().wall(),
                             Step{.outcome = CommandOutcome::delivered});
      journal_.on_changed();
    }
    return false;
  }
  switch (outcome.kind) {
    case Outcome::Kind::sent:
    case Outcome::Kind::delivered:
      on_received(entry, outcome.kind);
      break;
    case Outcome::Kind::refused: {
      const Step step{.outcome = CommandOutcome::refused, .text = outcome.detail};
      tell(entry, step);
      announce(entry, step);
      replies.on_refused(entry);
      break;
    }
    case Outcome::Kind::dropped:
      on_dropped(entry, outcome);
      break;
    case Outcome::Kind::returned:
    case Outcome::Kind::discarded:
      // It has a story only if it was written, and "sent" is then all that will ever be known.
      replies.on_unconfirmed(entry);
      break;
  }
  journal_.on_changed();
  return true;
}

void Narrator::on_received(Entry& entry, Outcome::Kind kind) {
  if (kind == Outcome::Kind::delivered) {
    tell(entry, {.outcome = CommandOutcome::delivered});
    announce(entry, {.outcome = CommandOutcome::delivered});
  }
  if (entry.is_command()) {
    journal_.counts().delivery.add(journal_.clock().now() - entry.arrived);
    if (policy::announces(entry.matched, CommandOutcome::dropped)) journal_.marks().add(entry);
  }
  journal_.replies().on_received(entry, session_.client_id());
}

void Narrator::on_dropped(Entry& entry, const Outcome& outcome) {
  const DropReason reason = outcome.reason;
  Step step{.outcome = CommandOutcome::dropped,
            .text = outcome.detail,
            .reason = reason,
            .age = entry.age(journal_.clock().now()),
            .age_is_bound = entry.age_is_bound()};
  const bool repeat = repeats_a_delivery(entry, reason);
  if (repeat && reason != DropReason::duplicate) step.text = "it repeats a command that has been delivered";
  tell(entry, step);
  tell_absence(entry);
  if (entry.progress.journaled && entry.key.direction == Direction::to_device && left_ != never &&
      back_ == never) {
    if (dropped_while_away_.size() >= max_dropped_while_away)
      dropped_while_away_.erase(dropped_while_away_.begin());
    dropped_while_away_.push_back(entry.number);
  }
  journal_.replies().on_unconfirmed(entry);

  // A new identity must not speak for the old one.
  if (repeat || reason == DropReason::identity_changed) return;
  // Its notice would push the next message out of the spool, and so on to the last.
  if (reason == DropReason::queue_full && entry.key.direction == Direction::from_device) return;
  // A notice carries parts of the message, to where its sender may not write.
  if (reason == DropReason::not_authorized && entry.key.direction == Direction::from_device) return;
  announce(entry, step);
}

// Its sender would take "dropped" for the fate of the command, and send it once more.
bool Narrator::repeats_a_delivery(const Entry& entry, DropReason reason) const {
  if (!entry.is_command() || !policy::announces(entry.matched, CommandOutcome::dropped)) return false;
  // The first copy has been delivered, or will have an outcome of its own.
  if (reason == DropReason::duplicate) return true;
  if (reason == DropReason::retained_command || !entry.id.empty()) return journal_.marks().has_content(entry);
  return entry.maybe_run && journal_.marks().has_packet(entry);
}

bool Narrator::begin(Entry& entry, bool stored) {
  StoryBuffer& stories = journal_.stories();
  if (!entry.is_command() && !entry.progress.journaled) return false;
  const bool to_device = entry.key.direction == Direction::to_device;
  const std::string_view device = session_.client_id();
  const bool begun =
      stories.begin(entry.number, entry.arrived_wall,
                    {.direction = entry.key.direction,
                     .qos = entry.qos,
                     .stored = stored,
                     .upstream = session_.upstream().name,
                     .receiver = to_device ? device : std::string_view(),
                     .sender = to_device || !entry.sender.empty() ? std::string_view(entry.sender) : device,
                     .id = entry.id,
                     .topic = entry.topic,
                     .rule = entry.matched != nullptr ? entry.matched->name : entry.rule,
                     .payload = stories.start_of(entry.payload),
                     .properties = codec::Properties(entry.properties)});
  if (begun) entry.progress.journaled = true;
  return begun;
}

void Narrator::tell(Entry& entry, const Step& step) {
  if (entry.is_command()) ++journal_.counts().of(entry.matched->name)[static_cast<std::size_t>(step.outcome)];
  if (entry.progress.journaled || begin(entry, entry.stored()))
    journal_.stories().add(entry.number, journal_.clock().wall(), step);
}

void Narrator::announce(const Entry& entry, const Step& step) {
  if (!policy::announces(entry.matched, step.outcome)) return;
  journal_.announce(session_.id(),
                    {.message = entry.view({}),
                     .rule = entry.matched,
                     .reason = step.reason,
                     .id = entry.id,
                     .age = entry.age(journal_.clock().now()),
                     .age_is_bound = entry.age_is_bound(),
                     .outcome = step.outcome,
                     .number = entry.is_command() ? std::optional(entry.number) : std::nullopt});
}

void Narrator::tell_absence(const Entry& entry) {
  const Duration earlier = entry.age_on_arrival < policy::endless ? entry.age_on_arrival : Duration{0};
  if (left_ == never || entry.arrived - earlier >= back_) return;
  if (entry.progress.journaled && entry.key.direction == Direction::to_device)
    journal_.stories().add(entry.number, journal_.clock().wall(), absence());
}

Absence Narrator::absence() const {
  const Clock& clock = journal_.clock();
  const auto on_the_wall = [&](Instant moment) {
    return clock.wall() - (clock.now() - clock.timeline().corrected(moment));
  };
  return {on_the_wall(left_), back_ == never ? std::nullopt : std::optional(on_the_wall(back_))};
}

void Narrator::on_device_left(Instant since) {
  left_ = since > Instant{} ? since : never;  // a new session has never had its device
  back_ = never;
}

void Narrator::on_device_back() {
  back_ = journal_.clock().now();
  if (dropped_while_away_.empty()) return;
  for (const Sequence number : std::exchange(dropped_while_away_, {}))
    journal_.stories().add(number, journal_.clock().wall(), absence());
  journal_.on_changed();
}

}  // namespace freshgate::core
