// The books of a flow's search for messages that go ahead of others that are only on disk.
//
// A search brings in each message that overtakes, and before it all earlier ones on its topic. That reads
// through the flow, so it starts as late as it can: after the last message that was found on that topic.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "core/runtime/write_batch.hpp"

namespace freshgate::core {

class Overtaking {
 public:
  struct Span {
    Sequence after = 0;
    Sequence before = 0;
  };

  // All messages have gone to disk, or have been found there.
  void on_unloaded();
  void on_stored(std::string_view topic);
  void on_rules_changed();
  void on_disk_empty();

  // Nothing may be written yet: a packet id may be in use by a message that went ahead and is now on disk.
  bool resuming() const { return resuming_; }
  bool needs_written() const { return needs_written_; }
  bool asking() const { return question_ != Question::none; }
  bool can_rest() const { return !asking() && loaded_.empty(); }
  bool wants_to_ask() const { return !asking() && (search_ || next_after_); }
  // Whatever is stored from now on lies at or beyond `end`.
  Span ask(Sequence end);
  // Returns whether the answer still holds.
  bool on_answer();
  void on_searched(Sequence until);
  void on_search_ended();

  // Messages beyond the cursor that have been in memory. An answer can name one until its erasure is
  // committed.
  void note_loaded(Sequence sequence);
  void note_topic_clear(std::string_view topic, Sequence until);
  void note_erased(Sequence sequence, Ticket ticket);
  bool has_loaded(Sequence sequence) const;
  void forget_settled(Sequence cursor, const WriteBatch& writes);

 private:
  enum class Question : std::uint8_t { none, asked, outdated };
  struct Loaded {
    Sequence sequence;
    Ticket erased = UINT64_MAX;
  };

  std::vector<Loaded> loaded_;                             // sorted
  std::vector<std::pair<std::uint64_t, Sequence>> clear_;  // no earlier message on that topic is only on disk
  std::optional<Span> search_;
  std::optional<Sequence> next_after_;
  Question question_ = Question::none;
  bool resuming_ = false;
  bool needs_written_ = false;
};

}  // namespace freshgate::core
