// Gathers everything for the store into the next batch, and knows which batches are on disk.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/model/batch.hpp"

namespace freshgate::core {

// The number of a batch. 0 stands for nothing to wait for.
using Ticket = std::uint64_t;

class WriteBatch {
 public:
  explicit WriteBatch(Sequence next_sequence = 1) : next_sequence_(next_sequence) {}

  // Sessions and messages are numbered by one counter, which every batch stores.
  Sequence draw_sequence() { return next_sequence_++; }
  Sequence next_sequence() const { return next_sequence_; }

  Ticket put(Message message);
  Ticket update(const Message& message);
  // The same, for one that is marked as sent and will not be written before this commit.
  Ticket update_before_sending(const Message& message);
  Ticket unsend(const MessageKey& key);
  Ticket erase(const MessageKey& key);
  Ticket note(const ExchangeChange& change);
  Ticket note(const SeenId& id);
  Ticket note(StateValue value);
  Ticket note(Drop drop);
  void note(const Unacknowledged& message) { about_to_acknowledge_.push_back(message); }
  // The record is read when the batch is taken, so many changes cost one write.
  Ticket save(SessionId session);
  Ticket end(SessionId session);
  Ticket save_meta() { return wrote(0); }
  void ask(Query query);
  // The session takes a step after the next commit.
  void wake_later(SessionId session) { waiters_.push_back(session); }

  // What `write()` adds is awaited by nothing but acknowledgements.
  template <class Write>
  void at_leisure(const Write& write) {
    const bool pressing = pressing_;
    write();
    pressing_ = pressing;
  }
  void press() { pressing_ = true; }
  std::size_t leisurely_messages() const {
    return pressing_ || !batch_.queries.empty() || congested() ? 0 : batch_.messages.size();
  }

  bool committed(Ticket ticket) const { return ticket <= committed_; }
  // Covers every write so far.
  Ticket latest() const { return last_write_; }
  bool in_flight() const { return open_ > committed_ + 1; }
  bool has_work() const { return writes() || !batch_.queries.empty(); }
  bool is_open(Ticket ticket) const { return ticket == open_; }
  bool writes() const { return last_write_ == open_; }

  // The bounds on one batch. Whoever meets one waits for a commit.
  bool congested() const { return bytes_ > max_bytes || message_bytes_ > max_message_bytes; }
  bool may_ask() const { return reads_ < max_reads; }

  struct Taken {
    Batch batch;
    std::vector<SessionId> to_save;
    std::vector<MessageKey> about_to_send;
    std::vector<Unacknowledged> about_to_acknowledge;
  };
  Taken take();
  // Returns the sessions to wake.
  std::vector<SessionId> commit();

 private:
  static constexpr std::size_t max_bytes = 2U << 20U;
  // A batch must fit into the reserve of a nearly full disk, or it would block the erasures behind it.
  static constexpr std::size_t max_message_bytes = 256U << 10U;
  static constexpr std::size_t max_reads = 16;

  Ticket wrote(std::size_t bytes);

  Sequence next_sequence_;
  Batch batch_;
  std::vector<SessionId> to_save_;
  std::vector<MessageKey> about_to_send_;
  std::vector<Unacknowledged> about_to_acknowledge_;
  std::vector<SessionId> waiters_;
  std::size_t bytes_ = 0;
  std::size_t message_bytes_ = 0;
  std::size_t reads_ = 0;
  Ticket open_ = 1;
  Ticket last_write_ = 0;
  Ticket committed_ = 0;
  bool pressing_ = false;
};

}  // namespace freshgate::core
