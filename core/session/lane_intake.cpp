// From a lane's sender to its place in the order: judged, then relayed, stored, or left unacknowledged.
#include <algorithm>

#include "core/runtime/fingerprint.hpp"
#include "core/session/deadline.hpp"
#include "core/session/lane.hpp"
#include "core/session/session.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::QoS;
using policy::QueueMode;

// A message that the device has not acknowledged by then moves to its queue, with those nearly as old.
constexpr Duration slow_after = 1s;
constexpr Duration nearly_slow = 750ms;
// Every login leaves a moment unseen. That alone does not make a message one for an absent device.
constexpr Duration time_to_log_in = 1s;
// Room can also come from other devices' lanes, which do not say so.
constexpr Duration retry_when_full = 250ms;

}  // namespace

Lane::Position Lane::take_in(const codec::Publish& publish) {
  const auto entry = new_entry(waiting_);
  entry->key = {session_.id(), direction_, context_.next_sequence++};
  entry->topic.assign(publish.topic);
  entry->payload.assign(publish.payload);
  entry->properties.assign(publish.properties.bytes());
  entry->qos = publish.qos;
  entry->retain = publish.retain;
  entry->arrived = context_.now;
  entry->arrived_wall = context_.wall;
  entry->clock_trusted = context_.clock_trusted;
  if (publish.qos != QoS::at_most_once) entry->receipt = &inbox_.owe(publish);
  count_in(*entry);
  ++context_.counters.received[index_of(direction_)];
  return entry;
}

void Lane::receive(const codec::Publish& publish, const Unseen& unseen) {
  if (publish.qos != QoS::at_most_once && inbox_.absorb_repeat(publish)) return;
  const auto entry = take_in(publish);
  entry->backlog = unseen.backlog;
  entry->stall = unseen.stall;
  entry->maybe_run = unseen.maybe_run;
  screen(entry, &publish);
}

void Lane::discard(const codec::Publish& publish) {
  if (publish.qos != QoS::at_most_once && !inbox_.absorb_repeat(publish))
    inbox_.settle(inbox_.owe(publish), 0);
}

void Lane::refuse_oversize(const codec::Publish& publish, std::size_t size) {
  if (publish.qos != QoS::at_most_once && inbox_.absorb_repeat(publish)) return;
  const auto entry = take_in(publish);
  judge(context_, session_.client_id(), *entry);
  if (is_queue()) session_.update_state(*entry, true);
  drop(waiting_, entry, DropReason::too_large,
       "its packet has " + std::to_string(size) + " bytes, more than limits.max_packet_size");
}

void Lane::add(Message message, bool is_will) {
  const auto entry = new_entry(waiting_);
  static_cast<Message&>(*entry) = std::move(message);
  entry->is_will = is_will;
  entry->key = {session_.id(), direction_, context_.next_sequence++};
  count_in(*entry);
  screen(entry, nullptr);
  changed_ = true;
}

void Lane::screen(Position entry, const codec::Publish* received) {
  policy::Verdict verdict = judge(context_, session_.client_id(), *entry);
  const bool from_broker = is_queue() && received != nullptr;
  if (from_broker && entry->is_command() && !session_.expects_commands()) session_.expect_any_command();
  if (verdict.drop) {
    if (from_broker) session_.update_state(*entry, true);
    const bool expired = entry->deadline <= context_.now && entry->observing();
    if (expired) {
      drop(waiting_, entry, DropReason::expired, std::move(verdict.detail));
      return;
    }
    if (condemn(waiting_, entry, *verdict.drop, std::move(verdict.detail))) return;
  }
  if (entry->matched != nullptr && received != nullptr &&
      is_duplicate(*entry, received->packet_id, received->dup) &&
      condemn(waiting_, entry, DropReason::duplicate,
              entry->id.empty() ? "its sender repeated a message that must not be resent"
                                : "a message with this id has already been accepted")) {
    return;
  }
  if (from_broker) session_.update_state(*entry, false);
  if (!is_queue() && entry->retain) session_.outdate_state(entry->topic);
  const bool sent_while_away =
      entry->backlog > 0ms && entry->arrived - entry->age_on_arrival + time_to_log_in < attached_at_;
  if (sent_while_away && entry->queued_as(QueueMode::none) && turn_away(waiting_, entry)) return;
  // Nothing is owed for these, so they cannot be made to wait at their sender.
  if (entry->qos == QoS::at_most_once && receiver_ == nullptr && turn_away(waiting_, entry)) return;
  if (entry->qos == QoS::at_most_once && blocked_ && !entry->is_command()) {
    drop(waiting_, entry, DropReason::queue_full, "there is no room, and QoS 0 cannot wait");
    return;
  }
  next_due_ = std::min(next_due_, entry->deadline);
}

bool Lane::is_duplicate(Entry& entry, codec::PacketId packet_id, bool dup) {
  if (entry.once_only() && entry.qos == QoS::at_least_once) {
    const std::uint64_t copy =
        packet_fingerprint(packet_id, entry.topic, entry.payload) + index_of(direction_);
    if (dup && session_.has_id(copy)) return true;
    entry.copy_fingerprint = copy;
  }
  if (entry.id.empty()) return false;
  const std::uint64_t id = id_fingerprint(entry);
  if (session_.has_id(id)) return true;
  entry.id_fingerprint = id;
  session_.remember_id(id, entry.matched->id->window, false);
  return false;
}

// Each rule has ids of its own, since different senders may well count alike.
std::uint64_t Lane::id_fingerprint(const Entry& entry) {
  return fingerprint(index_of(entry.key.direction), {entry.matched->name, entry.id});
}

// What does not wait for an absent device.
bool Lane::turn_away(Entries& list, Position entry) {
  if (!is_queue() || entry->written) return false;
  if (entry->qos == QoS::at_most_once && !entry->stored) {
    if (entry->is_command()) {
      drop(list, entry, DropReason::not_queued, "the device is away, and QoS 0 is not queued");
    } else {
      give_up(list, entry);
    }
    return true;
  }
  return entry->queued_as(QueueMode::none) &&
         condemn(list, entry, DropReason::not_queued, "the device was away, and its rule says queue: none");
}

// These promises must survive a crash, and nobody else can repeat what the gateway made itself.
bool Lane::must_store(const Entry& entry) const {
  if (entry.qos == QoS::exactly_once || entry.id_fingerprint != 0 || entry.copy_fingerprint != 0) return true;
  return !is_queue() && entry.qos != QoS::at_most_once && entry.receipt == nullptr;
}

void Lane::admit(Alarm& alarm) {
  blocked_ = false;
  while (!waiting_.empty()) {
    const auto entry = waiting_.begin();
    if (receiver_ == nullptr && turn_away(waiting_, entry)) continue;
    const bool behind_taken =
        is_queue() && entry->receipt != nullptr && !unsent_.empty() && unsent_.back().taken;
    const bool passable = receiver_ != nullptr && gap_ == 0;
    const bool relay = passable && !behind_taken;
    Room room = Room::no;
    if (!relay || must_store(*entry)) {
      room = store_earlier();
      if (room == Room::yes) room = make_room(*entry);
    }
    if (room == Room::yes) {
      admit_stored(entry, relay);
    } else if (passable && !must_store(*entry)) {
      relaying_ = relaying_ || entry->qos != QoS::at_most_once;
      unsent_.splice(unsent_.end(), waiting_, entry);
    } else if (room == Room::soon) {
      return session_.await_commit();
    } else if (entry->size() > context_.limits().store_size) {
      drop(waiting_, entry, DropReason::too_large, "it is larger than limits.store_size");
      continue;
    } else if (entry->receipt == nullptr ||
               (context_.limits().drop_oldest && !context_.disk_full && !passable)) {
      drop(waiting_, entry, DropReason::queue_full,
           context_.disk_full ? "the disk is full" : "the quota is used up, and nothing older may go");
      continue;
    } else {
      blocked_ = true;
      let_commands_pass();
      return alarm.set(context_.now + retry_when_full);
    }
    if (is_queue() && !unsent_.empty() && unsent_.back().receipt != nullptr) {
      next_slow_ = std::min(next_slow_, unsent_.back().arrived + slow_after);
    }
  }
}

void Lane::admit_stored(Position entry, bool relay) {
  const bool in_memory = relay || (receiver_ != nullptr && gap_ == 0 && taken_bytes_ < max_loaded_bytes &&
                                   !context_.memory_is_tight());
  if (!relay) replace_earlier(*entry);
  store(*entry, in_memory);
  if (!relay || entry->receipt == nullptr) take(*entry);
  if (in_memory) {
    next_due_ = std::min(next_due_, due(*entry));
    unsent_.splice(unsent_.end(), waiting_, entry);
  } else {
    entry->stored = false;  // its row stays
    remove(waiting_, entry);
  }
}

// The room kept for commands is of no use if they wait behind what has none. Each topic keeps its order.
void Lane::let_commands_pass() {
  bool passed = false;
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    const auto command = entry++;
    if (!command->is_command()) continue;
    if (receiver_ == nullptr && turn_away(waiting_, command)) continue;
    const auto on_its_topic = [&](const Entry& earlier) { return earlier.topic == command->topic; };
    if (std::any_of(waiting_.begin(), command, on_its_topic)) break;
    if (!store_earlier_commands() || !has_room(*command) || context_.journal.congested()) break;
    if (command->receipt != nullptr) inbox_.move_ahead(*command->receipt);
    admit_stored(command, false);
    passed = true;
  }
  if (!passed) return;
  for (Entry& entry : waiting_) entry.key.sequence = context_.next_sequence++;
}

void Lane::take_slow() {
  next_slow_ = never;
  withholding_ = false;
  for (Entries* list : {&flight_, &ready_, &unsent_}) {
    for (Entry& entry : *list) {
      if (entry.receipt == nullptr) continue;
      if (context_.now - entry.arrived < nearly_slow) {
        next_slow_ = entry.arrived + slow_after;
        return;
      }
      if (!entry.stored) {
        const Room room = make_room(entry);
        if (room != Room::yes) {
          withholding_ = room == Room::no;
          next_slow_ = context_.now + (withholding_ ? retry_when_full : 10ms);
          return;
        }
        store(entry, true);
      }
      take(entry);
    }
  }
}

void Lane::give_up(Entries& list, Position entry) {
  if (entry->receipt != nullptr) inbox_.cancel(*entry->receipt);
  if (entry->id_fingerprint != 0) session_.forget_id(entry->id_fingerprint, false);
  if (&list == &flight_) abandon_exchange(*entry, true);
  remove(list, entry);
}

void Lane::give_up_unacknowledged() {
  each_entry([&](Entries& list, Position entry) {
    if (entry->receipt == nullptr || entry->stored) return;
    give_up(list, entry);
  });
}

void Lane::detach_sender() {
  if (!waiting_.empty()) {
    Alarm unused(context_.now);
    admit(unused);
  }
  each_entry([&](Entries& list, Position entry) {
    if (entry->receipt == nullptr) return;
    if (entry->stored) return take(*entry);
    if (&list == &waiting_) return give_up(list, entry);
    entry->receipt = nullptr;  // it is on its way, and there is nobody left to tell
  });
  inbox_.detach();
}

void Lane::report_fullness(bool was_full) {
  if (was_full) return session_.report(Severity::info, is_queue() ? "queue has room" : "spool has room", {});
  session_.report(Severity::warning, is_queue() ? "queue full" : "spool full",
                  std::string(context_.disk_full ? "the disk is full" : "a quota is used up") + " with " +
                      std::to_string(usage_.messages) + " messages stored; no more are acknowledged");
}

}  // namespace freshgate::core
