// The conversation with the store: a snapshot at the start, then one batch at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/records.hpp"

namespace freshgate::core {

struct Usage {
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;  // the sum of Message::size()
};

struct FlowUsage {
  SessionId session = 0;
  Direction direction = Direction::to_device;
  Usage usage;
};

enum class DiskState : std::uint8_t {
  has_room,
  full,   // no new message may be stored, but commits go through
  stuck,  // a commit has failed, and is being tried again
};

// Everything but the messages themselves.
struct Snapshot {
  Meta meta;
  std::vector<SessionRecord> sessions;
  std::vector<FlowUsage> flows;
  std::vector<Exchange> exchanges;
  std::vector<SeenId> ids;  // by `until`
  std::vector<StateValue> state_values;
  std::vector<AwaitedReply> awaited;
  Instant next_due = never;
  // Unless the machine has gone down since, the last process ended before it learnt of its last commit.
  bool last_commit_unheard = false;
  // The same: the last process could not write when it ended, and so may have let a login go unwritten.
  bool was_stuck = false;
};

struct ProgressChange {
  MessageKey key;
  Progress progress;
};

struct ExchangeChange {
  Exchange exchange;  // keyed by session, direction and packet id
  bool open = false;
};

// The store decides nothing: it returns copies, and a later batch erases what the gateway drops.
struct Query {
  enum class Kind : std::uint8_t {
    page,      // of key's flow, after key.sequence, in order
    oldest,    // the same, but only fresh messages, and commands only with `commands`
    replaced,  // of key's flow, before key.sequence: fresh and replaceable, on `topic`
    due,       // of any flow, with progress.due at or before `due`, earliest first
    scan,      // of any flow, after `key`, in key order
    ahead,  // of key's flow, after key.sequence, in order: marked ahead, or earlier on the topic of one that
            // is, as far as that lies before `before`
    written,   // of key's flow, after key.sequence, in order: not fresh, or before one that went in its turn;
               // none unless one is marked ahead
    numbered,  // of any flow: the command whose number is key.sequence
    none,      // for a batch whose result is all that is wanted
  };
  Kind kind = Kind::page;
  MessageKey key;
  std::string topic;
  Instant due;
  bool commands = false;
  Sequence before = 0;
  // An answer ends with the message that reaches either bound, so it always has room for one.
  std::size_t max_messages = 0;
  std::uint64_t max_bytes = 0;
};

struct Answer {
  Query query;
  std::vector<Message> messages;
  bool deferred = false;  // of page, oldest and ahead: the batch has read enough, so ask again
};

// One transaction. Its members are applied in this order, and the queries see all of its writes.
struct Batch {
  std::vector<SessionRecord> sessions;  // insert or replace
  std::vector<Message> messages;
  std::vector<MessageKey> unsent;  // fresh again, and without a packet id
  std::vector<ProgressChange> progress;
  std::vector<MessageKey> erased;
  std::vector<ExchangeChange> exchanges;
  std::vector<SeenId> ids;               // insert or replace; an `until` of long_ago erases
  std::vector<StateValue> state_values;  // keyed by upstream and topic; an empty payload erases
  std::vector<Drop> drops;
  JournalWrite journal;
  std::vector<SessionId> ended;  // erased with their exchanges and ids
  std::optional<Meta> meta;      // present exactly when the batch writes; ids past its `written_at` may go
  std::vector<Query> queries;
};

// Handed back only once the batch is safely on disk.
struct BatchResult {
  std::vector<Answer> answers;  // one for each query, in order
  Instant next_due = never;     // the earliest progress.due of any stored message
  std::uint64_t disk_room = UINT64_MAX;
};

}  // namespace freshgate::core
