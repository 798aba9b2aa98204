// Goes back through the summaries, and reads the chunks that may hold a match.
#include "proxy/store/story_search.hpp"

#include <algorithm>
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

// The work of one call, counted in summaries.
constexpr std::size_t max_search_work = 8192;
constexpr std::size_t work_of_a_chunk = 64;

bool is_same_text(const std::string& wanted, std::string_view kept) {
  return document::utf8_prefix(wanted, core::max_story_text) == kept;
}

class Searcher {
 public:
  explicit Searcher(const StorySearch& search) : search_(search) {
    if (search.number) before_ = std::min(before_, *search.number + 1);
    if (search.device)
      tags_.push_back(device_tag(document::utf8_prefix(*search.device, core::max_story_text)));
    if (search.id) tags_.push_back(id_tag(document::utf8_prefix(*search.id, core::max_story_text)));
    if (search.unwritten) core::split_items(*search.unwritten, unwritten_);
    std::erase_if(unwritten_, [&](const StoryItem& item) { return item.label.number >= before_; });
    core::sort_items(unwritten_);
  }

  StoryPage run(Connection& connection) {
    Rows rows = connection.query(
        "SELECT first, tags, change, latest, earliest, outcomes FROM story_summaries "
        "WHERE first < ? ORDER BY first DESC",
        before_);
    for (std::size_t work = 0; rows.next();) {
      const Sequence first = rows.integer(0);
      ++work;
      if ((!unwritten_.empty() && unwritten_.back().label.number >= first) || may_match(rows)) {
        work += work_of_a_chunk;
        if (!examine(read_chunk(connection, first), first)) return std::move(page_);
      }
      if (search_.number) return std::move(page_);
      if (work >= max_search_work) return {std::move(page_.stories), first};
    }
    examine({}, 0);
    return std::move(page_);
  }

 private:
  bool may_match(const Rows& summary) const {
    for (const std::string& tag : tags_) {
      if (summary.bytes(1).find(tag) == std::string_view::npos) return false;
    }
    const auto time_in = [&](int column) { return core::UnixTime(core::Duration(summary.integer(column))); };
    return (search_.changed_after == 0 || std::cmp_greater(summary.integer(2), search_.changed_after)) &&
           (!search_.since || *search_.since <= time_in(3)) &&
           (!search_.until || time_in(4) <= *search_.until) &&
           (!search_.outcome || (summary.integer(5) & outcome_bit(*search_.outcome)) != 0);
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
  bool examine(std::string_view chunk, Sequence first) {
    items_.clear();
    core::split_items(chunk, items_);
    const auto its_own =
        std::partition_point(unwritten_.begin(), unwritten_.end(),
                             [&](const StoryItem& item) { return item.label.number < first; });
    if (its_own != unwritten_.end()) {
      items_.insert(items_.end(), its_own, unwritten_.end());
      unwritten_.erase(its_own, unwritten_.end());
      core::sort_items(items_);
    }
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
  Sequence before_ = search_.before.value_or(std::numeric_limits<std::int64_t>::max());
  std::vector<std::string> tags_;
  std::vector<StoryItem> unwritten_;
  std::vector<StoryItem> items_;
  StoryPage page_;
};

}  // namespace

StoryPage search_stories(Connection& connection, const StorySearch& search) {
  return Searcher(search).run(connection);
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
