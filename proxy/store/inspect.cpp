// Tells our database from another program's, a newer one and a damaged one, and names the damage.
#include "proxy/store/inspect.hpp"

#include "proxy/store/files.hpp"
#include "proxy/store/header.hpp"
#include "proxy/store/schema.hpp"

namespace freshgate::store {
namespace {

constexpr std::uint64_t smallest_database = 512;
constexpr std::uint64_t most_read_at_start = 8U << 20U;

struct Stamp {
  std::int64_t owner = 0;
  std::int64_t version = 0;
  bool is_empty = false;
  bool has_our_tables = false;
};

Stamp read_stamp(const std::string& path) {
  Connection connection(Connection::Mode::inspect, path);
  // Lets the header of a truncated file be read: whose it is decides whether we may set it aside.
  connection.script("PRAGMA writable_schema = ON");
  Stamp stamp{connection.integer("PRAGMA application_id"), connection.integer("PRAGMA user_version")};
  if (stamp.owner == application_id) return stamp;
  stamp.is_empty = stamp.owner == 0 && stamp.version == 0 && connection.integer("PRAGMA schema_version") == 0;
  stamp.has_our_tables =
      connection.integer("SELECT 1 FROM sqlite_master WHERE name = 'messages_by_lane'") != 0;
  return stamp;
}

Error cut_short(std::uint64_t size, const std::string& instead) {
  return {Fault::damaged, "it is cut short: it has " + std::to_string(size) + " bytes" + instead};
}

}  // namespace

void check_structure(Connection& connection) {
  if (Rows row = connection.query("PRAGMA integrity_check(1)"); row.next() && row.bytes(0) != "ok") {
    const std::string_view finding = row.bytes(0);
    throw Error(Fault::damaged,
                "its structure is broken: " + std::string(finding.substr(finding.rfind('\n') + 1)));
  }
  const std::int64_t wrong_totals = connection.integer(
      "SELECT count(*) FROM (SELECT 1 FROM (SELECT session, direction, 1 AS count, size FROM messages "
      "UNION ALL SELECT session, direction, -messages, -bytes FROM lanes) "
      "GROUP BY session, direction HAVING total(count) != 0 OR total(size) != 0)");
  if (wrong_totals != 0) throw Error(Fault::damaged, "the totals of a queue disagree with its messages");
}

int inspect_version(const std::string& path) {
  const std::uint64_t size = file_size(path);
  if (size == 0 && file_size(log_of(path)) == 0) return 0;
  if (!file_exists(path)) throw Error(Fault::damaged, "it is missing, but its log is not");
  // SQLite would take it for a new database, and delete the log.
  if (size < smallest_database) throw cut_short(size, "");

  if (is_backup(path))
    throw Error(Fault::refused, "it is a backup, which the next start of freshgate takes over");
  const std::optional<std::string> flaw = Header(path).flaw();
  Stamp stamp;
  try {
    stamp = read_stamp(path);
  } catch (const Error& error) {
    if (flaw && error.fault() != Fault::refused) throw Error(Fault::damaged, *flaw);
    throw;
  }
  if (stamp.is_empty) return 0;
  if (stamp.owner != application_id) {
    if (stamp.has_our_tables) throw Error(Fault::damaged, "the application id in its header is wrong");
    throw Error(Fault::refused,
                "it is another program's SQLite database; move it or choose another state_dir");
  }
  if (stamp.version > schema_version) {
    throw Error(Fault::refused, "a newer freshgate wrote it (schema version " +
                                    std::to_string(stamp.version) + ", and this one knows up to " +
                                    std::to_string(schema_version) +
                                    "), or that number is damaged; upgrade freshgate or move the file away");
  }
  if (flaw) throw Error(Fault::damaged, *flaw);
  if (stamp.version < 1) throw Error(Fault::damaged, "the schema version in its header is wrong");
  return static_cast<int>(stamp.version);
}

void inspect_contents(const std::string& path, std::uint64_t commits) {
  const std::uint64_t size = file_size(path);
  const std::uint64_t stated_size = Header(path).stated_size();
  const bool has_log = file_size(log_of(path)) > 0;
  // With a log, that may only be a crash while the log was being copied into it.
  const bool is_short = size < stated_size;
  if (is_short && !has_log) throw cut_short(size, ", and its header says " + std::to_string(stated_size));

  Connection connection(Connection::Mode::inspect, path);
  if (const std::uint64_t found = commits_in(connection); found < commits) {
    throw Error(Fault::damaged, "its last " + std::to_string(commits - found) + " commits are missing: " +
                                    (has_log ? "its log is cut short or damaged, or the disk ignored a sync"
                                             : "its log was removed or emptied, or it is an older copy"));
  }
  if (is_short || size <= most_read_at_start) check_structure(connection);
}

std::uint64_t commits_in(Connection& connection) {
  Rows row = connection.query("SELECT * FROM meta WHERE id = 1");
  constexpr int column = 3;
  return row.next() && row.columns() > column ? row.integer(column) : 0;
}

}  // namespace freshgate::store
