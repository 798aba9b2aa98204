// The sender's side of a flow: acknowledgements in the order of their messages, and repeats told from news.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "core/flow/flow_services.hpp"
#include "core/flow/flow_traits.hpp"
#include "core/link/connection.hpp"
#include "core/runtime/session_handle.hpp"

namespace freshgate::core {

class InboundAcks {
 public:
  InboundAcks(FlowServices& services, const FlowTraits& traits, SessionId session)
      : services_(services), traits_(traits), session_(session) {}

  void restore(const Exchange& exchange);
  void restore_unanswered(std::uint64_t fingerprint) { unanswered_.insert(unanswered_.begin(), fingerprint); }
  void attach(Connection& sender) { sender_ = &sender; }
  // The caller has cleared its pointers to acks.
  void detach();
  // The sender has lost its state.
  void forget_all();
  // The sender has repeated everything that it is going to.
  void forget_inherited();

  // True for a message that has been received before; it is then acknowledged as far as needed.
  bool absorb_repeat(const codec::Publish& publish);
  OwedAck& owe(const codec::Publish& publish);
  // For a copy of that message. Settling or cancelling it tells the fanout.
  OwedAck& owe(const std::shared_ptr<Fanout>& original);
  void on_pubrel(codec::PacketId id);

  // The message of this ack is being stored, or given up unacknowledged.
  Ticket note_stored(const OwedAck& ack);
  void cancel(const OwedAck& ack);
  // A router is about to copy the message of this ack.
  std::shared_ptr<Fanout> fan_out(OwedAck& ack, SessionHandle& sender, codec::ReasonCode reason);
  // Writes that message's exchange. Unless `served` is empty, only those receivers have their copies.
  Ticket note_copied(codec::PacketId id, const Fanout& fanout, const std::vector<SessionId>& served);
  // Returns whether the sender will learn the reason, which one before MQTT 5 cannot.
  bool settle(OwedAck& ack, Ticket ticket, codec::ReasonCode reason = codec::ReasonCode::success,
              std::string_view properties = {});
  void move_ahead(const OwedAck& ack);
  // Its message has been passed by all the others.
  void move_behind(const OwedAck& ack);
  // For a connection that is about to be displaced: what is still owed then is known when it comes again.
  void hold_back(bool held) { held_back_ = held; }
  // Returns whether anything waits for a commit.
  bool flush() { return owed() > 0 && !held_back_ && flush_both(); }

  Connection* sender() const { return sender_; }
  bool can_rest() const {
    return owed() == 0 && unfinished_ == 0 && exchanges_.empty() && unanswered_.empty() &&
           services_.writes.committed(last_close_);
  }
  bool sender_speaks_5() const { return sender_ != nullptr && sender_->speaks_5(); }
  std::size_t owed() const { return acks_.size() + completions_.size(); }
  // Counts against Receive Maximum.
  std::size_t unfinished() const { return unfinished_; }
  bool takes_refusals() const { return traits_.sender_takes_refusals; }
  bool has_exchanges() const { return !exchanges_.empty(); }
  bool finished() const { return owed() == 0 && current_exchanges_ == 0; }
  Instant owed_since() const { return acks_.empty() ? never : acks_.front().since; }

  void check_invariants() const;

 private:
  struct Open {
    std::uint64_t fingerprint = 0;
    bool stored = false;
    bool current = false;            // seen on this connection
    std::shared_ptr<Fanout> copies;  // while a router's copies are not all stored
    std::vector<SessionId> served;   // by a process that died meanwhile
  };
  using Exchanges = std::map<codec::PacketId, Open>;

  OwedAck& append(OwedAcks& list, codec::AckKind kind, codec::PacketId id);
  void recycle(OwedAcks& list, OwedAcks::const_iterator ack);
  OwedAcks::const_iterator locate(const OwedAck& ack) const;
  bool is_owed(codec::AckKind kind, codec::PacketId id);
  void acknowledge_again(codec::AckKind kind, codec::PacketId id);
  Exchanges::iterator close(Exchanges::iterator exchange);
  void close(codec::PacketId id);
  bool flush_both();
  bool flush_list(OwedAcks& list);
  bool may_send(const OwedAck& ack) const;

  FlowServices& services_;
  const FlowTraits& traits_;
  SessionId session_;
  bool held_back_ = false;
  std::uint32_t unfinished_ = 0;
  std::uint32_t current_exchanges_ = 0;
  Connection* sender_ = nullptr;
  OwedAcks acks_;
  OwedAcks completions_;
  // Of both lists, while they are too long to search for each packet.
  std::unique_ptr<std::multiset<std::pair<codec::AckKind, codec::PacketId>>> index_;
  Exchanges exchanges_;
  Ticket last_close_ = 0;
  // Stored or dropped QoS 1 messages whose acknowledgement the broker never got, the next to be repeated
  // last.
  std::vector<std::uint64_t> unanswered_;
};

// Of one packet: its id, topic and payload.
std::uint64_t packet_fingerprint(codec::PacketId id, std::string_view topic, std::string_view payload);
// The same for a QoS 1 acknowledgement. It is quicker, since a site takes one of every message.
std::uint64_t repeat_fingerprint(codec::PacketId id, std::string_view topic, std::string_view payload);

}  // namespace freshgate::core
