// Fills, summarises, writes and reads chunks.
#include "proxy/store/story_chunk.hpp"

#include <utility>

namespace freshgate::store {
namespace {

// A device that keeps losing its connection must not make one story grow for ever.
constexpr std::size_t items_before_resends_are_left_out = 16;

std::int64_t chunk_checksum(core::Sequence first, std::string_view items) {
  return static_cast<std::int64_t>(util::hash_words(first, items));
}

}  // namespace

void Chunk::add(std::span<const core::StoryItem> story) {
  using Kind = core::StoryItem::Kind;
  const auto note = [&](const std::string& tag) {
    if (!std::string_view(tags).ends_with(tag)) tags += tag;
  };
  bool has_heading = false;
  std::size_t count = 0;
  for (const core::StoryItem& item : story) {
    if (item.kind == Kind::heading) {
      if (std::exchange(has_heading, true)) continue;
      const core::Heading heading = item.heading();
      if (!heading.sender.empty()) note(device_tag(heading.sender));
      if (!heading.receiver.empty()) note(device_tag(heading.receiver));
      if (!heading.id.empty()) note(id_tag(heading.id));
      if (heading.stored) outcomes |= outcome_bit(core::CommandOutcome::queued);
      ++stories;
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
  connection.run(
      "INSERT INTO stories VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET checksum = ?2, items = ?3", first,
      chunk_checksum(first, items), items);
  connection.run(
      "INSERT INTO story_summaries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE "
      "SET stories = ?2, earliest = ?3, latest = ?4, change = ?5, outcomes = ?6, tags = ?7",
      first, stories, earliest, latest, change, outcomes, tags);
}

std::string_view items_in(const Rows& row) {
  const std::string_view items = row.bytes(2);
  if (row.integer(1) != chunk_checksum(row.integer(0), items))
    throw Error(Fault::damaged, "a part of the journal does not match its checksum");
  return items;
}

std::string read_chunk(Connection& connection, core::Sequence first) {
  Rows row = connection.query("SELECT first, checksum, items FROM stories WHERE first = ?", first);
  if (!row.next()) throw Error(Fault::damaged, "a part of the journal is missing");
  return std::string(items_in(row));
}

}  // namespace freshgate::store
