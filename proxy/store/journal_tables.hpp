// Writes the journal: its stories, its gaps, and what awaits a reply.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/model/journal_records.hpp"
#include "core/model/story_items.hpp"
#include "proxy/store/sqlite.hpp"

namespace freshgate::store {

class JournalTables {
 public:
  explicit JournalTables(Connection& connection) : connection_(connection) {}

  void set_limit(std::uint64_t stories) { limit_ = stories; }
  // Inside the caller's transaction.
  void write(const core::JournalWrite& write);
  void on_rollback() { stories_.reset(); }

 private:
  // Each returns by how many the stories have grown.
  std::int64_t add_items(std::string_view bytes);
  std::int64_t merge_into_chunk(std::span<const core::StoryItem>& items);
  void trim(std::uint64_t added);

  Connection& connection_;
  std::uint64_t limit_ = std::numeric_limits<std::int64_t>::max() / 2;
  std::optional<std::uint64_t> stories_;  // counted when first needed
};

std::vector<core::AwaitedReply> read_awaited(Connection& connection);
std::vector<core::JournalGap> read_gaps(Connection& connection);  // oldest first

}  // namespace freshgate::store
