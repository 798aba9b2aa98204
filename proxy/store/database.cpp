// Opens a database, and turns a batch into one transaction.
#include "proxy/store/database.hpp"

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <limits>

#include <fcntl.h>
#include <sys/stat.h>

#include "proxy/store/drop_table.hpp"
#include "proxy/store/files.hpp"
#include "proxy/store/inspect.hpp"
#include "proxy/store/journal_tables.hpp"
#include "proxy/store/message_table.hpp"
#include "proxy/store/packing.hpp"
#include "proxy/store/schema.hpp"
#include "proxy/store/session_tables.hpp"
#include "proxy/store/story_search.hpp"

namespace freshgate::store {
namespace {

// Smaller pages write less only if they may share a sector, which a power cut can tear.
constexpr const char* new_file_settings = R"(
PRAGMA journal_mode = MEMORY;
PRAGMA page_size = 4096;
PRAGMA auto_vacuum = INCREMENTAL;
)";

// Debian's SQLite overwrites freed pages unless told to do that only where it costs no writes.
constexpr const char* file_settings = R"(
PRAGMA synchronous = FULL;
PRAGMA journal_mode = WAL;
PRAGMA cache_size = -2048;
PRAGMA temp_store = MEMORY;
PRAGMA secure_delete = FAST;
PRAGMA cell_size_check = ON;
)";

// SQLite gives a new log the mode of its database.
void make_private(const std::string& path, int flags) {
  const Descriptor file(path, O_RDWR | flags);
  if (file.get() < 0) throw system_failure("cannot open it for writing", errno);
  struct stat status{};
  // Some file systems have no modes, and are usable all the same.
  if (::fstat(file.get(), &status) == 0 && (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    ::fchmod(file.get(), S_IRUSR | S_IWUSR);
  }
}

// Each answer has room for one message of any size, so many of them need a bound together.
constexpr std::uint64_t max_answer_bytes = 4U << 20U;

bool may_defer(const core::Query& query) {
  using Kind = core::Query::Kind;
  return query.kind == Kind::page || query.kind == Kind::oldest || query.kind == Kind::ahead;
}

bool has_writes(const core::Batch& batch) {
  return !(batch.sessions.empty() && batch.messages.empty() && batch.unsent.empty() &&
           batch.progress.empty() && batch.erased.empty() && batch.exchanges.empty() && batch.ids.empty() &&
           batch.state_values.empty() && batch.drops.empty() && batch.journal.empty() && batch.ended.empty());
}

}  // namespace

struct Database::Tables {
  explicit Tables(Connection::Mode mode, const std::string& path = {}) : connection(mode, path) {}

  void write(const core::Batch& batch, MessageTable::Erasure erasure) {
    messages.write(batch, erasure);
    write_session_tables(connection, batch);
    journal.write(batch.journal);
    const DropId last_drop = drops.append(batch.drops);
    connection.run(
        "INSERT INTO meta VALUES (1, ?1, ?2, 1) "
        "ON CONFLICT DO UPDATE SET last_drop = ?1, record = ?2, commits = commits + 1",
        last_drop, Packer::pack(*batch.meta));
  }

  core::BatchResult answer(const core::Batch& batch) {
    core::BatchResult outcome;
    std::uint64_t bytes = 0;
    for (const core::Query& query : batch.queries) {
      core::Answer& given = outcome.answers.emplace_back(core::Answer{query});
      given.deferred = bytes >= max_answer_bytes && may_defer(query);
      if (!given.deferred) given.messages = messages.answer(query);
      for (const core::Message& message : given.messages) bytes += message.size();
    }
    outcome.next_due = messages.next_due();
    return outcome;
  }

  void on_rollback() {
    messages.on_rollback();
    journal.on_rollback();
  }

  Connection connection;
  MessageTable messages{connection};
  DropTable drops{connection};
  JournalTables journal{connection};
};

Database::Database() : tables_(std::make_unique<Tables>(Connection::Mode::memory)) {
  migrate(connection());
}

Database::Database(const std::string& path) {
  const int version = inspect_version(path);
  make_private(path, O_CREAT);
  if (file_exists(log_of(path))) make_private(log_of(path), 0);
  const bool is_new = version == 0 && file_size(log_of(path)) == 0;
  tables_ = std::make_unique<Tables>(Connection::Mode::write, path);
  if (is_new) connection().script(new_file_settings);
  connection().script(file_settings);
  migrate(connection());
}

Database::~Database() = default;
Database::Database(Database&&) noexcept = default;
Database& Database::operator=(Database&&) noexcept = default;

core::Snapshot Database::load() {
  tables_->on_rollback();  // whoever loads starts from the tables alone
  core::Snapshot snapshot = read_sessions(connection());
  for (Rows rows = connection().query("SELECT record FROM state_values ORDER BY upstream, topic");
       rows.next();) {
    snapshot.state_values.push_back(Unpacker::unpack<core::StateValue>(rows.bytes(0)));
  }
  snapshot.awaited = read_awaited(connection());
  snapshot.flows = tables_->messages.usage();
  snapshot.next_due = tables_->messages.next_due();
  return snapshot;
}

core::BatchResult Database::apply(const core::Batch& batch) {
  if (!batch.meta) {
    if (has_writes(batch)) throw Error(Fault::logic, "a batch that writes has no meta");
    return tables_->answer(batch);
  }
  try {
    Transaction transaction(connection());
    tables_->write(batch, MessageTable::Erasure::now);
    core::BatchResult outcome = tables_->answer(batch);
    transaction.commit();
    return outcome;
  } catch (...) {
    tables_->on_rollback();
    throw;
  }
}

void Database::commit_noting_erasures(const core::Batch& batch) {
  try {
    Transaction transaction(connection());
    tables_->write(batch, MessageTable::Erasure::noted);
    transaction.commit();
  } catch (...) {
    tables_->journal.on_rollback();
    throw;
  }
}

void Database::finish_erasing() {
  while (tables_->messages.erase_some_noted()) connection().checkpoint(Connection::Log::keep_blocks);
}

void Database::set_drop_history(std::uint64_t rows) {
  tables_->drops.set_limit(rows);
}

DropPage Database::search_drops(const DropSearch& search) {
  return tables_->drops.search(search);
}

LanePage Database::list_lane(const LaneListing& listing) {
  return tables_->messages.list(listing);
}

CommandPage Database::list_commands(std::int64_t from_row) {
  return tables_->messages.commands(from_row);
}

std::uint64_t Database::count_in_lane(const core::MessageKey& from, core::Sequence before) {
  return tables_->messages.count(from, before);
}

void Database::set_journal_history(std::uint64_t stories) {
  tables_->journal.set_limit(stories);
}

StoryPage Database::search_stories(const StorySearch& search) {
  return store::search_stories(connection(), search);
}

std::vector<core::JournalGap> Database::journal_gaps() {
  return read_gaps(connection());
}

std::vector<Story> Database::all_stories(const std::string& unwritten) {
  std::vector<Story> stories;
  StorySearch search{.limit = 1000, .unwritten = std::make_shared<const std::string>(unwritten)};
  do {
    StoryPage page = search_stories(search);
    std::ranges::move(page.stories, std::back_inserter(stories));
    search.before = page.next;
  } while (search.before);
  std::ranges::reverse(stories);
  return stories;
}

std::vector<core::Message> Database::all_messages() {
  std::vector<core::Message> messages;
  for (Rows rows = connection().query(FRESHGATE_SELECT_MESSAGE "ORDER BY session, direction, sequence");
       rows.next();) {
    messages.push_back(message_in(rows));
  }
  return messages;
}

std::vector<core::Drop> Database::all_drops() {
  constexpr std::size_t all = std::numeric_limits<std::size_t>::max();
  DropPage page = search_drops({.after = 0, .limit = all, .max_examined = all});
  std::vector<core::Drop> drops;
  drops.reserve(page.drops.size());
  for (StoredDrop& stored : page.drops) drops.push_back(std::move(stored.drop));
  return drops;
}

Connection& Database::connection() {
  return tables_->connection;
}

}  // namespace freshgate::store
