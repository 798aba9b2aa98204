// Each story must be one that can happen and did, and each command must have one, outside the gaps.
#include "tests/sim/story_audit.hpp"

#include <algorithm>
#include <utility>

#include "core/model/story_items.hpp"

namespace freshgate::sim {
namespace {

using Told = core::CommandOutcome;
using store::Story;

constexpr Duration journal_lag = 1s;

std::string_view serial_of(const Entry& entry) {
  return std::string_view(entry.letter.topic).substr(entry.letter.topic.rfind('/') + 1);
}

bool tells(const Story& story, Told outcome) {
  return std::ranges::count(story.events, outcome, &Story::Event::outcome) > 0;
}

bool any_tells(const std::vector<const Story*>& stories, Told outcome) {
  return std::ranges::any_of(stories, [&](const Story* story) { return tells(*story, outcome); });
}

std::string events_text(const Story& story) {
  std::string text = "story " + std::to_string(story.number) + ":";
  for (const Story::Event& event : story.events) text.append(" ").append(name_of(event.outcome));
  return text;
}

// Only an answer, which the flow knows nothing of, may follow the flow's last word.
bool may_follow(Told earlier, Told later) {
  const bool is_answer = later == Told::executed || later == Told::rejected;
  switch (earlier) {
    case Told::queued:
    case Told::sent:
      return later > earlier;
    case Told::delivered:
      return is_answer || later == Told::unanswered;
    case Told::unanswered:
    case Told::dropped:
      return is_answer;
    default:
      return false;
  }
}

}  // namespace

std::optional<Letter> answer_to(const Entry& entry) {
  if (entry.sort != Sort::command || entry.direction != Direction::to_device) return std::nullopt;
  const std::string_view serial = serial_of(entry);
  const int kind = serial.back() % 3;
  if (kind == 0) return std::nullopt;
  return Letter{.topic = "answer/d" + std::to_string(entry.device),
                .payload = R"({"re":)" + std::string(serial) + (kind == 1 ? "}" : R"(,"error":1})"),
                .qos = std::min(entry.letter.qos, QoS::at_least_once)};
}

void StoryAudit::on_publish(const codec::Publish& publish) {
  if (publish.payload.starts_with(R"({"re":)"))
    answers_read_.emplace(std::pair(publish.topic, publish.payload), engine_.now());
}

void StoryAudit::on_applied(const core::Batch& batch) {
  if (batch.meta) committed_in_this_life_ = batch.meta->journal.running;
  for (const core::Message& message : batch.messages) stored_.insert(message.number);
}

void StoryAudit::on_death(Time unwritten_since) {
  losses_.push_back({unwritten_since - journal_lag, engine_.now()});
  if (std::exchange(committed_in_this_life_, false)) gap_is_due_ = true;
  check_waiting(machine_.database.all_stories(machine_.database.load().meta.journal.sequels));
}

// Whatever moment the disk is from, a story never leaves a command waiting that has gone.
void StoryAudit::check_waiting(const std::vector<Story>& stories) {
  std::set<core::Sequence> rows;
  for (const core::Message& message : machine_.database.all_messages()) rows.insert(message.number);
  for (const Story& story : stories) {
    const Entry* entry = entry_of(story);
    if (entry == nullptr) continue;
    const bool is_open =
        story.outcome() == Told::queued ||
        (story.outcome() == Told::sent && story.qos != QoS::at_most_once && stored_.contains(story.number));
    require(!is_open || rows.contains(story.number), *entry, "has left, but not in " + events_text(story));
    if (is_open) situations_.reach("journal: a command waited through a crash");
  }
}

const Entry* StoryAudit::entry_of(const Story& story) const {
  if (story.payload.size == 0) return nullptr;  // it clears a retained value
  const std::size_t serial = std::stoul(story.topic.substr(story.topic.rfind('/') + 1));
  if (const Entry* entry = find_(story, serial); entry != nullptr && entry->letter.topic == story.topic)
    return entry;
  engine_.fail("journal", "no command is behind " + story.topic + " from '" + story.sender + "' to '" +
                              story.receiver + "', " + events_text(story));
  return nullptr;
}

void StoryAudit::audit(const std::vector<const Entry*>& ledger) {
  const std::vector<Story> stories = machine_.database.all_stories();
  check_waiting(stories);
  if (machine_.gateway().journal_counts().awaiting_reply > 0)
    engine_.fail("journal", "a reply is still awaited, long after it was due");
  const std::size_t gaps = machine_.database.journal_gaps().size();
  if ((gap_is_due_ && gaps == 0) || gaps > losses_.size())
    engine_.fail("journal",
                 std::to_string(gaps) + " gaps after " + std::to_string(losses_.size()) + " crashes");

  std::map<const Entry*, Stories> by_entry;
  for (const Story& story : stories) {
    const Entry* entry = entry_of(story);
    if (entry == nullptr) continue;
    by_entry[entry].push_back(&story);
    if (tells(story, Told::dropped)) dropped_topics_.insert(story.topic);
    check_shape(story, *entry);
    check_truth(story, *entry);
    if (story.outcome() != Told::queued && story.outcome() != Told::refused)
      situations_.reach("journal: " + std::string(name_of(story.outcome())));
  }
  // Under a policy without rules nothing is a command.
  if (std::ranges::count(policies_, Rules::Mode::none, &Rules::mode) > 0) return;
  for (const Entry* entry : ledger) {
    if (!is_command(entry->sort) || entry->arrivals.empty()) continue;
    check_completeness(*entry, by_entry[entry]);
    check_answer(*entry, by_entry[entry]);
  }
}

void StoryAudit::check_shape(const Story& story, const Entry& entry) {
  require(is_command(entry.sort), entry, "is no command, but has " + events_text(story));
  require(story.payload.start == entry.letter.payload.substr(0, core::max_story_payload), entry,
          "is told with another's payload");
  for (std::size_t index = 1; index < story.events.size(); ++index) {
    require(may_follow(story.events[index - 1].outcome, story.events[index].outcome), entry,
            "has two outcomes in " + events_text(story));
  }
}

void StoryAudit::check_truth(const Story& story, const Entry& entry) {
  const std::string untrue = "does not bear out " + events_text(story);
  const std::optional<Letter> answer = answer_to(entry);
  const bool answered = answer && answers_read_.contains({answer->topic, answer->payload});
  const bool failed = answered && answer->payload.find("error") != std::string::npos;
  require(!tells(story, Told::sent) || entry.was_written(), entry, untrue);
  require(!tells(story, Told::delivered) || entry.confirmed != far_future || answered, entry, untrue);
  require(!tells(story, Told::executed) || (answered && !failed), entry, untrue);
  require(!tells(story, Told::rejected) || failed, entry, untrue);
  require(!tells(story, Told::unanswered) || (entry.sort == Sort::command && entry.was_written()), entry,
          untrue);
  if (story.drop)
    require(std::ranges::count(entry.drops, story.drop->reason, &ReportedDrop::reason) > 0, entry, untrue);
}

void StoryAudit::check_completeness(const Entry& entry, const Stories& stories) {
  require(stories.size() <= entry.arrivals.size() + entry.replays, entry, "has more stories than arrivals");
  if (entry.was_written() && !may_be_lost(entry.first_write))
    require(any_tells(stories, Told::sent), entry, "was written, and no story says so");
  for (const ReportedDrop& drop : entry.drops) {
    using enum ReportedDrop::Story;
    const bool is_told = drop.told_in == any_receivers ? dropped_topics_.contains(entry.letter.topic)
                                                       : any_tells(stories, Told::dropped);
    require(drop.told_in == maybe_none || may_be_lost(drop.time) || is_told, entry,
            "was dropped, and no story says so");
  }
  // An acknowledgement can also come for a copy that has been dropped, or has gone back to its sender.
  const bool one_copy = entry.arrivals.size() == 1 && entry.drops.empty() && entry.is_qos(QoS::at_least_once);
  if (one_copy && entry.confirmed != far_future && entry.acknowledged != far_future &&
      !may_be_lost(entry.confirmed))
    require(any_tells(stories, Told::delivered), entry, "was acknowledged, and no story says so");
  if (stories.empty() && entry.was_written()) situations_.reach("journal: lost a story in a gap");
}

void StoryAudit::check_answer(const Entry& entry, const Stories& stories) {
  if (entry.sort != Sort::command || entry.direction != Direction::to_device || !entry.was_written()) return;
  const std::optional<Letter> answer = answer_to(entry);
  const auto read = answer ? answers_read_.find({answer->topic, answer->payload}) : answers_read_.end();
  // The wait begins with the acknowledgement, or else with the write.
  const auto lost_waits =
      std::ranges::count_if(entry.exchanges, std::bind_front(&StoryAudit::may_be_lost, this));
  if (read == answers_read_.end()) {
    return require(std::ranges::count(stories, Told::delivered, &Story::outcome) <= lost_waits, entry,
                   "never had an answer, and a story does not say so");
  }
  if (lost_waits > 0 || may_be_lost(read->second) || read->second < entry.first_write) return;
  // Only the identity that got a command can answer it.
  const auto lies_between = [&](const auto& rename) {
    return rename.first == entry.device && rename.second >= entry.first_write &&
           rename.second <= read->second;
  };
  if (std::ranges::any_of(renames_, lies_between)) return;
  require(any_tells(stories, Told::executed) || any_tells(stories, Told::rejected), entry,
          "was answered, and no story says so");
  if (any_tells(stories, Told::unanswered)) situations_.reach("journal: a late answer corrected a story");
}

bool StoryAudit::may_be_lost(Time moment) const {
  return std::ranges::any_of(losses_,
                             [&](const Loss& loss) { return loss.from <= moment && moment <= loss.until; });
}

void StoryAudit::require(bool holds, const Entry& entry, const std::string& detail) {
  if (!holds)
    engine_.fail("journal", entry.name() + " of party " + std::to_string(entry.device) + " " + detail);
}

}  // namespace freshgate::sim
