// Writes PUBLISH and PUBREL, and takes their acknowledgements.
#include "core/flow/delivery.hpp"

#include <ranges>
#include <utility>

#include "core/flow/drop_rules.hpp"
#include "core/flow/resend.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::AckKind;
using codec::QoS;

constexpr unsigned max_strikes = 3;
// A broker that objects to a message does so at once.
constexpr Duration suspicion = 10s;
constexpr Duration ignored_after = 10s;
constexpr Duration stalled_after = 30s;
constexpr Duration stuck_after = 1s;
constexpr Duration first_look_at_socket = 10ms;
// "Now or never" is met by the write itself. TCP sends nothing again this soon.
constexpr Duration now_or_never_grace = 200ms;

}  // namespace

void Delivery::attach(Connection& receiver) {
  queue_.inflight().attach(receiver, queue_.now());
  window_ = {};
  at_most_once_written_ = never;
  looked_at_ = never;
  retries_.on_attached();
}

bool Delivery::can_rest() const {
  if (strikes_ != 0 || !retries_.can_rest()) return false;
  return queue_.inflight().receiver() == nullptr ||
         !(window_.awaits_round_trip() || wants_round_trip() || any_at_most_once_on_its_way() ||
           receiver().is_sending_large());
}

void Delivery::deliver(Alarm& alarm, Sequence barrier) {
  if (queue_.any_release_due()) write_releases();
  if (throttled()) retries_.step(alarm);
  write_prepared(alarm);
  Entries& queued = queue_.queued();
  while (!queued.empty() && queued.front().key.sequence < barrier) {
    if (drop_if_due(queue_, queued.begin())) continue;
    if (!may_prepare(queued.front()) || (throttled() && !retries_.may_prepare(alarm))) break;
    prepare(queued.begin());
    write_prepared(alarm);
  }
  if (throttled()) retries_.watch(alarm);
  finish_sent(queue_);
  // TCP does not say when it has been acknowledged.
  if (!queue_.in_socket().empty())
    alarm.set(queue_.now() +
              std::max(queue_.now() - queue_.in_socket().front().written_at, first_look_at_socket));
}

bool Delivery::may_prepare(const Entry& entry) const {
  if (receiver().congested()) return false;
  const auto is_suspect = [&](const Entries& list) {
    return !list.empty() && list.front().key.sequence <= suspects_until(list.front());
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
  WriteBatch& writes = queue_.services().writes;
  const bool behind_waiting = !queue_.awaiting_commit().empty() && writes.is_open(last_awaited_);
  const Ticket noted = queue_.before_writing(*entry);
  // Without the last drop's commit, a crash could bring that message back after this one.
  if (!queue_.services().quota.disk_stuck())
    entry->ticket = std::max({entry->ticket, queue_.last_drop(), noted});
  last_awaited_ = std::max(last_awaited_, entry->ticket);
  queue_.move(entry, Phase::awaiting_commit);
  if (std::exchange(progress.stage, std::max(progress.stage, Stage::sent)) != Stage::fresh ||
      !entry->stored())
    return;
  // After a crash, these must be known as possibly received. A notice must not outlive the drop that it tells
  // of.
  const bool wait = entry->qos == QoS::exactly_once || entry->is_command() || entry->once_only() ||
                    entry->id_fingerprints.any() || entry->origin == Origin::notice;
  if (wait || (behind_waiting && !at_most_once)) {
    last_awaited_ = entry->ticket = writes.update_before_sending(*entry);
  } else if (!at_most_once) {
    writes.update(*entry);
  }
}

std::vector<codec::PacketId> Delivery::packet_ids() const {
  std::vector<codec::PacketId> ids;
  queue_.each([&](Position entry) {
    if (entry->progress.packet_id != 0) ids.push_back(entry->progress.packet_id);
  });
  return ids;
}

void Delivery::write_prepared(Alarm& alarm) {
  Entries& prepared = queue_.awaiting_commit();
  while (!prepared.empty() && !receiver().congested()) {
    const auto entry = prepared.begin();
    if (!queue_.services().writes.committed(entry->ticket)) {
      queue_.session().await_commit();
      return write_past_stuck(alarm);
    }
    if (drop_if_due(queue_, entry)) continue;
    if (must_follow_pubrel(*entry)) return write_past_stuck(alarm);
    if (throttled() && !retries_.may_write(alarm)) return;
    entry->progress.stage == Stage::released ? write_release(entry) : write_publish(entry);
  }
}

bool Delivery::must_follow_pubrel(const Entry& entry) const {
  if (!queue_.traits().receiver_waits_for_pubrel || wire_qos(entry) == QoS::exactly_once) return false;
  for (const Entry& last : queue_.in_flight() | std::views::reverse) {
    if (last.phase == Phase::awaiting_pubrec || last.phase == Phase::release_due) return true;
    if (!last.progress.ahead) break;
  }
  return false;
}

// A stuck disk may never take the commit that the first one waits for. What needs none passes it.
void Delivery::write_past_stuck(Alarm& alarm) {
  Entries& prepared = queue_.awaiting_commit();
  if (!queue_.services().quota.disk_stuck()) return;
  for (auto position = prepared.begin(); position != prepared.end() && !receiver().congested();) {
    const auto entry = position++;
    const auto holds_it = [&](const Entry& earlier) {
      return earlier.topic == entry->topic && earlier.phase != Phase::awaiting_puback &&
             earlier.phase != Phase::awaiting_pubcomp;
    };
    if (entry->stored() || std::any_of(prepared.begin(), entry, holds_it) ||
        std::ranges::any_of(queue_.in_flight(), holds_it))
      continue;
    if (!alarm.reached(prepared.front().arrived + stuck_after) || (throttled() && !retries_.may_write(alarm)))
      return;
    entry->progress.ahead = true;
    entry->ticket = 0;
    if (!drop_if_due(queue_, entry)) write_publish(entry);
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
  if (connection.speaks_5())
    publish.properties = connection.renamed(outgoing_properties(*entry, now, queue_.services().scratch));
  if (const std::size_t limit = connection.limits().max_packet_size;
      entry->size() + publish.properties.bytes().size() > limit) {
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
  connection.send(publish, entry->payload);
  entry->resent = entry->written;
  if (throttled()) retries_.note_written();
  queue_.report(*entry, Milestone::writing);
  // The window of an id runs from when the device got it.
  if (now - entry->arrived > 1s) queue_.ids().renew(*entry);
  note_written(*entry);
  if (publish.qos == QoS::at_most_once) {
    at_most_once_written_ = now;
    if (throttled()) retries_.on_written_at_most_once(*entry);
    if (entry->position != 0 && entry->qos == QoS::at_most_once) return queue_.move(entry, Phase::in_socket);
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
  if (entry->written_at == Instant{}) queue_.report(*entry, Milestone::finishing);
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
  const bool late = entry->phase == Phase::refused && entry->holds_slot &&
                    answered == (entry->progress.stage == Stage::released ? Phase::awaiting_pubcomp
                                 : wire_qos(*entry) == QoS::exactly_once  ? Phase::awaiting_pubrec
                                                                          : Phase::awaiting_puback);
  if (entry->phase != answered && !late) return;
  receiver().confirm(entry->position);
  if (entry->written_at > at_most_once_written_) at_most_once_written_ = never;
  if (!entry->progress.ahead) last_acknowledged_ = std::max(last_acknowledged_, entry->key.sequence);
  if (answered != Phase::awaiting_pubcomp && !is_failure(ack.reason)) {
    for (auto earlier = queue_.in_flight().begin(); earlier != entry; ++earlier) earlier->passed_over = true;
    if (throttled()) retries_.on_accepted(entry);
  }
  if (entry->key.sequence >= suspects_until(*entry)) strikes_ = 0;
  if (answered != Phase::awaiting_pubcomp) return on_first_ack(entry, ack);
  queue_.finish(entry, {Outcome::Kind::delivered});
}

void Delivery::on_first_ack(Position entry, const codec::Ack& ack) {
  // A sender that can be told decides for itself whether to try again.
  if (throttled() && may_succeed_later(ack.reason) &&
      !(entry->ack != nullptr && queue_.acks().sender_speaks_5()))
    return retries_.on_refused(entry, ack.reason);
  // A local sender is answered at once, so for a copy that must wait until the drop has its commit.
  const bool drops_a_copy =
      is_failure(ack.reason) && queue_.traits().holds_copies() && !queue_.traits().receiver_is_a_subscriber;
  OwedAck* owed = drops_a_copy ? nullptr : std::exchange(entry->ack, nullptr);
  const bool sender_is_told =
      owed != nullptr && queue_.acks().settle(*owed, entry->ticket, ack.reason, ack.properties.bytes());
  if (is_failure(ack.reason)) {
    // The sender may try again with an id that its receiver refused.
    queue_.ids().forget(std::exchange(entry->id_fingerprints, {}), entry->stored());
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
  if (!stuck || oldest->qos != QoS::at_least_once ||
      !(oldest->passed_over || last_acknowledged_ >= oldest->key.sequence))
    return;
  if (!alarm.reached(oldest->written_at + ignored_after)) return;
  const codec::PacketId id = oldest->progress.packet_id;
  queue_.drop(oldest, DropReason::unconfirmed,
              "the device acknowledged later messages but not this one; it may be too large for it");
  queue_.inflight().release_abandoned(id);
}

std::optional<std::string_view> Delivery::dead_end(Alarm& alarm) {
  if (!queue_.has_receiver()) return std::nullopt;
  const QoS next = queue_.queued().empty() ? QoS::at_least_once : wire_qos(queue_.queued().front());
  if (queue_.inflight().out_of_slots(next))
    return "expired commands that were never confirmed have used up its Receive Maximum";
  if (retries_.needs_new_connection()) return "it answers pings, but has not acknowledged a message";
  if (!queue_.holds_large_payload() && !receiver().is_sending_large()) {
    looked_at_ = never;
    return std::nullopt;
  }
  if (looked_at_ != never && !alarm.reached(looked_at_ + stalled_after)) return std::nullopt;
  const auto progress = static_cast<std::uint32_t>(
      queue_.departures() + (receiver().all_acknowledged() ? 0 : receiver().progress()));
  const bool stalled = std::exchange(progress_, progress) == progress && looked_at_ != never;
  looked_at_ = queue_.now();
  alarm.set(looked_at_ + stalled_after);
  if (!stalled || !queue_.services().quota.payloads().is_contended(queue_.now())) return std::nullopt;
  return "it has stopped taking a large message, and others need that memory";
}

bool Delivery::suspect_in_flight() {
  Entries& in_flight = queue_.in_flight();
  const auto last = std::find_if(in_flight.rbegin(), in_flight.rend(), [&](const Entry& entry) {
    return entry.stored() && entry.holds_slot && entry.progress.stage == Stage::sent &&
           queue_.now() - entry.written_at < suspicion;
  });
  if (last == in_flight.rend()) return false;
  const Sequence sequence = last->key.sequence;
  for (auto entry = in_flight.begin(); entry != last.base(); ++entry) {
    Sequence& until = suspects_until_[entry->progress.ahead ? 1 : 0];
    until = std::max(until, entry->key.sequence);
  }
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
