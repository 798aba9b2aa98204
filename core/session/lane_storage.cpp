// A lane's messages on disk: quotas, storing, loading, and the verdict on those that are not in memory.
#include <algorithm>

#include "core/session/deadline.hpp"
#include "core/session/lane.hpp"
#include "core/session/session.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::QoS;
using policy::QueueMode;

constexpr std::size_t page_messages = 256;
constexpr std::size_t page_bytes = 128U << 10U;
// A lane this short may use the part of the store that is kept back, so that full ones cannot block it.
constexpr std::uint64_t short_lane = 16;
// A sender that never got an acknowledgement repeats itself within this time, if its message is still alive.
constexpr Duration repeat_window = 10min;

// A tenth is kept for commands.
std::uint64_t share(std::uint64_t quota, bool all) {
  return all || quota < 2 ? quota : quota - std::max<std::uint64_t>(quota / 10, 1);
}

}  // namespace

void Lane::restore(const Usage& usage) {
  usage_ = usage;
  gap_ = usage.messages;
  context_.stored_bytes += usage.bytes;
}

bool Lane::has_room(const Entry& entry) const {
  if (context_.disk_full) return false;
  const Limits& limits = context_.limits();
  const bool all = entry.is_command() || !context_.policy().shortest_command_ttl();
  const bool whole_store = entry.is_command() || entry.is_will || usage_.messages < short_lane;
  if (context_.stored_bytes + entry.size() > share(limits.store_size, whole_store)) return false;
  // A will may be the one that passes the quota, or a full spool would leave its device "online".
  if (entry.is_will) return usage_.messages <= limits.queue_messages && usage_.bytes <= limits.queue_size;
  return usage_.messages == 0 || (usage_.messages < share(limits.queue_messages, all) &&
                                  usage_.bytes + entry.size() <= share(limits.queue_size, all));
}

Lane::Room Lane::make_room(const Entry& entry) {
  if (context_.journal.congested() && !context_.disk_full) return Room::soon;
  while (!has_room(entry)) {
    if (context_.disk_full) return Room::no;
    if (gap_ > 0 && record().void_before > cursor_) return Room::soon;
    if (!context_.limits().drop_oldest) return Room::no;
    if (evicting_) return Room::soon;
    if (evict_from_memory(false)) continue;
    // Commands go last, and only for another command.
    const bool events_on_disk = gap_ > 0 && evictable_ == Evictable::events;
    if (!events_on_disk) {
      if (!entry.is_command()) return Room::no;
      if (evict_from_memory(true)) continue;
      if (gap_ == 0 || evictable_ == Evictable::nothing) return Room::no;
    }
    if (context_.journal.may_ask()) {
      evicting_ = true;
      context_.journal.ask({.kind = Query::Kind::oldest,
                            .key = {session_.id(), direction_, cursor_},
                            .commands = !events_on_disk,
                            .max_messages = std::min(waiting_.size() + 1, page_messages),
                            .max_bytes = page_bytes});
    }
    return Room::soon;
  }
  return Room::yes;
}

bool Lane::evict_from_memory(bool commands) {
  const auto oldest = std::ranges::find_if(unsent_, [&](const Entry& entry) {
    return entry.taken && !entry.written && (commands || !entry.is_command());
  });
  if (oldest == unsent_.end()) return false;
  drop(unsent_, oldest, DropReason::queue_full, "it was the oldest in a full queue");
  return true;
}

void Lane::on_oldest(Answer& answer, Gone& gone) {
  if (answer.messages.empty() && context_.journal.committed(last_put_) &&
      answer.query.key.sequence == cursor_) {
    evictable_ = answer.query.commands ? Evictable::nothing : Evictable::only_commands;
  }
  Alarm unused(context_.now);
  for (Message& message : answer.messages) {
    if (!is_on_disk_only(message, gone)) continue;
    admit(unused);
    const bool wanted = !waiting_.empty() && !has_room(waiting_.front()) &&
                        (!message.progress.command || waiting_.front().is_command());
    if (!wanted || context_.disk_full) break;
    Entries claimed;
    gone.insert(message.key.sequence);
    drop(claimed, revive(claimed, message), DropReason::queue_full, "it was the oldest in a full queue");
  }
  evicting_ = false;
}

// After a crash the stored messages go out before the sender's repeats, so they must be the earliest.
Lane::Room Lane::store_earlier() {
  if (!relaying_) return Room::yes;
  for (Entries* list : {&flight_, &ready_, &unsent_}) {
    for (Entry& entry : *list) {
      if (entry.stored || entry.qos == QoS::at_most_once) continue;
      if (const Room room = make_room(entry); room != Room::yes) return room;
      store(entry, true);
      if (entry.receipt == nullptr) take(entry);
    }
  }
  relaying_ = false;
  return Room::yes;
}

// A command may pass other messages, but never another command. Returns whether there was room.
bool Lane::store_earlier_commands() {
  for (Entries* list : {&flight_, &ready_, &unsent_}) {
    for (Entry& entry : *list) {
      if (entry.stored || entry.qos == QoS::at_most_once || !entry.is_command()) continue;
      if (!has_room(entry)) return false;
      store(entry, true);
      if (entry.receipt == nullptr) take(entry);
    }
  }
  return true;
}

void Lane::store(Entry& entry, bool in_memory) {
  if (entry.matched != nullptr) entry.rule = entry.matched->name;
  entry.progress.replaceable = entry.queued_as(QueueMode::latest);
  entry.progress.due = due(entry);
  if (!is_queue()) {
    entry.progress.due = std::min(entry.progress.due, entry.arrived + session_.upstream_settings().spool_for);
  }
  entry.stored = true;
  last_put_ = context_.journal.put(static_cast<const Message&>(entry));
  if (entry.receipt != nullptr) inbox_.note_stored(*entry.receipt);
  if (entry.id_fingerprint != 0 && entry.matched != nullptr && entry.matched->id) {
    session_.remember_id(entry.id_fingerprint, entry.matched->id->window, true);
  }
  if (entry.copy_fingerprint != 0) {
    const Duration life = entry.deadline == never ? Duration{24h} : entry.deadline - context_.now;
    session_.remember_id(entry.copy_fingerprint, life + repeat_window, true);
  }
  ++usage_.messages;
  usage_.bytes += entry.size();
  context_.stored_bytes += entry.size();
  ++context_.counters.stored[index_of(direction_)];
  if (in_memory) {
    cursor_ = std::max(cursor_, entry.key.sequence);
  } else {
    ++gap_;
    evictable_ = std::min(evictable_, entry.is_command() ? Evictable::only_commands : Evictable::events);
  }
  session_.note_stored(last_put_);
}

void Lane::save_progress(Entry& entry) {
  entry.progress.due = due(entry);
  context_.journal.update(entry);
}

// Only for an absent device: one that is merely slow sees every value, as it would at the broker.
void Lane::replace_earlier(const Entry& entry) {
  if (receiver_ != nullptr || !entry.queued_as(QueueMode::latest)) return;
  for (auto position = unsent_.begin(); position != unsent_.end();) {
    const auto earlier = position++;
    if (&*earlier == &entry) break;
    if (!earlier->written && earlier->topic == entry.topic && earlier->queued_as(QueueMode::latest)) {
      condemn(unsent_, earlier, DropReason::superseded, "a later message on its topic replaced it");
    }
  }
  if (usage_.messages == 0) return;
  context_.journal.ask({.kind = Query::Kind::replaced,
                        .key = entry.key,
                        .topic = entry.topic,
                        .max_messages = page_messages,
                        .max_bytes = page_bytes});
}

void Lane::on_replaced(std::vector<Message>& messages, Gone& gone) {
  const std::string detail = "a later message on its topic replaced it";
  for (Message& message : messages) {
    const Sequence sequence = message.key.sequence;
    if (sequence <= cursor_) {
      // The device has come back meanwhile, and a page has brought it.
      const auto loaded = std::ranges::find(unsent_, message.key, &Entry::key);
      if (loaded != unsent_.end() && !loaded->written && loaded->queued_as(QueueMode::latest)) {
        condemn(unsent_, loaded, DropReason::superseded, detail);
      }
      continue;
    }
    if (!is_on_disk_only(message, gone)) continue;
    Entries claimed;
    const auto entry = revive(claimed, message);
    entry->progress.replaceable = false;
    if (!drop_if_void(claimed, entry) && !drop_if_due(claimed, entry) &&
        !(entry->queued_as(QueueMode::latest) && condemn(claimed, entry, DropReason::superseded, detail))) {
      save_progress(*entry);
    }
    put_back(claimed, gone, sequence);
  }
}

void Lane::review(Message& message, Gone& gone) {
  if (!is_on_disk_only(message, gone)) return;
  const Sequence sequence = message.key.sequence;
  const Progress before = message.progress;
  Entries claimed;
  const auto entry = revive(claimed, message);
  if (!drop_if_void(claimed, entry) && !drop_if_due(claimed, entry) &&
      !(receiver_ == nullptr && turn_away(claimed, entry))) {
    entry->progress.replaceable = entry->queued_as(QueueMode::latest) && !entry->progress.observed;
    if (before.due != due(*entry) || before.command != entry->progress.command ||
        before.replaceable != entry->progress.replaceable) {
      evictable_ = Evictable::events;
      save_progress(*entry);
    }
  }
  put_back(claimed, gone, sequence);
}

bool Lane::is_on_disk_only(const Message& message, const Gone& gone) const {
  return gap_ > 0 && message.key.sequence > cursor_ && !gone.contains(message.key.sequence);
}

// Takes a message out of the gap, as an entry at the end of `list`.
Lane::Position Lane::revive(Entries& list, Message& message, bool* clock_known) {
  const auto entry = new_entry(list);
  static_cast<Message&>(*entry) = std::move(message);
  entry->stored = entry->taken = true;
  entry->written = entry->progress.stage != Stage::fresh;
  const bool known = correct_for_reboots(context_, *entry);
  if (clock_known != nullptr) *clock_known = known;
  judge(context_, session_.client_id(), *entry);
  if (!entry->id.empty() && !entry->progress.observed) entry->id_fingerprint = id_fingerprint(*entry);
  count_in(*entry);
  --gap_;
  return entry;
}

// Returns what `revive` took, unless it has been dropped.
void Lane::put_back(Entries& list, Gone& gone, Sequence sequence) {
  if (list.empty()) {
    gone.insert(sequence);
    return;
  }
  ++gap_;
  list.front().stored = false;
  remove(list, list.begin());
}

bool Lane::drop_if_void(Entries& list, Position entry) {
  const FlowRecord& lane = record();
  if (entry->key.sequence >= lane.void_before) return false;
  drop(list, entry, lane.void_reason, void_detail(lane.void_reason));
  return true;
}

void Lane::ask_for_page() {
  if (loading_) return;
  const bool tight = context_.memory_is_tight();
  const bool hungry = receiver_ != nullptr && unsent_.size() < (tight ? 1 : page_messages / 2) &&
                      taken_bytes_ < max_loaded_bytes;
  if (!hungry && record().void_before <= cursor_ + 1) return;
  if (!context_.journal.may_ask()) return session_.await_commit();
  loading_ = true;
  context_.journal.ask({.kind = Query::Kind::page,
                        .key = {session_.id(), direction_, cursor_},
                        .max_messages = tight ? page_messages / 32 : page_messages,
                        .max_bytes = tight ? page_bytes / 32 : page_bytes});
}

void Lane::on_page(std::vector<Message>& messages) {
  loading_ = false;
  free_ids_ = 0;
  bool voiding = !messages.empty();
  for (Message& message : messages) {
    if (message.key.sequence <= cursor_ || gap_ == 0) continue;
    voiding = message.key.sequence < record().void_before;
    if (!voiding && receiver_ == nullptr) break;
    cursor_ = message.key.sequence;
    bool clock_known = false;
    const auto entry = revive(unsent_, message, &clock_known);
    if (drop_if_void(unsent_, entry)) continue;
    if (!entry->written && entry->qos != QoS::at_most_once) set_forgotten(false);
    if (drop_if_due(unsent_, entry) || drop_if_unrepeatable(unsent_, entry)) continue;
    if (record().forgotten && drop_if_forgotten(unsent_, entry)) continue;
    if (entry->arrived < attached_at_ && turn_away(unsent_, entry)) continue;
    if (!clock_known && entry->is_command() &&
        condemn(unsent_, entry, DropReason::clock_untrusted,
                "it was stored before a reboot, and no trusted clock says how long ago")) {
      continue;
    }
    if (entry->progress.due != due(*entry)) save_progress(*entry);
    next_due_ = std::min(next_due_, due(*entry));
  }
  if (messages.empty() && gap_ > 0 && context_.journal.committed(last_put_)) {
    session_.report(Severity::error, "stored messages missing",
                    std::to_string(gap_) + " were counted but are not in the database");
    usage_.messages -= std::exchange(gap_, 0);
    if (usage_.messages == 0) context_.stored_bytes -= std::exchange(usage_.bytes, 0);
  }
  if (gap_ == 0) set_forgotten(false);
  if (record().void_before != 0 && (!voiding || gap_ == 0 || record().void_before <= cursor_ + 1)) {
    record().void_before = 0;
    session_.save();
  }
}

// Memory must not grow with the number of absent devices' messages.
void Lane::unload() {
  if (unsent_.empty()) return;
  // An answer that is on its way would take these for messages that are still in memory.
  if (loading_ || context_.journal.in_flight()) return session_.await_commit();
  while (!unsent_.empty()) {
    ++gap_;
    unsent_.front().stored = false;
    remove(unsent_, unsent_.begin());
  }
  cursor_ = 0;
  evictable_ = Evictable::events;
}

}  // namespace freshgate::core
