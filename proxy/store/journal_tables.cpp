// New stories go to their chunks, and what follows later to the log.
#include "proxy/store/journal_tables.hpp"

#include <string>

#include "proxy/store/packing.hpp"

namespace freshgate::store {
namespace {

constexpr std::int64_t max_gaps = 100;

}  // namespace

void JournalTables::write(const core::JournalWrite& write) {
  for (const core::JournalGap& gap : write.gaps) {
    connection_.run("INSERT INTO journal_gaps VALUES (NULL, ?)", Packer::pack(gap));
    connection_.run("DELETE FROM journal_gaps WHERE id <= last_insert_rowid() - ?", max_gaps);
  }
  std::vector<core::StoryItem> items = sorted_items(write.items);
  const core::Sequence open_from = items.empty() ? 0 : stories_.open_from();
  std::string late;
  std::uint64_t begun = 0;
  std::erase_if(items, [&](const core::StoryItem& item) {
    const bool begins = item.kind == core::StoryItem::Kind::heading;
    begun += begins ? 1 : 0;
    if (begins || item.label.number >= open_from) return false;
    late += item.bytes;
    return true;
  });
  stories_.add(items);
  log_.append(late, write.replies);
  if (stories_.trim(begun) && stories_.limit() == 0) log_.forget_items();
}

std::vector<core::JournalGap> read_gaps(Connection& connection) {
  std::vector<core::JournalGap> gaps;
  for (Rows rows = connection.query("SELECT record FROM journal_gaps ORDER BY id"); rows.next();)
    gaps.push_back(Unpacker::unpack<core::JournalGap>(rows.bytes(0)));
  return gaps;
}

}  // namespace freshgate::store
