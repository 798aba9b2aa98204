// Writes behind, and turns what becomes of awaited replies into steps, counts and receipts.
#include "core/journal/journal.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::core {
namespace {

constexpr Duration write_behind = std::chrono::seconds(1);
// A commit that comes this much too early still spares the journal one of its own.
constexpr Duration ride_along = std::chrono::milliseconds(50);
constexpr std::size_t max_reply_changes_in_meta = 128;

}  // namespace

Journal::Journal(const Clock& clock, Scheduler& scheduler, WriteBatch& writes, const Quota& quota,
                 const Settings& settings, Snapshot& snapshot, Announce announce, Audience audience)
    : clock_(clock),
      scheduler_(scheduler),
      writes_(writes),
      quota_(quota),
      settings_(settings),
      announce_(std::move(announce)),
      audience_(std::move(audience)),
      stories_(clock, settings, quota, snapshot.meta),
      marks_(snapshot.meta.journal.marks),
      replies_(clock, settings, marks_, *this, snapshot),
      first_number_(snapshot.meta.next_sequence),
      marked_running_(snapshot.meta.journal.running) {
  scheduler.touch(*this);
}

JournalCounts Journal::totals() const {
  JournalCounts totals = counts_;
  totals.awaiting_reply = replies_.awaited().size();
  return totals;
}

// Most changes come while the timer is already running, and cost no step.
void Journal::on_changed() {
  const AwaitedReply* next = replies_.awaited().empty() ? nullptr : replies_.awaited().next_due();
  if (stopping_ || (write_at_ == never && has_unwritten()) ||
      (stories_.is_large() && write_at_ > clock_.now()) || (next != nullptr && next->due < wakes_at_)) {
    scheduler_.touch(*this);
  }
}

void Journal::step(Alarm& alarm) {
  if (!stopping_) replies_.give_up_on_overdue(alarm);
  if (has_unwritten()) {
    const bool at_once = stopping_ || (stories_.is_large() && may_grow());
    write_at_ = std::min(write_at_, at_once ? clock_.now() : clock_.now() + write_behind);
    if (alarm.reached(write_at_)) {
      if (may_grow() || stories_.has_sequels() || !replies_.awaited().changes().empty()) {
        writes_.save_meta();
      } else {
        alarm.set(write_at_ = clock_.now() + write_behind);
      }
    }
  } else {
    write_at_ = never;
  }
  wakes_at_ = alarm.next();
}

void Journal::on_disk_has_room() {
  if (!has_unwritten()) return;
  write_at_ = clock_.now();
  scheduler_.touch(*this);
}

JournalMeta Journal::fill(JournalWrite& write) {
  const bool fits =
      stories_.fits_into_meta() && replies_.awaited().changes().size() <= max_reply_changes_in_meta;
  const bool due = clock_.now() + ride_along >= write_at_ || stopping_;
  if (due && may_grow()) {
    stories_.take_all(write);
    replies_.take_all(write);
  } else if (due || !fits) {
    stories_.take_sequels(write);
    replies_.take_changes(write);
  }
  if (due) write_at_ = never;
  JournalMeta meta{.running = marked_running_ = stories_.enabled() && !stopping_, .marks = marks_.latest()};
  stories_.write_to(meta);
  replies_.write_to(meta);
  // The step follows the commit.
  if (write_at_ == never && has_unwritten()) scheduler_.touch(*this);
  return meta;
}

void Journal::stop() {
  stopping_ = true;
  if (marked_running_) writes_.save_meta();
  scheduler_.touch(*this);
}

void Journal::on_reply_step(const AwaitedReply& command, Step step) {
  const Instant now = clock_.now();
  if (step.answer.bytes) {
    step.answer = stories_.start_of(*step.answer.bytes);
    counts_.reply.add(now - clock_.timeline().corrected(command.written_at));
  }
  stories_.add(command.number, clock_.wall(), step);
  ++counts_.of(command.rule)[static_cast<std::size_t>(step.outcome)];
  if (!command.subject) return;
  const ReceiptSubject& subject = *command.subject;
  announce_(command.session,
            {.message = {.topic = subject.topic, .properties = codec::Properties(subject.properties)},
             .rule = settings_.policy->rule_named(command.rule),
             .id = subject.id,
             .age = subject.age_on_arrival + (now - clock_.timeline().corrected(subject.arrived)),
             .age_is_bound = subject.age_is_bound,
             .outcome = step.outcome,
             .number = command.number});
}

}  // namespace freshgate::core
