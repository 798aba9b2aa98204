// What the journal keeps on disk beside its stories. Enum numbers are stored: only append.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "core/model/message.hpp"

namespace freshgate::core {

// What a receipt says of a command that has left its flow.
struct ReceiptSubject {
  std::string topic;
  std::string properties;  // only its Response Topic and Correlation Data
  std::string id;
  Instant arrived;
  Duration age_on_arrival{0};
  bool age_is_bound = false;
  bool operator==(const ReceiptSubject&) const = default;
};

enum class ReplyState : std::uint8_t {
  in_flight,    // written, and not acknowledged yet
  awaited,      // until `due`
  interrupted,  // in flight when the last process ended, so the command may or may not still be here
  overdue,      // a late answer counts until `due`
  settled,      // only as a change: the record is to go
};

// A command that its device has been sent, and may answer.
struct AwaitedReply {
  SessionId session = 0;
  Sequence number = 0;
  ReplyState state = ReplyState::in_flight;
  std::string rule;
  Duration within{0};
  std::optional<std::uint64_t> response;  // this and `parts` as in policy::Awaited
  std::vector<std::uint64_t> parts;
  bool by_order = false;  // no id or Correlation Data ties an answer to it
  Instant written_at;
  Instant due = never;
  std::optional<ReceiptSubject> subject;  // if its rule has `notify`
  bool operator==(const AwaitedReply&) const = default;
};

struct ReplyChange {
  Sequence number = 0;
  ReplyState state = ReplyState::settled;
  bool operator==(const ReplyChange&) const = default;
};

// A time in which the journal may have missed something.
struct JournalGap {
  enum class Cause : std::uint8_t { crash, overload };
  Cause cause = Cause::crash;
  UnixTime from;
  UnixTime until;
  bool operator==(const JournalGap&) const = default;
};

// The journal is written once a second, but this goes into every commit, on a page that is written anyway.
// So what is on disk never contradicts the rest of that commit.
struct JournalMeta {
  static constexpr Sequence all_known = std::numeric_limits<Sequence>::max();

  bool running = false;     // so the next start knows that there was a crash
  UnixTime complete_until;  // nothing before this was still unwritten
  std::uint64_t last_change = 0;
  Sequence unsure_from = 0;  // stored commands from this number on may have no story yet
  std::string sequels;       // unwritten items of stories that are on disk
  std::vector<ReplyChange> reply_changes;
  std::vector<Sequence> answered_early;  // before they were acknowledged
  std::vector<std::uint64_t> marks;      // the latest of RepeatMarks
  bool operator==(const JournalMeta&) const = default;
};

struct ReplyWrite {
  std::vector<Sequence> settled;
  std::vector<AwaitedReply> awaited;  // insert or replace

  bool empty() const { return settled.empty() && awaited.empty(); }
};

// The journal's part of a batch.
struct JournalWrite {
  std::string items;  // see story_items.hpp
  std::vector<JournalGap> gaps;
  ReplyWrite replies;

  bool empty() const { return items.empty() && gaps.empty() && replies.empty(); }
};

// What a search must add to the journal on disk.
struct UnwrittenStories {
  std::string items;
  std::vector<JournalGap> gaps;
  std::uint64_t last_change = 0;
};

}  // namespace freshgate::core
