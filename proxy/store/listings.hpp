// What an operator can ask of the store, and its answers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/model/records.hpp"

namespace freshgate::store {

// From 1, and never used twice.
using DropId = std::uint64_t;

struct StoredDrop {
  DropId id = 0;
  core::Drop drop;
};

// Every condition that is given must hold.
struct DropSearch {
  std::optional<std::string> device;
  std::optional<std::string> topic;
  std::optional<std::string> topic_filter;  // a valid MQTT filter
  std::optional<std::string> rule;
  std::optional<core::DropReason> reason;
  std::optional<bool> observed;
  std::optional<core::UnixTime> since;            // inclusive
  std::optional<core::UnixTime> until;            // inclusive
  std::function<bool(const core::Drop&)> wanted;  // called on the store's thread
  std::optional<DropId> before;
  std::optional<DropId> after;  // with it the answer is oldest first; without it, newest first
  std::size_t limit = 100;
  std::size_t max_examined = 10'000;  // bounds the work of one call
};

struct DropPage {
  std::vector<StoredDrop> drops;
  // Whether drops remain that were not examined. A page can be short, or empty, and still have more.
  bool more = false;
  DropId cursor = 0;  // the `before`, or the `after`, of the next call
  DropId newest = 0;  // of the whole history: an `after` from which to follow
};

struct LaneListing {
  core::SessionId session = 0;
  core::Direction direction = core::Direction::to_device;
  core::Sequence after = 0;
  std::size_t limit = 100;
};

struct LanePage {
  std::vector<core::Message> messages;  // fewer than asked for if they are large, but one if there is one
  bool more = false;
};

// Of all lanes. A page can be empty, and still have a next one.
struct CommandPage {
  std::vector<core::Message> commands;
  std::optional<std::int64_t> next_row;
};

}  // namespace freshgate::store
