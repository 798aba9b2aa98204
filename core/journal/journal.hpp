// Joins what all devices' narrators share, and decides when it is written: once a second, never when idle.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "core/journal/journal_counts.hpp"
#include "core/journal/replies.hpp"
#include "core/journal/story_buffer.hpp"
#include "policy/notice.hpp"

namespace freshgate::core {

class Journal final : public Actor, private Replies::Listener {
 public:
  // Has that session publish the notices, if it still exists. The message's client id is for it to fill in.
  using Announce = std::function<void(SessionId, const policy::Occasion&)>;
  // The client ids that a site would have routed a device's message to; an empty one for the broker.
  using Audience = std::function<std::vector<std::string_view>(const Message&)>;

  Journal(const Clock& clock, Scheduler& scheduler, WriteBatch& writes, const Quota& quota,
          const Settings& settings, Snapshot& snapshot, Announce announce, Audience audience);

  const Clock& clock() const { return clock_; }
  WriteBatch& writes() const { return writes_; }
  StoryBuffer& stories() { return stories_; }
  const StoryBuffer& stories() const { return stories_; }
  Replies& replies() { return replies_; }
  RepeatMarks& marks() { return marks_; }
  JournalCounts& counts() { return counts_; }
  JournalCounts totals() const;
  void announce(SessionId session, const policy::Occasion& occasion) const { announce_(session, occasion); }
  std::vector<std::string_view> audience_of(const Message& message) const { return audience_(message); }
  bool began_earlier(Sequence number) const { return number < first_number_; }

  // After any change to the above.
  void on_changed();
  // What has waited for that is overdue.
  void on_disk_has_room();
  // For every batch that writes.
  JournalMeta fill(JournalWrite& write);
  void stop();

  void step(Alarm& alarm) override;
  void check_invariants() const { replies_.awaited().check_invariants(); }

 private:
  void on_reply_step(const AwaitedReply& command, Step step) override;
  bool has_unwritten() const { return !stories_.empty() || replies_.awaited().has_unwritten(); }
  bool may_grow() const { return !quota_.disk_full() || stopping_; }

  const Clock& clock_;
  Scheduler& scheduler_;
  WriteBatch& writes_;
  const Quota& quota_;
  const Settings& settings_;
  Announce announce_;
  Audience audience_;
  StoryBuffer stories_;
  RepeatMarks marks_;
  Replies replies_;
  JournalCounts counts_;
  Sequence first_number_;
  Instant write_at_ = never;
  Instant wakes_at_ = never;
  bool marked_running_;  // on disk
  bool stopping_ = false;
};

}  // namespace freshgate::core
