// What an operator can ask of the journal, and its answers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/model/journal_records.hpp"
#include "core/model/story_items.hpp"

namespace freshgate::store {

// All that is known of one command and its receiver.
struct Story {
  struct Payload {
    std::uint64_t size = 0;
    std::optional<std::string> start;
  };
  struct Event {
    core::CommandOutcome outcome = core::CommandOutcome::queued;
    core::UnixTime time;
  };
  struct Drop {
    core::DropReason reason = core::DropReason::expired;
    core::Duration age{0};
    bool age_is_bound = false;
  };
  struct Reply {
    std::string topic;
    Payload payload;
  };

  core::CommandOutcome outcome() const { return events.back().outcome; }

  core::Sequence number = 0;
  std::uint64_t change = 0;  // its latest
  core::UnixTime arrived;
  core::Direction direction = core::Direction::to_device;
  codec::QoS qos = codec::QoS::at_most_once;
  std::string upstream;
  std::string receiver;
  std::string sender;
  std::string id;
  std::string topic;
  std::string rule;
  Payload payload;
  std::vector<std::pair<std::string, std::string>> user_properties;
  std::vector<Event> events;  // never empty, and no outcome twice
  std::string detail;         // of the last
  std::optional<Drop> drop;
  std::optional<Reply> reply;
  std::optional<core::Absence> absence;
};

// From the sorted items of one command, among which is `heading`. Nothing until it has an outcome.
std::optional<Story> story_of(const core::StoryItem& heading, std::span<const core::StoryItem> items);

// Every condition that is given must hold.
struct StorySearch {
  std::optional<core::Sequence> number;
  std::optional<std::string> device;  // its sender or its receiver
  std::optional<std::string> id;
  std::optional<std::string> topic;  // a valid MQTT filter
  std::optional<std::string> rule;
  std::optional<core::CommandOutcome> outcome;
  std::optional<core::UnixTime> since;               // its last event is not before this
  std::optional<core::UnixTime> until;               // its arrival is not after this
  std::function<bool(const core::Heading&)> wanted;  // called on the store's thread
  std::uint64_t changed_after = 0;
  std::optional<core::Sequence> before;
  std::size_t limit = 100;
  std::shared_ptr<const std::string> unwritten;  // items that may not have reached the disk
};

// One call does a few milliseconds of work, since commits wait meanwhile.
struct StoryPage {
  std::vector<Story> stories;          // newest first; there can be none, and still more to examine
  std::optional<core::Sequence> next;  // the `before` of the next call
};

}  // namespace freshgate::store
