// The sender's side of a lane: acknowledgements in the order of their messages, and repeats told from news.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "core/session/peer.hpp"

namespace freshgate::core {

class Inbox {
 public:
  Inbox(Context& context, SessionId session, Direction direction)
      : context_(context), session_(session), direction_(direction) {}

  void restore(const Exchange& exchange);
  void attach(Connection& sender) { sender_ = &sender; }
  // The caller has cleared its pointers to receipts.
  void detach();
  // The sender has lost its state.
  void forget_all();
  // The sender has repeated everything that it is going to.
  void forget_inherited();

  // True for a message that has been received before; it is then acknowledged as far as needed.
  bool absorb_repeat(const codec::Publish& publish);
  Receipt& owe(const codec::Publish& publish);
  void on_pubrel(codec::PacketId id);

  // The message of this receipt is being stored, or given up unacknowledged.
  void note_stored(const Receipt& receipt);
  void cancel(const Receipt& receipt);
  // Returns whether the sender will learn the reason, which one before MQTT 5 cannot.
  bool settle(Receipt& receipt, Ticket ticket, codec::ReasonCode reason = codec::ReasonCode::success,
              std::string_view properties = {});
  void move_ahead(const Receipt& receipt);
  // For a connection that is about to be displaced: what is still owed then is known when it comes again.
  void hold_back(bool held) { held_back_ = held; }
  // Returns whether anything waits for a commit.
  bool flush() { return owed() > 0 && !held_back_ && flush_both(); }

  std::size_t owed() const { return receipts_.size() + completions_.size(); }
  // Counts against Receive Maximum.
  std::size_t unfinished() const { return unfinished_; }
  bool has_exchanges() const { return !exchanges_.empty(); }
  bool finished() const { return owed() == 0 && current_exchanges_ == 0; }
  Instant owed_since() const { return receipts_.empty() ? never : receipts_.front().since; }

 private:
  struct Open {
    std::uint64_t fingerprint = 0;
    bool stored = false;
    bool current = false;  // seen on this connection
  };
  using Exchanges = std::map<codec::PacketId, Open>;

  Receipt& append(Receipts& list, codec::AckKind kind, codec::PacketId id);
  void recycle(Receipts& list, Receipts::const_iterator receipt);
  Receipts::const_iterator locate(const Receipt& receipt) const;
  bool is_owed(codec::AckKind kind, codec::PacketId id);
  void acknowledge_again(codec::AckKind kind, codec::PacketId id);
  Exchanges::iterator close(Exchanges::iterator exchange);
  void close(codec::PacketId id);
  bool flush_both();
  bool flush_list(Receipts& list);

  Context& context_;
  SessionId session_;
  Direction direction_;
  bool held_back_ = false;
  std::uint32_t unfinished_ = 0;
  std::uint32_t current_exchanges_ = 0;
  Connection* sender_ = nullptr;
  Receipts receipts_;
  Receipts completions_;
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

}  // namespace freshgate::core
