// Starting on whatever is in the state folder, and staying able to erase when the disk is full.
#include "proxy/store/disk.hpp"

#include <algorithm>
#include <utility>

#include "proxy/store/backup.hpp"
#include "proxy/store/header.hpp"
#include "proxy/store/inspect.hpp"
#include "proxy/store/salvage.hpp"
#include "proxy/store/schema.hpp"

namespace freshgate::store {
namespace {

// Erasing a message can add a drop, so on a small disk the history must be small too: a sixteenth of it
// for commands and as much for the rest, at 256 bytes a drop. The journal gets as much again.
constexpr std::int64_t disk_bytes_per_drop = 4096;
constexpr std::size_t erasures_that_fit = 8;
constexpr std::int64_t max_log_during_backup = 512 << 20;

}  // namespace

std::string SetAside::sentence() const {
  if (path.empty())
    return "the database is lost (" + cause + "), with all that it held; a new one has been begun";
  const std::string lost = messages_lost ? std::to_string(*messages_lost) : "an unknown number of";
  return "the database was damaged (" + cause + ") and has been set aside as " + path + "; salvaged " +
         std::to_string(sessions_salvaged) + " sessions and " + std::to_string(messages_salvaged) +
         " messages, lost " + lost + " messages";
}

Disk::Disk(const Options& options)
    : folder_(options.state_dir), reserve_(options.state_dir), witness_(options.state_dir) {
  set_drop_history(options.drop_history);
  set_journal_history(options.journal_history);
  try {
    if (is_backup(folder_.database())) take_over_backup();
    start();
    const std::uint64_t commits = commits_in(database_.connection());
    snapshot_.last_commit_unheard =
        !set_aside_ && witness_.commits() != 0 && witness_.commits() + 1 == commits;
    snapshot_.was_stuck = witness_.may_be_stuck();
    witness_.set(commits);
    folder_.clear_marks();
    review();
  } catch (const Error& error) {
    throw Error(error.fault(), "cannot use " + folder_.database() + ": " + error.what());
  }
  database_.connection().set_checkpoint_on_close(true);
}

// What else is here belongs to the database that it has replaced. Until the last step, a start begins again.
void Disk::take_over_backup() {
  const std::uint64_t size = file_size(folder_.database());
  if (const std::uint64_t whole = Header(folder_.database()).stated_size(); size != whole) {
    throw Error(Fault::refused, "this backup has " + std::to_string(size) + " bytes in place of " +
                                    std::to_string(whole) + "; copy it again");
  }
  folder_.remove_log();
  folder_.clear_marks();
  witness_.set(0);
  set_application_id(folder_.database(), application_id);
}

void Disk::start() {
  std::optional<std::string> damage = folder_.marked_damage();
  try {
    if (!damage) {
      inspect();
      return open_and_load();
    }
    inspect_version(folder_.database());  // a mark does not make a newer or foreign file ours
  } catch (const Error& error) {
    // On a file of our own version, a statement fails only if a table has gone.
    if (error.fault() != Fault::damaged && error.fault() != Fault::logic) throw;
    damage = damage.value_or(error.what());
  }
  database_ = Database();
  on_disk_ = false;
  set_aside_ = SetAside{.path = folder_.set_aside(*damage), .cause = *damage};
  if (!file_exists(set_aside_->path) && !file_exists(log_of(set_aside_->path))) set_aside_->path.clear();
  open_and_load();
  if (!on_disk_ || set_aside_->path.empty()) return;
  salvage(*set_aside_, witness_.commits(), database_, [this] {
    review();
    return !condition_.full();
  });
  snapshot_ = database_.load();
}

void Disk::inspect() const {
  const std::string path = folder_.database();
  if (inspect_version(path) != 0) return inspect_contents(path, witness_.commits());
  if (!reserve_.exists() && witness_.commits() == 0) return;
  const std::string state = !file_exists(path)     ? "it is missing"
                            : file_size(path) == 0 ? "it is cut short: it has 0 bytes"
                                                   : "it is empty, and its log is missing or damaged";
  throw Error(Fault::damaged, state + ", although this folder has been used");
}

void Disk::open_and_load() {
  while (!on_disk_) {
    try {
      open();
    } catch (const Error& error) {
      if (error.fault() != Fault::full) throw;
      if (reserve_.release_part()) continue;
      if (inspect_version(folder_.database()) != 0) throw;  // no room to migrate
      return;                                               // nothing is stored, so the file can wait
    }
  }
  snapshot_ = database_.load();
}

void Disk::open() {
  Database opened(folder_.database());
  Connection& connection = opened.connection();
  page_size_ = connection.integer("PRAGMA page_size");
  // The log starts over before it reaches its budget, so it seldom needs blocks that it does not have.
  connection.script("PRAGMA journal_size_limit = " + std::to_string(log_budget()));
  connection.checkpoint_when([this](std::int64_t pages) {
    const std::int64_t log = pages * page_size_;
    return log >= log_budget() * 3 / 4 &&
           (log >= max_log_during_backup || !is_being_backed_up(log_of(folder_.database())));
  });
  opened.finish_erasing();
  opened.set_drop_history(drop_history_);
  opened.set_journal_history(journal_history_);
  database_ = std::move(opened);
  on_disk_ = true;
}

void Disk::set_drop_history(std::uint64_t rows) {
  drop_history_ = std::min<std::uint64_t>(rows, reserve_.capacity() / disk_bytes_per_drop);
  database_.set_drop_history(drop_history_);
}

void Disk::set_journal_history(std::uint64_t stories) {
  journal_history_ = std::min<std::uint64_t>(stories, reserve_.capacity() / disk_bytes_per_drop);
  database_.set_journal_history(journal_history_);
}

std::optional<core::BatchResult> Disk::try_apply(const core::Batch& batch) {
  for (int failures = 0;; ++failures) {
    try {
      if (batch.meta && !on_disk_) open();
      core::BatchResult outcome = apply(batch, failures > 0);
      if (batch.meta) witness_.count_one();
      const bool was_stuck = std::exchange(stuck_, false);
      const bool asks_for_room =
          std::ranges::count(batch.queries, core::Query::Kind::none, &core::Query::kind) > 0;
      if (batch.meta || was_stuck || asks_for_room) review();
      outcome.disk_room = static_cast<std::uint64_t>(std::max<std::int64_t>(measured_.room(), 0));
      return outcome;
    } catch (const Error& error) {
      if (!error.may_pass()) throw;
      if (error.fault() == Fault::full && make_room(failures == 0)) continue;
      stuck_ = true;
      witness_.note_stuck();
      condition_ = {core::DiskState::stuck, "cannot write to " + folder_.database() + ": " + error.what()};
      return std::nullopt;
    }
  }
}

// Erasing writes every page that it touches to the log, which for a large batch is more than any reserve.
core::BatchResult Disk::apply(const core::Batch& batch, bool cramped) {
  if (!erasing_) {
    if (!cramped || batch.erased.size() <= erasures_that_fit) return database_.apply(batch);
    database_.commit_noting_erasures(batch);
    erasing_ = true;
  }
  database_.finish_erasing();
  core::BatchResult outcome = database_.apply({.queries = batch.queries});
  erasing_ = false;
  return outcome;
}

// Whether anything was gained. A log that has been copied into the file is written over, not extended.
bool Disk::make_room(bool first_failure) {
  if (first_failure && try_checkpoint(Connection::Log::keep_blocks)) return true;
  while (reserve_.release_part()) {
    if (try_checkpoint(Connection::Log::keep_blocks)) return true;
  }
  try_checkpoint(Connection::Log::truncate);  // the failed attempt has taken every free block
  return false;
}

bool Disk::try_checkpoint(Connection::Log log) {
  try {
    if (on_disk_) database_.connection().checkpoint(log);
    return true;
  } catch (const Error& error) {
    if (!error.may_pass()) throw;
    return false;
  }
}

void Disk::measure() {
  Measurements now{.file = static_cast<std::int64_t>(file_size(folder_.database())),
                   .log = static_cast<std::int64_t>(file_size(log_of(folder_.database())))};
  if (on_disk_) {
    now.pages = page_size_ * database_.connection().integer("PRAGMA page_count");
    now.free_pages = page_size_ * database_.connection().integer("PRAGMA freelist_count");
  }
  now.disk = reserve_.available() - std::max<std::int64_t>(0, now.pages - now.file) -
             std::max<std::int64_t>(0, log_budget() - now.log) - reserve_.missing();
  measured_ = now;
}

void Disk::review() {
  if (stuck_) return;
  // Twice as much to start again as to go on, so that the condition does not flap.
  const std::int64_t needed = reserve_.target() / (condition_.full() ? 2 : 4);
  try {
    measure();
    if (measured_.room() < needed && (measured_.log > log_budget() || measured_.file > measured_.pages)) {
      try_checkpoint(measured_.log > log_budget() ? Connection::Log::truncate : Connection::Log::keep_blocks);
      measure();
    }
    if (measured_.room() < needed) {
      condition_ = {core::DiskState::full, "the disk that holds " + folder_.path() + " is full"};
      return;
    }
    if (!on_disk_) open();
    // The room may all be inside the file, where the log and the reserve cannot use it.
    while (measured_.disk < 0 && measured_.free_pages > 0) {
      const std::int64_t before = measured_.free_pages;
      free_some_pages();
      database_.connection().checkpoint(Connection::Log::keep_blocks);
      measure();
      if (measured_.free_pages >= before) break;
    }
    if (reserve_.missing() > 0) reserve_.refill();
    condition_ = {};
  } catch (const Error& error) {
    if (!error.may_pass()) throw;
    if (error.fault() == Fault::full && measured_.disk < 0) make_room(false);
    condition_ = {core::DiskState::full, "cannot write to " + folder_.database() + ": " + error.what()};
  }
}

void Disk::free_some_pages() {
  // Each page that has to move is written to the log with a few that point to it.
  database_.connection().script("PRAGMA incremental_vacuum(" + std::to_string(log_budget() / 4 / page_size_) +
                                ")");
}

// Shrinking moves the pages in use from the end of the file. Waiting until it is three quarters empty keeps
// that to a third of what was freed.
std::int64_t Disk::spare_bytes() const {
  const bool worthwhile =
      measured_.free_pages > log_budget() && measured_.free_pages > measured_.pages / 4 * 3;
  return worthwhile ? measured_.free_pages : 0;
}

bool Disk::shrink() {
  const std::int64_t before = measured_.free_pages;
  try {
    free_some_pages();
    measure();
    if (measured_.free_pages > 0 && measured_.free_pages < before) return true;
    database_.connection().checkpoint(Connection::Log::keep_blocks);  // this is what cuts the file
  } catch (const Error& error) {
    if (!error.may_pass()) throw;
  }
  review();
  return false;
}

std::string Disk::give_up(const Error& error) {
  database_.connection().set_checkpoint_on_close(false);
  if (error.fault() != Fault::damaged) return "cannot use " + folder_.database() + ": " + error.what();
  const bool marked = folder_.mark_damaged(error.what());
  return folder_.database() + " is damaged (" + error.what() + "); " +
         (marked ? "the next start will set it aside and salvage what it can"
                 : "move it away together with its -wal file, then start again");
}

}  // namespace freshgate::store
