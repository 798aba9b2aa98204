// Deadlines, queue modes and the end of a session.
#include "core/flow/drop_rules.hpp"

#include <algorithm>
#include <utility>

#include "core/flow/paging.hpp"

namespace freshgate::core {
namespace {

// A command that left in time may be acknowledged a little after its deadline.
constexpr Duration acknowledgement_grace = std::chrono::seconds(1);

std::string lateness(const Entry& entry, Instant now) {
  if (entry.deadline <= entry.arrived) return "the policy now in force would not have let it in";
  return "it had " + seconds_text(entry.deadline - entry.arrived) + " to live on arrival, and waited " +
         seconds_text(now - entry.arrived);
}

std::string void_detail(DropReason reason) {
  if (reason == DropReason::purged) return "an operator purged it";
  if (reason == DropReason::identity_changed) return "another identity was accepted under this client id";
  return "the session ended before it was delivered";
}

// Its sender repeats it if the acknowledgement is lost, and nothing else would stop that copy.
void remember_copy(MessageQueue& queue, const Entry& entry) {
  // A router's copies have many senders, whose packet ids coincide.
  if (entry.qos != codec::QoS::at_least_once || !entry.is_command() || queue.traits().holds_copies()) return;
  const bool sender_left_unanswered = entry.sender_packet_id != 0 && !entry.stored();
  if (entry.ack == nullptr && !sender_left_unanswered) return;
  queue.ids().remember_copy(CommandIds::fingerprint_of_copy(entry, entry.sender_packet_id), entry);
}

}  // namespace

bool drop_unless_observing(MessageQueue& queue, Position entry, DropReason reason, std::string detail) {
  if (entry->observing()) {
    queue.observe(*entry, reason, std::move(detail));
    return false;
  }
  queue.drop(entry, reason, std::move(detail));
  return true;
}

bool drop_if_due(MessageQueue& queue, Position entry) {
  const Instant now = queue.now();
  if (queue.due(*entry) > now) return false;
  // A broker's repeat is charged the time since, but a device's would live anew.
  if (entry->key.direction == Direction::from_device) remember_copy(queue, *entry);
  if (entry->deadline <= now) {
    queue.drop(entry, entry->deadline_reason, lateness(*entry, now));
  } else {
    queue.drop(
        entry, DropReason::expired,
        "it waited " + seconds_text(now - entry->arrived) + " in the spool, which is all of spool_for");
  }
  return true;
}

bool drop_if_not_queued(MessageQueue& queue, Position entry) {
  if (!queue.traits().receiver_is_a_subscriber || entry->written || entry->is_mail()) return false;
  if (entry->qos == codec::QoS::at_most_once && !entry->stored()) {
    if (entry->is_command()) {
      queue.drop(entry, DropReason::not_queued, "the device is away, and QoS 0 is not queued");
    } else {
      queue.finish(entry, {Outcome::Kind::discarded});
    }
    return true;
  }
  return entry->queued_as(policy::QueueMode::none) &&
         drop_unless_observing(queue, entry, DropReason::not_queued,
                               "the device was away, and its rule says queue: none");
}

bool drop_as_superseded(MessageQueue& queue, Position entry) {
  return entry->queued_as(policy::QueueMode::latest) &&
         drop_unless_observing(queue, entry, DropReason::superseded,
                               "a later message on its topic replaced it");
}

bool drop_if_void(MessageQueue& queue, Position entry) {
  const std::optional<DropReason> reason = queue.why_void(entry->key.sequence);
  if (reason) queue.drop(entry, *reason, void_detail(*reason));
  return reason.has_value();
}

void drop_all_due(MessageQueue& queue) {
  queue.clear_next_due();
  queue.each([&](Position entry) {
    Instant moment = queue.due(*entry);
    if (entry->in_flight() && entry->written && moment != never)
      moment = std::max(moment, entry->written_at + acknowledgement_grace);
    if (moment > queue.now()) {
      queue.look_again_by(moment);
    } else {
      drop_if_due(queue, entry);
    }
  });
}

void drop_stale_commands(MessageQueue& queue) {
  queue.each([&](Position entry) {
    if (entry->guarded()) drop_if_due(queue, entry);
  });
}

// Only for an absent device: one that is merely slow sees every value, as it would at the broker.
void drop_superseded_by(MessageQueue& queue, const Entry& entry) {
  if (queue.has_receiver() || !entry.queued_as(policy::QueueMode::latest)) return;
  for (auto position = queue.queued().begin(); position != queue.queued().end();) {
    const auto earlier = position++;
    if (&*earlier == &entry) break;
    if (!earlier->written && earlier->topic == entry.topic) drop_as_superseded(queue, earlier);
  }
  if (queue.usage().messages > 0) ask_for_superseded(queue, entry);
}

void ask_for_superseded(MessageQueue& queue, const Entry& entry) {
  queue.services().writes.ask({.kind = Query::Kind::replaced,
                               .key = entry.key,
                               .topic = entry.topic,
                               .before = entry.number,
                               .max_messages = page_messages,
                               .max_bytes = page_bytes});
}

std::uint64_t drop_everything(MessageQueue& queue, DropReason reason, Sequence before) {
  std::uint64_t unstored = 0;
  // That spares the notices of these very drops.
  const Sequence end = std::min(before, queue.services().writes.next_sequence());
  if (queue.only_on_disk() > 0 && end > std::max(queue.voided().before, queue.cursor() + 1))
    queue.add_void({end, reason});
  queue.each([&](Position entry) {
    // One that has been released into this flow keeps its old number, but was not here to be counted.
    if ((entry->stored() ? entry->key.sequence : entry->number) >= end) return;
    if (!entry->stored()) ++unstored;
    if (reason == DropReason::purged) remember_copy(queue, *entry);
    if (reason != DropReason::purged && !entry->stored()) {
      // What the broker was never told had arrived goes the way of the session there, unremarked.
      if (queue.traits().receiver_is_a_subscriber && !entry->is_command()) {
        queue.finish(entry, {Outcome::Kind::discarded});
        return;
      }
      // A login may yet save the session there, and a command that is recorded as dropped must not come
      // again.
      const bool is_final = reason == DropReason::session_ended && queue.traits().receiver_is_a_subscriber &&
                            !queue.traits().holds_copies();
      if (entry->ack != nullptr && !is_final) queue.acks().cancel(*std::exchange(entry->ack, nullptr));
    }
    queue.drop(entry, reason, void_detail(reason));
  });
  return unstored;
}

Cancellation cancel_command(MessageQueue& queue, Position entry) {
  if ((entry->in_flight() && entry->written) || entry->progress.stage == Stage::released)
    return Cancellation::too_late;
  const bool may_have_run = entry->written || entry->maybe_run;
  remember_copy(queue, *entry);
  queue.drop(entry, DropReason::cancelled, "an operator cancelled it");
  queue.session().touch();
  return may_have_run ? Cancellation::unconfirmed : Cancellation::cancelled;
}

}  // namespace freshgate::core
