// The items of stories on their way to the disk, and the gaps where some were lost.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/batch.hpp"
#include "core/model/story_items.hpp"
#include "core/runtime/clock.hpp"
#include "core/runtime/quota.hpp"

namespace freshgate::core {

class StoryBuffer {
 public:
  StoryBuffer(const Clock& clock, const Settings& settings, const Quota& quota, const Meta& meta);

  bool enabled() const { return settings_.journal.enabled; }
  PayloadStart start_of(std::string_view payload) const {
    return {payload.size(), settings_.journal.payloads ? std::optional(payload) : std::nullopt};
  }

  // False if there is no room: nothing ever waits for the journal.
  bool begin(Sequence number, UnixTime arrived, const Heading& heading);
  template <class Item>
  void add(Sequence number, UnixTime time, const Item& item) {
    if (has_room(max_bytes))
      append_item(number <= last_written_ ? sequels_ : beginnings_, label(number, time), item);
  }

  // A stored command can outlive a story that was never written. Its story then begins anew when it is
  // loaded.
  void note_stored(Sequence number) { unsure_from_ = std::min(unsure_from_, number); }
  bool may_lack_story(Sequence number) const { return number >= recover_from_ && number < recover_before_; }
  bool recovering() const { return enabled() && recover_from_ < recover_before_; }
  void recover_all(Sequence next_number);
  void on_recovered() { recover_from_ = JournalMeta::all_known; }

  bool empty() const { return beginnings_.empty() && sequels_.empty() && gaps_.empty(); }
  bool has_sequels() const { return !sequels_.empty(); }
  // Enough for a commit of its own.
  bool is_large() const { return beginnings_.size() >= large_bytes; }
  bool fits_into_meta() const { return sequels_.size() <= max_bytes_in_meta; }

  void take_all(JournalWrite& write);
  // For a full disk: they end stories, and take little room.
  void take_sequels(JournalWrite& write);
  void write_to(JournalMeta& meta) const;
  UnwrittenStories unwritten() const { return {beginnings_ + sequels_, gaps_, last_change_}; }

 private:
  static constexpr std::size_t large_bytes = 128U << 10U;
  static constexpr std::size_t max_bytes_in_meta = 1536;
  // Half is for stories that have begun, so that they still get their ends.
  static constexpr std::size_t max_bytes = 4U << 20U;
  static constexpr std::size_t max_bytes_on_full_disk = 128U << 10U;

  bool has_room(std::size_t limit);
  StoryItem::Label label(Sequence number, UnixTime time) { return {number, ++last_change_, time}; }

  const Clock& clock_;
  const Settings& settings_;
  const Quota& quota_;
  std::string beginnings_;  // of stories that are not on disk yet
  std::string sequels_;
  std::vector<JournalGap> gaps_;
  std::optional<UnixTime> unwritten_since_;
  std::uint64_t last_change_;
  Sequence last_begun_;
  Sequence last_written_;
  Sequence unsure_from_ = JournalMeta::all_known;
  Sequence recover_from_;
  Sequence recover_before_;
};

}  // namespace freshgate::core
