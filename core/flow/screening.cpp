// Judges an arrival, and drops it if that is the verdict.
#include "core/flow/screening.hpp"

#include <utility>

#include "core/flow/drop_rules.hpp"
#include "core/flow/resend.hpp"

namespace freshgate::core {
namespace {

// Every login leaves a moment unseen. That alone does not make a message one for an absent device.
constexpr Duration time_to_log_in = std::chrono::seconds(1);

Screening screening_of(const Entry& entry, bool objected_to) {
  return {Screening::Result::refused, objected_to, entry.retain, entry.matched, entry.deadline};
}

// At a site, a copy for the broker has counted as its device's publish, and retained values come from here.
bool counts_as_traffic(const FlowTraits& traits, const Entry& entry) {
  if (!traits.holds_copies()) return entry.origin == Origin::sender;
  return traits.direction == Direction::to_device &&
         (entry.origin == Origin::sender || entry.origin == Origin::state_value);
}

bool is_duplicate(CommandIds& ids, Entry& entry, const codec::Publish& received) {
  if (entry.qos == codec::QoS::at_least_once && (entry.once_only() || (entry.is_command() && !ids.empty()))) {
    const std::uint64_t copy = CommandIds::fingerprint_of_copy(entry, received.packet_id);
    if (received.dup && ids.contains(copy)) return true;
    if (entry.once_only()) {
      entry.copy_fingerprint = copy;
    } else {
      ids.forget_copy(copy);  // the packet id is in new use, and a repeat would be of this one
    }
  }
  if (entry.id.empty()) return false;
  const IdFingerprints id = CommandIds::fingerprints_of(entry);
  if (ids.contains(id)) return true;
  entry.id_fingerprints = id;
  entry.progress.owns_id = true;
  ids.remember(id, entry.matched->id->window, false);
  return false;
}

bool drop_if_it_cannot_wait(MessageQueue& queue, Position entry, bool blocked) {
  const bool sent_while_away =
      entry->backlog > Duration{0} &&
      entry->arrived - entry->age_on_arrival + time_to_log_in < queue.inflight().attached_at();
  if (sent_while_away && entry->queued_as(policy::QueueMode::none) && drop_if_not_queued(queue, entry))
    return true;
  // Nothing is owed for QoS 0, and a router's copy never comes again, so neither can wait at its sender.
  const bool at_most_once = entry->qos == codec::QoS::at_most_once;
  if (!at_most_once && !queue.traits().holds_copies()) return false;
  if (!queue.has_receiver() && drop_if_not_queued(queue, entry)) return true;
  if (!blocked || entry->is_command()) return false;
  queue.drop(entry, DropReason::queue_full, "there is no room, and QoS 0 cannot wait");
  return true;
}

}  // namespace

Screening screen(MessageQueue& queue, Position entry, const codec::Publish* received, bool blocked,
                 SharedVerdict* shared) {
  // Each copy is judged by the rules of its own receiver, which also knows the ids that it has had.
  const bool is_inlet = queue.traits().is_inlet();
  if (is_inlet && entry->key.direction == Direction::to_device) return {Screening::Result::passed};
  policy::Verdict verdict = judge(queue.services().settings, queue.session().client_id(), *entry, shared);
  if (counts_as_traffic(queue.traits(), *entry)) queue.session().report_arrival(*entry, verdict);
  if (received != nullptr) entry->sender_packet_id = received->packet_id;
  queue.report(*entry, Milestone::judged);
  Screening screening = screening_of(*entry, verdict.drop.has_value());
  screening.life_to_protect = verdict.life_to_protect;
  if (!is_inlet && drop_if_restored(queue, entry)) return screening;
  if (verdict.drop) {
    if (entry->observing() && entry->deadline <= queue.now()) {
      queue.drop(entry, DropReason::expired, std::move(verdict.detail));
      return screening;
    }
    if (drop_unless_observing(queue, entry, *verdict.drop, std::move(verdict.detail))) return screening;
  }
  screening.result = Screening::Result::duplicate;
  if (entry->matched != nullptr && received != nullptr && !is_inlet &&
      is_duplicate(queue.ids(), *entry, *received) &&
      drop_unless_observing(queue, entry, DropReason::duplicate,
                            entry->id.empty() ? "its sender repeated a message that must not be resent"
                                              : "a message with this id has already been accepted")) {
    return screening;
  }
  screening.result = Screening::Result::passed;
  if (!drop_if_it_cannot_wait(queue, entry, blocked)) queue.look_again_by(entry->deadline);
  return screening;
}

Screening refuse_unread(MessageQueue& queue, Position entry, DropReason reason, std::string detail) {
  judge(queue.services().settings, queue.session().client_id(), *entry);
  const Screening screening = screening_of(*entry, true);
  queue.drop(entry, reason, std::move(detail));
  return screening;
}

}  // namespace freshgate::core
