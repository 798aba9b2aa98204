// The router's end of a flow that has no receiver of its own. A message stays there only until it is copied.
#pragma once

#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "core/flow/fanout.hpp"
#include "core/flow/message_queue.hpp"
#include "core/runtime/fingerprint.hpp"

namespace freshgate::core {

class Inlet {
 public:
  explicit Inlet(MessageQueue& queue) : queue_(queue) {}

  // The oldest. Stored ones are from before the upstream had a bridge.
  std::optional<Position> next() const {
    Entries& stored = queue_.queued();
    while (!stored.empty() && stored.front().progress.stage == Stage::released) pass_on(stored.begin());
    if (!stored.empty()) return stored.begin();
    return queue_.arriving().empty() ? std::nullopt : std::optional(queue_.arriving().begin());
  }
  Position last() const { return std::prev(queue_.arriving().end()); }

  // Null if nobody is owed an acknowledgement. It gives `reason`, unless no copy finds room.
  std::shared_ptr<Fanout> fan_out(Entry& entry, codec::ReasonCode reason) const {
    note_fingerprint(entry);
    OwedAck* ack = std::exchange(entry.ack, nullptr);
    if (ack == nullptr) return nullptr;
    ack->routed_topic = static_cast<std::uint32_t>(util::hash_words(0, entry.topic)) | 1U;
    return queue_.acks().fan_out(*ack, queue_.session(), reason);
  }
  // Without fan_out(), it is acknowledged and goes to nobody.
  void pass_on(Position entry) const {
    note_fingerprint(*entry);
    queue_.pass_on(entry);
  }
  void drop(Position entry, DropReason reason, std::string detail) const {
    queue_.drop(entry, reason, std::move(detail));
  }

 private:
  // The copies go on without their sender, and an echo is expected only once, so a repeat must be known as
  // one.
  void note_fingerprint(const Entry& entry) const {
    OwedAck* ack = entry.ack;
    if (ack != nullptr && queue_.traits().sender_repeats_faithfully && ack->kind == codec::AckKind::puback)
      ack->fingerprint = repeat_fingerprint(ack->packet_id, entry.topic, entry.payload);
  }

  MessageQueue& queue_;
};

}  // namespace freshgate::core
