// Writes PUBLISH and PUBREL, and takes their acknowledgements.
#include "core/flow/delivery.hpp"

#include <utility>

#include "core/flow/drop_rules.hpp"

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

}  // namespace

void Delivery::attach(Connection& receiver) {
  queue_.inflight().attach(receiver, queue_.now());
  window_ = {};
}

void Delivery::deliver(Sequence barrier) {
  if (queue_.any_release_due()) write_releases();
  write_prepared();
  Entries& queued = queue_.queued();
  while (!queued.empty() && queued.front().key.sequence < barrier) {
    if (drop_if_due(queue_, queued.begin())) continue;
    if (!may_prepare(queued.front())) return;
    prepare(queued.begin());
    write_prepared();
  }
}

bool Delivery::may_prepare(const Entry& entry) const {
  if (receiver().congested()) return false;
  const auto is_suspect = [&](const Entries& list) {
    return !list.empty() && list.front().key.sequence <= suspects_until_;
  };
  if (is_suspect(queue_.in_flight()) || is_suspect(queue_.awaiting_commit())) return false;
  if (is_paced(entry) && !window_.allows_more()) return false;
  const QoS qos = wire_qos(entry);
  return qos == QoS::at_most_once || queue_.inflight().has_slot(qos);
}

void Delivery::prepare(Position entry) {
  const bool at_most_once = wire_qos(*entry) == QoS::at_most_once;
  Progress& progress = entry->progress;
  if (!at_most_once) {
    queue_.inflight().take_slot(*entry);
    if (progress.packet_id == 0)
      progress.packet_id = queue_.inflight().draw_id([this] { return packet_ids(); });
  }
  if (is_paced(*entry)) window_.note(entry->size(), at_most_once);
  queue_.move(entry, Phase::awaiting_commit);
  if (progress.stage != Stage::fresh) return;
  progress.stage = Stage::sent;
  // After a crash, these must be known as possibly received.
  const bool wait = entry->qos == QoS::exactly_once || entry->is_command() || entry->once_only() ||
                    entry->id_fingerprint != 0;
  if (!entry->stored() || (at_most_once && !wait)) return;
  const Ticket ticket = queue_.services().writes.update(*entry);
  if (wait) entry->ticket = ticket;
}

std::vector<codec::PacketId> Delivery::packet_ids() const {
  std::vector<codec::PacketId> ids;
  queue_.each([&](Position entry) {
    if (entry->progress.packet_id != 0) ids.push_back(entry->progress.packet_id);
  });
  return ids;
}

void Delivery::write_prepared() {
  Entries& prepared = queue_.awaiting_commit();
  while (!prepared.empty() && !receiver().congested()) {
    const auto entry = prepared.begin();
    if (!queue_.services().writes.committed(entry->ticket)) return queue_.session().await_commit();
    if (drop_if_due(queue_, entry)) continue;
    if (queue_.traits().receiver_waits_for_pubrel && queue_.any_in_flight() &&
        wire_qos(*entry) != QoS::exactly_once) {
      const Phase last = queue_.in_flight().back().phase;
      if (last == Phase::awaiting_pubrec || last == Phase::release_due) return;
    }
    entry->progress.stage == Stage::released ? write_release(entry) : write_publish(entry);
  }
}

void Delivery::write_publish(Position entry) {
  Connection& connection = receiver();
  const Instant now = queue_.now();
  codec::Publish publish{.topic = entry->wire_topic(),
                         .payload = entry->payload,
                         .packet_id = entry->progress.packet_id,
                         .qos = wire_qos(*entry),
                         .retain = entry->retain && connection.limits().retain_available};
  publish.dup = entry->written && publish.qos != QoS::at_most_once;
  if (connection.speaks_5()) publish.properties = outgoing_properties(*entry, now, queue_.services().scratch);
  if (const std::size_t limit = connection.limits().max_packet_size; entry->size() > limit) {
    if (const std::size_t size = codec::encoded_size(publish, connection.version()); size > limit) {
      queue_.drop(entry, DropReason::too_large,
                  "its packet has " + std::to_string(size) + " bytes, and its receiver takes at most " +
                      std::to_string(limit));
      return;
    }
  }
  if (entry->observed_deadline <= now && (!entry->written || entry->is_command())) {
    queue_.observe(*entry, entry->written ? DropReason::unconfirmed : entry->observed_reason, {});
  }
  connection.send(publish);
  queue_.report(*entry, Milestone::writing);
  // The window of an id runs from when the device got it.
  if (now - entry->arrived > 1s) queue_.ids().renew(*entry);
  note_written(*entry);
  if (publish.qos == QoS::at_most_once) {
    queue_.finish(entry, {Outcome::Kind::sent});
    return;
  }
  queue_.save_due(*entry);
  queue_.move(entry, publish.qos == QoS::exactly_once ? Phase::awaiting_pubrec : Phase::awaiting_puback);
}

void Delivery::note_written(Entry& entry) {
  entry.written = true;
  entry.written_at = queue_.now();
  if (!entry.guarded() || entry.deadline == never) return;
  const bool now_or_never = entry.deadline - entry.arrived <= 1ms;
  entry.position = receiver().guard(now_or_never ? queue_.now() + now_or_never_grace : entry.deadline);
}

void Delivery::write_releases() {
  Entries& in_flight = queue_.in_flight();
  for (auto position = in_flight.begin(); position != in_flight.end() && queue_.any_release_due();) {
    const auto entry = position++;
    if (entry->phase != Phase::release_due) continue;
    if (!queue_.services().writes.committed(entry->ticket)) return queue_.session().await_commit();
    if (!drop_if_due(queue_, entry)) write_release(entry);
  }
}

void Delivery::write_release(Position entry) {
  if (entry->observed_deadline <= queue_.now() && entry->is_command())
    queue_.observe(*entry, DropReason::unconfirmed, {});
  receiver().send(codec::Ack{AckKind::pubrel, entry->progress.packet_id});
  note_written(*entry);
  queue_.move(entry, Phase::awaiting_pubcomp);
}

void Delivery::on_ack(const codec::Ack& ack) {
  if (!queue_.has_receiver()) return;
  const auto entry = std::ranges::find_if(
      queue_.in_flight(), [&](const Entry& sent) { return sent.progress.packet_id == ack.packet_id; });
  if (entry == queue_.in_flight().end()) return on_stray_ack(ack);
  if (ack.kind == AckKind::pubrec && entry->phase == Phase::awaiting_pubcomp) {
    return queue_.move(entry, Phase::release_due);  // an impatient receiver
  }
  const Phase answered = ack.kind == AckKind::puback   ? Phase::awaiting_puback
                         : ack.kind == AckKind::pubrec ? Phase::awaiting_pubrec
                                                       : Phase::awaiting_pubcomp;
  if (entry->phase != answered) return;
  receiver().confirm(entry->position);
  last_acknowledged_ = std::max(last_acknowledged_, entry->key.sequence);
  if (entry->key.sequence >= suspects_until_) strikes_ = 0;
  if (answered != Phase::awaiting_pubcomp) return on_first_ack(entry, ack);
  queue_.finish(entry, {Outcome::Kind::delivered});
}

void Delivery::on_first_ack(Position entry, const codec::Ack& ack) {
  OwedAck* owed = std::exchange(entry->ack, nullptr);
  const bool sender_is_told =
      owed != nullptr && queue_.acks().settle(*owed, entry->ticket, ack.reason, ack.properties.bytes());
  if (is_failure(ack.reason)) {
    // The sender may try again with an id that its receiver refused.
    if (entry->id_fingerprint != 0)
      queue_.ids().forget(std::exchange(entry->id_fingerprint, 0), entry->stored());
    const std::string answer(describe(ack.reason));
    if (sender_is_told || queue_.traits().receiver_is_a_subscriber) {
      queue_.finish(entry, {.kind = Outcome::Kind::refused, .detail = answer});
      return;
    }
    entry->progress.packet_id = 0;
    const Ticket ticket = queue_.drop(entry, DropReason::upstream_refused, "the broker answered: " + answer);
    if (owed == nullptr) return;
    owed->ticket = ticket;
    owed->only_history = true;
  } else if (ack.kind == AckKind::puback) {
    queue_.finish(entry, {Outcome::Kind::delivered});
  } else {
    // Once PUBREL is out, a PUBLISH with this id is a new message. So a crash must not forget that it is.
    queue_.own(*entry);
    entry->progress.stage = Stage::released;
    entry->ticket = queue_.services().writes.update(*entry);
    queue_.move(entry, Phase::release_due);
  }
}

void Delivery::on_stray_ack(const codec::Ack& ack) {
  Inflight& inflight = queue_.inflight();
  if (ack.kind == AckKind::pubrec && !is_failure(ack.reason)) {
    // Any id in use here belongs to a message that will settle it, or must never be released.
    if (inflight.is_withheld(ack.packet_id) || queue_.only_on_disk() > 0 ||
        std::ranges::count(packet_ids(), ack.packet_id) > 0)
      return;
    return receiver().send(
        codec::Ack{AckKind::pubrel, ack.packet_id, codec::ReasonCode::packet_identifier_not_found});
  }
  inflight.release_abandoned(ack.packet_id);
  if (ack.kind != AckKind::puback && inflight.release_withheld(ack.packet_id)) queue_.session().save();
}

// Small clients skip a packet that overflows their buffer, and never acknowledge it. Before MQTT 5 they
// cannot say so, and enough of those would stop everything behind them for good.
void Delivery::drop_ignored(Alarm& alarm) {
  if (!queue_.has_receiver() || !queue_.traits().receiver_is_a_subscriber || receiver().speaks_5() ||
      !queue_.any_in_flight())
    return;
  const auto oldest = queue_.in_flight().begin();
  const bool stuck = queue_.queued().empty()
                         ? queue_.owned_bytes() >= MessageQueue::max_loaded_bytes
                         : !receiver().congested() && !may_prepare(queue_.queued().front());
  if (!stuck || oldest->qos != QoS::at_least_once || last_acknowledged_ < oldest->key.sequence) return;
  if (!alarm.reached(oldest->written_at + ignored_after)) return;
  const codec::PacketId id = oldest->progress.packet_id;
  queue_.drop(oldest, DropReason::unconfirmed,
              "the device acknowledged later messages but not this one; it may be too large for it");
  queue_.inflight().release_abandoned(id);
}

bool Delivery::suspect_in_flight() {
  Entries& in_flight = queue_.in_flight();
  const auto last = std::find_if(in_flight.rbegin(), in_flight.rend(), [&](const Entry& entry) {
    return entry.stored() && entry.progress.stage == Stage::sent &&
           queue_.now() - entry.written_at < suspicion;
  });
  if (last == in_flight.rend()) return false;
  const Sequence sequence = last->key.sequence;
  suspects_until_ = std::max(suspects_until_, sequence);
  if (in_flight.size() > 1) {
    // It counts against whichever of them turns out to be the one.
    suspect_ = 0;
    strikes_ = 1;
    return true;
  }
  if (suspect_ != 0 && suspect_ != sequence) strikes_ = 0;
  suspect_ = sequence;
  if (++strikes_ >= max_strikes) {
    strikes_ = 0;
    in_flight.front().progress.packet_id = 0;
    queue_.drop(in_flight.begin(), DropReason::upstream_refused,
                "the broker closed the connection each of the three times that it was sent");
  }
  return true;
}

}  // namespace freshgate::core
