// The life and death of a lane's entries.
#include "core/session/lane.hpp"

#include <algorithm>

#include "core/session/deadline.hpp"
#include "core/session/session.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::ReasonCode;

constexpr std::size_t max_spare_entries = 1024;
constexpr std::size_t max_spare_capacity = 1024;

// Relayed messages in memory, before reading from their sender pauses.
constexpr std::size_t max_relayed_bytes = 1U << 20U;
constexpr std::size_t max_relayed_bytes_when_tight = 16U << 10U;
constexpr std::size_t max_owed = 4 * std::size_t{receive_maximum};

// A command that left in time may be acknowledged a little after its deadline.
constexpr Duration acknowledgement_grace = 1s;

std::size_t footprint(const Entry& entry) {
  return entry.size() + sizeof(Entry);
}

void note_fingerprint(Receipt& receipt, const Entry& entry) {
  if (receipt.kind != codec::AckKind::puback) return;
  receipt.fingerprint = packet_fingerprint(receipt.packet_id, entry.topic, entry.payload);
}

std::string lateness(const Entry& entry, Instant now) {
  if (entry.deadline <= entry.arrived) return "the policy now in force would not have let it in";
  return "it had " + seconds_text(entry.deadline - entry.arrived) + " to live on arrival, and waited " +
         seconds_text(now - entry.arrived);
}

}  // namespace

Lane::Lane(Context& context, Session& session, SessionId id, Direction direction)
    : context_(context), session_(session), inbox_(context, id, direction), direction_(direction) {}

FlowRecord& Lane::record() {
  return session_.lane_record(direction_);
}

void Lane::step(Alarm& alarm, Sequence barrier) {
  if (!empty() || full()) {
    const bool was_full = full();
    if (context_.now >= next_due_) expire();
    if (context_.now >= next_slow_) take_slow();
    do {
      changed_ = false;
      admit(alarm);
      if (receiver_ != nullptr) deliver(barrier);
      if (!unsent_.empty() || gap_ > 0) drop_ignored(alarm);
    } while (changed_ && !(waiting_.empty() && unsent_.empty()));
    if (receiver_ == nullptr) unload();
    if (gap_ > 0) ask_for_page();
    if (memory_is_empty()) {
      next_due_ = next_slow_ = never;
      blocked_ = withholding_ = false;
    }
    alarm.set(std::min(next_due_, next_slow_));
    if (full() != was_full) report_fullness(was_full);
  }
  if (inbox_.flush()) session_.await_commit();
}

bool Lane::overloaded(bool paused) const {
  const std::size_t limit = context_.memory_is_tight() ? max_relayed_bytes_when_tight : max_relayed_bytes;
  const std::size_t scale = paused ? 2 : 1;
  return relayed_bytes_ * scale > limit || inbox_.owed() * scale > max_owed;
}

std::size_t Lane::unstored() const {
  std::size_t count = 0;
  for (const Entries* list : {&flight_, &ready_, &unsent_, &waiting_})
    count += std::ranges::count(*list, false, &Entry::stored);
  return count;
}

bool Lane::has_unwritten_before(Sequence sequence) const {
  const auto starts_before = [&](const Entries& list) {
    return !list.empty() && list.front().key.sequence < sequence;
  };
  return starts_before(ready_) || starts_before(unsent_) || starts_before(waiting_);
}

Lane::Position Lane::new_entry(Entries& list) {
  Entries& spare = context_.spare_entries;
  if (spare.empty()) spare.emplace_back();
  list.splice(list.end(), spare, spare.begin());
  return std::prev(list.end());
}

void Lane::count_in(Entry& entry) {
  (entry.taken ? taken_bytes_ : relayed_bytes_) += footprint(entry);
  context_.message_bytes += footprint(entry);
}

void Lane::take(Entry& entry) {
  if (Receipt* receipt = std::exchange(entry.receipt, nullptr)) {
    if (is_queue()) note_fingerprint(*receipt, entry);
    inbox_.settle(*receipt, last_put_);
  }
  if (std::exchange(entry.taken, true)) return;
  relayed_bytes_ -= footprint(entry);
  taken_bytes_ += footprint(entry);
  next_due_ = std::min(next_due_, due(entry));
  if (entry.stored && entry.progress.due != due(entry)) save_progress(entry);
}

// Takes it out of memory. If it is still `stored`, its row goes too.
void Lane::remove(Entries& list, Position entry) {
  if (entry->stored) {
    context_.journal.erase(entry->key);
    --usage_.messages;
    usage_.bytes -= entry->size();
    context_.stored_bytes -= entry->size();
  }
  (entry->taken ? taken_bytes_ : relayed_bytes_) -= footprint(*entry);
  context_.message_bytes -= footprint(*entry);
  if (entry->holds_slot) --slots_used_;
  if (entry->release_due) --releases_due_;
  changed_ = true;

  Entries& spare = context_.spare_entries;
  if (spare.size() >= max_spare_entries ||
      entry->topic.capacity() + entry->payload.capacity() + entry->properties.capacity() >
          max_spare_capacity) {
    list.erase(entry);
    return;
  }
  static const Entry blank;
  *entry = blank;  // unlike a move, a copy leaves the strings their capacity
  spare.splice(spare.begin(), list, entry);
}

Instant Lane::due(const Entry& entry) const {
  // MQTT demands that an exchange once begun is finished. Only commands break that rule.
  const Instant deadline = entry.written && !entry.guarded() ? never : entry.deadline;
  if (is_queue() || !entry.taken) return deadline;
  return std::min(deadline, entry.arrived + session_.upstream_settings().spool_for);
}

void Lane::expire() {
  next_due_ = never;
  each_entry([&](Entries& list, Position entry) {
    Instant moment = due(*entry);
    if (&list == &flight_ && moment != never)
      moment = std::max(moment, entry->written_at + acknowledgement_grace);
    if (moment > context_.now) {
      next_due_ = std::min(next_due_, moment);
    } else {
      drop_if_due(list, entry);
    }
  });
}

bool Lane::drop_if_due(Entries& list, Position entry) {
  if (due(*entry) > context_.now) return false;
  if (entry->deadline <= context_.now) {
    drop(list, entry, entry->deadline_reason, lateness(*entry, context_.now));
  } else {
    drop(list, entry, DropReason::expired,
         "it waited " + seconds_text(context_.now - entry->arrived) +
             " in the spool, which is all of spool_for");
  }
  return true;
}

void Lane::observe(Entry& entry, DropReason reason, std::string detail) {
  if (std::exchange(entry.progress.observed, true)) return;
  if (detail.empty()) {
    detail = "it would have had " + seconds_text(entry.observed_deadline - entry.arrived) +
             " to live on arrival, and waited " + seconds_text(context_.now - entry.arrived);
  }
  session_.record_drop(entry, reason, std::move(detail), true);
  if (entry.stored) context_.journal.update(entry);
}

bool Lane::condemn(Entries& list, Position entry, DropReason reason, std::string detail) {
  if (entry->observing()) {
    observe(*entry, reason, std::move(detail));
    return false;
  }
  drop(list, entry, reason, std::move(detail));
  return true;
}

Ticket Lane::drop(Entries& list, Position entry, DropReason reason, std::string detail) {
  const bool may_have_run = entry->written || entry->maybe_run;
  const bool is_answer = reason == DropReason::upstream_refused || reason == DropReason::duplicate;
  if (may_have_run && entry->is_command() && !is_answer && reason != DropReason::unconfirmed) {
    detail =
        "it may have been received, but was never confirmed; " + std::string(name_of(reason)) + ": " + detail;
    reason = DropReason::unconfirmed;
  }
  // The sender may try again with an id that its receiver never got.
  if (entry->id_fingerprint != 0 && !may_have_run) session_.forget_id(entry->id_fingerprint, entry->stored);
  if (entry->written && entry->progress.packet_id != 0) abandon_exchange(*entry, &list == &flight_);

  const Ticket ticket = session_.record_drop(*entry, reason, std::move(detail), false);
  if (Receipt* receipt = entry->receipt) {
    receipt->only_history = !entry->stored;
    if (is_queue()) {
      note_fingerprint(*receipt, *entry);
      inbox_.settle(*receipt, ticket);  // some brokers disconnect a client that refuses a message
    } else if (entry->written && entry->qos == codec::QoS::exactly_once) {
      // A refusal ends the exchange. Were it lost, the device's repeat would be forwarded as a new message.
      inbox_.settle(*receipt, ticket);
    } else {
      std::string properties;
      codec::PropertyWriter(properties)
          .add(codec::PropertyId::reason_string, "dropped by freshgate: " + std::string(name_of(reason)));
      const bool full = reason == DropReason::queue_full;
      inbox_.settle(*receipt, ticket,
                    full ? ReasonCode::quota_exceeded : ReasonCode::implementation_specific_error,
                    properties);
    }
  }
  remove(list, entry);
  return ticket;
}

void Lane::judge_again() {
  each_entry([&](Entries& /*list*/, Position entry) {
    judge(context_, session_.client_id(), *entry);
    if (entry->stored && entry->progress.due != due(*entry)) save_progress(*entry);
  });
  next_due_ = context_.now;
}

std::uint64_t Lane::drop_all(DropReason reason) {
  std::uint64_t count = record().void_before > cursor_ ? 0 : gap_;
  const Sequence end = context_.next_sequence;
  if (gap_ > 0) {
    record().void_before = end;
    record().void_reason = reason;
    session_.save();
  }
  each_entry([&](Entries& list, Position entry) {
    if (entry->key.sequence >= end) return;  // a notice of one of these drops
    ++count;
    // What the broker was never told had arrived goes the way of the session there, unremarked.
    const bool unremarked =
        is_queue() && reason != DropReason::purged && !entry->stored && !entry->is_command();
    if (reason != DropReason::purged && entry->receipt != nullptr && !entry->stored) {
      inbox_.cancel(*std::exchange(entry->receipt, nullptr));
    }
    if (unremarked) return give_up(list, entry);
    drop(list, entry, reason, void_detail(reason));
  });
  return count;
}

std::string Lane::void_detail(DropReason reason) {
  if (reason == DropReason::purged) return "an operator purged it";
  if (reason == DropReason::identity_changed) return "another identity was accepted under this client id";
  return "the session ended before it was delivered";
}

}  // namespace freshgate::core
