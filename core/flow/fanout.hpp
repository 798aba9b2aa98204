// Ties a sender's acknowledgement to the copies that a router has made of its message. It is settled once
// every receiver has its copy, or the disk has it or the record of its drop.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/flow/inbound_acks.hpp"
#include "core/runtime/session_handle.hpp"

namespace freshgate::core {

// How one receiver's copy differs from the message.
struct Copy {
  codec::QoS qos = codec::QoS::at_most_once;
  bool retain = false;
  std::string_view sender;
  std::string_view more_properties;
  std::string_view remote_topic;
  bool urgent = false;
  SharedVerdict* verdict = nullptr;
};

// The sender's OwedAck owns it, and so does a QoS 2 exchange, which outlasts the sender's connection.
class Fanout {
 public:
  // `exchange` is the commit that is to make a repeat of a QoS 2 message known as one, or 0. `served` got
  // their copies before a crash.
  Fanout(InboundAcks& acks, OwedAck& ack, SessionHandle& sender, codec::ReasonCode reason, Ticket exchange,
         std::vector<SessionId> served);

  // Then the copies must be on disk with the exchange, because the sender's repeat is not routed again.
  bool is_exactly_once() const { return exactly_once_; }
  Ticket exchange() const { return exchange_; }
  bool has_served(SessionId receiver) const;
  // The sender has gone, or has come back with the same message.
  void answer_with(OwedAck* ack) { ack_ = ack; }

  void add_copy() { ++open_, ++with_room_; }
  // One that is only history is not waited for on a full disk.
  void await(Ticket ticket, bool only_history);
  void note_served(SessionId receiver);
  void on_copy_settled(const OwedAck& copy, SessionId receiver);
  // The router calls this once, when it has made all the copies.
  void close();

  // Before a batch is taken: it says which receivers have their copies, where others have none yet.
  static void write_unfinished(FlowServices& services);

 private:
  InboundAcks& acks_;
  OwedAck* ack_;
  SessionHandle& sender_;
  Ticket ticket_;
  Ticket exchange_;
  std::vector<SessionId> served_;
  std::size_t served_earlier_;  // the first so many are sorted
  std::size_t served_on_disk_;
  std::uint32_t open_ = 1;
  std::uint32_t with_room_;
  codec::PacketId packet_id_;
  codec::ReasonCode reason_;
  bool exactly_once_;
  bool only_history_ = true;
};

}  // namespace freshgate::core
