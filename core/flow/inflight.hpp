// A flow's account with its receiver: which packet ids are in use, and how much of its window.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/flow/entry.hpp"
#include "core/link/connection.hpp"

namespace freshgate::core {

// Ids above this are for SUBSCRIBE and UNSUBSCRIBE, which so cannot collide with one that is on disk.
inline constexpr codec::PacketId max_publish_id = 0xEFFF;

class Inflight {
 public:
  explicit Inflight(const FlowRecord& record) : withheld_(record.withheld), forgotten_(record.forgotten) {}
  void write_to(FlowRecord& record) const {
    record.withheld = withheld_;
    record.forgotten = forgotten_;
  }

  Connection* receiver() const { return receiver_; }
  Instant attached_at() const { return attached_at_; }
  void attach(Connection& receiver, Instant now);
  void detach();
  bool can_rest() const { return abandoned_.empty() && withheld_.empty() && !forgotten_ && !overflowed_; }
  codec::PacketId last_id() const { return last_id_; }
  void resume(Connection* receiver, Instant attached_at, codec::PacketId last_id);

  bool has_slot(codec::QoS qos) const { return slots_used_ + abandoned_.size() < receiver_->window(qos); }
  std::size_t slots_used() const { return slots_used_; }
  void take_slot(Entry& entry);
  void free_slot(Entry& entry);
  // Abandoned exchanges have used up the window for the `next` message, and only a new connection restores
  // it.
  bool out_of_slots(codec::QoS next) const;

  // Ids are handed out in turn, so `list_used(ids)` is called only when the known free run is used up.
  template <class ListUsed>
  codec::PacketId draw_id(ListUsed list_used) {
    if (free_ids_ == 0) find_free_run(list_used());
    --free_ids_;
    return last_id_ = id_after(last_id_);
  }
  void forget_free_run() { free_ids_ = 0; }

  // For a message that leaves although its receiver may have it. Returns whether the record has changed.
  bool abandon(const Entry& entry);
  void release_abandoned(codec::PacketId id) { std::erase(abandoned_, id); }
  // QoS 2 exchanges whose PUBREL will never be sent. Their ids stay out of use.
  bool has_withheld() const { return !withheld_.empty(); }
  bool is_withheld(codec::PacketId id) const { return std::ranges::count(withheld_, id) > 0; }
  bool release_withheld(codec::PacketId id) { return std::erase(withheld_, id) != 0; }
  void clear_withheld() { withheld_ = {}; }
  // True once after there were too many to remember. Only a new session makes the receiver discard them.
  bool poll_overflow() { return std::exchange(overflowed_, false); }

  // The receiver knows nothing of the exchanges that are only on disk.
  bool forgotten() const { return forgotten_; }
  // Returns whether the record has changed.
  bool set_forgotten(bool forgotten) { return std::exchange(forgotten_, forgotten) != forgotten; }

  void check_invariants() const;

 private:
  static codec::PacketId id_after(unsigned id) {
    return static_cast<codec::PacketId>(id % max_publish_id + 1);
  }
  void skip_past(codec::PacketId id);
  void find_free_run(std::vector<codec::PacketId> used);

  Connection* receiver_ = nullptr;
  Instant attached_at_;
  std::vector<codec::PacketId> abandoned_;  // dropped in flight; they still fill the receiver's window
  std::vector<codec::PacketId> withheld_;
  std::uint16_t slots_used_ = 0;
  codec::PacketId last_id_ = 0;
  std::uint16_t free_ids_ = 0;  // known to be free after the last one
  bool forgotten_;
  bool overflowed_ = false;
};

}  // namespace freshgate::core
