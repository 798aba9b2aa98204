// The commands that devices may still answer, found by what an answer would say and by when it is due.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory_resource>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "core/model/batch.hpp"

namespace freshgate::core {

class AwaitedReplies {
 public:
  // A command counts once, and again for each half kilobyte that is kept of it.
  static constexpr std::size_t max_for_a_device = 4096;
  static constexpr std::size_t max_in_all = 16384;
  static constexpr std::size_t max_late = 2048;

  // A device needs time to come back after a restart, so each wait begins again.
  AwaitedReplies(std::vector<AwaitedReply> stored, const std::vector<ReplyChange>& changes, Instant now);

  bool empty() const { return waits_.empty(); }
  std::size_t size() const { return waits_.size() - late_; }
  bool any_for(SessionId session) const { return loads_.contains(session); }
  // Of those that are awaited; long ago if none is.
  Instant last_due(SessionId session) const;
  const AwaitedReply* find(SessionId session, Sequence number) const;
  const AwaitedReply* oldest_of(SessionId session) const;
  // The oldest that awaits this key and passes the test. One that is late comes after all the others.
  const AwaitedReply* answered_by(SessionId session, std::uint64_t key, Instant now,
                                  const std::function<bool(const AwaitedReply&)>& test) const;
  const AwaitedReply* next_due() const;
  // One that must go to keep the bounds, after this session has added to them.
  const AwaitedReply* excess(SessionId session) const;

  // Late ones with one of its keys go: an answer to it must not be taken for theirs.
  void add(AwaitedReply reply);
  void set_state(const AwaitedReply& reply, ReplyState state, Instant now);
  // The device is at work.
  void extend(const AwaitedReply& reply, Instant now);
  void remove_part(const AwaitedReply& reply, std::uint64_t key);
  void erase(const AwaitedReply& reply);

  // The disk. Most commands are answered before they get there.
  bool has_unwritten() const { return !unwritten_.empty() || !changes_.empty(); }
  const std::vector<ReplyChange>& changes() const { return changes_; }
  void take_all(JournalWrite& write, Instant now);
  // For a full disk: no new records.
  void take_changes(JournalWrite& write);

  void check_invariants() const;

 private:
  using Place = std::pair<SessionId, Sequence>;
  struct Wait {
    AwaitedReply reply;
    std::size_t load = 0;
    bool on_disk = false;
  };

  Wait& wait_of(const AwaitedReply& reply) { return waits_.at({reply.session, reply.number}); }
  const AwaitedReply* first_by_due(bool late) const;
  Wait& insert(AwaitedReply reply);
  void index(const AwaitedReply& reply);
  void unindex(const AwaitedReply& reply);

  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::map<Place, Wait> waits_{&nodes_};
  std::pmr::set<std::tuple<SessionId, std::uint64_t, bool, Sequence>> by_key_{&nodes_};  // the flag: late
  std::pmr::set<std::tuple<bool, Instant, Place>> by_due_{&nodes_};
  std::pmr::map<SessionId, std::size_t> loads_{&nodes_};
  std::pmr::set<Place> unwritten_{&nodes_};
  std::vector<ReplyChange> changes_;  // to records that are on disk
  std::size_t load_ = 0;
  std::size_t late_ = 0;
};

inline bool is_late(const AwaitedReply& reply) {
  return reply.state >= ReplyState::interrupted;
}

}  // namespace freshgate::core
