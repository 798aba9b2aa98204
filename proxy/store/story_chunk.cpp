// Fills, summarises, writes and reads chunks.
#include "proxy/store/story_chunk.hpp"

#include <optional>
#include <utility>

#include "proxy/store/compression.hpp"

namespace freshgate::store {
namespace {

// A device that keeps losing its connection must not make one story grow for ever.
constexpr std::size_t items_before_resends_are_left_out = 16;

}  // namespace

std::vector<core::StoryItem> sorted_items(std::string_view bytes) {
  std::vector<core::StoryItem> items;
  items.reserve(bytes.size() / 32);
  core::split_items(bytes, items);
  core::sort_items(items);
  return items;
}

void Chunk::add(std::span<const core::StoryItem> story) {
  using Kind = core::StoryItem::Kind;
  const auto note = [&](const std::string& tag) {
    if (!std::string_view(tags).ends_with(tag)) tags += tag;
  };
  bool has_heading = false;
  std::size_t count = 0;
  std::optional<std::uint64_t> previous;
  last = story.front().label.number;
  for (const core::StoryItem& item : story) {
    if (std::exchange(previous, item.label.change) == item.label.change) continue;
    if (item.kind == Kind::heading) {
      if (std::exchange(has_heading, true)) continue;
      const core::Heading heading = item.heading();
      owners += owner_tag(heading);
      if (!heading.sender.empty() && !heading.receiver.empty()) note(device_tag(heading.sender));
      if (!heading.id.empty()) note(id_tag(heading.id));
      if (heading.stored) outcomes |= outcome_bit(core::CommandOutcome::queued);
    } else if (item.kind == Kind::step) {
      const core::CommandOutcome outcome = item.outcome();
      if (++count > items_before_resends_are_left_out && outcome <= core::CommandOutcome::sent) continue;
      outcomes |= outcome_bit(outcome);
    }
    earliest = std::min(earliest, item.label.time);
    latest = std::max(latest, item.label.time);
    change = std::max(change, item.label.change);
    items += item.bytes;
  }
}

void Chunk::save(Connection& connection) const {
  connection.run("INSERT INTO stories VALUES (?1, ?2) ON CONFLICT DO UPDATE SET items = ?2", first,
                 compress(items));
  connection.run(
      "INSERT INTO story_summaries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE SET "
      "last = ?2, size = ?3, earliest = ?4, latest = ?5, change = ?6, outcomes = ?7, owners = ?8, tags = ?9",
      first, last, items.size(), earliest, latest, change, outcomes, owners, tags);
}

std::string read_chunk(Connection& connection, core::Sequence first) {
  Rows row = connection.query("SELECT items FROM stories WHERE first = ?", first);
  if (!row.next()) throw Error(Fault::damaged, "a part of the journal is missing");
  return decompress(row.bytes(0));
}

}  // namespace freshgate::store
