// Calls into SQLite, and what its result codes mean to us.
#include "proxy/store/sqlite.hpp"

#include <cerrno>

#include <sqlite3.h>

#include "proxy/store/files.hpp"
#include "util/text.hpp"

namespace freshgate::store {
namespace {

Error error_of(sqlite3* handle, int code) {
  // sqlite3_system_errno() does not cover a failed commit.
  const int number = errno;
  const std::string text = sqlite3_errmsg(handle);
  switch (code & 0xFF) {
    case SQLITE_FULL:
      return {Fault::full, text};
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
      return number == 0 ? Error(Fault::io, text) : system_failure(text, number);
    case SQLITE_READONLY:
    case SQLITE_NOMEM:
      return {Fault::io, text};
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return {Fault::damaged, text};
    case SQLITE_BUSY:
      return {Fault::refused, "another program has it open"};
    default:
      return {Fault::logic, text};
  }
}

void check(sqlite3* handle, int code) {
  if (code != SQLITE_OK) throw error_of(handle, code);
}

std::string file_uri(const std::string& path) {
  std::string uri = "file:";
  for (const char& byte : path) uri.append("%").append(util::to_hex(std::string_view(&byte, 1)));
  return uri;
}

std::string uri_for(Connection::Mode mode, const std::string& path) {
  if (mode == Connection::Mode::memory) return ":memory:";
  // psow=0 pads each commit to a whole sector. Flash can lose the sector that it is writing when the power
  // fails, and without the padding that sector would hold the end of the commit before.
  if (mode == Connection::Mode::write) return file_uri(path) + "?psow=0";
  // An immutable database ignores its log; any other kind of reader creates a log if there is none.
  return file_uri(path) + (file_size(log_of(path)) == 0 ? "?immutable=1" : "?vfs=unix-none");
}

}  // namespace

Rows::~Rows() {
  if (statement_ == nullptr) return;
  sqlite3_reset(statement_);
  sqlite3_clear_bindings(statement_);
}

bool Rows::next() {
  errno = 0;
  const int code = sqlite3_step(statement_);
  if (code != SQLITE_ROW && code != SQLITE_DONE) throw error_of(sqlite3_db_handle(statement_), code);
  return code == SQLITE_ROW;
}

int Rows::columns() const {
  return sqlite3_column_count(statement_);
}

bool Rows::is_null(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

std::int64_t Rows::integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view Rows::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  if (data == nullptr) return {};
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

void Rows::bind_integer(std::optional<std::int64_t> value) {
  ++bound_;
  check(sqlite3_db_handle(statement_),
        value ? sqlite3_bind_int64(statement_, bound_, *value) : sqlite3_bind_null(statement_, bound_));
}

void Rows::bind_bytes(std::string_view value, bool copy) {
  const char* data = value.empty() ? "" : value.data();  // a null pointer would bind NULL
  // NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant
  const sqlite3_destructor_type lifetime = copy ? SQLITE_TRANSIENT : SQLITE_STATIC;
  check(sqlite3_db_handle(statement_),
        sqlite3_bind_blob64(statement_, ++bound_, data, value.size(), lifetime));
}

Connection::Connection(Mode mode, const std::string& path) {
  // Its statistics, which nobody reads, take a lock for every allocation.
  [[maybe_unused]] static const int configured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  const int access = mode == Mode::inspect ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE;
  try {
    const int code = sqlite3_open_v2(uri_for(mode, path).c_str(), &handle_,
                                     access | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
    check(handle_, code);
    set_checkpoint_on_close(false);
    // An exclusive connection indexes its log in memory, not in a mapped file that needs room on the disk.
    if (mode != Mode::memory) script("PRAGMA locking_mode = EXCLUSIVE");
  } catch (...) {
    sqlite3_close(handle_);
    throw;
  }
}

Connection::~Connection() {
  for (const auto& [text, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(handle_);
}

std::int64_t Connection::integer(Sql sql) {
  Rows rows = query(sql);
  return rows.next() ? rows.integer(0) : 0;
}

void Connection::script(const std::string& sql) {
  errno = 0;
  check(handle_, sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr));
}

void Connection::checkpoint(Log log) {
  const int mode = log == Log::truncate ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_PASSIVE;
  errno = 0;
  check(handle_, sqlite3_wal_checkpoint_v2(handle_, "main", mode, nullptr, nullptr));
}

void Connection::checkpoint_when(std::function<bool(std::int64_t pages)> is_due) {
  checkpoint_is_due_ = std::move(is_due);
  const auto after_commit = [](void* self, sqlite3* handle, const char* name, int pages) {
    // The commit stands if this fails, and the next one tries again.
    if (static_cast<Connection*>(self)->checkpoint_is_due_(pages)) sqlite3_wal_checkpoint(handle, name);
    return SQLITE_OK;
  };
  sqlite3_wal_hook(handle_, after_commit, this);
}

void Connection::set_checkpoint_on_close(bool enabled) {
  sqlite3_db_config(handle_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, enabled ? 0 : 1, nullptr);
}

sqlite3_stmt* Connection::prepared(Sql sql) {
  sqlite3_stmt*& statement = statements_[sql.text];
  if (statement == nullptr) {
    check(handle_, sqlite3_prepare_v3(handle_, sql.text, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
  }
  return statement;
}

int Connection::changes() const {
  return sqlite3_changes(handle_);
}

Transaction::Transaction(Connection& connection) : connection_(connection) {
  connection_.run("BEGIN IMMEDIATE");
}

Transaction::~Transaction() {
  // After some errors SQLite has rolled back by itself.
  if (sqlite3_get_autocommit(connection_.handle()) == 0) {
    sqlite3_exec(connection_.handle(), "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

void Transaction::commit() {
  connection_.run("COMMIT");
}

}  // namespace freshgate::store
