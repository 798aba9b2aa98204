// Turns a flow's milestones and outcomes into the steps of a story.
#include "core/journal/narrator.hpp"

#include <algorithm>
#include <array>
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

// It would have been dropped just the same with its receiver here.
bool is_its_own_fault(DropReason reason) {
  using enum DropReason;
  constexpr std::array faults{expiry_missing,   timestamp_future, timestamp_missing, timestamp_invalid,
                              retained_command, duplicate,        too_large,         malformed};
  return std::ranges::count(faults, reason) > 0;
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
    case Milestone::finishing:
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
  if (entry.key.direction == Direction::from_device) begin_for_audience(entry, step);
  tell(entry, step);
  if (entry.owned() || !(repeat || is_its_own_fault(reason))) {
    tell_absence(entry);
    await_return(entry);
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

Heading Narrator::heading_of(const Entry& entry, bool stored, std::string_view stand_in_id) const {
  const bool to_device = entry.key.direction == Direction::to_device;
  const std::string_view device = session_.client_id();
  return {.direction = entry.key.direction,
          .qos = entry.qos,
          .stored = stored,
          .upstream = session_.upstream().name,
          .receiver = to_device ? device : std::string_view(),
          .sender = to_device || !entry.sender.empty() ? std::string_view(entry.sender) : device,
          .id = entry.id.empty() ? stand_in_id : entry.id,
          .topic = entry.topic,
          .rule = entry.matched != nullptr ? entry.matched->name : entry.rule,
          .payload = journal_.stories().start_of(entry.payload),
          .properties = codec::Properties(entry.properties)};
}

bool Narrator::begin(Entry& entry, bool stored) {
  if ((!entry.is_command() && !entry.progress.journaled) || !journal_.stories().enabled()) return false;
  const std::string id = journal_.replies().stand_in_id(entry);
  const bool begun =
      journal_.stories().begin(entry.number, entry.arrived_wall, heading_of(entry, stored, id));
  if (begun) entry.progress.journaled = true;
  return begun;
}

// At a site it has no copies yet, but is looked for under those who were to get one. The first of them has
// its number, and the caller ends that story.
void Narrator::begin_for_audience(Entry& entry, const Step& step) {
  StoryBuffer& stories = journal_.stories();
  if (!entry.is_command() || entry.progress.journaled || !stories.enabled()) return;
  const std::string id = journal_.replies().stand_in_id(entry);
  Heading heading = heading_of(entry, false, id);
  for (const std::string_view receiver : journal_.audience_of(entry)) {
    heading.receiver = receiver;
    heading.direction = receiver.empty() ? Direction::from_device : Direction::to_device;
    const Sequence number = entry.progress.journaled ? journal_.writes().draw_sequence() : entry.number;
    if (!stories.begin(number, entry.arrived_wall, heading)) return;
    if (std::exchange(entry.progress.journaled, true)) stories.add(number, journal_.clock().wall(), step);
  }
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

void Narrator::await_return(const Entry& entry) {
  if (!entry.progress.journaled || entry.key.direction != Direction::to_device || left_ == never ||
      back_ != never)
    return;
  if (dropped_while_away_.size() >= max_dropped_while_away)
    dropped_while_away_.erase(dropped_while_away_.begin());
  dropped_while_away_.push_back(entry.number);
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
