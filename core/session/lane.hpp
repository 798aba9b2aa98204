// One direction of one device's messages, in order: its queue, or its spool.
//
//   sender -> waiting -> (on disk only) -> unsent -> ready -> flight -> receiver
//
// A message is relayed when it can be: it stays in memory, and its sender is acknowledged when its receiver
// has acknowledged. Otherwise it is taken: stored, and acknowledged once that is committed. Stored messages
// up to `cursor_` are in memory too; the rest, the gap, are on disk only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/session/inbox.hpp"
#include "core/session/pace.hpp"

namespace freshgate::core {

class Session;

inline constexpr Sequence no_barrier = UINT64_MAX;
// Ids above this are for SUBSCRIBE and UNSUBSCRIBE, which so cannot collide with one that is on disk.
inline constexpr codec::PacketId max_publish_id = 0xEFFF;

// Messages dropped while one outcome is handled. Its other answers may still name them.
using Gone = std::set<Sequence>;

class Lane {
 public:
  Lane(Context& context, Session& session, SessionId id, Direction direction);

  // Intake (lane_intake.cpp).
  struct Unseen {
    Duration backlog{0};
    Duration stall{0};
    bool maybe_run = false;
  };
  void receive(const codec::Publish& publish, const Unseen& unseen);
  // Acknowledges a message that its receiver has asked not to be sent.
  void discard(const codec::Publish& publish);
  void refuse_oversize(const codec::Publish& publish, std::size_t size);
  // A message that the gateway itself brings: a will, a notice, a state value.
  void add(Message message, bool is_will = false);
  Inbox& inbox() { return inbox_; }
  const Inbox& inbox() const { return inbox_; }
  // Gives up what has been neither stored nor acknowledged; its sender still has it.
  void give_up_unacknowledged();
  void detach_sender();

  // Delivery (lane_delivery.cpp).
  void attach_receiver(Connection& receiver);
  void detach_receiver();
  // The receiver has no session, and so knows nothing of exchanges in progress.
  void receiver_forgot();
  // No QoS 2 message is sent again, and their packet ids stay out of use.
  void receiver_may_have_forgotten();
  void on_ack(const codec::Ack& ack);
  // The broker ended the connection. True if a stored message may be the cause.
  bool suspect_flight();
  // A spool goes out in bursts, each ended by a ping.
  bool wants_round_trip() const { return pace_.wants_ping() && ready_.empty(); }
  std::optional<Pace::Mark> end_burst() {
    return wants_round_trip() ? std::optional(pace_.end_burst()) : std::nullopt;
  }
  void on_round_trip(Pace::Mark burst, Duration delay) { pace_.confirm(burst, delay); }
  // Withheld exchanges have used up the receiver's window, and only a new connection restores it.
  bool out_of_slots() const;

  // Storage (lane_storage.cpp).
  void restore(const Usage& usage);
  void on_page(std::vector<Message>& messages);
  void on_oldest(Answer& answer, Gone& gone);
  void on_replaced(std::vector<Message>& messages, Gone& gone);
  void review(Message& message, Gone& gone);

  // Lifetime (lane.cpp). Nothing from `barrier` on is sent.
  void step(Alarm& alarm, Sequence barrier = no_barrier);
  void judge_again();
  std::uint64_t drop_all(DropReason reason);

  const Usage& usage() const { return usage_; }
  bool empty() const { return gap_ == 0 && memory_is_empty(); }
  bool has_gap() const { return gap_ > 0; }
  bool in_flight() const { return !flight_.empty(); }
  std::size_t unstored() const;
  bool has_unwritten_before(Sequence sequence) const;
  bool full() const { return blocked_ || withholding_; }
  // Reading from the sender should pause, or stay paused.
  bool overloaded(bool paused) const;

 private:
  using Position = Entries::iterator;
  enum class Room : std::uint8_t { yes, soon, no };
  enum class Evictable : std::uint8_t { events, only_commands, nothing };
  static constexpr std::size_t max_loaded_bytes = 512U << 10U;

  bool is_queue() const { return direction_ == Direction::to_device; }
  bool memory_is_empty() const {
    return waiting_.empty() && unsent_.empty() && ready_.empty() && flight_.empty();
  }
  FlowRecord& record();
  // Calls `visit(list, position)`, oldest first. It may remove that entry, but no other.
  template <class Visit>
  void each_entry(Visit visit) {
    for (Entries* list : {&flight_, &ready_, &unsent_, &waiting_}) {
      for (auto entry = list->begin(); entry != list->end();) visit(*list, entry++);
    }
  }

  // lane.cpp
  Position new_entry(Entries& list);
  void count_in(Entry& entry);
  void remove(Entries& list, Position entry);
  Instant due(const Entry& entry) const;
  void expire();
  bool drop_if_due(Entries& list, Position entry);
  // In observe mode only records it, and returns false.
  bool condemn(Entries& list, Position entry, DropReason reason, std::string detail);
  // Returns the commit that holds the record.
  Ticket drop(Entries& list, Position entry, DropReason reason, std::string detail);
  void observe(Entry& entry, DropReason reason, std::string detail);
  void take(Entry& entry);
  static std::string void_detail(DropReason reason);

  // lane_intake.cpp
  Position take_in(const codec::Publish& publish);
  void screen(Position entry, const codec::Publish* received);
  bool is_duplicate(Entry& entry, codec::PacketId packet_id, bool dup);
  static std::uint64_t id_fingerprint(const Entry& entry);
  bool turn_away(Entries& list, Position entry);
  bool must_store(const Entry& entry) const;
  void admit(Alarm& alarm);
  void admit_stored(Position entry, bool relay);
  void let_commands_pass();
  void take_slow();
  void give_up(Entries& list, Position entry);
  void report_fullness(bool was_full);

  // lane_storage.cpp
  bool has_room(const Entry& entry) const;
  Room make_room(const Entry& entry);
  bool evict_from_memory(bool commands);
  Room store_earlier();
  bool store_earlier_commands();
  void store(Entry& entry, bool in_memory);
  void replace_earlier(const Entry& entry);
  void save_progress(Entry& entry);
  void ask_for_page();
  void unload();
  bool is_on_disk_only(const Message& message, const Gone& gone) const;
  Position revive(Entries& list, Message& message, bool* clock_known = nullptr);
  void put_back(Entries& list, Gone& gone, Sequence sequence);
  bool drop_if_void(Entries& list, Position entry);

  // lane_delivery.cpp
  codec::QoS wire_qos(const Entry& entry) const;
  void deliver(Sequence barrier);
  // A notice is due within a second, and there is at most one for each message that came the other way.
  bool is_paced(const Entry& entry) const { return !is_queue() && entry.taken && !entry.notice; }
  bool may_prepare(const Entry& entry);
  void prepare(Entry& entry);
  codec::PacketId free_packet_id();
  void write_ready();
  void write_publish(Position entry);
  void write_releases();
  void write_release(Entry& entry);
  void note_written(Entry& entry);
  void on_stray_ack(const codec::Ack& ack);
  void on_receipt(Position entry, const codec::Ack& ack);
  bool drop_if_unrepeatable(Entries& list, Position entry);
  void set_forgotten(bool forgotten);
  bool drop_if_forgotten(Entries& list, Position entry);
  void drop_ignored(Alarm& alarm);
  void abandon_exchange(const Entry& entry, bool in_flight);

  Context& context_;
  Session& session_;
  Inbox inbox_;
  Connection* receiver_ = nullptr;
  Entries waiting_;
  Entries unsent_;
  Entries ready_;  // they have a packet id, and wait for that to be committed
  Entries flight_;
  std::vector<codec::PacketId> abandoned_;  // dropped in flight; they still fill the receiver's window

  Usage usage_;
  std::uint64_t gap_ = 0;
  Sequence cursor_ = 0;
  Sequence last_acknowledged_ = 0;
  Sequence suspects_until_ = 0;
  Sequence suspect_ = 0;
  Ticket last_put_ = 0;
  Instant next_due_ = never;
  Instant next_slow_ = never;
  Instant attached_at_;
  std::size_t relayed_bytes_ = 0;
  std::size_t taken_bytes_ = 0;  // in memory
  Pace pace_;
  std::uint32_t releases_due_ = 0;
  std::uint16_t slots_used_ = 0;
  codec::PacketId last_packet_id_ = 0;
  std::uint16_t free_ids_ = 0;  // known to be free after the last one
  std::uint8_t strikes_ = 0;
  Direction direction_;
  Evictable evictable_ = Evictable::events;
  bool loading_ = false;
  bool evicting_ = false;
  bool blocked_ = false;      // the first waiting message has no room
  bool withholding_ = false;  // nor has one that the receiver is slow to acknowledge
  bool relaying_ = false;     // past `waiting_`, a QoS 1 message may be unstored
  bool changed_ = false;
};

}  // namespace freshgate::core
