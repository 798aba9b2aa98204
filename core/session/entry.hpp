// A message while it is in memory, and the acknowledgement that its sender is owed.
#pragma once

#include <cstdint>
#include <list>
#include <string>

#include "core/session/journal.hpp"
#include "policy/rule.hpp"

namespace freshgate::core {

struct Receipt {
  codec::AckKind kind = codec::AckKind::puback;
  codec::PacketId packet_id = 0;
  codec::ReasonCode reason = codec::ReasonCode::success;
  std::string properties;
  bool ready = false;
  Ticket ticket = 0;              // it waits for this commit
  bool only_history = false;      // but not on a full disk, where the log has to do
  std::uint64_t fingerprint = 0;  // of a stored or dropped QoS 1 message, to know it if it comes again
  Instant since;
};

struct Entry : Message {
  // From the policy in force; a reload judges every entry again.
  const policy::Rule* matched = nullptr;
  Duration age_on_arrival{0};
  std::string id;
  Instant observed_deadline = never;  // what the deadline would be if the rule were enforced
  DropReason observed_reason = DropReason::expired;

  Receipt* receipt = nullptr;
  std::uint64_t id_fingerprint = 0;
  std::uint64_t copy_fingerprint = 0;  // tells a resend of this very packet

  Ticket ticket = 0;  // the next write to the receiver waits for this commit
  Instant written_at;
  std::uint64_t position = 0;  // where its last packet ends in the receiver's connection
  bool is_will = false;
  bool stored = false;
  bool taken = false;    // stored, and no longer the sender's concern
  bool written = false;  // the receiver may have it
  bool holds_slot = false;
  bool release_due = false;

  bool observing() const { return matched != nullptr && matched->mode == policy::Mode::observe; }
  bool is_command() const { return matched != nullptr && matched->kind == policy::Kind::command; }
  bool guarded() const { return is_command() && !observing(); }
  bool once_only() const { return matched != nullptr && !matched->resend; }
  bool queued_as(policy::QueueMode mode) const {
    return key.direction == Direction::to_device && matched != nullptr && matched->queue == mode;
  }
  policy::Message view(std::string_view client_id) const {
    return {client_id, topic, payload, codec::Properties(properties), retain};
  }
};

// Nodes move between lists by splicing, and return to a pool, so a relayed message allocates nothing.
using Entries = std::list<Entry>;
using Receipts = std::list<Receipt>;

}  // namespace freshgate::core
