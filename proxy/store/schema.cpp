// Every version of the schema. A released step is never edited: add another, and a fixture for its version.
#include "proxy/store/schema.hpp"

#include <array>

#include "proxy/store/drop_table.hpp"

namespace freshgate::store {
namespace {

// Messages lie in their order of arrival, so a commit appends to a few pages however many lanes it is for.
// Only the small entries of messages_by_lane are scattered.
constexpr const char* version_1 = R"(
CREATE TABLE meta (id INTEGER PRIMARY KEY, last_drop INTEGER, record BLOB);
CREATE TABLE sessions (id INTEGER PRIMARY KEY, record BLOB);
CREATE TABLE messages (id INTEGER PRIMARY KEY, session INTEGER, direction INTEGER, sequence INTEGER,
  size INTEGER, due INTEGER, replaceable INTEGER, progress INTEGER, topic BLOB, record BLOB, payload BLOB);
CREATE UNIQUE INDEX messages_by_lane ON messages (session, direction, sequence);
CREATE INDEX messages_by_due ON messages (due, sequence) WHERE due IS NOT NULL;
CREATE INDEX messages_by_topic ON messages (session, direction, topic, sequence) WHERE replaceable;
CREATE TABLE erasing (id INTEGER PRIMARY KEY, session INTEGER, direction INTEGER, sequence INTEGER);
CREATE TABLE lanes (session INTEGER, direction INTEGER, messages INTEGER, bytes INTEGER,
  PRIMARY KEY (session, direction)) WITHOUT ROWID;
CREATE TABLE exchanges (session INTEGER, direction INTEGER, packet_id INTEGER, fingerprint INTEGER,
  PRIMARY KEY (session, direction, packet_id)) WITHOUT ROWID;
CREATE TABLE seen_ids (session INTEGER, fingerprint INTEGER, until INTEGER,
  PRIMARY KEY (session, fingerprint)) WITHOUT ROWID;
CREATE INDEX seen_ids_by_until ON seen_ids (until);
CREATE TABLE state_values (id INTEGER PRIMARY KEY, upstream BLOB, topic BLOB, record BLOB,
  UNIQUE (upstream, topic));
CREATE TABLE drops (id INTEGER PRIMARY KEY, record BLOB);
)";

constexpr const char* version_2 = R"(
ALTER TABLE meta ADD commits INTEGER DEFAULT 0;
ALTER TABLE exchanges ADD served BLOB;
CREATE TABLE drop_shares (id INTEGER PRIMARY KEY, command INTEGER, upstream BLOB, device BLOB, drops INTEGER,
  oldest INTEGER, UNIQUE (command, upstream, device));
CREATE INDEX drop_shares_by_size ON drop_shares (command, drops DESC, oldest);
CREATE INDEX drop_shares_by_age ON drop_shares (command, oldest);
CREATE TABLE drops_by_share (share INTEGER, id INTEGER, PRIMARY KEY (share, id)) WITHOUT ROWID;
CREATE TABLE drop_totals (others INTEGER, commands INTEGER);
INSERT INTO drop_totals VALUES (0, 0);
CREATE INDEX messages_ahead ON messages (session, direction, topic, sequence) WHERE progress & 1048576;
CREATE TABLE stories (first INTEGER PRIMARY KEY, items BLOB);
CREATE TABLE story_summaries (first INTEGER PRIMARY KEY, last INTEGER, size INTEGER, earliest INTEGER,
  latest INTEGER, change INTEGER, outcomes INTEGER, owners BLOB, tags BLOB);
CREATE TABLE journal_log (id INTEGER PRIMARY KEY, size INTEGER, items BLOB, replies BLOB);
CREATE TABLE journal_gaps (id INTEGER PRIMARY KEY, record BLOB);
CREATE TABLE awaited (number INTEGER PRIMARY KEY, record BLOB);
)";

// A step may have only the reserve for room, so it must not rewrite the messages or the drops. Salvaging
// reads a damaged file as it is, so a step must also leave what that reads readable by the same statements.
constexpr std::array<void (*)(Connection&), schema_version> steps = {
    [](Connection& connection) { connection.script(version_1); },
    [](Connection& connection) {
      connection.script(version_2);
      DropTable(connection).share_out_all();
    },
};

}  // namespace

void migrate(Connection& connection) {
  auto version = static_cast<std::size_t>(connection.integer("PRAGMA user_version"));
  if (version >= steps.size()) return;
  Transaction transaction(connection);
  for (; version < steps.size(); ++version) steps[version](connection);
  connection.script("PRAGMA application_id = " + std::to_string(application_id) +
                    "; PRAGMA user_version = " + std::to_string(schema_version));
  transaction.commit();
}

}  // namespace freshgate::store
