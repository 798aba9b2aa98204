// Decides how each arriving message goes on: relayed, stored, or left unacknowledged until there is room.
//
// A message is relayed when it can be. It is stored when its receiver is absent or slow, when earlier ones
// are only on disk, or for a promise that must survive a crash.
#pragma once

#include <cstdint>

#include "core/flow/paging.hpp"

namespace freshgate::core {

class Admission {
 public:
  // Room can also come from other devices' flows, which do not say so.
  static constexpr Duration retry_when_full = std::chrono::milliseconds(250);

  explicit Admission(MessageQueue& queue) : queue_(queue) {}

  // `backed_up` says that more than enough is already waiting in memory for the receiver.
  void admit(Alarm& alarm, bool backed_up = false);
  // Messages that the receiver is slow to acknowledge are stored, so that their sender need not wait.
  void take_over_slow();
  Instant next_slow() const { return next_slow_; }
  // The store's answer to which messages a full queue may drop.
  void on_oldest(Answer& answer, Paging& paging, Gone& gone);

  // And to which older values a later one replaces. `any` says whether that has made room.
  void on_replaced(const Query& query, bool any);
  // The receiver is being sent less than there is.
  void set_holding_back(bool holding_back);

  void on_receiver_gone();
  void on_memory_empty();
  bool can_rest() const { return !full() && !evicting_; }

  // The first arriving message has no room.
  bool blocked() const { return blockage_ != Blockage::none; }
  // Those behind it cannot even be relayed.
  bool blocks_all() const { return blockage_ == Blockage::no_room && !can_only_relay(); }
  // What waits in the memory for large messages, if others can pass it. That must not stop their sender.
  std::size_t bytes_being_passed() const;
  // A large packet that would only wait here is better left with its sender, once that memory is short.
  // `size` is 0 if none is coming.
  void expect_large(std::size_t size, codec::QoS qos);
  bool leaves_unread() const { return leaves_unread_; }
  // A large message has waited here for a while, and others are waiting for its memory.
  bool hoards_memory() const;
  bool full() const { return blocked() || withholding_ || leaves_unread_; }
  bool disk_is_short() const { return blockage_ == Blockage::too_large_for_disk; }

 private:
  enum class Room : std::uint8_t { yes, soon, no };
  enum class Blockage : std::uint8_t { none, no_room, too_large_for_disk };

  Duration patience() const;
  void release_sender(Entry& entry);
  bool may_be_taken_over(const Entry& entry) const;
  bool must_store(const Entry& entry) const;
  void enqueue(Position entry);
  void admit_stored(Position entry, bool relay);
  bool is_passable() const;
  bool can_only_relay() const;
  void relay(Position entry);
  void let_others_pass();
  bool let_pass(Position entry, bool behind_command);
  bool pass_large(Position entry);
  bool disk_says(std::uint64_t size, Quota::DiskRoom room) const;
  const char* why_no_room(const Entry& entry) const;
  bool ask_to_replace(Entry& entry);
  void ask_for_later_values();
  Room make_room(Entry& entry);
  Room make_room_in_quota(Entry& entry);
  bool disk_takes_copy(const Entry& entry) const;
  bool may_stay_in_memory(const Entry& entry, std::size_t max_owned_bytes) const;
  bool evict_from_memory(bool commands);
  Room store_ahead_of(const Entry& entry);
  Room store_earlier();
  bool store_earlier_commands();
  void store_relayed(Entry& entry);

  MessageQueue& queue_;
  Instant next_slow_ = never;
  Blockage blockage_ = Blockage::none;
  bool leaves_unread_ = false;
  bool withholding_ = false;  // a message that the receiver is slow to acknowledge has no room
  bool relaying_ = false;     // an admitted QoS 1 message may be unstored
  bool holding_back_ = false;
  bool evicting_ = false;  // the store has been asked for the oldest
};

}  // namespace freshgate::core
