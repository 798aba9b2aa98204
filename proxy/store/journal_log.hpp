// Late steps and changes to awaited replies are scattered, so each would write a page of its own. They are
// appended to this log instead, and folded into their tables when many have gathered.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/journal_records.hpp"
#include "proxy/store/story_table.hpp"

namespace freshgate::store {

// Everything happens inside the caller's transaction.
class JournalLog {
 public:
  JournalLog(Connection& connection, StoryTable& stories) : connection_(connection), stories_(stories) {}

  // A long log is folded a little with each call, and faster than it grows.
  void append(std::string_view items, const core::ReplyWrite& changes);
  // For a journal that has been switched off.
  void forget_items();
  // Folding begins again, which does no harm.
  void on_rollback() { forget_fold(); }

 private:
  void begin_fold();
  void end_fold();
  void forget_fold();

  Connection& connection_;
  StoryTable& stories_;
  std::int64_t folding_up_to_ = 0;  // the last row, or 0
  std::string folding_;
  std::vector<core::StoryItem> sorted_;  // these view `folding_`
  std::span<const core::StoryItem> unfolded_;
};

// Some of them may be in their chunks too.
std::string read_logged_items(Connection& connection);
std::vector<core::AwaitedReply> read_awaited(Connection& connection);

}  // namespace freshgate::store
