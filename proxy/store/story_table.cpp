// Sorts items into chunks, and lets floods go first, then the oldest.
#include "proxy/store/story_table.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace freshgate::store {
namespace {

using core::Sequence;
using core::StoryItem;

// A chunk of this size fills most of a page once it is compressed, so new stories begin another.
constexpr std::size_t full_chunk_bytes = 8000;
constexpr std::size_t chunk_bytes = 3 * full_chunk_bytes;
constexpr std::size_t chunk_stories = 128;
// After the limit has been lowered, each commit removes this many more stories, so that none takes long.
constexpr std::uint64_t extra_stories_trimmed = 4096;
// A device's latest hundredth of the journal never goes out of its turn.
constexpr std::uint64_t story_shares = 100;
// Together, devices with more than that may keep this part of it. So those long gone cannot keep it all.
constexpr std::uint64_t busy_part = 4;

std::size_t bytes_in(std::span<const StoryItem> items) {
  std::size_t bytes = 0;
  for (const StoryItem& item : items) bytes += item.bytes.size();
  return bytes;
}

bool is_heading(const StoryItem& item) {
  return item.kind == StoryItem::Kind::heading;
}

template <class Visit>
void for_each_owner(std::string_view owners, Visit visit) {
  for (; owners.size() >= tag_size; owners.remove_prefix(tag_size)) {
    std::uint32_t tag = 0;
    for (const unsigned char byte : owners.substr(0, tag_size)) tag = tag << 8U | byte;
    visit(tag);
  }
}

}  // namespace

void StoryTable::Shares::add(std::string_view owners) {
  for_each_owner(owners, [this](std::uint32_t owner) { ++counts[owner], ++total; });
}

void StoryTable::Shares::remove(std::string_view owners) {
  for_each_owner(owners, [this](std::uint32_t owner) {
    const auto count = counts.find(owner);
    if (count == counts.end()) return;
    if (--count->second == 0) counts.erase(count);
    --total;
  });
}

StoryTable::Shares& StoryTable::shares() {
  if (shares_) return *shares_;
  Shares counted;
  for (Rows rows = connection_.query("SELECT owners FROM story_summaries"); rows.next();)
    counted.add(rows.bytes(0));
  return shares_.emplace(std::move(counted));
}

Sequence StoryTable::open_from() {
  Rows row = connection_.query("SELECT first, last, size FROM story_summaries ORDER BY first DESC");
  if (!row.next()) return 0;
  return std::cmp_less(row.integer(2), full_chunk_bytes) ? row.integer(0) : row.integer(1) + 1;
}

void StoryTable::add(std::span<const StoryItem> items) {
  while (!items.empty()) add_some(items);
}

void StoryTable::add_some(std::span<const StoryItem>& items) {
  Shares& counted = shares();
  Chunk chunk{.first = items.front().label.number};
  std::string old_items;
  if (Rows row = connection_.query(
          "SELECT first, last, size, owners FROM story_summaries WHERE first <= ? ORDER BY first DESC",
          chunk.first);
      row.next() &&
      (std::cmp_less_equal(chunk.first, row.integer(1)) || std::cmp_less(row.integer(2), full_chunk_bytes))) {
    chunk.first = row.integer(0);
    counted.remove(row.bytes(3));
    old_items = read_chunk(connection_, chunk.first);
  }
  std::size_t count = items.size();
  if (Rows row =
          connection_.query("SELECT first FROM story_summaries WHERE first > ? ORDER BY first", chunk.first);
      row.next()) {
    const Sequence end = row.integer(0);
    count = std::ranges::partition_point(items, [&](auto& item) { return item.label.number < end; }) -
            items.begin();
  }
  if (count == 0) throw Error(Fault::damaged, "the parts of the journal are out of order");
  std::vector<StoryItem> merged;
  core::split_items(old_items, merged);
  merged.insert(merged.end(), items.begin(), items.begin() + static_cast<std::ptrdiff_t>(count));
  items = items.subspan(count);
  core::sort_items(merged);

  // A chunk grows as its commands end. Cutting it each time would leave crumbs.
  const bool cut = bytes_in(merged) > 2 * chunk_bytes ||
                   std::cmp_greater(std::ranges::count_if(merged, is_heading), 2 * chunk_stories);
  const auto save = [&] {
    chunk.save(connection_);
    counted.add(chunk.owners);
  };
  for (std::span<const StoryItem> rest = merged; !rest.empty();) {
    const std::span<const StoryItem> story = first_story(rest);
    if (cut && (chunk.items.size() >= chunk_bytes || chunk.owners.size() >= chunk_stories * tag_size)) {
      save();
      chunk = {.first = story.front().label.number};
    }
    chunk.add(story);
    rest = rest.subspan(story.size());
  }
  save();
}

// Only once it is a hundredth too long: removing many chunks writes hardly more pages than removing one.
bool StoryTable::trim(std::uint64_t added) {
  const std::uint64_t stories = shares().total;
  if (stories <= limit_ + std::min(limit_ / 100, extra_stories_trimmed)) return false;
  const std::uint64_t keep = std::max(limit_, stories - std::min(stories, added + 2 * extra_stories_trimmed));
  if (!remove_floods(keep)) remove_oldest(keep);
  return true;
}

// Only from chunks that lose half of their stories, so no more is written again than is freed. Returns
// whether that was enough.
bool StoryTable::remove_floods(std::uint64_t keep) {
  Shares& counted = shares();
  const std::uint64_t fair = limit_ / story_shares;
  if (fair == 0) return false;
  Counts excess;  // of the stories that have not been passed yet
  std::uint64_t of_the_busy = 0;
  for (const auto& [owner, count] : counted.counts) {
    if (count <= fair) continue;
    excess[owner] = static_cast<std::uint32_t>(count - fair);
    of_the_busy += count;
  }
  const std::uint64_t may_go = of_the_busy - std::min(of_the_busy, limit_ / busy_part);

  std::vector<std::pair<Sequence, std::vector<bool>>> flooded;  // whether each of a chunk's stories goes
  std::uint64_t freed = 0;
  bool enough = false;
  for (Rows rows = connection_.query("SELECT first, owners FROM story_summaries ORDER BY first");
       freed < may_go && !excess.empty() && rows.next();) {
    std::vector<bool> goes;
    for_each_owner(rows.bytes(1), [&](std::uint32_t owner) {
      const auto left = excess.find(owner);
      goes.push_back(left != excess.end());
      if (goes.back() && --left->second == 0) excess.erase(left);
    });
    const auto going = static_cast<std::size_t>(std::ranges::count(goes, true));
    if (2 * going < goes.size()) continue;
    enough = counted.total - freed - going < keep;
    if (enough) break;
    freed += going;
    flooded.emplace_back(rows.integer(0), std::move(goes));
  }

  std::string spared;
  for (const auto& [first, goes] : flooded) {
    const bool any_stays = std::ranges::count(goes, false) > 0;
    const std::string bytes = any_stays ? read_chunk(connection_, first) : std::string();
    const std::vector<StoryItem> items = sorted_items(bytes);
    auto fate = goes.begin();
    for (std::span<const StoryItem> rest = items; !rest.empty() && fate != goes.end();) {
      const std::span<const StoryItem> story = first_story(rest);
      rest = rest.subspan(story.size());
      if (std::ranges::none_of(story, is_heading) || *fate++) continue;
      for (const StoryItem& item : story) spared += item.bytes;
    }
    erase(first, first);
  }
  add(sorted_items(spared));
  return enough;
}

void StoryTable::remove_oldest(std::uint64_t keep) {
  std::uint64_t stories = shares().total;
  std::optional<Sequence> last;
  for (Rows rows = connection_.query("SELECT first, owners FROM story_summaries ORDER BY first");
       rows.next() && stories >= keep + rows.bytes(1).size() / tag_size;) {
    last = rows.integer(0);
    stories -= rows.bytes(1).size() / tag_size;
  }
  if (last) erase(0, *last);
}

void StoryTable::erase(Sequence from, Sequence to) {
  Shares& counted = shares();
  for (Rows rows =
           connection_.query("SELECT owners FROM story_summaries WHERE first BETWEEN ? AND ?", from, to);
       rows.next();) {
    counted.remove(rows.bytes(0));
  }
  connection_.run("DELETE FROM stories WHERE first BETWEEN ? AND ?", from, to);
  connection_.run("DELETE FROM story_summaries WHERE first BETWEEN ? AND ?", from, to);
}

}  // namespace freshgate::store
