// A command's story is a run of small items, in the same bytes from the event to the disk. So telling one
// allocates nothing, and the store only has to sort them. docs/internals/journal.md describes the format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/message.hpp"
#include "policy/command_outcome.hpp"

namespace freshgate::core {

using policy::CommandOutcome;

// Longer texts are cut, here and in a search for them.
inline constexpr std::size_t max_story_text = 256;
inline constexpr std::size_t max_story_payload = 128;

struct PayloadStart {
  std::uint64_t size = 0;
  std::optional<std::string_view> bytes;  // none if payloads are left out
};

// What the command was.
struct Heading {
  Direction direction = Direction::to_device;
  codec::QoS qos = codec::QoS::at_most_once;
  bool stored = false;  // so it waits here, until a step says otherwise
  std::string_view upstream;
  std::string_view receiver;  // empty for the broker
  std::string_view sender;    // likewise
  std::string_view id;
  std::string_view topic;
  std::string_view rule;
  PayloadStart payload;
  codec::Properties properties;  // only user properties are kept, as many as fit into max_story_text
};

// Something that happened to it.
struct Step {
  CommandOutcome outcome = CommandOutcome::queued;
  std::string_view text;  // an answer's topic; otherwise the numbers behind the outcome
  PayloadStart answer;
  DropReason reason = DropReason::expired;
  Duration age{0};  // of a drop
  bool age_is_bound = false;
};

// Its receiver was away while it should have had it.
struct Absence {
  UnixTime from;
  std::optional<UnixTime> until;
};

struct StoryItem {
  enum class Kind : std::uint8_t { heading, step, absence };
  struct Label {
    Sequence number = 0;       // of the command
    std::uint64_t change = 0;  // counts all items ever made
    UnixTime time;             // of a heading: the command's arrival
  };

  // Each for its own kind. The results view the item's bytes.
  Heading heading() const;
  Step step() const;
  CommandOutcome outcome() const;  // of a step
  Absence absence() const;

  Label label;
  Kind kind = Kind::heading;
  std::string_view body;
  std::string_view bytes;  // all of it
};

void append_item(std::string& items, const StoryItem::Label& label, const Heading& heading);
void append_item(std::string& items, const StoryItem::Label& label, const Step& step);
void append_item(std::string& items, const StoryItem::Label& label, const Absence& absence);

// Adds views of them to `into`, as far as they can be read.
void split_items(std::string_view items, std::vector<StoryItem>& into);
// By command, then in the order in which they were made.
void sort_items(std::vector<StoryItem>& items);

}  // namespace freshgate::core
