// The statements for sessions, exchanges, ids and state values.
#include "proxy/store/session_tables.hpp"

#include "proxy/store/message_table.hpp"
#include "proxy/store/packing.hpp"

namespace freshgate::store {
namespace {

// Each commit removes this many more expired ids than it adds new ones, so that none takes long.
constexpr std::size_t extra_ids_swept = 256;

void write(Connection& connection, const core::ExchangeChange& change) {
  const core::Exchange& exchange = change.exchange;
  if (change.open) {
    connection.run("INSERT OR REPLACE INTO exchanges VALUES (?, ?, ?, ?, ?)", exchange.session,
                   exchange.direction, exchange.packet_id, exchange.fingerprint, Packer::pack(exchange));
  } else {
    connection.run("DELETE FROM exchanges WHERE session = ? AND direction = ? AND packet_id = ?",
                   exchange.session, exchange.direction, exchange.packet_id);
  }
}

// Its record repeats the columns, and so gives them a checksum. One from an earlier release may not.
core::Exchange read_exchange(Rows& row) {
  core::Exchange exchange{static_cast<core::SessionId>(row.integer(0)), direction_in(row, 1),
                          static_cast<codec::PacketId>(row.integer(2)),
                          static_cast<std::uint64_t>(row.integer(3))};
  if (row.bytes(4).empty()) return exchange;
  const auto sealed = Unpacker::unpack<core::Exchange>(row.bytes(4));
  exchange.served = sealed.served;
  if (sealed.packet_id != 0 && Packer::pack(sealed) != Packer::pack(exchange))
    throw Error(Fault::damaged, "an open QoS 2 exchange does not match its checksum");
  return exchange;
}

void write(Connection& connection, const core::SeenId& id) {
  if (id.until == core::long_ago) {
    connection.run("DELETE FROM seen_ids WHERE session = ? AND fingerprint = ?", id.session, id.fingerprint);
  } else {
    connection.run("INSERT OR REPLACE INTO seen_ids VALUES (?, ?, ?)", id.session, id.fingerprint, id.until);
  }
}

void write(Connection& connection, const core::StateValue& value) {
  if (value.payload.empty()) {
    connection.run("DELETE FROM state_values WHERE upstream = ? AND topic = ?", value.upstream, value.topic);
  } else {
    connection.run("INSERT INTO state_values VALUES (NULL, ?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?3",
                   value.upstream, value.topic, Packer::pack(value));
  }
}

void sweep_ids(Connection& connection, core::Instant now, std::size_t limit) {
  std::vector<core::SeenId> expired;
  for (Rows rows = connection.query("SELECT session, fingerprint FROM seen_ids WHERE until < ?", now);
       expired.size() < limit && rows.next();) {
    expired.push_back({static_cast<core::SessionId>(rows.integer(0)),
                       static_cast<std::uint64_t>(rows.integer(1)), core::long_ago});
  }
  for (const core::SeenId& id : expired) write(connection, id);
}

}  // namespace

void write_session_tables(Connection& connection, const core::Batch& batch) {
  for (const core::SessionRecord& record : batch.sessions) {
    connection.run("INSERT INTO sessions VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2", record.id,
                   Packer::pack(record));
  }
  for (const auto& change : batch.exchanges) write(connection, change);
  for (const auto& id : batch.ids) write(connection, id);
  for (const auto& value : batch.state_values) write(connection, value);
  for (const core::SessionId id : batch.ended) {
    connection.run("DELETE FROM sessions WHERE id = ?", id);
    connection.run("DELETE FROM exchanges WHERE session = ?", id);
    connection.run("DELETE FROM seen_ids WHERE session = ?", id);
  }
  sweep_ids(connection, batch.meta->written_at, batch.ids.size() + extra_ids_swept);
}

core::Snapshot read_sessions(Connection& connection) {
  core::Snapshot snapshot;
  for (Rows rows = connection.query("SELECT record FROM sessions ORDER BY id"); rows.next();) {
    snapshot.sessions.push_back(Unpacker::unpack<core::SessionRecord>(rows.bytes(0)));
  }
  if (Rows row = connection.query("SELECT record FROM meta WHERE id = 1"); row.next()) {
    snapshot.meta = Unpacker::unpack<core::Meta>(row.bytes(0));
  } else if (!snapshot.sessions.empty()) {
    throw Error(Fault::damaged, "the record of the gateway's clock is missing");
  }
  for (Rows rows = connection.query("SELECT * FROM exchanges ORDER BY 1, 2, 3"); rows.next();)
    snapshot.exchanges.push_back(read_exchange(rows));
  for (Rows rows = connection.query("SELECT * FROM seen_ids ORDER BY until"); rows.next();) {
    snapshot.ids.push_back({static_cast<core::SessionId>(rows.integer(0)),
                            static_cast<std::uint64_t>(rows.integer(1)),
                            core::Instant(core::Duration(rows.integer(2)))});
  }
  return snapshot;
}

}  // namespace freshgate::store
