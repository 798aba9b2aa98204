// The gateway's records in one SQLite database. Synchronous, for one thread at a time; failures throw Error.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/model/batch.hpp"
#include "proxy/store/error.hpp"
#include "proxy/store/listings.hpp"
#include "proxy/store/stories.hpp"

namespace freshgate::store {

class Connection;

class Database {
 public:
  // Empty, and in memory.
  Database();
  // Creates or migrates the file as needed.
  explicit Database(const std::string& path);
  ~Database();
  Database(Database&&) noexcept;
  Database& operator=(Database&&) noexcept;

  core::Snapshot load();
  // All or nothing. A batch without `meta` only reads.
  core::BatchResult apply(const core::Batch& batch);

  // How many drops are kept. Until this is called, all are.
  void set_drop_history(std::uint64_t rows);
  DropPage search_drops(const DropSearch& search);
  LanePage list_lane(const LaneListing& listing);
  CommandPage list_commands(std::int64_t from_row);
  std::uint64_t count_in_lane(const core::MessageKey& from, core::Sequence before);
  // Likewise for the journal.
  void set_journal_history(std::uint64_t stories);
  StoryPage search_stories(const StorySearch& search);
  std::vector<core::JournalGap> journal_gaps();  // oldest first

  // Unbounded, so for simulations and tests. Together with load() they are everything that is stored.
  std::vector<core::Message> all_messages();                          // in key order
  std::vector<core::Drop> all_drops();                                // oldest first
  std::vector<Story> all_stories(const std::string& unwritten = {});  // likewise

  // For the rest of this folder.
  Connection& connection();
  // For a disk with no room to log all of a batch's erasures at once. The first commits the batch with only a
  // note of them; the second carries them out, and must succeed before anything else is loaded or applied.
  void commit_noting_erasures(const core::Batch& batch);
  void finish_erasing();

 private:
  struct Tables;
  std::unique_ptr<Tables> tables_;
};

}  // namespace freshgate::store
