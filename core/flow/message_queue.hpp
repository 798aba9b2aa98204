// Holds one flow's messages in order, from their arrival until finish(), which is the only way out.
//
//   arriving -> (only on disk) -> queued -> awaiting_commit -> in flight
//
// Stored messages up to the cursor are in memory too. So are those beyond it that go ahead. The rest are
// only on disk, and are only counted.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/flow/command_ids.hpp"
#include "core/flow/extra_wills.hpp"
#include "core/flow/flow_traits.hpp"
#include "core/flow/inbound_acks.hpp"
#include "core/flow/inflight.hpp"
#include "core/flow/outcome_sink.hpp"
#include "core/flow/overtaking.hpp"

namespace freshgate::core {

struct Copy;

class MessageQueue {
 public:
  // A router's senders wait no longer than this for one receiver.
  static constexpr Duration router_patience = std::chrono::milliseconds(250);
  // The most that is loaded from disk ahead of the receiver.
  static constexpr std::size_t max_loaded_bytes = 512U << 10U;
  // What the messages that are only on disk may include, for a full queue that looks for one to drop.
  enum class Evictable : std::uint8_t { events, only_commands, nothing };

  MessageQueue(FlowServices& services, const FlowTraits& traits, SessionHandle& session, CommandIds& ids,
               OutcomeSink& sink, const FlowRecord& record);
  void write_to(FlowRecord& record) const;

  FlowServices& services() const { return services_; }
  const FlowTraits& traits() const { return traits_; }
  SessionHandle& session() const { return session_; }
  CommandIds& ids() const { return ids_; }
  InboundAcks& acks() { return acks_; }
  const InboundAcks& acks() const { return acks_; }
  Inflight& inflight() { return inflight_; }
  const Inflight& inflight() const { return inflight_; }
  Overtaking& overtaking() { return overtaking_; }
  bool has_receiver() const { return inflight_.receiver() != nullptr || traits_.is_inlet(); }
  // A new message would not be acknowledged within a router's patience, or too many have not been.
  bool receiver_lags() const {
    return only_on_disk_ > 0 || owned_bytes_ >= max_loaded_bytes ||
           (!queued_.empty() && queued_.back().owned()) ||
           (!in_flight_.empty() && now() - in_flight_.front().written_at >= router_patience);
  }
  Instant now() const { return services_.clock.now(); }

  // In.
  Position add(const codec::Publish& publish);
  Position add(Message message);
  Position add(const Message& original, const Copy& copy);
  // One that is leaving another flow. It goes straight to the disk, in the commit that erases it there.
  void take_over(Message message);
  // A message that is only on disk comes into memory, as `phase`.
  Position load(Message& message, Phase phase);

  // Through. Only move() and its relatives change a list.
  Entries& arriving() { return arriving_; }
  Entries& queued() { return queued_; }
  Entries& awaiting_commit() { return awaiting_commit_; }
  const Entries& awaiting_commit() const { return awaiting_commit_; }
  Entries& in_flight() { return in_flight_; }
  // These are past every rule, so each() leaves them out.
  Entries& in_socket() { return in_socket_; }
  // To the end of that phase's list, unless it is in that list already.
  void move(Position entry, Phase phase);
  // A queued message passes those that wait, and takes the earlier ones on its topic with it.
  void put_ahead(Position entry);
  // Everything that has been prepared or written goes back to the head of the queued ones.
  void rewind();
  // These wait for room like new arrivals, and ahead of them.
  void readmit(const std::vector<Position>& entries);
  // Arriving messages must be numbered after everything that is stored.
  void renumber_arriving();
  // Oldest first. `visit(position)` may finish that entry, but no other.
  template <class Visit>
  void each(Visit visit) {
    for (Entries* list : {&in_flight_, &awaiting_commit_, &queued_, &arriving_}) {
      for (auto entry = list->begin(); entry != list->end();) visit(entry++);
    }
  }
  // The oldest admitted entry for which `test(entry)` holds.
  template <class Test>
  Entry* find_admitted(Test test) {
    for (Entries* list : {&in_flight_, &awaiting_commit_, &queued_}) {
      if (const auto found = std::ranges::find_if(*list, test); found != list->end()) return &*found;
    }
    return nullptr;
  }

  void report(Entry& entry, Milestone milestone) {
    // An inlet's copies have the stories, but what passes it may be an answer.
    if (!traits_.is_inlet() || milestone == Milestone::judged || milestone == Milestone::routed)
      sink_.on_milestone(entry, milestone);
  }
  Ticket before_writing(const Entry& entry) { return sink_.before_writing(entry); }

  // Custody.
  bool has_room(const Entry& entry) const;
  // Whether it would, once everything that it may evict is gone.
  bool could_have_room(const Entry& entry) const;
  // It has dropped a message for lack of room, and would have none for another like it.
  bool overflows() const;
  // Unless it `stays_in_memory`, the caller goes on to unload() it.
  void store(Entry& entry, bool stays_in_memory = true);
  // From now on it counts against the quotas, whether or not they have room.
  void end_overdraft(Entry& entry);
  // For a stored message: its sender is acknowledged after the commit.
  void own(Entry& entry);
  void save_progress(Entry& entry);
  void save_due(Entry& entry);
  // It leaves memory, and stays in the flow.
  void unload(Position entry);

  // Out. Each returns the commit that holds the record of a drop.
  Ticket finish(Position entry, Outcome outcome);
  Ticket drop(Position entry, DropReason reason, std::string detail) {
    return finish(entry, {Outcome::Kind::dropped, reason, std::move(detail)});
  }
  // From an inlet. The outcomes are those of its copies.
  void pass_on(Position entry);
  // Until this commit, a crash would bring a dropped message back.
  Ticket last_drop() const { return last_drop_; }
  // Records once that it would have been dropped.
  void observe(Entry& entry, DropReason reason, std::string detail);

  // When it must leave, if it still is here.
  Instant due(const Entry& entry) const;
  Instant next_due() const { return next_due_; }
  void look_again_by(Instant moment) { next_due_ = std::min(next_due_, moment); }
  void clear_next_due() { next_due_ = never; }

  // The disk.
  void restore(const Usage& usage);
  const Usage& usage() const { return usage_; }
  // What counts against the quotas.
  Usage charged() const { return {usage_.messages - overdrawn_.messages, usage_.bytes - overdrawn_.bytes}; }
  std::uint64_t only_on_disk() const { return only_on_disk_; }
  bool is_only_on_disk(Sequence sequence) const {
    return only_on_disk_ > 0 && sequence > cursor_ && !overtaking_.has_loaded(sequence);
  }
  // For messages that were counted, but are not in the database.
  void write_off_missing();
  Sequence cursor() const { return cursor_; }
  void set_cursor(Sequence cursor) { cursor_ = cursor; }
  bool all_committed() const { return services_.writes.committed(last_put_); }
  Evictable evictable() const { return evictable_; }
  void set_evictable(Evictable evictable) { evictable_ = evictable; }
  // The latest. Messages that an earlier one has made void keep its reason, which decides their fate.
  Void voided() const { return voids_.empty() ? Void{} : voids_.back(); }
  std::optional<DropReason> why_void(Sequence sequence) const;
  void add_void(Void voided);
  void end_voids();

  bool memory_is_empty() const {
    return arriving_.empty() && queued_.empty() && awaiting_commit_.empty() && in_flight_.empty() &&
           in_socket_.empty();
  }
  bool empty() const { return only_on_disk_ == 0 && memory_is_empty(); }
  bool can_rest() const;
  bool any_arriving() const { return !arriving_.empty(); }
  bool any_in_flight() const { return !in_flight_.empty(); }
  bool any_release_due() const { return releases_due_ > 0; }
  bool has_unwritten_before(Sequence sequence) const;
  // Of the enforced ones in memory that have not been prepared.
  Instant first_command_deadline() const;
  std::size_t unstored() const;
  std::size_t relayed_bytes() const { return relayed_bytes_; }
  std::size_t owned_bytes() const { return owned_bytes_; }
  // What it counts against the memory of all flows.
  std::size_t unshared_bytes() const;
  bool holds_large_payload() const { return large_payloads_ > 0; }
  // Changes whenever a message leaves memory, which may have made room for another.
  std::uint32_t departures() const { return departures_; }

  void check_invariants() const;

 private:
  Entries& list_of(Phase phase);
  Position new_entry(Phase phase);
  void count_in(Entry& entry);
  bool is_behind_the_open_batch(const Entry& entry) const;
  void charge(const Entry& entry);
  void discharge(const Entry& entry);
  Quota::Claim claim_of(const Entry& entry) const;
  bool is_will_among_others(const Entry& entry) const;
  void note_extra_will(const Entry& entry);
  void erase_row(Position entry, bool dropped);
  void remove(Position entry, bool dropped);
  void release_memory(Position entry);
  void give_back(Entry& entry);
  void answer_drop(const Entry& entry, DropReason reason, Ticket ticket);

  FlowServices& services_;
  const FlowTraits& traits_;
  SessionHandle& session_;
  CommandIds& ids_;
  OutcomeSink& sink_;
  InboundAcks acks_;
  Inflight inflight_;
  Overtaking overtaking_;
  Entries arriving_;
  Entries queued_;
  Entries awaiting_commit_;
  Entries in_flight_;
  Entries in_socket_;
  Usage usage_;
  Usage overdrawn_;                          // of that
  std::vector<Void> voids_;                  // in order
  std::unique_ptr<ExtraWills> extra_wills_;  // since the flow last had room
  std::uint64_t only_on_disk_ = 0;
  Sequence cursor_ = 0;
  Ticket last_put_ = 0;
  Ticket last_drop_ = 0;
  std::uint64_t command_bytes_ = 0;  // stored; those from before a restart are not known
  Instant next_due_ = never;
  std::size_t relayed_bytes_ = 0;
  std::size_t owned_bytes_ = 0;  // in memory
  std::uint32_t departures_ = 0;
  std::uint32_t lacked_bytes_ = 0;  // the size of the last message that had no room
  std::uint16_t releases_due_ = 0;
  std::uint16_t large_payloads_ = 0;
  Evictable evictable_ = Evictable::events;
};

}  // namespace freshgate::core
