// Waits for devices to answer their commands, and decides what each answer, or its absence, means.
#pragma once

#include <cstdint>
#include <set>
#include <string_view>

#include "core/flow/entry.hpp"
#include "core/journal/awaited_replies.hpp"
#include "core/journal/repeat_marks.hpp"
#include "core/model/story_items.hpp"
#include "core/runtime/scheduler.hpp"
#include "policy/reply.hpp"

namespace freshgate::core {

class Replies {
 public:
  class Listener {
   public:
    // `step.answer` has the whole payload.
    virtual void on_reply_step(const AwaitedReply& command, Step step) = 0;

   protected:
    ~Listener() = default;
  };

  Replies(const Clock& clock, const Settings& settings, RepeatMarks& marks, Listener& listener,
          Snapshot& snapshot);

  const AwaitedReplies& awaited() const { return awaited_; }

  // A command's way. The wait begins once the device has it, as far as that can be known.
  // For a command without an `id`: the one that its answer will name, if any.
  std::string stand_in_id(const Entry& command) const;

  void on_written(const Entry& command, std::string_view client_id);
  void on_received(const Entry& command, std::string_view client_id);
  void on_unconfirmed(const Entry& command);
  void on_refused(const Entry& command);
  // Many devices run a command, and answer it, before they acknowledge it.
  bool answered_early(const Entry& command) const { return answered_early_.contains(command.number); }
  bool forget_early_answer(const Entry& command) { return answered_early_.erase(command.number) > 0; }

  // Anything that the device publishes. Returns whether it answers a command.
  bool on_publish(const Entry& publish, std::string_view client_id);
  void give_up_on_overdue(Alarm& alarm);

  void take_all(JournalWrite& write) { awaited_.take_all(write, clock_.now()); }
  void take_changes(JournalWrite& write) { awaited_.take_changes(write); }
  void write_to(JournalMeta& meta) const;

 private:
  void take(const AwaitedReply& command, policy::ReplyKey key, policy::ReplyStatus status,
            const Entry& publish);
  void give_up(const AwaitedReply& command, std::string_view why);
  void keep_bounds(SessionId session);

  const Clock& clock_;
  const Settings& settings_;
  RepeatMarks& marks_;
  Listener& listener_;
  AwaitedReplies awaited_;
  std::set<Sequence> answered_early_;
  Instant started_;
};

}  // namespace freshgate::core
