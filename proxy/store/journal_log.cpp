// Appends to the journal's log, folds it, and reads it.
#include "proxy/store/journal_log.hpp"

#include <map>
#include <optional>
#include <utility>

#include "proxy/store/compression.hpp"
#include "proxy/store/packing.hpp"

namespace freshgate::store {
namespace {

// Every search reads all of the log.
constexpr std::int64_t max_log_rows = 256;
constexpr std::int64_t max_log_bytes = 512 << 10;
constexpr std::size_t least_chunks_folded = 4;

// What the log has made of each: none if it is settled.
using LoggedReplies = std::map<core::Sequence, std::optional<core::AwaitedReply>>;

LoggedReplies logged_replies(Connection& connection, std::int64_t up_to) {
  LoggedReplies replies;
  for (Rows rows = connection.query(
           "SELECT replies FROM journal_log WHERE id <= ? AND length(replies) > 0 ORDER BY id", up_to);
       rows.next();) {
    auto changes = Unpacker::unpack<core::ReplyWrite>(decompress(rows.bytes(0)));
    for (const core::Sequence number : changes.settled) replies[number].reset();
    for (core::AwaitedReply& reply : changes.awaited) replies[reply.number].emplace(std::move(reply));
  }
  return replies;
}

}  // namespace

void JournalLog::append(std::string_view items, const core::ReplyWrite& changes) {
  if (items.empty() && changes.empty()) return;
  const std::string replies = changes.empty() ? std::string() : Packer::pack(changes);
  const std::size_t size = items.size() + replies.size();
  connection_.run("INSERT INTO journal_log VALUES (NULL, ?, ?, ?)", size,
                  items.empty() ? std::string() : compress(items),
                  replies.empty() ? std::string() : compress(replies));
  if (folding_up_to_ == 0) begin_fold();
  if (folding_up_to_ == 0) return;
  std::size_t folded = 0;
  for (std::size_t chunks = 0; !unfolded_.empty() && (chunks < least_chunks_folded || folded < 2 * size);
       ++chunks) {
    const std::span<const core::StoryItem> before = unfolded_;
    stories_.add_some(unfolded_);
    for (const auto& item : before.first(before.size() - unfolded_.size())) folded += item.bytes.size();
  }
  if (unfolded_.empty()) end_fold();
}

void JournalLog::begin_fold() {
  {
    Rows row = connection_.query("SELECT count(*), sum(size), max(id) FROM journal_log");
    if (!row.next() || (row.integer(0) < max_log_rows && row.integer(1) < max_log_bytes)) return;
    folding_up_to_ = row.integer(2);
  }
  folding_ = read_logged_items(connection_);
  unfolded_ = sorted_ = sorted_items(folding_);
}

// By now most replies have been settled, and never reach their table.
void JournalLog::end_fold() {
  for (const auto& [number, reply] : logged_replies(connection_, folding_up_to_)) {
    if (reply) {
      connection_.run("INSERT OR REPLACE INTO awaited VALUES (?, ?)", number, Packer::pack(*reply));
    } else {
      connection_.run("DELETE FROM awaited WHERE number = ?", number);
    }
  }
  connection_.run("DELETE FROM journal_log WHERE id <= ?", folding_up_to_);
  forget_fold();
}

void JournalLog::forget_items() {
  connection_.run("UPDATE journal_log SET items = x'' WHERE length(items) > 0");
  forget_fold();
}

void JournalLog::forget_fold() {
  folding_up_to_ = 0;
  unfolded_ = {};
  sorted_ = std::vector<core::StoryItem>();
  std::string().swap(folding_);
}

std::string read_logged_items(Connection& connection) {
  std::string items;
  for (Rows rows = connection.query("SELECT items FROM journal_log WHERE length(items) > 0"); rows.next();)
    items += decompress(rows.bytes(0));
  return items;
}

std::vector<core::AwaitedReply> read_awaited(Connection& connection) {
  LoggedReplies replies = logged_replies(connection, INT64_MAX);
  for (Rows rows = connection.query("SELECT number, record FROM awaited"); rows.next();)
    replies.emplace(rows.integer(0), Unpacker::unpack<core::AwaitedReply>(rows.bytes(1)));
  std::vector<core::AwaitedReply> awaited;
  for (auto& [number, reply] : replies) {
    if (reply) awaited.push_back(std::move(*reply));
  }
  return awaited;
}

}  // namespace freshgate::store
