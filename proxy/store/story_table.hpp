// The chunks of stories: adds items to them, and keeps them within the journal's limit.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "proxy/store/story_chunk.hpp"

namespace freshgate::store {

// Everything happens inside the caller's transaction.
class StoryTable {
 public:
  explicit StoryTable(Connection& connection) : connection_(connection) {}

  std::uint64_t limit() const { return limit_; }
  void set_limit(std::uint64_t stories) { limit_ = stories; }

  // Items from this number on cost little to add: no chunk that is full has to be written again.
  core::Sequence open_from();
  // Sorted ones. An item that is there already is left out.
  void add(std::span<const core::StoryItem> items);
  // Only those that belong in one chunk with the first, which it takes off `items`.
  void add_some(std::span<const core::StoryItem>& items);
  // After `added` more stories. Returns whether there were too many.
  bool trim(std::uint64_t added);
  void on_rollback() { shares_.reset(); }

 private:
  using Counts = std::unordered_map<std::uint32_t, std::uint32_t>;  // by an owner's tag
  struct Shares {
    void add(std::string_view owners);
    void remove(std::string_view owners);

    Counts counts;
    std::uint64_t total = 0;
  };

  Shares& shares();
  bool remove_floods(std::uint64_t keep);
  void remove_oldest(std::uint64_t keep);
  void erase(core::Sequence from, core::Sequence to);

  Connection& connection_;
  std::uint64_t limit_ = std::numeric_limits<std::int64_t>::max() / 2;
  std::optional<Shares> shares_;  // counted when first needed
};

}  // namespace freshgate::store
