// Stored messages, and the running totals of each lane.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "core/model/batch.hpp"
#include "proxy/store/listings.hpp"
#include "proxy/store/sqlite.hpp"

// What message_in() expects of a row. It is a macro because statements are literals.
#define FRESHGATE_SELECT_MESSAGE                                                                      \
  "SELECT id, session, direction, sequence, due, replaceable, progress, topic, record, payload FROM " \
  "messages "

namespace freshgate::store {

core::Message message_in(const Rows& row);
core::Direction direction_in(const Rows& row, int column);
core::MessageKey key_in(const Rows& row);  // from the three columns after the id

class MessageTable {
 public:
  explicit MessageTable(Connection& connection) : connection_(connection) {}

  // The batch's messages, progress and erasures, inside the caller's transaction.
  enum class Erasure : std::uint8_t { now, noted };
  void write(const core::Batch& batch, Erasure erasure);
  // Carries out a few noted erasures in a transaction of its own. False if there were none.
  bool erase_some_noted();
  void on_rollback() { next_ordinary_.clear(); }

  std::vector<core::Message> answer(const core::Query& query);
  LanePage list(const LaneListing& listing);
  CommandPage commands(std::int64_t from_row);
  std::uint64_t count(const core::MessageKey& from, core::Sequence before);
  std::vector<core::FlowUsage> usage();
  core::Instant next_due();

 private:
  using Lane = std::pair<core::SessionId, core::Direction>;
  struct Change {
    std::int64_t messages = 0;
    std::int64_t bytes = 0;
  };
  using Changes = std::map<Lane, Change>;

  void insert(const core::Message& message, Changes& changes);
  void update(const core::MessageKey& key, const core::Progress& progress);
  void unsend(const core::MessageKey& key);
  void erase(const core::MessageKey& key, Changes& changes);
  void add_to_total(const Lane& lane, const Change& change);
  void note_progress(const core::MessageKey& key, const core::Progress& progress);
  Rows select(const core::Query& query);
  std::vector<core::Message> numbered(core::Sequence number);
  std::int64_t skip_commands(const core::MessageKey& after);

  Connection& connection_;
  // No message of the lane before this sequence is both fresh and not a command. Without it, each search of a
  // queue that is full of commands would read the whole queue; an index would cost writes instead.
  std::map<Lane, std::int64_t> next_ordinary_;
};

}  // namespace freshgate::store
