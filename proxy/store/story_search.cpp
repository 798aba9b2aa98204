// Goes back through the summaries, and reads the chunks that may hold a match.
#include "proxy/store/story_search.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include <fcntl.h>
#include <sys/file.h>

#include "codec/topic.hpp"
#include "proxy/store/files.hpp"
#include "proxy/store/inspect.hpp"
#include "proxy/store/journal_tables.hpp"
#include "proxy/store/packing.hpp"
#include "proxy/store/story_chunk.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::store {
namespace {

using core::Sequence;
using core::StoryItem;

// The work of one call, counted in the bytes of chunks.
constexpr std::size_t max_search_work = 1U << 20U;
constexpr std::size_t work_of_a_summary = 256;

bool is_same_text(const std::string& wanted, std::string_view kept) {
  return document::utf8_prefix(wanted, core::max_story_text) == kept;
}

class Searcher {
 public:
  Searcher(const StorySearch& search, std::string logged) : search_(search), logged_(std::move(logged)) {
    if (search.number) before_ = std::min(before_, *search.number + 1);
    if (search.device)
      tags_.push_back(device_tag(document::utf8_prefix(*search.device, core::max_story_text)));
    if (search.id) tags_.push_back(id_tag(document::utf8_prefix(*search.id, core::max_story_text)));
    core::split_items(logged_, unwritten_);
    if (search.unwritten) core::split_items(*search.unwritten, unwritten_);
    std::erase_if(unwritten_, [&](const StoryItem& item) { return item.label.number >= before_; });
    core::sort_items(unwritten_);
  }

  StoryPage run(Connection& connection) {
    Rows rows = connection.query(
        "SELECT first, tags, change, latest, earliest, outcomes, owners FROM story_summaries "
        "WHERE first < ? ORDER BY first DESC",
        before_);
    for (std::size_t work = 0; rows.next();) {
      const Sequence first = rows.integer(0);
      work += work_of_a_summary;
      const Chunk more = take_unwritten(first);
      if (may_match(rows, more)) {
        const std::string chunk = read_chunk(connection, first);
        work += chunk.size();
        if (!examine(chunk, more)) return std::move(page_);
      }
      if (search_.number) return std::move(page_);
      if (work >= max_search_work) return {std::move(page_.stories), first};
    }
    examine({}, take_unwritten(0));
    return std::move(page_);
  }

 private:
  // What has yet to join the chunk that begins with `first`.
  Chunk take_unwritten(Sequence first) {
    const auto its_own = std::ranges::partition_point(
        unwritten_, [&](const StoryItem& item) { return item.label.number < first; });
    Chunk more;
    for (std::span<const StoryItem> rest(its_own, unwritten_.end()); !rest.empty();) {
      const std::span<const StoryItem> story = first_story(rest);
      more.add(story);
      rest = rest.subspan(story.size());
    }
    unwritten_.erase(its_own, unwritten_.end());
    return more;
  }

  bool may_match(const Rows& summary, const Chunk& more) const {
    const std::array<std::string_view, 4> known{summary.bytes(1), summary.bytes(6), more.tags, more.owners};
    for (const std::string& tag : tags_) {
      if (std::ranges::none_of(known, [&](auto tags) { return tags.find(tag) != std::string_view::npos; }))
        return false;
    }
    const auto time_in = [&](int column) { return core::UnixTime(core::Duration(summary.integer(column))); };
    const std::uint64_t change = std::max<std::uint64_t>(summary.integer(2), more.change);
    return change > search_.changed_after &&
           (!search_.since || *search_.since <= std::max(time_in(3), more.latest)) &&
           (!search_.until || std::min(time_in(4), more.earliest) <= *search_.until) &&
           (!search_.outcome || ((summary.integer(5) | more.outcomes) & outcome_bit(*search_.outcome)) != 0);
  }

  bool matches(const core::Heading& heading) const {
    const auto is_device = [&](std::string_view name) {
      return !name.empty() && is_same_text(*search_.device, name);
    };
    return (!search_.device || is_device(heading.receiver) || is_device(heading.sender)) &&
           (!search_.id || (!heading.id.empty() && is_same_text(*search_.id, heading.id))) &&
           (!search_.rule || is_same_text(*search_.rule, heading.rule)) &&
           (!search_.topic || is_same_text(*search_.topic, heading.topic) ||
            codec::topic_matches(*search_.topic, heading.topic)) &&
           (!search_.wanted || search_.wanted(heading));
  }

  bool matches(const Story& story) const {
    return (!search_.outcome || *search_.outcome == story.outcome()) &&
           (!search_.since || *search_.since <= std::max(story.arrived, story.events.back().time)) &&
           (!search_.until || story.arrived <= *search_.until);
  }

  // False once the page is full.
  bool examine(std::string_view chunk, const Chunk& more) {
    items_.clear();
    core::split_items(chunk, items_);
    core::split_items(more.items, items_);
    if (!more.items.empty()) core::sort_items(items_);
    for (const StoryItem *end = items_.data() + items_.size(), *begin = end; end != items_.data();
         end = begin) {
      const StoryItem::Label& last = end[-1].label;
      const StoryItem* heading = nullptr;
      while (begin != items_.data() && begin[-1].label.number == last.number) {
        if ((--begin)->kind == StoryItem::Kind::heading) heading = begin;
      }
      if (heading == nullptr || last.number >= before_ || last.change <= search_.changed_after ||
          last.number != search_.number.value_or(last.number) || !matches(heading->heading())) {
        continue;
      }
      std::optional<Story> story = story_of(*heading, {begin, end});
      if (!story || !matches(*story)) continue;
      if (page_.stories.size() >= search_.limit) {
        page_.next = last.number + 1;
        return false;
      }
      page_.stories.push_back(std::move(*story));
    }
    return true;
  }

  const StorySearch& search_;
  const std::string logged_;
  Sequence before_ = search_.before.value_or(std::numeric_limits<std::int64_t>::max());
  std::vector<std::string> tags_;
  std::vector<StoryItem> unwritten_;  // to their chunks
  std::vector<StoryItem> items_;
  StoryPage page_;
};

}  // namespace

StoryPage search_stories(Connection& connection, const StorySearch& search) {
  return Searcher(search, read_logged_items(connection)).run(connection);
}

StoppedJournal::StoppedJournal(const std::string& state_dir) {
  const std::string path = state_dir + "/freshgate.db";
  {
    // Let go of at once, so that a reader never keeps the gateway from starting.
    const Descriptor folder(state_dir, O_RDONLY | O_DIRECTORY);
    if (const int number = errno; folder.get() < 0)
      throw system_failure("cannot read the state folder " + state_dir, number);
    if (::flock(folder.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      throw Error(Fault::refused, "the state folder " + state_dir +
                                      " is in use by a freshgate that does not answer: its admin port is "
                                      "off, or it is starting or stopping");
  }
  try {
    const int version = inspect_version(path);
    if (version == 0) throw Error(Fault::refused, "there is no such database");
    if (version == 1) return;
    connection_ = std::make_unique<Connection>(Connection::Mode::inspect, path);
    if (Rows row = connection_->query("SELECT record FROM meta WHERE id = 1"); row.next())
      meta_ = Unpacker::unpack<core::Meta>(row.bytes(0)).journal;
  } catch (const Error& error) {
    throw Error(error.fault(), "cannot read " + path + ": " + error.what());
  }
}

StoppedJournal::~StoppedJournal() = default;

StoryPage StoppedJournal::search(StorySearch search) const {
  search.unwritten = std::make_shared<const std::string>(meta_.sequels);
  return connection_ ? search_stories(*connection_, search) : StoryPage{};
}

std::vector<core::JournalGap> StoppedJournal::gaps(core::UnixTime now) const {
  if (!connection_) return {};
  std::vector<core::JournalGap> gaps = read_gaps(*connection_);
  if (meta_.running)
    gaps.push_back(
        {core::JournalGap::Cause::crash, meta_.complete_until, std::max(now, meta_.complete_until)});
  return gaps;
}

}  // namespace freshgate::store
