// A binary heap of deadlines in which each owner knows its slot, and so can be moved or removed at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace freshgate::util {

// The public base of whatever has a deadline. It must be removed from its heap before it is destroyed.
class TimerHook {
 public:
  TimerHook(const TimerHook&) = delete;
  TimerHook& operator=(const TimerHook&) = delete;

  bool is_scheduled() const { return slot_ != no_slot; }

 protected:
  TimerHook() = default;
  ~TimerHook() = default;

 private:
  template <typename Owner, typename Deadline>
  friend class TimerHeap;
  static constexpr std::uint32_t no_slot = UINT32_MAX;

  std::uint32_t slot_ = no_slot;
};

// The order of equal deadlines follows from the calls made and from nothing else, so a run can be replayed.
template <typename Owner, typename Deadline>
class TimerHeap {
 public:
  struct Entry {
    Deadline deadline;
    Owner* owner;
  };

  bool empty() const { return entries_.empty(); }
  // Not for an empty heap.
  const Entry& earliest() const { return entries_.front(); }

  void schedule(Owner& owner, Deadline deadline) {
    if (owner.is_scheduled()) return settle(slot_of(owner), {deadline, &owner});
    entries_.push_back({deadline, &owner});
    settle(entries_.size() - 1, entries_.back());
  }

  // Only ever moves a deadline earlier.
  void schedule_no_later_than(Owner& owner, Deadline deadline) {
    if (!owner.is_scheduled() || deadline < entries_[slot_of(owner)].deadline) schedule(owner, deadline);
  }

  // Harmless for one that is not scheduled.
  void remove(TimerHook& hook) {
    if (!hook.is_scheduled()) return;
    const std::size_t slot = std::exchange(hook.slot_, TimerHook::no_slot);
    const Entry last = entries_.back();
    entries_.pop_back();
    if (slot < entries_.size()) settle(slot, last);
  }

 private:
  static std::uint32_t& slot_of(TimerHook& hook) { return hook.slot_; }

  // Puts `entry` where it belongs, starting from the hole at `slot`.
  void settle(std::size_t slot, Entry entry) {
    while (slot > 0 && entry.deadline < entries_[(slot - 1) / 2].deadline) {
      place(slot, entries_[(slot - 1) / 2]);
      slot = (slot - 1) / 2;
    }
    for (std::size_t child = 2 * slot + 1; child < entries_.size(); child = 2 * slot + 1) {
      if (child + 1 < entries_.size() && entries_[child + 1].deadline < entries_[child].deadline) ++child;
      if (!(entries_[child].deadline < entry.deadline)) break;
      place(slot, entries_[child]);
      slot = child;
    }
    place(slot, entry);
  }

  void place(std::size_t slot, const Entry& entry) {
    entries_[slot] = entry;
    slot_of(*entry.owner) = static_cast<std::uint32_t>(slot);
  }

  std::vector<Entry> entries_;
};

}  // namespace freshgate::util
