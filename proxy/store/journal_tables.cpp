// Sorts items into chunks, and lets the oldest chunks go.
#include "proxy/store/journal_tables.hpp"

#include <algorithm>
#include <string>

#include "proxy/store/packing.hpp"
#include "proxy/store/story_chunk.hpp"

namespace freshgate::store {
namespace {

using core::Sequence;
using core::StoryItem;

// With its row's own bytes, a chunk of this size fills one page.
constexpr std::size_t chunk_bytes = 4000;
// An older chunk grows as its commands end. Cutting it each time would leave crumbs.
constexpr std::size_t grown_chunk_bytes = 3 * chunk_bytes;
constexpr std::int64_t max_gaps = 100;
// After the limit has been lowered, each commit removes this many more stories, so that none takes long.
constexpr std::uint64_t extra_stories_trimmed = 4096;

std::size_t bytes_in(std::span<const StoryItem> items) {
  std::size_t bytes = 0;
  for (const StoryItem& item : items) bytes += item.bytes.size();
  return bytes;
}

}  // namespace

void JournalTables::write(const core::JournalWrite& write) {
  for (const Sequence number : write.settled) connection_.run("DELETE FROM awaited WHERE number = ?", number);
  for (const core::AwaitedReply& reply : write.awaited) {
    connection_.run("INSERT INTO awaited VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2", reply.number,
                    Packer::pack(reply));
  }
  for (const core::JournalGap& gap : write.gaps) {
    connection_.run("INSERT INTO journal_gaps VALUES (NULL, ?)", Packer::pack(gap));
    connection_.run("DELETE FROM journal_gaps WHERE id <= last_insert_rowid() - ?", max_gaps);
  }
  if (!stories_) stories_ = connection_.integer("SELECT sum(stories) FROM story_summaries");
  const std::int64_t added = add_items(write.items);
  *stories_ += added;
  trim(std::max<std::int64_t>(added, 0));
}

std::int64_t JournalTables::add_items(std::string_view bytes) {
  std::vector<StoryItem> items;
  items.reserve(bytes.size() / 32);
  core::split_items(bytes, items);
  core::sort_items(items);
  std::int64_t added = 0;
  for (std::span<const StoryItem> rest = items; !rest.empty();) added += merge_into_chunk(rest);
  return added;
}

// Takes those of `items` that belong with the first.
std::int64_t JournalTables::merge_into_chunk(std::span<const StoryItem>& items) {
  Chunk chunk{.first = items.front().label.number};
  std::int64_t added = 0;
  std::string old_items;
  if (Rows row = connection_.query(
          "SELECT first, stories FROM story_summaries WHERE first <= ? ORDER BY first DESC", chunk.first);
      row.next()) {
    chunk.first = row.integer(0);
    added = -row.integer(1);
    old_items = read_chunk(connection_, chunk.first);
  }
  std::size_t count = items.size();
  std::size_t uncut_bytes = chunk_bytes;
  if (Rows row =
          connection_.query("SELECT first FROM story_summaries WHERE first > ? ORDER BY first", chunk.first);
      row.next()) {
    const Sequence end = row.integer(0);
    count = std::ranges::partition_point(items, [&](auto& item) { return item.label.number < end; }) -
            items.begin();
    uncut_bytes = grown_chunk_bytes;
  }
  if (count == 0) throw Error(Fault::damaged, "the parts of the journal are out of order");
  std::vector<StoryItem> merged;
  core::split_items(old_items, merged);
  merged.insert(merged.end(), items.begin(), items.begin() + static_cast<std::ptrdiff_t>(count));
  items = items.subspan(count);
  core::sort_items(merged);

  const bool cut = bytes_in(merged) > uncut_bytes;
  const auto save = [&] {
    chunk.save(connection_);
    added += chunk.stories;
  };
  for (std::span<const StoryItem> rest = merged; !rest.empty();) {
    const std::span<const StoryItem> story = first_story(rest);
    if (cut && !chunk.items.empty() && chunk.items.size() + bytes_in(story) > chunk_bytes) {
      save();
      chunk = {.first = story.front().label.number};
    }
    chunk.items.reserve(chunk_bytes);
    chunk.add(story);
    rest = rest.subspan(story.size());
  }
  save();
  return added;
}

// Only once it is a hundredth too long: removing many chunks writes hardly more pages than removing one.
void JournalTables::trim(std::uint64_t added) {
  std::uint64_t& stories = stories_.value();
  if (stories <= limit_ + std::min(limit_ / 100, extra_stories_trimmed)) return;
  const std::uint64_t keep = std::max(limit_, stories - std::min(stories, added + 2 * extra_stories_trimmed));
  std::optional<Sequence> last;
  for (Rows rows = connection_.query("SELECT first, stories FROM story_summaries ORDER BY first");
       rows.next() && stories >= keep + rows.integer(1);) {
    last = rows.integer(0);
    stories -= rows.integer(1);
  }
  if (!last) return;
  connection_.run("DELETE FROM stories WHERE first <= ?", *last);
  connection_.run("DELETE FROM story_summaries WHERE first <= ?", *last);
}

std::vector<core::AwaitedReply> read_awaited(Connection& connection) {
  std::vector<core::AwaitedReply> awaited;
  for (Rows rows = connection.query("SELECT record FROM awaited ORDER BY number"); rows.next();)
    awaited.push_back(Unpacker::unpack<core::AwaitedReply>(rows.bytes(0)));
  return awaited;
}

std::vector<core::JournalGap> read_gaps(Connection& connection) {
  std::vector<core::JournalGap> gaps;
  for (Rows rows = connection.query("SELECT record FROM journal_gaps ORDER BY id"); rows.next();)
    gaps.push_back(Unpacker::unpack<core::JournalGap>(rows.bytes(0)));
  return gaps;
}

}  // namespace freshgate::store
