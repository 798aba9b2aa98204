// A message while it is in memory, and the acknowledgement that its sender is owed.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include "core/age/deadline.hpp"
#include "core/runtime/write_batch.hpp"

namespace freshgate::core {

class Fanout;

struct OwedAck {
  codec::AckKind kind = codec::AckKind::puback;
  codec::PacketId packet_id = 0;
  codec::ReasonCode reason = codec::ReasonCode::success;
  std::string properties;
  bool ready = false;
  std::uint32_t routed_topic = 0;  // a hash, if a router has copied its message
  Ticket ticket = 0;               // it waits for this commit
  bool only_history = false;       // but not on a stuck disk, where the log has to do
  std::uint64_t fingerprint = 0;   // of a stored or dropped QoS 1 message, to know it if it comes again
  Instant since;
  std::shared_ptr<Fanout> copies;  // if a router has copied the message
  std::weak_ptr<Fanout> original;  // if it is such a copy
};

// Who answers for the message.
enum class Custody : std::uint8_t {
  relayed,         // its sender, who is acknowledged when its receiver has acknowledged
  stored_unacked,  // the same, but it is on disk too, for a promise that must survive a crash
  owned,           // the gateway: it is on disk, and its sender is acknowledged after that commit
};

// How far it has come on this connection, in order.
enum class Phase : std::uint8_t {
  under_review,  // it is only on disk, and being looked at
  arriving,      // it is not known yet whether it is relayed or stored
  queued,
  awaiting_commit,  // it has a packet id, which a crash must not forget
  awaiting_puback,
  awaiting_pubrec,
  release_due,
  awaiting_pubcomp,
  refused,    // for now, or never answered; see Retries
  in_socket,  // a QoS 0 command whose receiver's TCP has not acknowledged it
};

// Whether a value that has no room can have that of an older one, under `queue: latest`.
enum class Replacing : std::uint8_t { unknown, asking, yes, no };

// A command's id, as CommandIds keeps it: under its rule's name, and under what that rule matches.
struct IdFingerprints {
  std::uint64_t by_name = 0;
  std::uint64_t by_match = 0;

  bool any() const { return by_name != 0; }
};

struct Entry : Judged {
  OwedAck* ack = nullptr;
  IdFingerprints id_fingerprints;
  std::uint64_t copy_fingerprint = 0;  // tells a resend of this very packet
  Ticket ticket = 0;                   // the next write to the receiver waits for this commit
  Instant written_at;
  std::uint64_t position = 0;  // where its last packet ends in the receiver's connection
  codec::PacketId sender_packet_id = 0;
  Custody custody = Custody::relayed;
  Phase phase = Phase::arriving;
  bool written = false;  // on this connection or an earlier one, so the receiver may have it
  bool resent = false;   // its last write was not its first
  bool holds_slot = false;
  bool unrepeated = false;   // a copy that nobody would make again after a crash
  bool overdraws = false;    // it is stored outside the quotas, while its receiver is connected
  bool passed_over = false;  // its receiver has acknowledged a message that was written after it
  bool outdated = false;     // a later one on its topic has been acknowledged, or written at QoS 0
  bool was_command = false;  // by the policy under which it was stored
  Replacing replacing = Replacing::unknown;

  bool stored() const { return custody != Custody::relayed; }
  bool owned() const { return custody == Custody::owned; }
  bool in_flight() const { return phase >= Phase::awaiting_puback; }
  bool is_mail() const { return matched != nullptr && matched->mailbox; }
  bool overtakes() const { return urgent || (matched != nullptr && matched->overtake); }
  bool queued_as(policy::QueueMode mode) const {
    return key.direction == Direction::to_device && matched != nullptr && matched->queue == mode;
  }
};

// Nodes move between lists by splicing, and return to a pool, so a relayed message allocates nothing.
using Entries = std::list<Entry>;
using Position = Entries::iterator;
using OwedAcks = std::list<OwedAck>;

}  // namespace freshgate::core
