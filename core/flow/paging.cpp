// Asks the store for messages, and judges each again as it comes back.
#include "core/flow/paging.hpp"

#include <algorithm>

#include "core/flow/drop_rules.hpp"
#include "core/flow/resend.hpp"

namespace freshgate::core {
namespace {

// A large message that waits for room keeps its memory until the flow drains. So such a flow may always load
// one more, or full flows would wait for each other for ever.
bool drains_to_free_memory(MessageQueue& queue) {
  const Entries& arriving = queue.arriving();
  const auto is_large = [](const Entry& entry) { return entry.payload.shared() != nullptr; };
  return queue.owned_bytes() < Payload::large && std::ranges::any_of(arriving, is_large) &&
         !queue.has_room(arriving.front());
}

// Those that have been written are loaded first, wherever they lie.
bool is_passed_on_its_topic(MessageQueue& queue, const Entry& entry) {
  for (const Entry& other : queue.queued()) {
    if (!other.written && !other.progress.ahead) break;
    if (other.topic == entry.topic && other.key.sequence > entry.key.sequence) return true;
  }
  return false;
}

}  // namespace

MessageKey Paging::key_after(Sequence sequence) const {
  return {queue_.session().id(), queue_.traits().direction, std::max(sequence, queue_.cursor())};
}

bool Paging::may_load(const Message& message) {
  if (queue_.services().quota.payloads().may_load(message.payload) || drains_to_free_memory(queue_))
    return true;
  awaited_bytes_ = static_cast<std::uint32_t>(message.payload.size());
  return false;
}

void Paging::ask_for_more(Alarm& alarm) {
  queue_.overtaking().forget_settled(queue_.cursor(), queue_.services().writes);
  if (queue_.only_on_disk() == 0) return queue_.overtaking().on_disk_empty();
  PayloadPool& payloads = queue_.services().quota.payloads();
  if (awaited_bytes_ != 0 && queue_.has_receiver() && !payloads.has_room(awaited_bytes_) &&
      !drains_to_free_memory(queue_)) {
    payloads.note_waiting(queue_.now());
    return alarm.set(queue_.now() + std::chrono::milliseconds(100));
  }
  awaited_bytes_ = 0;
  if (queue_.has_receiver() && queue_.overtaking().wants_to_ask()) ask_for_ahead();
  ask_for_page();
}

void Paging::ask_for_ahead() {
  std::uint64_t waiting_bytes = 0;
  queue_.each(
      [&](Position entry) { waiting_bytes += entry->progress.ahead && entry->stored() ? entry->size() : 0; });
  WriteBatch& writes = queue_.services().writes;
  if (waiting_bytes >= page_bytes && !queue_.overtaking().resuming()) return;
  if (!writes.may_ask()) return queue_.session().await_commit();
  // There are no more of these than were in flight.
  if (queue_.overtaking().needs_written()) {
    writes.ask({.kind = Query::Kind::written,
                .key = key_after(0),
                .max_messages = SIZE_MAX,
                .max_bytes = UINT64_MAX});
  }
  const Entries& arriving = queue_.arriving();
  const auto [after, before] =
      queue_.overtaking().ask(arriving.empty() ? writes.next_sequence() : arriving.front().key.sequence);
  writes.ask({.kind = Query::Kind::ahead,
              .key = key_after(after),
              .before = before,
              .max_messages = page_messages,
              .max_bytes = page_bytes});
}

void Paging::on_written(std::vector<Message>& messages) {
  if (!queue_.has_receiver()) return;
  written_came_ = true;
  // Up to the last that went in its turn the answer leaves nothing out, and so is a page.
  const auto page_end = std::find_if(messages.rbegin(), messages.rend(), [](const Message& message) {
                          return !message.progress.ahead;
                        }).base();
  queue_.inflight().forget_free_run();
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    const bool loaded = !queue_.is_only_on_disk(message->key.sequence);
    if (message < page_end) queue_.set_cursor(std::max(queue_.cursor(), message->key.sequence));
    if (!loaded) message < page_end ? take_in(*message) : take_in_ahead(*message);
  }
}

void Paging::on_ahead(Answer& answer) {
  Overtaking& overtaking = queue_.overtaking();
  if (!overtaking.on_answer() || answer.deferred || !queue_.has_receiver()) return;
  if (answer.messages.empty()) return overtaking.on_search_ended();
  for (Message& message : answer.messages) {
    if (queue_.is_only_on_disk(message.key.sequence) && !may_load(message)) return;
    overtaking.on_searched(message.key.sequence);
    if (!queue_.is_only_on_disk(message.key.sequence)) continue;
    overtaking.note_topic_clear(message.topic, message.key.sequence);
    take_in_ahead(message);
  }
}

void Paging::take_in_ahead(Message& message) {
  queue_.overtaking().note_loaded(message.key.sequence);
  queue_.inflight().forget_free_run();
  message.progress.ahead = true;
  take_in(message);
}

void Paging::ask_for_page() {
  if (loading_) return;
  FlowServices& services = queue_.services();
  const bool tight = services.quota.memory_is_tight();
  const bool in_turn = !queue_.overtaking().resuming() || queue_.overtaking().asking();
  const bool hungry = queue_.has_receiver() && in_turn &&
                      queue_.queued().size() < (tight ? 1 : page_messages / 2) &&
                      queue_.owned_bytes() < MessageQueue::max_loaded_bytes;
  if (!hungry && queue_.voided().before <= queue_.cursor() + 1) return;
  if (!services.writes.may_ask()) return queue_.session().await_commit();
  loading_ = true;
  services.writes.ask({.kind = Query::Kind::page,
                       .key = key_after(0),
                       .max_messages = tight ? page_messages / 32 : page_messages,
                       .max_bytes = tight ? page_bytes / 32 : page_bytes});
}

void Paging::on_page(Answer& answer) {
  loading_ = false;
  if (answer.deferred) return;
  std::vector<Message>& messages = answer.messages;
  queue_.inflight().forget_free_run();
  bool voiding = !messages.empty();
  for (Message& message : messages) {
    if (message.key.sequence <= queue_.cursor() || queue_.only_on_disk() == 0) continue;
    voiding = message.key.sequence < queue_.voided().before;
    if (!voiding && !queue_.has_receiver()) break;
    // This page was asked for before the receiver came, and so without what has been written.
    if (!voiding && queue_.overtaking().resuming() && !written_came_) break;
    const bool loaded = !queue_.is_only_on_disk(message.key.sequence);
    if (!loaded && !voiding && !may_load(message)) break;
    queue_.set_cursor(message.key.sequence);
    if (!loaded) take_in(message);
  }
  if (messages.empty() && queue_.only_on_disk() > 0 && queue_.all_committed()) {
    queue_.session().report(
        Severity::error, "stored messages missing",
        std::to_string(queue_.only_on_disk()) + " were counted but are not in the database");
    queue_.write_off_missing();
  }
  const bool all_loaded = queue_.only_on_disk() == 0;
  if (all_loaded && queue_.inflight().set_forgotten(false)) queue_.session().save();
  const Void voided = queue_.voided();
  if (voided.before != 0 && (!voiding || all_loaded || voided.before <= queue_.cursor() + 1))
    queue_.end_voids();
}

void Paging::take_in(Message& message) {
  Inflight& inflight = queue_.inflight();
  const bool in_turn = message.key.sequence == queue_.cursor();
  const auto entry = load(message, Phase::queued);
  if (drop_if_restored(queue_, entry) || drop_if_void(queue_, entry)) return;
  // Exchanges are begun in order, so none lies beyond this one.
  if (in_turn && !entry->written && entry->qos != codec::QoS::at_most_once && inflight.set_forgotten(false))
    queue_.session().save();
  if (drop_if_due(queue_, entry) || drop_if_unrepeatable(queue_, entry)) return;
  if (inflight.forgotten() && drop_if_exchange_is_lost(queue_, entry)) return;
  if (entry->arrived < inflight.attached_at() && drop_if_not_queued(queue_, entry)) return;
  if (entry->age_is == Judged::Age::unknown && entry->is_command() &&
      drop_unless_observing(queue_, entry, DropReason::clock_untrusted,
                            "it was stored before a reboot, and no trusted clock says how long ago")) {
    return;
  }
  if (entry->progress.ahead || entry->overtakes() || is_passed_on_its_topic(queue_, *entry))
    queue_.put_ahead(entry);
  queue_.save_due(*entry);
  queue_.look_again_by(queue_.due(*entry));
}

Position Paging::load(Message& message, Phase phase) {
  const auto entry = queue_.load(message, phase);
  entry->predates_restore = entry->number < queue_.services().restored_before;
  entry->maybe_run = entry->maybe_run || entry->predates_restore;
  entry->was_command = entry->progress.command;
  if (!correct_for_reboots(queue_.services().clock, *entry)) entry->age_is = Judged::Age::unknown;
  judge(queue_.services().settings, queue_.session().client_id(), *entry);
  if (!entry->id.empty() && (entry->progress.owns_id || !entry->progress.observed))
    entry->id_fingerprints = CommandIds::fingerprints_of(*entry);
  if (entry->key.sequence < unretained_before_) entry->retain = false;
  queue_.report(*entry, Milestone::loaded);
  return entry;
}

void Paging::unretain_all() {
  unretained_before_ = queue_.services().writes.next_sequence();
  queue_.each([](Position entry) { entry->retain = false; });
  queue_.session().save();
}

void Paging::unload_queued() {
  if (queue_.queued().empty()) return;
  // An answer that is on its way would take these for messages that are still in memory.
  if (loading_ || queue_.overtaking().asking() || queue_.services().writes.in_flight())
    return queue_.session().await_commit();
  while (!queue_.queued().empty()) queue_.unload(queue_.queued().begin());
  queue_.set_cursor(0);
  queue_.overtaking().on_unloaded();
  written_came_ = false;
  queue_.set_evictable(MessageQueue::Evictable::events);
}

bool Paging::is_only_on_disk(const Message& message, const Gone& gone) const {
  return queue_.is_only_on_disk(message.key.sequence) && !gone.contains(message.key.sequence);
}

void Paging::review(Message& message, Gone& gone) {
  if (!is_only_on_disk(message, gone)) return;
  const Sequence sequence = message.key.sequence;
  const Progress before = message.progress;
  const auto entry = load(message, Phase::under_review);
  if (!drop_if_restored(queue_, entry) && !drop_if_void(queue_, entry) && !drop_if_due(queue_, entry) &&
      !(!queue_.has_receiver() && drop_if_not_queued(queue_, entry))) {
    entry->progress.replaceable = entry->queued_as(policy::QueueMode::latest) && !entry->progress.observed;
    if (!entry->written) entry->progress.ahead = entry->overtakes();
    if (entry->progress.ahead && !before.ahead) queue_.overtaking().on_rules_changed();
    if (before.due != queue_.due(*entry) || before.ahead != entry->progress.ahead ||
        before.command != entry->progress.command || before.replaceable != entry->progress.replaceable) {
      queue_.set_evictable(MessageQueue::Evictable::events);
      queue_.save_progress(*entry);
    }
  }
  end_review(sequence, gone);
}

void Paging::on_replaced(std::vector<Message>& messages, Gone& gone) {
  for (Message& message : messages) {
    const Sequence sequence = message.key.sequence;
    if (!queue_.is_only_on_disk(sequence)) {
      // The device has come back meanwhile, and a page has brought it.
      const auto loaded = std::ranges::find(queue_.queued(), message.key, &Entry::key);
      if (loaded != queue_.queued().end() && !loaded->written) drop_as_superseded(queue_, loaded);
    } else if (is_only_on_disk(message, gone)) {
      const auto entry = load(message, Phase::under_review);
      entry->progress.replaceable = false;
      if (!drop_if_void(queue_, entry) && !drop_if_due(queue_, entry) && !drop_as_superseded(queue_, entry)) {
        queue_.save_progress(*entry);
      }
      end_review(sequence, gone);
    }
  }
}

void Paging::evict(Message& message, Gone& gone) {
  gone.insert(message.key.sequence);
  queue_.drop(load(message, Phase::under_review), DropReason::queue_full,
              "it was the oldest in a full queue");
}

std::optional<Cancellation> Paging::cancel(Message& message, Gone& gone) {
  if (!is_only_on_disk(message, gone)) return std::nullopt;
  const Sequence sequence = message.key.sequence;
  const auto entry = load(message, Phase::under_review);
  const Cancellation result =
      drop_if_void(queue_, entry) ? Cancellation::not_waiting : cancel_command(queue_, entry);
  end_review(sequence, gone);
  return result;
}

void Paging::end_review(Sequence sequence, Gone& gone) {
  Entries& under_review = queue_.services().under_review;
  if (under_review.empty()) {
    gone.insert(sequence);
  } else {
    queue_.unload(under_review.begin());
  }
}

}  // namespace freshgate::core
