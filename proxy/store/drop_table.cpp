// Appends to the drop history, trims it and searches it.
#include "proxy/store/drop_table.hpp"

#include <algorithm>
#include <utility>

#include "codec/topic.hpp"
#include "proxy/store/packing.hpp"

namespace freshgate::store {
namespace {

using core::Drop;

constexpr std::size_t max_name_size = 256;
constexpr std::size_t max_text_size = 512;
// After the limit has been lowered, each commit removes this many more, so that none takes long.
constexpr std::size_t extra_trimmed = 256;
// So no device can push out more than the oldest hundredth of the others' drops.
constexpr std::uint64_t fair_shares = 100;

// Version 1 did not record the kind of a message. Every command has a rule, and nearly all go to a device.
bool looks_like_a_command(const Drop& drop) {
  return drop.direction == core::Direction::to_device && !drop.rule.empty();
}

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
         (!search.since || *search.since <= drop.time) && (!search.until || drop.time <= *search.until) &&
         (!search.wanted || search.wanted(drop));
}

}  // namespace

DropId DropTable::newest() {
  return connection_.integer("SELECT last_drop FROM meta WHERE id = 1");
}

DropTable::Totals DropTable::read_totals() {
  Rows row = connection_.query("SELECT others, commands FROM drop_totals");
  if (!row.next()) throw Error(Fault::damaged, "the count of drops is missing");
  return {static_cast<std::uint64_t>(row.integer(0)), static_cast<std::uint64_t>(row.integer(1))};
}

void DropTable::write_totals(const Totals& totals) {
  connection_.run("UPDATE drop_totals SET others = ?, commands = ?", totals[0], totals[1]);
}

void DropTable::add_to_share(DropId id, const Drop& drop, Totals& totals) {
  const bool command = drop.command;
  connection_.run(
      "INSERT INTO drop_shares VALUES (NULL, ?, ?, ?, 1, ?) ON CONFLICT DO UPDATE SET drops = drops + 1",
      command, drop.upstream, drop.device, id);
  connection_.run(
      "INSERT INTO drops_by_share SELECT id, ?4 FROM drop_shares "
      "WHERE command = ?1 AND upstream = ?2 AND device = ?3",
      command, drop.upstream, drop.device, id);
  ++totals[command ? 1 : 0];
}

// The oldest of the largest share, if that is more than fair. Otherwise the oldest of all, or devices that
// are long gone would keep their places for ever.
void DropTable::forget_one(bool command, Totals& totals) {
  struct Share {
    std::int64_t id, drops, oldest;
  };
  const auto first = [&](Sql sql) {
    Rows row = connection_.query(sql, command);
    if (!row.next()) throw Error(Fault::damaged, "the count of drops disagrees with their table");
    return Share{row.integer(0), row.integer(1), row.integer(2)};
  };
  Share share =
      first("SELECT id, drops, oldest FROM drop_shares WHERE command = ? ORDER BY drops DESC, oldest");
  if (std::cmp_less_equal(share.drops, limit_ / fair_shares)) {
    share = first("SELECT id, drops, oldest FROM drop_shares WHERE command = ? ORDER BY oldest");
  }
  connection_.run("DELETE FROM drops WHERE id = ?", share.oldest);
  connection_.run("DELETE FROM drops_by_share WHERE share = ? AND id = ?", share.id, share.oldest);
  if (share.drops <= 1) {
    connection_.run("DELETE FROM drop_shares WHERE id = ?", share.id);
  } else {
    connection_.run(
        "UPDATE drop_shares SET drops = drops - 1, "
        "oldest = (SELECT min(id) FROM drops_by_share WHERE share = ?1) WHERE id = ?1",
        share.id);
  }
  --totals[command ? 1 : 0];
}

DropId DropTable::append(const std::vector<Drop>& drops) {
  const Totals before = read_totals();
  Totals totals = before;
  const auto trim = [&](bool command, std::size_t at_most) {
    for (; at_most > 0 && totals[command ? 1 : 0] > limit_; --at_most) forget_one(command, totals);
  };
  for (const bool command : {false, true}) trim(command, extra_trimmed);
  DropId id = newest();
  for (const Drop& whole : drops) {
    const Drop drop = shortened(whole);
    connection_.run("INSERT OR REPLACE INTO drops VALUES (?, ?)", ++id, Packer::pack(drop));
    add_to_share(id, drop, totals);
    // At once, so that a flood needs no room beyond the history's own on a full disk.
    trim(drop.command, 1);
  }
  if (totals != before) write_totals(totals);
  return id;
}

void DropTable::share_out_all() {
  Totals totals{};
  for (Rows rows = connection_.query("SELECT id, record FROM drops ORDER BY id"); rows.next();) {
    auto drop = Unpacker::unpack<Drop>(rows.bytes(1));
    drop.command = looks_like_a_command(drop);
    add_to_share(rows.integer(0), drop, totals);
  }
  write_totals(totals);
}

DropPage DropTable::search(const DropSearch& search) {
  DropPage page{.newest = newest()};
  const DropId after = std::min(search.after.value_or(0), page.newest);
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
