// A chunk is the items of neighbouring commands, a few pages of them. Its summary says whether a search need
// read it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/story_items.hpp"
#include "proxy/store/sqlite.hpp"
#include "util/hash.hpp"

namespace freshgate::store {

// Three bytes that stand for a client id or a command's id. Others share them so seldom that it only costs a
// read.
inline constexpr std::size_t tag_size = 3;
inline std::string tag_of(char kind, std::string_view text) {
  // The multiplication lets the last letters reach the top bits.
  const std::uint64_t hash = util::Hash64().mix(kind).add(text).value() * 0x9E3779B97F4A7C15U;
  return {static_cast<char>(hash >> 56U), static_cast<char>(hash >> 48U), static_cast<char>(hash >> 40U)};
}
inline std::string device_tag(std::string_view client_id) {
  return tag_of('d', client_id);
}
inline std::string id_tag(std::string_view id) {
  return tag_of('i', id);
}
// The device in whose share of the journal a story counts: its receiver, unless that is the broker.
inline std::string owner_tag(const core::Heading& heading) {
  return device_tag(heading.receiver.empty() ? heading.sender : heading.receiver);
}
inline std::int64_t outcome_bit(core::CommandOutcome outcome) {
  return std::int64_t{1} << (static_cast<unsigned>(outcome) % 32);
}

// These view `bytes`.
std::vector<core::StoryItem> sorted_items(std::string_view bytes);
// The leading items of sorted ones that are about one command.
inline std::span<const core::StoryItem> first_story(std::span<const core::StoryItem> items) {
  std::size_t count = 1;
  while (count < items.size() && items[count].label.number == items[0].label.number) ++count;
  return items.first(count);
}

struct Chunk {
  // With all the items of one command.
  void add(std::span<const core::StoryItem> story);
  void save(Connection& connection) const;

  core::Sequence first = 0;  // it has every command from here up to the next chunk's
  core::Sequence last = 0;
  std::string items;
  core::UnixTime earliest = core::UnixTime::max();
  core::UnixTime latest = core::UnixTime::min();
  std::uint64_t change = 0;
  std::int64_t outcomes = 0;
  std::string owners;  // one tag for each story
  std::string tags;    // of its other devices, and of ids
};

// Throws Fault::damaged.
std::string read_chunk(Connection& connection, core::Sequence first);

}  // namespace freshgate::store
