// From a lane to its receiver: the window, the last check before each write, and the receiver's answers.
#include <algorithm>

#include "core/session/deadline.hpp"
#include "core/session/lane.hpp"
#include "core/session/session.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::AckKind;
using codec::QoS;

constexpr unsigned max_strikes = 3;
// A broker that objects to a message does so at once.
constexpr Duration suspicion = 10s;
constexpr Duration ignored_after = 10s;
// "Now or never" is met by the write itself. TCP sends nothing again this soon.
constexpr Duration now_or_never_grace = 200ms;
constexpr std::size_t max_withheld = 1024;

bool erase_id(std::vector<codec::PacketId>& ids, codec::PacketId id) {
  return std::erase(ids, id) != 0;
}

}  // namespace

void Lane::attach_receiver(Connection& receiver) {
  receiver_ = &receiver;
  attached_at_ = context_.now;
  pace_ = {};
}

void Lane::detach_receiver() {
  if (receiver_ == nullptr) return;
  receiver_ = nullptr;
  abandoned_ = {};
  unsent_.splice(unsent_.begin(), ready_);
  unsent_.splice(unsent_.begin(), flight_);
  Entries homeless;
  for (auto position = unsent_.begin(); position != unsent_.end();) {
    const auto entry = position++;
    if (std::exchange(entry->holds_slot, false)) --slots_used_;
    if (std::exchange(entry->release_due, false)) --releases_due_;
    if (!entry->written && entry->progress.stage != Stage::fresh) {
      entry->progress.stage = Stage::fresh;
      entry->progress.packet_id = 0;
      if (entry->stored) save_progress(*entry);
    }
    if (drop_if_due(unsent_, entry) || drop_if_unrepeatable(unsent_, entry) || turn_away(unsent_, entry))
      continue;
    if (!entry->stored) {
      // Later messages may have been stored without it, so QoS 0 cannot wait for room and keep its place.
      const bool fits = homeless.empty() && has_room(*entry);
      if (!fits && entry->qos == QoS::at_most_once) {
        drop(unsent_, entry, DropReason::queue_full, "there is no room, and QoS 0 cannot wait");
        continue;
      }
      if (!fits) {
        homeless.splice(homeless.end(), unsent_, entry);
        continue;
      }
      store(*entry, true);
    }
    take(*entry);
    replace_earlier(*entry);
  }
  if (!homeless.empty()) {
    // They wait for room like new arrivals, so they must be numbered after everything that is stored.
    waiting_.splice(waiting_.begin(), homeless);
    for (Entry& entry : waiting_) entry.key.sequence = context_.next_sequence++;
  }
  relaying_ = withholding_ = false;
  next_slow_ = never;
  next_due_ = context_.now;
}

void Lane::receiver_forgot() {
  if (!record().withheld.empty()) {
    record().withheld = {};
    session_.save();
  }
  each_entry([&](Entries& /*list*/, Position entry) {
    if (entry->written && entry->qos == QoS::exactly_once) entry->progress.packet_id = 0;
  });
  receiver_may_have_forgotten();
}

void Lane::receiver_may_have_forgotten() {
  each_entry([&](Entries& list, Position entry) { drop_if_forgotten(list, entry); });
  set_forgotten(gap_ > 0);
}

void Lane::set_forgotten(bool forgotten) {
  if (std::exchange(record().forgotten, forgotten) != forgotten) session_.save();
}

bool Lane::drop_if_forgotten(Entries& list, Position entry) {
  if (!entry->written || entry->qos != QoS::exactly_once) return false;
  drop(list, entry, DropReason::unconfirmed,
       "its receiver's session ended during the QoS 2 exchange, and a resend could deliver it twice");
  return true;
}

bool Lane::drop_if_unrepeatable(Entries& list, Position entry) {
  if (!entry->written || entry->progress.stage == Stage::released) return false;
  if (entry->qos == QoS::at_most_once) {
    drop(list, entry, DropReason::unconfirmed,
         "the gateway stopped while writing it, and QoS 0 is never resent");
    return true;
  }
  return entry->once_only() && condemn(list, entry, DropReason::unconfirmed,
                                       "it was never acknowledged, and its rule says resend: false");
}

QoS Lane::wire_qos(const Entry& entry) const {
  return std::min(entry.qos, receiver_->max_qos());
}

void Lane::deliver(Sequence barrier) {
  if (releases_due_ > 0) write_releases();
  write_ready();
  while (!unsent_.empty() && unsent_.front().key.sequence < barrier) {
    if (drop_if_due(unsent_, unsent_.begin())) continue;
    if (!may_prepare(unsent_.front())) return;
    prepare(unsent_.front());
    ready_.splice(ready_.end(), unsent_, unsent_.begin());
    write_ready();
  }
}

bool Lane::may_prepare(const Entry& entry) {
  if (receiver_->congested()) return false;
  // One at a time, so that the next close points at one message.
  const auto is_suspect = [&](const Entries& list) {
    return !list.empty() && list.front().key.sequence <= suspects_until_;
  };
  if (is_suspect(flight_) || is_suspect(ready_)) return false;
  if (is_paced(entry) && !pace_.allows_more()) return false;
  const QoS qos = wire_qos(entry);
  return qos == QoS::at_most_once || slots_used_ + abandoned_.size() < receiver_->window(qos);
}

void Lane::prepare(Entry& entry) {
  const bool at_most_once = wire_qos(entry) == QoS::at_most_once;
  if (!at_most_once) {
    entry.holds_slot = true;
    ++slots_used_;
    if (entry.progress.packet_id == 0) entry.progress.packet_id = free_packet_id();
  }
  if (is_paced(entry)) pace_.note(entry.size(), at_most_once);
  if (entry.progress.stage != Stage::fresh) return;
  entry.progress.stage = Stage::sent;
  // After a crash, these must be known as possibly received.
  const bool wait =
      entry.qos == QoS::exactly_once || entry.is_command() || entry.once_only() || entry.id_fingerprint != 0;
  if (!entry.stored || (at_most_once && !wait)) return;
  const Ticket ticket = context_.journal.update(entry);
  if (wait) entry.ticket = ticket;
}

// Ids are handed out in turn, so the ones in use are looked up only when the known free run is used up.
codec::PacketId Lane::free_packet_id() {
  const auto after = [](unsigned id) { return static_cast<codec::PacketId>(id % max_publish_id + 1); };
  if (free_ids_ == 0) {
    std::vector<codec::PacketId> used = record().withheld;
    used.insert(used.end(), abandoned_.begin(), abandoned_.end());
    each_entry([&](Entries& /*list*/, Position entry) {
      if (entry->progress.packet_id != 0) used.push_back(entry->progress.packet_id);
    });
    std::ranges::sort(used);
    while (std::ranges::binary_search(used, after(last_packet_id_))) last_packet_id_ = after(last_packet_id_);
    const codec::PacketId first = after(last_packet_id_);
    const auto limit = std::ranges::upper_bound(used, first);
    free_ids_ = static_cast<std::uint16_t>((limit == used.end() ? max_publish_id + 1 : *limit) - first);
  }
  --free_ids_;
  return last_packet_id_ = after(last_packet_id_);
}

void Lane::write_ready() {
  while (!ready_.empty() && !receiver_->congested()) {
    const auto entry = ready_.begin();
    if (!context_.journal.committed(entry->ticket)) return session_.await_commit();
    if (drop_if_due(ready_, entry)) continue;
    // Mosquitto passes QoS 2 on at PUBREL, so anything sent before that would overtake it.
    if (!is_queue() && !flight_.empty() && wire_qos(*entry) != QoS::exactly_once) {
      const Entry& last = flight_.back();
      if (wire_qos(last) == QoS::exactly_once && (last.progress.stage == Stage::sent || last.release_due))
        return;
    }
    if (entry->progress.stage == Stage::released) {
      flight_.splice(flight_.end(), ready_, entry);
      write_release(*entry);
    } else {
      write_publish(entry);
    }
  }
}

void Lane::write_publish(Position entry) {
  codec::Publish publish{.topic = entry->topic,
                         .payload = entry->payload,
                         .packet_id = entry->progress.packet_id,
                         .qos = wire_qos(*entry),
                         .retain = entry->retain && receiver_->takes_retain()};
  publish.dup = entry->written && publish.qos != QoS::at_most_once;
  if (receiver_->speaks_5()) publish.properties = outgoing_properties(*entry, context_.now, context_.scratch);
  if (entry->size() > receiver_->output_limit()) {
    const std::size_t size = codec::encoded_size(publish, receiver_->version());
    if (size > receiver_->output_limit()) {
      drop(ready_, entry, DropReason::too_large,
           "its packet has " + std::to_string(size) + " bytes, and its receiver takes at most " +
               std::to_string(receiver_->output_limit()));
      return;
    }
  }
  if (entry->observed_deadline <= context_.now && (!entry->written || entry->is_command())) {
    observe(*entry, entry->written ? DropReason::unconfirmed : entry->observed_reason, {});
  }
  receiver_->send(publish);
  // The window of an id runs from when the device got it.
  if (entry->id_fingerprint != 0 && context_.now - entry->arrived > 1s && entry->matched != nullptr &&
      entry->matched->id) {
    session_.remember_id(entry->id_fingerprint, entry->matched->id->window, true);
  }
  note_written(*entry);
  if (publish.qos != QoS::at_most_once) {
    if (entry->stored && entry->progress.due != due(*entry)) save_progress(*entry);
    return flight_.splice(flight_.end(), ready_, entry);
  }
  if (entry->receipt != nullptr) inbox_.settle(*entry->receipt, entry->ticket);
  ++context_.counters.delivered[index_of(direction_)];
  remove(ready_, entry);
}

void Lane::note_written(Entry& entry) {
  entry.written = true;
  entry.written_at = context_.now;
  if (!entry.guarded() || entry.deadline == never) return;
  const bool now_or_never = entry.deadline - entry.arrived <= 1ms;
  entry.position = receiver_->guard(now_or_never ? context_.now + now_or_never_grace : entry.deadline);
}

void Lane::write_releases() {
  for (auto position = flight_.begin(); position != flight_.end() && releases_due_ > 0;) {
    const auto entry = position++;
    if (!entry->release_due) continue;
    if (!context_.journal.committed(entry->ticket)) return session_.await_commit();
    if (drop_if_due(flight_, entry)) continue;
    entry->release_due = false;
    --releases_due_;
    write_release(*entry);
  }
}

void Lane::write_release(Entry& entry) {
  if (entry.observed_deadline <= context_.now && entry.is_command())
    observe(entry, DropReason::unconfirmed, {});
  receiver_->send(codec::Ack{AckKind::pubrel, entry.progress.packet_id});
  note_written(entry);
}

void Lane::on_ack(const codec::Ack& ack) {
  if (receiver_ == nullptr) return;
  const auto entry = std::ranges::find_if(
      flight_, [&](const Entry& sent) { return sent.progress.packet_id == ack.packet_id; });
  if (entry == flight_.end()) return on_stray_ack(ack);
  const bool released = entry->progress.stage == Stage::released;
  const AckKind expected = released                                ? AckKind::pubcomp
                           : wire_qos(*entry) == QoS::exactly_once ? AckKind::pubrec
                                                                   : AckKind::puback;
  if (ack.kind == AckKind::pubrec && released) {
    if (!std::exchange(entry->release_due, true)) ++releases_due_;  // an impatient receiver
    return;
  }
  if (ack.kind != expected || entry->release_due) return;
  receiver_->confirm(entry->position);
  last_acknowledged_ = std::max(last_acknowledged_, entry->key.sequence);
  if (entry->key.sequence >= suspects_until_) strikes_ = 0;
  if (!released) return on_receipt(entry, ack);
  ++context_.counters.delivered[index_of(direction_)];
  remove(flight_, entry);
}

void Lane::on_receipt(Position entry, const codec::Ack& ack) {
  const bool refused = is_failure(ack.reason);
  Receipt* receipt = std::exchange(entry->receipt, nullptr);
  const bool told =
      receipt != nullptr && inbox_.settle(*receipt, entry->ticket, ack.reason, ack.properties.bytes());
  // The sender may try again with an id that its receiver refused.
  if (refused && entry->id_fingerprint != 0) {
    session_.forget_id(std::exchange(entry->id_fingerprint, 0), entry->stored);
  }
  if (refused && is_queue()) {
    session_.report(Severity::warning, "message refused by the device",
                    std::string(describe(ack.reason)) + ", on " + entry->topic);
  }
  if (refused && !is_queue() && !told) {
    entry->progress.packet_id = 0;
    const Ticket ticket = drop(flight_, entry, DropReason::upstream_refused,
                               "the broker answered: " + std::string(describe(ack.reason)));
    if (receipt != nullptr) {
      receipt->ticket = ticket;
      receipt->only_history = true;
    }
    return;
  }
  if (ack.kind == AckKind::puback || refused) {
    if (!refused || is_queue()) ++context_.counters.delivered[index_of(direction_)];
    return remove(flight_, entry);
  }
  // Once PUBREL is out, a PUBLISH with this id is a new message. So a crash must not forget that it is.
  take(*entry);
  entry->progress.stage = Stage::released;
  entry->ticket = context_.journal.update(*entry);
  entry->release_due = true;
  ++releases_due_;
}

void Lane::on_stray_ack(const codec::Ack& ack) {
  std::vector<codec::PacketId>& withheld = record().withheld;
  if (ack.kind == AckKind::pubrec && !is_failure(ack.reason)) {
    // Any id in use here belongs to a message that will settle it, or must never be released.
    bool in_use = std::ranges::find(withheld, ack.packet_id) != withheld.end() || gap_ > 0;
    each_entry(
        [&](Entries& /*list*/, Position entry) { in_use |= entry->progress.packet_id == ack.packet_id; });
    if (!in_use) {
      receiver_->send(
          codec::Ack{AckKind::pubrel, ack.packet_id, codec::ReasonCode::packet_identifier_not_found});
    }
    return;
  }
  erase_id(abandoned_, ack.packet_id);
  if (ack.kind != AckKind::puback && erase_id(withheld, ack.packet_id)) session_.save();
}

void Lane::abandon_exchange(const Entry& entry, bool in_flight) {
  if (in_flight) abandoned_.push_back(entry.progress.packet_id);
  if (entry.qos != QoS::exactly_once) return;
  std::vector<codec::PacketId>& withheld = record().withheld;
  if (withheld.size() >= max_withheld) {
    withheld.erase(withheld.begin());
    if (is_queue()) session_.deny_session();  // which makes the device discard them all
  }
  withheld.push_back(entry.progress.packet_id);
  free_ids_ = 0;
  session_.save();
}

bool Lane::out_of_slots() const {
  if (abandoned_.empty() || receiver_ == nullptr) return false;
  const std::vector<codec::PacketId>& withheld = session_.lane_record(direction_).withheld;
  const bool any_withheld = std::ranges::find_first_of(abandoned_, withheld) != abandoned_.end();
  return abandoned_.size() >= receiver_->window(any_withheld ? QoS::exactly_once : QoS::at_least_once);
}

// Small clients skip a packet that overflows their buffer, and never acknowledge it. Before MQTT 5 they
// cannot say so, and enough of those would stop everything behind them for good.
void Lane::drop_ignored(Alarm& alarm) {
  if (receiver_ == nullptr || !is_queue() || receiver_->speaks_5() || flight_.empty()) return;
  const Entry& oldest = flight_.front();
  const bool stuck = unsent_.empty() ? taken_bytes_ >= max_loaded_bytes
                                     : !receiver_->congested() && !may_prepare(unsent_.front());
  if (!stuck || oldest.qos != QoS::at_least_once || last_acknowledged_ < oldest.key.sequence) return;
  if (!alarm.reached(oldest.written_at + ignored_after)) return;
  const codec::PacketId id = oldest.progress.packet_id;
  drop(flight_, flight_.begin(), DropReason::unconfirmed,
       "the device acknowledged later messages but not this one; it may be too large for it");
  erase_id(abandoned_, id);
}

bool Lane::suspect_flight() {
  const auto is_suspect = [&](const Entry& entry) {
    return entry.stored && entry.progress.stage == Stage::sent && context_.now - entry.written_at < suspicion;
  };
  const auto last = std::find_if(flight_.rbegin(), flight_.rend(), is_suspect);
  if (last == flight_.rend()) return false;
  const Sequence sequence = last->key.sequence;
  suspects_until_ = std::max(suspects_until_, sequence);
  if (flight_.size() > 1) {
    // It counts against whichever of them turns out to be the one.
    suspect_ = 0;
    strikes_ = 1;
    return true;
  }
  if (suspect_ != 0 && suspect_ != sequence) strikes_ = 0;
  suspect_ = sequence;
  if (++strikes_ >= max_strikes) {
    strikes_ = 0;
    flight_.front().progress.packet_id = 0;
    drop(flight_, flight_.begin(), DropReason::upstream_refused,
         "the broker closed the connection each of the three times that it was sent");
  }
  return true;
}

}  // namespace freshgate::core
