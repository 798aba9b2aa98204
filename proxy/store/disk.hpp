// A database on a real disk, which can be damaged, fail or fill up. Synchronous; Store gives it a thread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proxy/store/database.hpp"
#include "proxy/store/folder.hpp"
#include "proxy/store/reserve.hpp"
#include "proxy/store/sqlite.hpp"
#include "proxy/store/store.hpp"
#include "proxy/store/witness.hpp"

namespace freshgate::store {

// Errors that may pass become the condition; the others are thrown, for give_up().
class Disk {
 public:
  explicit Disk(const Options& options);

  core::Snapshot take_snapshot() { return std::move(snapshot_); }
  const std::optional<SetAside>& set_aside() const { return set_aside_; }
  Database& database() { return database_; }
  void set_drop_history(std::uint64_t rows);
  void set_journal_history(std::uint64_t stories);

  // Nothing if it must be tried again later.
  std::optional<core::BatchResult> try_apply(const core::Batch& batch);

  const Condition& condition() const { return condition_; }
  std::uint64_t size() const { return static_cast<std::uint64_t>(measured_.file + measured_.log); }
  // Looks again at whether there is room.
  void review();

  // Free pages, if the file is so empty that they are worth giving back; otherwise 0.
  std::int64_t spare_bytes() const;
  // Gives back a few of them, and says whether to go on.
  bool shrink();

  // Returns the sentence for the log. After this, the files stay as they are.
  std::string give_up(const Error& error);

 private:
  // In bytes.
  struct Measurements {
    std::int64_t file = 0;
    std::int64_t log = 0;
    std::int64_t pages = 0;  // what the file will hold once the log has been copied into it
    std::int64_t free_pages = 0;
    std::int64_t disk = 0;  // available, less what the file, the log and the reserve have yet to take
    std::int64_t room() const { return disk + free_pages; }
  };

  void take_over_backup();
  void start();
  void inspect() const;
  void open_and_load();
  void open();
  core::BatchResult apply(const core::Batch& batch, bool cramped);
  void measure();
  bool try_checkpoint(Connection::Log log);
  bool make_room(bool first_failure);
  void free_some_pages();
  std::int64_t log_budget() const { return reserve_.target() / 2; }

  Folder folder_;
  Reserve reserve_;
  Witness witness_;
  Database database_;  // an empty stand-in, until there is room to create the file
  bool on_disk_ = false;
  bool stuck_ = false;    // a batch is waiting to be tried again
  bool erasing_ = false;  // it is committed, and only its noted erasures remain
  std::uint64_t drop_history_ = 0;
  std::uint64_t journal_history_ = 0;
  std::int64_t page_size_ = 0;
  core::Snapshot snapshot_;
  std::optional<SetAside> set_aside_;
  Condition condition_;
  Measurements measured_;
};

}  // namespace freshgate::store
