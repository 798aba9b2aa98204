// One direction of one device's messages: its queue, or its spool. Either end may be missing at any time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/flow/admission.hpp"
#include "core/flow/delivery.hpp"
#include "core/flow/inlet.hpp"
#include "core/flow/screening.hpp"

namespace freshgate::core {

class Flow {
 public:
  // After a restore from a backup: until when its sender's repeats may be of messages that have run.
  enum class Doubt : std::uint8_t {
    until_news,  // or until it shows in another way that it has nothing to repeat
    repeating,   // the same, and it may not have read the answers to its last repeats
    until_detached,
    over,
  };

  Flow(FlowServices& services, const FlowTraits& traits, SessionHandle& session, CommandIds& ids,
       OutcomeSink& sink, const FlowRecord& record)
      : queue_(services, traits, session, ids, sink, record),
        paging_(queue_, record),
        doubt_(record.heard_since_restore ? Doubt::over : Doubt::until_news) {}
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;

  void write_to(FlowRecord& record) const;

  // All that must be kept of a flow that can rest. Whatever else a part remembers belongs in its can_rest().
  struct Rest {
    Connection* sender = nullptr;
    Connection* receiver = nullptr;
    Instant attached_at;
    Sequence cursor = 0;
    codec::PacketId last_id = 0;
    Doubt doubt = Doubt::until_news;
  };
  bool can_rest() const;
  Rest rest() const;
  // For a new flow.
  void resume(const Rest& rest);

  MessageQueue& messages() { return queue_; }
  const MessageQueue& messages() const { return queue_; }
  bool empty() const { return queue_.empty(); }
  bool any_only_on_disk() const { return queue_.only_on_disk() > 0; }
  bool full() const { return admission_.full(); }
  // Reading from the sender should pause, or stay paused.
  bool overloaded(bool paused) const;
  // So it should if the large packet that is next would only wait here. `sender` may be null.
  bool leaves_unread(const Connection* sender, Alarm& alarm);
  // Its sender should be disconnected, and so keep the large message that waits here.
  bool hoards_memory() const { return admission_.hoards_memory(); }

  // The sender's end.
  InboundAcks& acks() { return queue_.acks(); }
  const InboundAcks& acks() const { return queue_.acks(); }
  // `maybe_run` says that an earlier copy may have reached the receiver.
  Screening receive(const codec::Publish& publish, const Unseen& unseen, bool maybe_run);
  Screening receive_oversize(const codec::Publish& publish, std::size_t size);
  Screening receive_malformed(const codec::Publish& publish, std::string_view fault);
  // Drops it, whatever its rule says.
  Screening refuse(const codec::Publish& publish, DropReason reason, std::string detail);
  // Acknowledges a message that its receiver has asked not to be sent.
  void skip(const codec::Publish& publish);
  // A message that the gateway itself brings.
  Screening add(Message message);
  // From a router. `packet` brought the original, and `fanout` is its acknowledgement; either may be null.
  Screening receive_copy(const Message& original, const Copy& copy, const codec::Publish* packet,
                         const std::shared_ptr<Fanout>& fanout);
  void refuse_copy(const Message& original, const Copy& copy, DropReason reason, std::string detail);
  // What has been neither stored nor acknowledged goes back to its sender, who still has it.
  void return_unacknowledged();
  void detach_sender();
  // It has sent all that it had, as its ping, its goodbye or the end of its backlog shows.
  void on_sender_idle();

  // The receiver's end.
  Inlet inlet() { return Inlet(queue_); }
  Delivery& delivery() { return delivery_; }
  const Delivery& delivery() const { return delivery_; }
  void detach_receiver();
  // Before a stop, which must not cost what a crash would keep.
  void keep_overdrawn();
  void receiver_forgot();
  void receiver_may_have_forgotten();
  bool poll_too_many_withheld() { return queue_.inflight().poll_overflow(); }

  // The store's end.
  void restore(const Usage& usage) { queue_.restore(usage); }
  Paging& paging() { return paging_; }
  // Those that load messages come first: what is in memory is left alone by the others.
  static void sort_for_handling(std::vector<Answer>& answers);
  void on_answer(Answer& answer, Gone& gone);

  // Nothing from `barrier` on is sent.
  void step(Alarm& alarm, Sequence barrier = no_barrier);
  void judge_again();
  // Those with a number below `before`. Returns how many of them were not stored.
  std::uint64_t drop_all(DropReason reason, Sequence before = UINT64_MAX);
  // Nothing if no such command is in memory.
  std::optional<Cancellation> cancel(Sequence number);
  // Of those in memory that are about to be sent.
  void drop_queued_if(const std::function<bool(const Entry&)>& test, DropReason reason,
                      std::string_view detail);

 private:
  void move_messages(Alarm& alarm, Sequence barrier);
  void report_fullness() const;
  bool may_predate_restore(const codec::Publish& publish);
  void end_doubt_with_connection();

  MessageQueue queue_;
  Admission admission_{queue_};
  Delivery delivery_{queue_};
  Paging paging_;
  Doubt doubt_;
};

}  // namespace freshgate::core
