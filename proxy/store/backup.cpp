// The gateway's lock keeps SQLite's own backup out, and the service may not write where a backup should go.
// So the files are copied: first the database, then its log. Whatever was written to the database meanwhile
// came from that log, and is still in it unless the log has started over, which changes its header.
#include "proxy/store/backup.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/store/database.hpp"
#include "proxy/store/header.hpp"
#include "proxy/store/inspect.hpp"
#include "proxy/store/schema.hpp"
#include "proxy/store/session_tables.hpp"

namespace freshgate::store {
namespace {

namespace fs = std::filesystem;

constexpr const char* draft_suffix = ".partial-";
constexpr std::uint64_t room_for_gateway = 16U << 20U;
constexpr int max_tries = 20;
constexpr std::size_t log_header_size = 32;
constexpr std::size_t copy_buffer_size = 256U << 10U;

[[noreturn]] void fail_with_errno(const char* action, const std::string& path) {
  const int number = errno;
  const bool is_denied = number == EACCES && action == std::string_view("read");
  if (is_denied)
    throw Error(Fault::refused,
                "cannot read " + path + ": permission denied; use sudo, or the proxy's own user");
  throw system_failure("cannot " + std::string(action) + " " + path, number);
}

void remove_draft(const std::string& path) {
  ::unlink(log_of(path).c_str());
  ::unlink(path.c_str());
}

// Those of backups that were interrupted.
void remove_stale_drafts(const std::string& target) {
  const fs::path stem = fs::absolute(target + draft_suffix);
  const std::string start = stem.filename();
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(stem.parent_path(), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(start) && name.size() == start.size() + 6 &&
        ::flock(Descriptor(entry.path(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK).get(), LOCK_EX | LOCK_NB) == 0)
      remove_draft(entry.path());
  }
}

// Filling the gateway's own disk would stop it from storing.
void check_room(const std::string& database, const std::string& draft) {
  struct stat source{};
  struct stat copy{};
  const bool same_disk = ::stat(database.c_str(), &source) == 0 && ::stat(draft.c_str(), &copy) == 0 &&
                         source.st_dev == copy.st_dev;
  const std::uint64_t needed =
      file_size(database) + 2 * file_size(log_of(database)) + (same_disk ? room_for_gateway : 0);
  const std::uint64_t available = fs::space(draft).available;
  if (available >= needed) return;
  throw Error(Fault::refused, "the backup needs " + std::to_string(needed >> 10U) +
                                  " KiB free on its disk, which has " + std::to_string(available >> 10U) +
                                  " KiB");
}

// Beside the target until it is whole.
class Draft {
 public:
  explicit Draft(const std::string& target) : target_(target), path_(target + draft_suffix + "XXXXXX") {
    lock_ = ::mkostemp(path_.data(), O_CLOEXEC);
    if (lock_ < 0) fail_with_errno("write", target);
    ::flock(lock_, LOCK_EX);
  }
  ~Draft() {
    remove_draft(path_);
    ::close(lock_);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  const std::string& path() const { return path_; }
  void finish() const {
    if (std::rename(path_.c_str(), target_.c_str()) != 0) fail_with_errno("write", target_);
    ::fsync(Descriptor(fs::absolute(target_).parent_path(), O_RDONLY | O_DIRECTORY).get());
  }

 private:
  std::string target_;
  std::string path_;
  int lock_;
};

void check_target(const std::string& state_dir, const std::string& target) {
  std::error_code ignored;
  if (fs::equivalent(fs::absolute(target).parent_path(), state_dir, ignored))
    throw Error(Fault::refused, target + " is in the state folder; a backup belongs elsewhere");
  const fs::file_status status = fs::symlink_status(target, ignored);
  if (fs::is_directory(status)) throw Error(Fault::refused, target + " is a folder; name a file in it");
  if (fs::exists(status) && !(fs::is_regular_file(status) && (file_size(target) == 0 || is_backup(target))))
    throw Error(Fault::refused, target + " exists and is no earlier backup, so it is left alone");
}

// A source that is missing gives an empty copy.
void copy_bytes(const std::string& from, const std::string& to) {
  const Descriptor source(from, O_RDONLY);
  if (source.get() < 0 && errno != ENOENT) fail_with_errno("read", from);
  const Descriptor target(to, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  if (target.get() < 0) fail_with_errno("write", to);
  std::vector<char> buffer(copy_buffer_size);
  while (source.get() >= 0) {
    const ssize_t size = ::read(source.get(), buffer.data(), buffer.size());
    if (size < 0) fail_with_errno("read", from);
    if (size == 0) return;
    for (ssize_t done = 0; done < size;) {
      const ssize_t count = ::write(target.get(), buffer.data() + done, size - done);
      if (count < 0) fail_with_errno("write", to);
      done += count;
    }
  }
}

// Differs once the log has started over. Without a log, any write to the database shows that there was one.
std::pair<std::string, fs::file_time_type> log_generation(const std::string& database) {
  std::string header(log_header_size, '\0');
  if (::read(Descriptor(log_of(database), O_RDONLY).get(), header.data(), header.size()) ==
      std::ssize(header))
    return {header, {}};
  std::error_code ignored;
  return {{}, fs::last_write_time(database, ignored)};
}

void copy_whole(const std::string& database, const std::string& copy) {
  for (int tries = 0; tries < max_tries; ++tries) {
    const Descriptor log(log_of(database), O_RDONLY);
    ::flock(log.get(), LOCK_SH);
    const auto generation = log_generation(database);
    copy_bytes(database, copy);
    copy_bytes(log_of(database), log_of(copy));
    if (log_generation(database) == generation) return;
  }
  throw Error(Fault::io,
              "the database changes faster than it can be copied; if its disk is nearly full, free "
              "some space");
}

// Anything may happen between now and a restore, so nothing is left that the gateway would do a second time.
BackupContents outdate(Database& database) {
  core::Snapshot stored = read_sessions(database.connection());
  core::Batch batch{.sessions = std::move(stored.sessions), .meta = std::move(stored.meta)};
  for (core::SessionRecord& session : batch.sessions) {
    session.will.reset();
    session.will_state = core::WillState::none;
    session.will_at_broker = false;
    for (core::FlowRecord& flow : session.flows) flow.heard_since_restore = false;
  }
  // Their packet ids may have been used again, and a new message would pass for a repeat.
  for (const core::Exchange& exchange : stored.exchanges) batch.exchanges.push_back({exchange, false});
  batch.meta->restored_before = batch.meta->next_sequence;
  batch.meta->policy_fingerprint = 0;  // so that the first start looks at every message
  batch.meta->about_to_send.clear();
  batch.meta->about_to_acknowledge.clear();
  batch.meta->journal.running = true;  // so that it shows a gap
  database.apply(batch);
  // They would all be announced as unanswered.
  database.connection().script("DELETE FROM awaited; UPDATE journal_log SET replies = x''");
  return {.sessions = batch.sessions.size(),
          .messages =
              static_cast<std::uint64_t>(database.connection().integer("SELECT sum(messages) FROM lanes"))};
}

BackupContents make_restorable(const std::string& copy) {
  Database database(copy);
  check_structure(database.connection());
  database.finish_erasing();
  const BackupContents contents = outdate(database);
  database.connection().checkpoint(Connection::Log::truncate);
  return contents;
}

}  // namespace

BackupContents back_up(const std::string& state_dir, const std::string& target) {
  const std::string database = state_dir + "/freshgate.db";
  if (::access(database.c_str(), R_OK) != 0) {
    if (errno != ENOENT) fail_with_errno("read", database);
    throw Error(Fault::refused,
                state_dir + " has no database; --config FILE or --state-dir DIR names another");
  }
  check_target(state_dir, target);
  remove_stale_drafts(target);
  const Draft draft(target);
  check_room(database, draft.path());
  copy_whole(database, draft.path());
  BackupContents contents;
  try {
    if (inspect_version(draft.path()) == 0) throw Error(Fault::damaged, "it is empty");
    contents = make_restorable(draft.path());
  } catch (const Error& error) {
    throw Error(error.fault(), "cannot back up " + database + " to " + target + ": " + error.what());
  }
  set_application_id(draft.path(), backup_id);
  draft.finish();
  contents.bytes = file_size(target);
  return contents;
}

bool is_being_backed_up(const std::string& log) {
  return ::flock(Descriptor(log, O_RDONLY).get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

}  // namespace freshgate::store
