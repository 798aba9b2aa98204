// The state folder, served by a thread of its own so that the loop never waits for the disk.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/model/batch.hpp"
#include "proxy/store/database.hpp"

namespace freshgate::store {

struct Options {
  std::string state_dir;
  std::uint64_t drop_history = 100'000;     // rows
  std::uint64_t journal_history = 100'000;  // commands
};

// A damaged or missing file that was found at the start.
struct SetAside {
  std::string path;   // where it is now; empty if there was nothing to set aside
  std::string cause;  // what was wrong with it
  std::uint64_t sessions_salvaged = 0;
  std::uint64_t messages_salvaged = 0;
  std::optional<std::uint64_t> messages_lost;  // unknown if the counts were damaged too

  // All of the above, for the log.
  std::string sentence() const;
};

struct Condition {
  core::DiskState disk = core::DiskState::has_room;
  std::string cause;  // while full

  bool full() const { return disk != core::DiskState::has_room; }
  bool operator==(const Condition&) const = default;
};

// Act on the members in this order.
struct Events {
  std::optional<Condition> condition;  // when it has changed; it starts as not full
  std::optional<core::BatchResult> outcome;
  // The store has stopped for good, and no batch will complete: log this and exit with a failure.
  // If the cause is damage, the next start sets the file aside.
  std::optional<std::string> fatal;
};

struct ReadJob {
  std::function<void(Database&)> work;  // on the store's thread, between batches; it must only read
  std::function<void(const std::optional<std::string>& failure)> done;  // afterwards, inside collect()
};

// All members are for one thread, the loop's.
class Store {
 public:
  static constexpr std::size_t max_read_jobs = 64;

  // Throws Error, with one sentence that names the cause. `wake` says that collect() has something; it is
  // called on the store's thread, at any time until the destructor returns.
  Store(const Options& options, std::function<void()> wake);
  // Finishes a submitted batch unless the disk refuses it. Read jobs are abandoned without `done`.
  ~Store();
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  // What was stored at the start. Once only.
  core::Snapshot take_snapshot();
  const std::optional<SetAside>& set_aside() const;

  // Not again before its outcome has been collected. It is tried until it succeeds.
  void submit(core::Batch batch);
  // False if max_read_jobs are outstanding already.
  [[nodiscard]] bool read(ReadJob job);
  Events collect();

  void set_drop_history(std::uint64_t rows);
  void set_journal_history(std::uint64_t stories);
  // Of the database and its log, as of the last write.
  std::uint64_t size_on_disk() const;

 private:
  class Thread;
  std::unique_ptr<Thread> thread_;
};

}  // namespace freshgate::store
