// Relays, stores, makes room, and lets commands pass what has none.
#include "core/flow/admission.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "core/flow/drop_rules.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::QoS;
using Evictable = MessageQueue::Evictable;

// A message that the device has not acknowledged by then moves to its queue, with those nearly as old.
constexpr Duration slow_after = 1s;

// Up to this, large messages that wait for room leave enough memory for one of the largest default size.
constexpr std::size_t ample_payload_bytes = PayloadPool::max_kept / 3;
// Of stored copies in memory. Commands may have a tenth more.
constexpr std::size_t max_overdraft = 1U << 20U;
// A flow that is draining finds room sooner than this.
constexpr Duration hoarding_after = 5s;

}  // namespace

// These promises must survive a crash, and nobody else can repeat what the gateway has to publish by itself.
bool Admission::must_store(const Entry& entry) const {
  if (entry.qos == QoS::exactly_once || entry.id_fingerprints.any() || entry.copy_fingerprint != 0)
    return true;
  return !queue_.traits().receiver_is_a_subscriber && entry.qos != QoS::at_most_once && entry.ack == nullptr;
}

Duration Admission::patience() const {
  return queue_.traits().holds_copies() ? MessageQueue::router_patience : slow_after;
}

// With no room even to overdraw, a copy goes on from memory: its sender has other receivers, who must not
// wait.
void Admission::release_sender(Entry& entry) {
  if (OwedAck* ack = std::exchange(entry.ack, nullptr)) queue_.acks().settle(*ack, 0);
}

// A copy that found no room has lost its sender, and is stored as soon as there is some.
bool Admission::may_be_taken_over(const Entry& entry) const {
  return entry.ack != nullptr ||
         (queue_.traits().holds_copies() && !entry.stored() && entry.qos != QoS::at_most_once);
}

void Admission::admit(Alarm& alarm, bool backed_up) {
  const bool copies = queue_.traits().holds_copies();
  // Other senders are paused instead.
  const bool spills = copies && backed_up;
  const Limits& limits = queue_.services().settings.limits;
  const Quota& quota = queue_.services().quota;
  const bool spares_sender = queue_.traits().sender_queues_unseen;
  Entries& queued = queue_.queued();
  const Blockage before = std::exchange(blockage_, Blockage::none);
  while (!queue_.arriving().empty()) {
    const auto entry = queue_.arriving().begin();
    if (!queue_.has_receiver() && drop_if_not_queued(queue_, entry)) continue;
    const bool behind_slow = ((spares_sender && entry->ack != nullptr) || holding_back_) &&
                             (copies ? queue_.receiver_lags() : !queued.empty() && queued.back().owned());
    const bool passable = is_passable() && !spills;
    // It is better stored, if that can be had by waiting.
    const bool for_disk = entry->unrepeated || !quota.payloads().may_keep(entry->payload);
    const bool relayed = passable && !behind_slow && !for_disk;
    Room room = Room::no;
    Room earlier = Room::yes;
    if (!relayed || must_store(*entry)) {
      earlier = store_ahead_of(*entry);
      room = earlier == Room::yes ? make_room(*entry) : earlier;
    }
    // A copy whose receiver has only used up its own overdraft is dropped, which leaves a record.
    const auto goes_unstored = [&] {
      if (room == Room::soon) return !for_disk;
      return relayed || earlier == Room::no || !disk_takes_copy(*entry);
    };
    if (room == Room::yes) {
      admit_stored(entry, relayed);
    } else if (passable && !must_store(*entry) && goes_unstored()) {
      if (copies && !relayed && room == Room::no) release_sender(*entry);
      relay(entry);
    } else if (room == Room::soon) {
      if (disk_says(entry->size(), Quota::DiskRoom::unknown)) blockage_ = before;
      if (copies && entry->replacing == Replacing::asking) ask_for_later_values();
      return queue_.session().await_commit();
    } else if (entry->size() > limits.store_size) {
      queue_.drop(entry, DropReason::too_large, "it is larger than limits.store_size");
      continue;
    } else if (entry->ack == nullptr || copies || (limits.drop_oldest && !quota.disk_full() && !passable)) {
      queue_.drop(entry, DropReason::queue_full, why_no_room(*entry));
      continue;
    } else {
      const bool only_its_size = disk_says(entry->size(), Quota::DiskRoom::too_little) && !quota.disk_full();
      blockage_ = only_its_size ? Blockage::too_large_for_disk : Blockage::no_room;
      let_others_pass();
      return alarm.set(queue_.now() + retry_when_full);
    }
  }
}

// A copy cannot wait for its turn, so a command passes those that go on from memory.
Admission::Room Admission::store_ahead_of(const Entry& entry) {
  const Room room = store_earlier();
  const bool may_pass =
      queue_.traits().holds_copies() && entry.is_command() && !queue_.services().quota.disk_full();
  return room == Room::no && may_pass && store_earlier_commands() ? Room::yes : room;
}

bool Admission::disk_says(std::uint64_t size, Quota::DiskRoom room) const {
  return queue_.services().quota.disk_room_for(size, queue_.now()) == room;
}

const char* Admission::why_no_room(const Entry& entry) const {
  if (queue_.services().quota.disk_full()) return "the disk is full";
  if (disk_says(entry.size(), Quota::DiskRoom::too_little)) return "the disk is too full for its size";
  return queue_.could_have_room(entry) ? "the quota is used up, and nothing older may go"
                                       : "it would not fit even if all that may go for it were gone";
}

std::size_t Admission::bytes_being_passed() const {
  if (!blocked() || blocks_all()) return 0;
  std::size_t first = 0, all = 0, last = 0;
  for (const Entry& entry : queue_.arriving()) {
    if (!entry.payload.shared()) continue;
    last = entry.payload.size();
    all += last;
    if (first == 0) first = last;
  }
  // More may come for as long as expect_large() would have let the last one in.
  return queue_.services().quota.payloads().bytes() <= ample_payload_bytes + last ? all : first;
}

void Admission::expect_large(std::size_t size, QoS qos) {
  const Quota& quota = queue_.services().quota;
  const bool relayed = qos == QoS::at_least_once && is_passable();
  leaves_unread_ = size != 0 && qos != QoS::at_most_once && !relayed &&
                   (quota.disk_full() || disk_says(size, Quota::DiskRoom::too_little) ||
                    (!queue_.services().settings.limits.drop_oldest &&
                     !quota.has_room(queue_.charged(), size, Quota::Claim::ordinary))) &&
                   quota.payloads().bytes() > ample_payload_bytes;
}

bool Admission::hoards_memory() const {
  const PayloadPool& payloads = queue_.services().quota.payloads();
  const auto has_waited = [&](const Entry& entry) {
    return entry.payload.shared() && queue_.now() - entry.arrived >= hoarding_after;
  };
  return blocked() && payloads.is_contended(queue_.now()) && payloads.bytes() > ample_payload_bytes &&
         std::ranges::any_of(queue_.arriving(), has_waited);
}

void Admission::relay(Position entry) {
  relaying_ = relaying_ || entry->qos != QoS::at_most_once;
  enqueue(entry);
}

void Admission::enqueue(Position entry) {
  queue_.move(entry, Phase::queued);
  // The store's answer will look for it among the arriving ones.
  if (entry->replacing == Replacing::asking) entry->replacing = Replacing::unknown;
  if (entry->overtakes()) queue_.put_ahead(entry);
  if (queue_.traits().sender_queues_unseen && may_be_taken_over(*entry))
    next_slow_ = std::min(next_slow_, entry->arrived + patience());
}

bool Admission::may_stay_in_memory(const Entry& entry, std::size_t max_owned_bytes) const {
  const Quota& quota = queue_.services().quota;
  return is_passable() && queue_.owned_bytes() < max_owned_bytes && !quota.memory_is_tight() &&
         quota.payloads().may_keep(entry.payload);
}

void Admission::admit_stored(Position entry, bool relayed) {
  const bool in_memory =
      relayed || entry->overdraws || may_stay_in_memory(*entry, MessageQueue::max_loaded_bytes);
  if (!relayed) drop_superseded_by(queue_, *entry);
  const auto store = [&] {
    queue_.store(*entry, in_memory);
    if (!relayed || entry->ack == nullptr) queue_.own(*entry);
  };
  queue_.has_receiver() ? store() : queue_.services().writes.at_leisure(store);
  if (!in_memory) return queue_.unload(entry);
  queue_.look_again_by(queue_.due(*entry));
  enqueue(entry);
}

// A message can reach the receiver without the disk, and without passing one that is there.
bool Admission::is_passable() const {
  return queue_.has_receiver() && queue_.only_on_disk() == 0;
}

bool Admission::can_only_relay() const {
  return queue_.services().quota.disk_full() && is_passable();
}

// Room that is kept for commands or freed by an older value is of no use behind a message that has none, and
// nor is a receiver that could be served without the disk. Each topic keeps its order.
void Admission::let_others_pass() {
  Entries& arriving = queue_.arriving();
  const std::size_t before = arriving.size();
  bool behind_command = false;
  for (auto position = arriving.begin(); position != arriving.end();) {
    const auto entry = position++;
    if (!let_pass(entry, behind_command)) behind_command = behind_command || entry->is_command();
  }
  if (arriving.size() == before) return;
  queue_.renumber_arriving();
  if (!disk_is_short()) return;
  for (const Entry& entry : arriving) {
    if (entry.ack != nullptr) queue_.acks().move_behind(*entry.ack);
  }
}

// The disk has room for the others, so they go on as they would without the large one.
bool Admission::pass_large(Position entry) {
  if (!queue_.has_receiver() && drop_if_not_queued(queue_, entry)) return true;
  const bool passable = is_passable();
  if (passable && !must_store(*entry)) {
    relay(entry);
    return true;
  }
  if (queue_.services().writes.congested() || store_earlier() != Room::yes || !queue_.has_room(*entry))
    return false;
  admit_stored(entry, passable);
  return true;
}

// Returns whether it is no longer arriving.
bool Admission::let_pass(Position entry, bool behind_command) {
  const auto on_its_topic = [&](const Entry& earlier) { return earlier.topic == entry->topic; };
  const auto is_first = [&] { return std::none_of(queue_.arriving().begin(), entry, on_its_topic); };
  if (disk_is_short() && is_first()) return pass_large(entry);
  if (can_only_relay() || disk_is_short()) {
    if (!must_store(*entry) && is_first()) {
      relay(entry);
    } else if (entry->qos == QoS::at_most_once && !entry->is_command()) {
      queue_.drop(entry, DropReason::queue_full, "there is no room, and QoS 0 cannot wait");
    } else {
      return false;
    }
    return true;
  }
  if (entry->is_command() && !queue_.has_receiver() && drop_if_not_queued(queue_, entry)) return true;
  if (entry->replacing == Replacing::unknown && entry->queued_as(policy::QueueMode::latest) && is_first())
    ask_to_replace(*entry);
  if (entry->is_command() ? behind_command : entry->replacing != Replacing::yes) return false;
  if (!is_first() || !store_earlier_commands() || !queue_.has_room(*entry)) return false;
  if (entry->is_command() && queue_.services().writes.congested()) return false;
  if (entry->ack != nullptr) queue_.acks().move_ahead(*entry->ack);
  admit_stored(entry, false);
  return true;
}

// Returns whether the store's answer is awaited.
bool Admission::ask_to_replace(Entry& entry) {
  if (entry.replacing == Replacing::unknown && entry.phase == Phase::arriving && !queue_.has_receiver() &&
      entry.queued_as(policy::QueueMode::latest) && !entry.observing() &&
      !queue_.services().quota.disk_full() && queue_.could_have_room(entry)) {
    entry.replacing = Replacing::asking;
    ask_for_superseded(queue_, entry);
  }
  return entry.replacing == Replacing::asking;
}

// One after the other they would each take a commit, for which their senders wait.
void Admission::ask_for_later_values() {
  if (queue_.has_receiver()) return;
  // The first on each topic asks. Of those behind it, only the last need wait for its turn.
  std::map<std::string_view, std::optional<Position>> waiting;
  for (auto entry = queue_.arriving().begin(); entry != queue_.arriving().end(); ++entry) {
    if (!entry->queued_as(policy::QueueMode::latest) || entry->observing()) continue;
    const auto [topic, is_first] = waiting.try_emplace(entry->topic);
    if (is_first) {
      ask_to_replace(*entry);
    } else if (const std::optional<Position> earlier = std::exchange(topic->second, entry)) {
      drop_as_superseded(queue_, *earlier);
    }
  }
}

// The room goes to that value at once, before the first in line can take it.
void Admission::on_replaced(const Query& query, bool any) {
  Entries& arriving = queue_.arriving();
  const auto entry = std::ranges::find_if(arriving, [&](const Entry& value) {
    return value.replacing == Replacing::asking && value.topic == query.topic && value.number == query.before;
  });
  if (entry == arriving.end()) return;
  entry->replacing = any ? Replacing::yes : Replacing::no;
  if (any && !can_only_relay() && let_pass(entry, false)) queue_.renumber_arriving();
}

void Admission::set_holding_back(bool holding_back) {
  holding_back_ = holding_back;
  if (holding_back && queue_.relayed_bytes() > 0)
    next_slow_ = std::min(next_slow_, queue_.now() + patience() / 4);
}

void Admission::take_over_slow() {
  const Instant now = queue_.now();
  next_slow_ = never;
  withholding_ = false;
  // What is stored goes first on the next connection, and only a command may so pass other messages.
  bool behind_unstored = false;
  bool behind_unstored_command = false;
  queue_.find_admitted([&](Entry& entry) {
    if (!may_be_taken_over(entry)) return false;
    if (now - entry.arrived < patience() * 3 / 4) {
      next_slow_ = std::min(next_slow_, entry.arrived + patience());
      return !entry.progress.ahead;  // older ones may be behind it
    }
    if (!entry.stored()) {
      const Room room =
          (entry.is_command() ? behind_unstored_command : behind_unstored) ? Room::no : make_room(entry);
      if (room == Room::no && queue_.traits().holds_copies()) {
        behind_unstored = true;
        behind_unstored_command = behind_unstored_command || entry.is_command();
        next_slow_ = std::min(next_slow_, now + retry_when_full);
        release_sender(entry);
        return false;
      }
      if (room != Room::yes) {
        withholding_ = room == Room::no;
        next_slow_ = now + (withholding_ ? retry_when_full : 10ms);
        return true;
      }
      queue_.store(entry);
    }
    queue_.own(entry);
    return false;
  });
}

bool Admission::disk_takes_copy(const Entry& entry) const {
  const Quota& quota = queue_.services().quota;
  return queue_.traits().holds_copies() && entry.qos == QoS::at_least_once && !quota.disk_full() &&
         disk_says(entry.size(), Quota::DiskRoom::enough) &&
         quota.may_overdraw(entry.size(),
                            entry.is_command() ? Quota::Claim::command : Quota::Claim::ordinary);
}

// A copy's sender cannot wait for a slow receiver, and a crash must not lose what it has been acknowledged
// for. So what is in memory for a connected receiver may be on disk too, beyond the quotas.
Admission::Room Admission::make_room(Entry& entry) {
  const Room room = make_room_in_quota(entry);
  if (room != Room::no || !disk_takes_copy(entry)) return room;
  const std::size_t max_bytes = entry.is_command() ? max_overdraft + max_overdraft / 10 : max_overdraft;
  entry.overdraws =
      entry.phase != Phase::arriving || (!must_store(entry) && may_stay_in_memory(entry, max_bytes));
  return entry.overdraws ? Room::yes : Room::no;
}

Admission::Room Admission::make_room_in_quota(Entry& entry) {
  FlowServices& services = queue_.services();
  if (services.writes.congested() && !services.quota.disk_full()) return Room::soon;
  if (const auto disk = services.quota.disk_room_for(entry.size(), queue_.now());
      disk != Quota::DiskRoom::enough) {
    if (disk == Quota::DiskRoom::too_little || services.quota.disk_full()) return Room::no;
    if (!services.writes.has_work()) services.writes.ask({.kind = Query::Kind::none});
    return Room::soon;
  }
  while (!queue_.has_room(entry)) {
    const bool any_on_disk = queue_.only_on_disk() > 0;
    if (services.quota.disk_full()) return Room::no;
    if (any_on_disk && queue_.voided().before > queue_.cursor()) return Room::soon;
    if (ask_to_replace(entry)) return Room::soon;
    if (!services.settings.limits.drop_oldest || !queue_.could_have_room(entry)) return Room::no;
    if (evicting_) return Room::soon;
    if (evict_from_memory(false)) continue;
    // Commands go last, and only for another command.
    const bool events_on_disk = any_on_disk && queue_.evictable() == Evictable::events;
    if (!events_on_disk) {
      if (!entry.is_command()) return Room::no;
      if (evict_from_memory(true)) continue;
      if (!any_on_disk || queue_.evictable() == Evictable::nothing) return Room::no;
    }
    if (services.writes.may_ask()) {
      evicting_ = true;
      services.writes.ask({.kind = Query::Kind::oldest,
                           .key = {entry.key.session, entry.key.direction, queue_.cursor()},
                           .commands = !events_on_disk,
                           .max_messages = std::min(queue_.arriving().size() + 1, page_messages),
                           .max_bytes = page_bytes});
    }
    return Room::soon;
  }
  return Room::yes;
}

bool Admission::evict_from_memory(bool commands) {
  const auto oldest = std::ranges::find_if(queue_.queued(), [&](const Entry& entry) {
    return entry.owned() && !entry.written && !entry.overdraws && (commands || !entry.is_command());
  });
  if (oldest == queue_.queued().end()) return false;
  queue_.drop(oldest, DropReason::queue_full, "it was the oldest in a full queue");
  return true;
}

void Admission::on_oldest(Answer& answer, Paging& paging, Gone& gone) {
  if (answer.messages.empty() && !answer.deferred && queue_.all_committed() &&
      answer.query.key.sequence == queue_.cursor()) {
    queue_.set_evictable(answer.query.commands ? Evictable::nothing : Evictable::only_commands);
  }
  const Entries& arriving = queue_.arriving();
  Alarm unused(queue_.now());
  for (Message& message : answer.messages) {
    if (!paging.is_only_on_disk(message, gone)) continue;
    admit(unused);
    const bool wanted = !arriving.empty() && !queue_.has_room(arriving.front()) &&
                        (!message.progress.command || arriving.front().is_command());
    if (!wanted || queue_.services().quota.disk_full()) break;
    paging.evict(message, gone);
  }
  evicting_ = false;
}

// After a crash the stored messages go out before the sender's repeats, so they must be the earliest.
Admission::Room Admission::store_earlier() {
  if (!relaying_) return Room::yes;
  Room room = Room::yes;
  queue_.find_admitted([&](Entry& entry) {
    if (entry.stored() || entry.qos == QoS::at_most_once) return false;
    room = make_room(entry);
    if (room == Room::yes) store_relayed(entry);
    return room != Room::yes;
  });
  relaying_ = room != Room::yes;
  return room;
}

// A command may pass other messages, but never another command. Returns whether there was room.
bool Admission::store_earlier_commands() {
  return nullptr == queue_.find_admitted([&](Entry& entry) {
    if (entry.stored() || entry.qos == QoS::at_most_once || !entry.is_command()) return false;
    if (!queue_.has_room(entry)) return true;
    store_relayed(entry);
    return false;
  });
}

void Admission::store_relayed(Entry& entry) {
  queue_.store(entry);
  if (entry.ack == nullptr) queue_.own(entry);
}

void Admission::on_receiver_gone() {
  relaying_ = withholding_ = holding_back_ = false;
  next_slow_ = never;
}

void Admission::on_memory_empty() {
  blockage_ = Blockage::none;
  withholding_ = false;
  next_slow_ = never;
}

}  // namespace freshgate::core
