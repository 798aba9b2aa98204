// Ties a sender's acknowledgement to the copies that a router has made of its message. It is settled once
// every receiver has its copy, or the disk has it or the record of its drop.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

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
};

// The sender's OwedAck owns it, so it ends with the sender's connection.
class Fanout {
 public:
  // `exchange` is the commit that is to make a repeat of a QoS 2 message known as one, or 0.
  Fanout(InboundAcks& acks, OwedAck& ack, SessionHandle& sender, codec::ReasonCode reason, Ticket exchange)
      : acks_(acks), ack_(ack), sender_(sender), ticket_(exchange), exchange_(exchange), reason_(reason) {}

  // Then the copies must be on disk with the exchange, because the sender's repeat is not routed again.
  bool is_exactly_once() const { return ack_.kind == codec::AckKind::pubrec; }
  Ticket exchange() const { return exchange_; }

  void add_copy() { ++open_, ++with_room_; }
  // One that is only history is not waited for on a full disk.
  void await(Ticket ticket, bool only_history) {
    ticket_ = std::max(ticket_, ticket);
    if (ticket != 0 && !only_history) only_history_ = false;
  }
  void on_copy_settled(const OwedAck& copy) {
    await(copy.ticket, copy.only_history);
    if (copy.reason == codec::ReasonCode::quota_exceeded && --with_room_ == 0) reason_ = copy.reason;
    close();
  }
  // The router calls this once, when it has made all the copies.
  void close() {
    if (--open_ > 0) return;
    // Usually in the copies' own commit. Any earlier, and a crash could lose them.
    if (exchange_ != 0) await(acks_.note_stored(ack_), true);
    ack_.only_history = only_history_;
    acks_.settle(ack_, ticket_, acks_.takes_refusals() ? reason_ : codec::ReasonCode::success);
    sender_.touch();
  }

 private:
  InboundAcks& acks_;
  OwedAck& ack_;
  SessionHandle& sender_;
  Ticket ticket_;
  Ticket exchange_;
  std::uint32_t open_ = 1;
  std::uint32_t with_room_ = 0;
  codec::ReasonCode reason_;
  bool only_history_ = true;
};

}  // namespace freshgate::core
