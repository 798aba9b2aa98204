// Sorts a departed receiver's messages into those that wait for it and those that cannot.
#include "core/flow/resend.hpp"

#include <algorithm>
#include <vector>

#include "core/flow/drop_rules.hpp"

namespace freshgate::core {
namespace {

// On disk a packet id means "may have been written". Those that have one must be the first there, or ahead.
// QoS 0 has none, and may lie among them.
void take_back_unused_ids(MessageQueue& queue) {
  const auto went_in_turn = [](const Entry& entry) { return entry.written && !entry.progress.ahead; };
  auto written_later = std::ranges::count_if(queue.queued(), went_in_turn);
  bool behind_fresh = false;
  for (Entry& entry : queue.queued()) {
    const bool was_refused = entry.written_at != Instant{};
    if (went_in_turn(entry)) {
      --written_later;
      if (!behind_fresh) continue;
      entry.progress.ahead = true;
    } else if (!entry.written && entry.progress.stage != Stage::fresh &&
               !(was_refused && written_later > 0)) {
      behind_fresh = behind_fresh || (!entry.progress.ahead && entry.qos != codec::QoS::at_most_once);
      entry.progress.stage = Stage::fresh;
      entry.progress.packet_id = 0;
    } else {
      continue;
    }
    if (entry.stored()) queue.save_progress(entry);
  }
}

}  // namespace

void finish_sent(MessageQueue& queue) {
  Entries& in_socket = queue.in_socket();
  while (!in_socket.empty() && queue.inflight().receiver()->has_left(in_socket.front().position))
    queue.finish(in_socket.begin(), {Outcome::Kind::sent});
}

void requeue(MessageQueue& queue) {
  finish_sent(queue);
  while (!queue.in_socket().empty()) {
    queue.drop(
        queue.in_socket().begin(), DropReason::unconfirmed,
        "its connection ended before its receiver's TCP had acknowledged it, and QoS 0 is never resent");
  }
  queue.inflight().detach();
  queue.rewind();
  take_back_unused_ids(queue);
  std::vector<Position> without_room;
  for (auto position = queue.queued().begin(); position != queue.queued().end();) {
    const auto entry = position++;
    if (drop_if_due(queue, entry) || drop_if_unrepeatable(queue, entry) || drop_if_not_queued(queue, entry))
      continue;
    if (!entry->stored() && !(without_room.empty() && queue.has_room(*entry))) {
      // Later messages may have been stored without it, so QoS 0 cannot wait for room and keep its place.
      if (entry->qos == codec::QoS::at_most_once) {
        queue.drop(entry, DropReason::queue_full, "there is no room, and QoS 0 cannot wait");
      } else {
        entry->progress.ahead = entry->progress.ahead || entry->written;  // it loses its turn, but not its id
        without_room.push_back(entry);
      }
      continue;
    }
    if (!entry->stored()) queue.store(*entry);
    queue.own(*entry);
    const std::uint64_t charged = queue.charged().messages;
    drop_superseded_by(queue, *entry);
    if (!entry->overdraws) continue;
    if (queue.charged().messages < charged) entry->replacing = Replacing::yes;
    if (queue.has_room(*entry)) {
      queue.end_overdraft(*entry);
    } else {
      queue.drop(entry, DropReason::queue_full, "its receiver has left, and the quota is used up");
    }
  }
  queue.readmit(without_room);
  queue.look_again_by(queue.now());
}

void receiver_forgot(MessageQueue& queue) {
  if (queue.inflight().has_withheld()) {
    queue.inflight().clear_withheld();
    queue.session().save();
  }
  queue.each([](Position entry) {
    if (entry->written && entry->qos == codec::QoS::exactly_once) entry->progress.packet_id = 0;
  });
  receiver_may_have_forgotten(queue);
}

void receiver_may_have_forgotten(MessageQueue& queue) {
  queue.each([&](Position entry) { drop_if_exchange_is_lost(queue, entry); });
  if (queue.inflight().set_forgotten(queue.only_on_disk() > 0)) queue.session().save();
}

bool drop_if_unrepeatable(MessageQueue& queue, Position entry) {
  if (!entry->written || entry->progress.stage == Stage::released) return false;
  if (entry->qos == codec::QoS::at_most_once) {
    queue.drop(entry, DropReason::unconfirmed,
               "the gateway stopped while writing it, and QoS 0 is never resent");
    return true;
  }
  if (entry->progress.replaced) {
    queue.drop(entry, DropReason::unconfirmed,
               "the broker took a later message on its topic, but did not acknowledge this one");
    return true;
  }
  return entry->once_only() &&
         drop_unless_observing(queue, entry, DropReason::unconfirmed,
                               "it was never acknowledged, and its rule says resend: false");
}

bool drop_if_exchange_is_lost(MessageQueue& queue, Position entry) {
  if (!entry->written || entry->qos != codec::QoS::exactly_once) return false;
  queue.drop(entry, DropReason::unconfirmed,
             "its receiver's session ended during the QoS 2 exchange, and a resend could deliver it twice");
  return true;
}

// Also in observe mode: without the gateway, there would be no second copy.
bool drop_if_restored(MessageQueue& queue, Position entry) {
  if (!entry->predates_restore ||
      !(entry->is_command() || entry->was_command || entry->qos == codec::QoS::exactly_once))
    return false;
  entry->maybe_run = true;
  queue.drop(entry, DropReason::unconfirmed,
             "the gateway was restored from a backup, and may have delivered it after that was made");
  return true;
}

}  // namespace freshgate::core
