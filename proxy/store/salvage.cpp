// Reads around the damage in a database, keeping only rows that pass their checksums.
#include "proxy/store/salvage.hpp"

#include <algorithm>
#include <set>

#include "proxy/store/compression.hpp"
#include "proxy/store/header.hpp"
#include "proxy/store/inspect.hpp"
#include "proxy/store/journal_tables.hpp"
#include "proxy/store/message_table.hpp"
#include "proxy/store/packing.hpp"
#include "proxy/store/session_tables.hpp"

namespace freshgate::store {
namespace {

constexpr std::uint64_t bytes_per_commit = 64U << 10U;
constexpr std::int64_t max_row_id = std::int64_t{1} << 60;

// Whether `step` got through.
bool attempt(const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const Error&) {
    return false;
  }
}

class Salvager {
 public:
  Salvager(SetAside& report, Database& target, const std::function<bool()>& has_room)
      : report_(report),
        source_(Connection::Mode::inspect, report.path),
        target_(target),
        has_room_(has_room) {
    source_.script("PRAGMA writable_schema = ON; PRAGMA cell_size_check = ON");  // reads a truncated file too
  }

  void run(std::uint64_t commits) {
    attempt([&] {
      if (commits_in(source_) >= commits)
        report_.messages_lost = source_.integer("SELECT sum(messages) FROM lanes");
    });
    // Without the clock a deadline means nothing, and without the exchanges and ids a message could run
    // twice.
    if (copy_sessions()) {
      copy_messages();
      copy_state_values();
      copy_journal();
    }
    copy_drops();
  }

 private:
  bool copy_sessions() {
    core::Snapshot snapshot;
    if (!attempt([&] { snapshot = read_sessions(source_); })) return false;
    const bool erasures_known = attempt([&] {
      for (Rows rows = source_.query("SELECT * FROM erasing"); rows.next();) erased_.insert(key_in(rows));
    });
    if (!erasures_known) return false;
    meta_ = snapshot.meta;
    for (const core::SessionRecord& record : snapshot.sessions) sessions_.insert(record.id);
    batch_.sessions = std::move(snapshot.sessions);
    batch_.ids = std::move(snapshot.ids);
    for (const core::Exchange& exchange : snapshot.exchanges) batch_.exchanges.push_back({exchange, true});
    commit();
    return true;
  }

  void copy_messages() {
    copy_rows(FRESHGATE_SELECT_MESSAGE "WHERE id >= ? ORDER BY id", [&](const Rows& row) -> std::uint64_t {
      core::Message message = message_in(row);
      if (!sessions_.contains(message.key.session) || erased_.contains(message.key)) return 0;
      return batch_.messages.emplace_back(std::move(message)).size();
    });
  }

  void copy_state_values() {
    copy_rows("SELECT id, record FROM state_values WHERE id >= ? ORDER BY id", [&](const Rows& row) {
      batch_.state_values.push_back(Unpacker::unpack<core::StateValue>(row.bytes(1)));
      return row.bytes(1).size();
    });
  }

  // Only with the sessions: without them, commands are numbered from the start again.
  void copy_journal() {
    bool has_journal = false;
    attempt(
        [&] { has_journal = source_.integer("SELECT 1 FROM sqlite_master WHERE name = 'stories'") != 0; });
    if (!has_journal) return;
    // It shows a gap, and every stored command gets a story again.
    meta_.journal.running = true;
    meta_.journal.unsure_from = 0;
    attempt([&] { batch_.journal.replies.awaited = read_awaited(source_); });
    attempt([&] { batch_.journal.gaps = read_gaps(source_); });
    commit();
    const auto take_items = [&](const Rows& row) {
      const std::string items = decompress(row.bytes(1));
      batch_.journal.items += items;
      return items.size();
    };
    copy_rows("SELECT first, items FROM stories WHERE first >= ? ORDER BY first", take_items);
    copy_rows("SELECT id, items FROM journal_log WHERE id >= ? AND length(items) > 0 ORDER BY id",
              take_items);
  }

  // They are numbered on from the last id that was given out, so that ids still only grow.
  void copy_drops() {
    std::int64_t last_drop = 0;
    attempt([&] { last_drop = source_.integer("SELECT last_drop FROM meta WHERE id = 1"); });
    commit();
    target_.connection().run("UPDATE meta SET last_drop = ?",
                             std::clamp<std::int64_t>(last_drop, 0, max_row_id));
    copy_rows("SELECT id, record FROM drops WHERE id >= ? ORDER BY id", [&](const Rows& row) {
      batch_.drops.push_back(Unpacker::unpack<core::Drop>(row.bytes(1)));
      return row.bytes(1).size();
    });
  }

  // `take` adds a row to the batch and returns its size.
  void copy_rows(Sql from_id, const std::function<std::uint64_t(const Rows&)>& take) {
    std::int64_t next = 0;
    std::int64_t stride = 0;
    for (bool finished = false; !finished && next < max_row_id && has_room_();) {
      std::uint64_t bytes = 0;
      const bool readable = attempt([&] {
        Rows rows = source_.query(from_id, next);
        while (bytes < bytes_per_commit && !(finished = !rows.next())) {
          const std::int64_t id = rows.integer(0);
          if (id < next || id >= max_row_id) throw Error(Fault::damaged, "rows are out of order");
          bytes += take(rows) + 1;
          next = id + 1;
          stride = 0;
        }
      });
      // Past damage in growing strides: a bad page costs few good rows, and a lost table little time.
      if (!readable) {
        stride += 1 + stride / 16;
        next += 1 + stride / 16;
      }
      if (bytes > 0) commit();
    }
  }

  void commit() {
    batch_.meta = meta_;
    target_.apply(batch_);
    report_.sessions_salvaged += batch_.sessions.size();
    report_.messages_salvaged += batch_.messages.size();
    if (report_.messages_lost) {
      *report_.messages_lost -= std::min<std::uint64_t>(*report_.messages_lost, batch_.messages.size());
    }
    batch_ = {};
  }

  SetAside& report_;
  Connection source_;
  Database& target_;
  const std::function<bool()>& has_room_;
  core::Meta meta_;
  std::set<core::SessionId> sessions_;
  std::set<core::MessageKey> erased_;
  core::Batch batch_;
};

}  // namespace

void salvage(SetAside& report, std::uint64_t commits, Database& target,
             const std::function<bool()>& has_room) {
  // Whatever stops it, what has been committed so far is consistent, and the report says how much that is.
  attempt([&] {
    const MendedHeader mended(report.path);
    Salvager(report, target, has_room).run(commits);
  });
}

}  // namespace freshgate::store
