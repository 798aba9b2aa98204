// Appends to the drop history, trims it and searches it.
#include "proxy/store/drop_table.hpp"

#include <algorithm>

#include "codec/topic.hpp"
#include "proxy/store/packing.hpp"

namespace freshgate::store {
namespace {

using core::Drop;

constexpr std::size_t max_name_size = 256;
constexpr std::size_t max_text_size = 512;
// After the limit has been lowered, each commit removes this many more, so that none takes long.
constexpr std::size_t extra_trimmed = 256;

// Never inside a UTF-8 character, which has three continuation bytes at most.
std::string_view cut(std::string_view text, std::size_t size) {
  if (text.size() <= size) return text;
  for (int i = 0; i < 3 && (static_cast<unsigned char>(text[size]) & 0xC0U) == 0x80U; ++i) --size;
  return text.substr(0, size);
}

Drop shortened(Drop drop) {
  for (std::string* name : {&drop.upstream, &drop.device, &drop.rule, &drop.id}) {
    name->resize(cut(*name, max_name_size).size());
  }
  for (std::string* text : {&drop.topic, &drop.detail}) text->resize(cut(*text, max_text_size).size());
  return drop;
}

bool matches(const DropSearch& search, const Drop& drop) {
  return (!search.device || cut(*search.device, max_name_size) == drop.device) &&
         (!search.topic || cut(*search.topic, max_text_size) == drop.topic) &&
         (!search.topic_filter || codec::topic_matches(*search.topic_filter, drop.topic)) &&
         (!search.rule || cut(*search.rule, max_name_size) == drop.rule) &&
         (!search.reason || *search.reason == drop.reason) &&
         (!search.observed || *search.observed == drop.observed) &&
         (!search.since || *search.since <= drop.time) && (!search.until || drop.time <= *search.until);
}

}  // namespace

DropId DropTable::newest() {
  return connection_.integer("SELECT last_drop FROM meta WHERE id = 1");
}

DropId DropTable::append(const std::vector<Drop>& drops) {
  DropId id = newest();
  const DropId forgotten = last_forgotten(id + drops.size());
  if (forgotten > 0) {
    // First, so that the new rows can take the pages of the old ones on a full disk.
    connection_.run("DELETE FROM drops WHERE id <= min(?, (SELECT min(id) FROM drops) + ?)", forgotten,
                    drops.size() + extra_trimmed);
  }
  for (const Drop& drop : drops) {
    if (++id <= forgotten) continue;
    connection_.run("INSERT OR REPLACE INTO drops VALUES (?, ?)", id, Packer::pack(shortened(drop)));
  }
  return id;
}

DropPage DropTable::search(const DropSearch& search) {
  DropPage page{.newest = newest()};
  const DropId after = std::clamp(search.after.value_or(0), last_forgotten(page.newest), page.newest);
  const DropId before = std::min(search.before.value_or(page.newest + 1), page.newest + 1);
  page.cursor = search.after ? after : before;

  const Sql oldest_first = "SELECT id, record FROM drops WHERE id > ? AND id < ? ORDER BY id";
  const Sql newest_first = "SELECT id, record FROM drops WHERE id > ? AND id < ? ORDER BY id DESC";
  Rows rows = connection_.query(search.after ? oldest_first : newest_first, after, before);
  for (std::size_t examined = 0; rows.next(); ++examined) {
    page.more = page.drops.size() >= search.limit || examined >= search.max_examined;
    if (page.more) break;
    page.cursor = rows.integer(0);
    auto drop = Unpacker::unpack<Drop>(rows.bytes(1));
    if (matches(search, drop)) page.drops.push_back({page.cursor, std::move(drop)});
  }
  return page;
}

}  // namespace freshgate::store
