// The statements behind each change to, and each question about, stored messages.
#include "proxy/store/message_table.hpp"

#include <algorithm>
#include <limits>

#include "proxy/store/packing.hpp"

namespace freshgate::store {
namespace {

using core::Instant;
using core::Message;
using core::MessageKey;
using core::Progress;
using core::Query;

constexpr std::int64_t largest = std::numeric_limits<std::int64_t>::max();
constexpr std::uint64_t max_listing_bytes = 8U << 20U;
constexpr std::int64_t rows_examined_at_once = 1000;

// The `progress` column, above the 16 bits of the packet id. The last bit keeps the number four bytes wide,
// so that SQLite changes the row in place instead of writing its payload again.
constexpr unsigned stage_shift = 16;
constexpr std::int64_t stage_bits = 3 << stage_shift;
constexpr std::int64_t command_bit = 1 << 18;
constexpr std::int64_t observed_bit = 1 << 19;
constexpr std::int64_t ahead_bit = 1048576;  // spelt out wherever SQLite is to use messages_ahead
constexpr std::int64_t owns_id_bit = 1 << 21;
constexpr std::int64_t replaced_bit = 1 << 22;
constexpr std::int64_t journaled_bit = 1 << 23;
constexpr std::int64_t width_bit = 1 << 30;

// The column changes too often to be under the record's checksum. Version 1 left these six bits 0.
constexpr unsigned check_shift = 24;
constexpr std::int64_t check_bits = 63 << check_shift;

std::int64_t check_of(std::int64_t bits) {
  return (bits % (1 << check_shift) % 61 + 1) << check_shift;
}

std::int64_t bits_of(const Progress& progress) {
  const std::int64_t bits = progress.packet_id | static_cast<std::int64_t>(progress.stage) << stage_shift |
                            (progress.command ? command_bit : 0) | (progress.observed ? observed_bit : 0) |
                            (progress.ahead ? ahead_bit : 0) | (progress.journaled ? journaled_bit : 0) |
                            (progress.replaced ? replaced_bit : 0) | (progress.owns_id ? owns_id_bit : 0);
  return bits | check_of(bits) | width_bit;
}

// NULL keeps a message without a deadline out of messages_by_due.
std::optional<std::int64_t> due_of(const Progress& progress) {
  if (progress.due >= core::never) return std::nullopt;
  return progress.due.time_since_epoch().count();
}

// SQLite's integers are signed, and a caller may mean "no bound" by the largest unsigned one.
std::int64_t as_bound(std::uint64_t number) {
  return static_cast<std::int64_t>(std::min<std::uint64_t>(number, largest));
}

// With the key in it, a damaged index cannot hand one device's message to another.
Checksum checksum_of(const MessageKey& key, std::string_view topic, std::string_view payload) {
  Checksum checksum;
  checksum.add(key.session).add(static_cast<std::uint64_t>(key.direction)).add(key.sequence);
  return checksum.add(topic).add(payload);
}

}  // namespace

core::Direction direction_in(const Rows& row, int column) {
  const std::int64_t number = row.integer(column);
  if (number != 0 && number != 1) throw Error(Fault::damaged, "a row has an impossible direction");
  return static_cast<core::Direction>(number);
}

MessageKey key_in(const Rows& row) {
  return {static_cast<core::SessionId>(row.integer(1)), direction_in(row, 2),
          static_cast<core::Sequence>(row.integer(3))};
}

Message message_in(const Rows& row) {
  const MessageKey key = key_in(row);
  const std::string_view topic = row.bytes(7);
  const std::string_view payload = row.bytes(9);
  auto message = Unpacker::unpack<Message>(row.bytes(8), checksum_of(key, topic, payload));
  message.key = key;
  message.topic = topic;
  message.payload.assign(payload);

  const std::int64_t bits = row.integer(6);
  const std::int64_t check = bits & check_bits;
  if (bits < 0 || (bits & stage_bits) == stage_bits || (check != 0 && check != check_of(bits))) {
    throw Error(Fault::damaged, "the progress of a message fails its check");
  }
  message.progress = {.stage = static_cast<core::Stage>((bits & stage_bits) >> stage_shift),
                      .packet_id = static_cast<codec::PacketId>(bits),
                      .due = row.is_null(4) ? core::never : Instant(core::Duration(row.integer(4))),
                      .command = (bits & command_bit) != 0,
                      .replaceable = row.integer(5) != 0,
                      .observed = (bits & observed_bit) != 0,
                      .owns_id = (bits & owns_id_bit) != 0,
                      .ahead = (bits & ahead_bit) != 0,
                      .journaled = (bits & journaled_bit) != 0,
                      .replaced = (bits & replaced_bit) != 0};
  return message;
}

void MessageTable::write(const core::Batch& batch, Erasure erasure) {
  Changes changes;
  for (const Message& message : batch.messages) insert(message, changes);
  for (const MessageKey& key : batch.unsent) unsend(key);
  for (const auto& [key, progress] : batch.progress) update(key, progress);
  for (const MessageKey& key : batch.erased) {
    if (erasure == Erasure::now) {
      erase(key, changes);
    } else {
      connection_.run("INSERT INTO erasing VALUES (NULL, ?, ?, ?)", key.session, key.direction, key.sequence);
    }
  }
  for (const auto& [lane, change] : changes) add_to_total(lane, change);
}

bool MessageTable::erase_some_noted() {
  core::Batch few;
  std::int64_t last = 0;
  for (Rows rows = connection_.query("SELECT * FROM erasing ORDER BY id LIMIT 8"); rows.next();) {
    last = rows.integer(0);
    few.erased.push_back(key_in(rows));
  }
  if (few.erased.empty()) return false;
  Transaction transaction(connection_);
  write(few, Erasure::now);
  connection_.run("DELETE FROM erasing WHERE id <= ?", last);
  transaction.commit();
  return true;
}

void MessageTable::insert(const Message& message, Changes& changes) {
  const MessageKey& key = message.key;
  const Progress& progress = message.progress;
  const std::string record = Packer::pack(message, checksum_of(key, message.topic, message.payload));
  const auto try_insert = [&] {
    return connection_.run("INSERT OR IGNORE INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                           key.session, key.direction, key.sequence, message.size(), due_of(progress),
                           progress.replaceable, bits_of(progress), message.topic, record,
                           message.payload.bytes()) != 0;
  };
  if (!try_insert()) {
    erase(key, changes);
    if (!try_insert()) throw Error(Fault::damaged, "the index of messages disagrees with their table");
  }
  Change& change = changes[{key.session, key.direction}];
  change.messages += 1;
  change.bytes += static_cast<std::int64_t>(message.size());
  note_progress(key, progress);
}

void MessageTable::update(const MessageKey& key, const Progress& progress) {
  const auto run = [&](Sql sql) {
    return connection_.run(sql, key.session, key.direction, key.sequence, bits_of(progress), due_of(progress),
                           progress.replaceable);
  };
  // Setting an indexed column writes the index even if the value is the same, as it usually is.
  if (run("UPDATE messages SET progress = ?4 "
          "WHERE session = ?1 AND direction = ?2 AND sequence = ?3 AND due IS ?5 AND replaceable = ?6") ==
      0) {
    run("UPDATE messages SET progress = ?4, due = ?5, replaceable = ?6 "
        "WHERE session = ?1 AND direction = ?2 AND sequence = ?3");
  }
  note_progress(key, progress);
}

void MessageTable::unsend(const MessageKey& key) {
  Progress progress;
  {
    Rows row =
        connection_.query(FRESHGATE_SELECT_MESSAGE "WHERE session = ? AND direction = ? AND sequence = ?",
                          key.session, key.direction, key.sequence);
    if (!row.next()) return;
    progress = message_in(row).progress;
  }
  progress.stage = core::Stage::fresh;
  progress.packet_id = 0;
  update(key, progress);
}

void MessageTable::erase(const MessageKey& key, Changes& changes) {
  std::int64_t id = 0;
  {
    Rows row = connection_.query(
        "SELECT id, size FROM messages WHERE session = ? AND direction = ? AND sequence = ?", key.session,
        key.direction, key.sequence);
    if (!row.next()) return;
    id = row.integer(0);
    Change& change = changes[{key.session, key.direction}];
    change.messages -= 1;
    change.bytes -= row.integer(1);
  }
  connection_.run("DELETE FROM messages WHERE id = ?", id);
}

void MessageTable::add_to_total(const Lane& lane, const Change& change) {
  if (change.messages == 0 && change.bytes == 0) return;
  connection_.run(
      "INSERT INTO lanes VALUES (?1, ?2, ?3, ?4) "
      "ON CONFLICT DO UPDATE SET messages = messages + ?3, bytes = bytes + ?4",
      lane.first, lane.second, change.messages, change.bytes);
  if (change.messages < 0 &&
      connection_.run("DELETE FROM lanes WHERE session = ? AND direction = ? AND messages <= 0", lane.first,
                      lane.second) != 0) {
    next_ordinary_.erase(lane);
  }
}

void MessageTable::note_progress(const MessageKey& key, const Progress& progress) {
  if (progress.command || progress.stage != core::Stage::fresh) return;
  const auto known = next_ordinary_.find({key.session, key.direction});
  if (known != next_ordinary_.end()) known->second = std::min(known->second, as_bound(key.sequence));
}

// Returns a later sequence to search after, with no fresh message but commands in between.
std::int64_t MessageTable::skip_commands(const MessageKey& after) {
  const Lane lane{after.session, after.direction};
  const auto known = next_ordinary_.find(lane);
  std::int64_t next = known == next_ordinary_.end() ? 0 : known->second;
  Rows rows = connection_.query(
      "SELECT sequence, progress FROM messages WHERE session = ? AND direction = ? AND sequence >= ? "
      "ORDER BY sequence",
      lane.first, lane.second, next);
  while (rows.next()) {
    const bool ordinary = (rows.integer(1) & (stage_bits | command_bit)) == 0;
    next = rows.integer(0) + (ordinary ? 0 : 1);
    if (ordinary) break;
  }
  if (next > 0) next_ordinary_[lane] = next;
  return std::max(as_bound(after.sequence), next - 1);
}

Rows MessageTable::select(const Query& query) {
  const MessageKey& key = query.key;
  const auto lane_after = [&](std::int64_t sequence, std::int64_t without_bits) {
    return connection_.query(FRESHGATE_SELECT_MESSAGE
                             "WHERE session = ? AND direction = ? AND sequence > ? AND progress & ? = 0 "
                             "ORDER BY sequence",
                             key.session, key.direction, sequence, without_bits);
  };
  switch (query.kind) {
    case Query::Kind::page:
      return lane_after(as_bound(key.sequence), 0);
    case Query::Kind::oldest:
      if (query.commands) return lane_after(as_bound(key.sequence), stage_bits);
      return lane_after(skip_commands(key), stage_bits | command_bit);
    case Query::Kind::replaced:
      return connection_.query(FRESHGATE_SELECT_MESSAGE
                               "INDEXED BY messages_by_topic WHERE replaceable AND session = ? AND "
                               "direction = ? AND topic = ? AND sequence < ? AND progress & ? = 0 "
                               "ORDER BY sequence",
                               key.session, key.direction, query.topic, as_bound(key.sequence), stage_bits);
    case Query::Kind::due:
      return connection_.query(FRESHGATE_SELECT_MESSAGE "WHERE due <= ? ORDER BY due, sequence", query.due);
    case Query::Kind::scan:
      return connection_.query(FRESHGATE_SELECT_MESSAGE
                               "WHERE (session, direction, sequence) > (?, ?, ?) "
                               "ORDER BY session, direction, sequence",
                               as_bound(key.session), key.direction, as_bound(key.sequence));
    case Query::Kind::ahead:
      return connection_.query(
          FRESHGATE_SELECT_MESSAGE
          "AS m INDEXED BY messages_by_lane WHERE session = ?1 AND direction = ?2 AND sequence > ?3 "
          "AND sequence <= (SELECT max(sequence) FROM messages INDEXED BY messages_ahead "
          "  WHERE progress & 1048576 AND session = ?1 AND direction = ?2 AND sequence < ?4) "
          "AND EXISTS (SELECT 1 FROM messages INDEXED BY messages_ahead WHERE progress & 1048576 "
          "  AND session = ?1 AND direction = ?2 AND topic = m.topic AND sequence >= m.sequence AND sequence "
          "< ?4) "
          "ORDER BY sequence",
          key.session, key.direction, as_bound(key.sequence), as_bound(query.before));
    case Query::Kind::written:
      // Without a message that is ahead, the range is empty.
      return connection_.query(
          FRESHGATE_SELECT_MESSAGE
          "INDEXED BY messages_by_lane WHERE session = ?1 AND direction = ?2 AND sequence > ?3 "
          "AND sequence <= (SELECT ?4 FROM messages INDEXED BY messages_ahead "
          "  WHERE progress & 1048576 AND session = ?1 AND direction = ?2 LIMIT 1) "
          "AND (progress & ?5 OR sequence < (SELECT max(sequence) FROM messages INDEXED BY messages_by_lane "
          "  WHERE session = ?1 AND direction = ?2 AND sequence > ?3 AND progress & ?5 AND NOT progress & "
          "1048576)) "
          "ORDER BY sequence",
          key.session, key.direction, as_bound(key.sequence), largest, stage_bits);
    case Query::Kind::numbered:
    case Query::Kind::none:
      break;
  }
  throw Error(Fault::logic, "unknown kind of query");
}

// Nearly every message lies at its number. One that had to wait for room lies later.
std::vector<Message> MessageTable::numbered(core::Sequence number) {
  for (const std::int64_t last : {as_bound(number), largest}) {
    Rows rows = connection_.query(FRESHGATE_SELECT_MESSAGE
                                  "WHERE (session, direction) IN (SELECT session, direction FROM lanes) "
                                  "AND sequence BETWEEN ? AND ? AND progress & ?",
                                  as_bound(number), last, command_bit);
    while (rows.next()) {
      Message message = message_in(rows);
      if ((message.number == 0 ? message.key.sequence : message.number) == number)
        return {std::move(message)};
    }
  }
  return {};
}

std::uint64_t MessageTable::count(const MessageKey& from, core::Sequence before) {
  Rows row = connection_.query(
      "SELECT count(*) FROM messages WHERE session = ? AND direction = ? AND sequence >= ? AND sequence < ?",
      from.session, from.direction, as_bound(from.sequence), as_bound(before));
  return row.next() ? static_cast<std::uint64_t>(row.integer(0)) : 0;
}

std::vector<Message> MessageTable::answer(const Query& query) {
  if (query.kind == Query::Kind::none) return {};
  if (query.kind == Query::Kind::numbered) return numbered(query.key.sequence);
  std::vector<Message> messages;
  std::uint64_t bytes = 0;
  for (Rows rows = select(query); rows.next();) {
    bytes += messages.emplace_back(message_in(rows)).size();
    if (messages.size() >= query.max_messages || bytes >= query.max_bytes) break;
  }
  return messages;
}

LanePage MessageTable::list(const LaneListing& listing) {
  LanePage page;
  std::uint64_t bytes = 0;
  for (Rows rows = select({.key = {listing.session, listing.direction, listing.after}}); rows.next();) {
    page.more = page.messages.size() >= listing.limit || bytes >= max_listing_bytes;
    if (page.more) break;
    bytes += page.messages.emplace_back(message_in(rows)).size();
  }
  return page;
}

CommandPage MessageTable::commands(std::int64_t from_row) {
  CommandPage page;
  std::int64_t end = from_row + rows_examined_at_once;
  std::uint64_t bytes = 0;
  for (Rows rows =
           connection_.query(FRESHGATE_SELECT_MESSAGE "WHERE id >= ? AND id < ? AND progress & ? ORDER BY id",
                             from_row, end, command_bit);
       bytes < max_listing_bytes && rows.next();) {
    bytes += page.commands.emplace_back(message_in(rows)).size();
    if (bytes >= max_listing_bytes) end = rows.integer(0) + 1;
  }
  Rows next = connection_.query("SELECT id FROM messages WHERE id >= ? ORDER BY id LIMIT 1", end);
  if (next.next()) page.next_row = next.integer(0);
  return page;
}

std::vector<core::FlowUsage> MessageTable::usage() {
  std::vector<core::FlowUsage> lanes;
  Rows rows = connection_.query("SELECT session, direction, messages, bytes FROM lanes ORDER BY 1, 2");
  while (rows.next()) {
    const core::Usage usage{static_cast<std::uint64_t>(rows.integer(2)),
                            static_cast<std::uint64_t>(rows.integer(3))};
    lanes.push_back({static_cast<core::SessionId>(rows.integer(0)), direction_in(rows, 1), usage});
  }
  return lanes;
}

Instant MessageTable::next_due() {
  Rows row = connection_.query("SELECT due FROM messages WHERE due IS NOT NULL ORDER BY due LIMIT 1");
  return row.next() ? Instant(core::Duration(row.integer(0))) : core::never;
}

}  // namespace freshgate::store
