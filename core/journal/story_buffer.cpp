// Gathers items, bounds them, and hands them to a batch.
#include "core/journal/story_buffer.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::core {

StoryBuffer::StoryBuffer(const Clock& clock, const Settings& settings, const Quota& quota, const Meta& meta)
    : clock_(clock),
      settings_(settings),
      quota_(quota),
      sequels_(meta.journal.sequels),
      last_change_(meta.journal.last_change),
      last_begun_(meta.next_sequence - 1),
      last_written_(last_begun_),
      recover_from_(meta.journal.unsure_from),
      recover_before_(meta.next_sequence) {
  if (!meta.journal.running) return;
  // Whoever follows the journal may have seen changes that were lost. An item has more than one byte.
  last_change_ += max_bytes;
  const UnixTime from = meta.journal.complete_until;
  gaps_.push_back({JournalGap::Cause::crash, from, std::max(from, clock.wall())});
  unwritten_since_ = from;
}

bool StoryBuffer::has_room(std::size_t limit) {
  if (!enabled()) return false;
  const UnixTime now = clock_.wall();
  if (!unwritten_since_) unwritten_since_ = now;
  if (beginnings_.size() + sequels_.size() < limit) return true;
  if (gaps_.empty() || gaps_.back().cause != JournalGap::Cause::overload)
    gaps_.push_back({JournalGap::Cause::overload, now});
  gaps_.back().until = now;
  return false;
}

bool StoryBuffer::begin(Sequence number, UnixTime arrived, const Heading& heading) {
  if (!has_room(quota_.disk_full() ? max_bytes_on_full_disk : max_bytes / 2)) return false;
  append_item(beginnings_, label(number, arrived), heading);
  last_begun_ = std::max(last_begun_, number);
  return true;
}

void StoryBuffer::recover_all(Sequence next_number) {
  recover_from_ = 0;
  recover_before_ = next_number;
}

void StoryBuffer::take_all(JournalWrite& write) {
  const std::size_t size = beginnings_.size();
  write.items = std::exchange(beginnings_, {});
  beginnings_.reserve(std::min(size + size / 8, large_bytes + large_bytes / 8));
  take_sequels(write);
  write.gaps = std::exchange(gaps_, {});
  last_written_ = last_begun_;
  unsure_from_ = JournalMeta::all_known;
  unwritten_since_.reset();
}

void StoryBuffer::take_sequels(JournalWrite& write) {
  write.items += std::exchange(sequels_, {});
}

void StoryBuffer::write_to(JournalMeta& meta) const {
  meta.complete_until = unwritten_since_.value_or(clock_.wall());
  meta.last_change = last_change_;
  meta.unsure_from = !enabled() ? 0 : recovering() ? std::min(unsure_from_, recover_from_) : unsure_from_;
  meta.sequels = sequels_;
}

}  // namespace freshgate::core
