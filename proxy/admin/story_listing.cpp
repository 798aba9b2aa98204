// Reads a search of the journal from a query, and writes its stories as JSON.
#include "proxy/admin/story_listing.hpp"

#include <algorithm>
#include <chrono>
#include <iterator>

#include "policy/names.hpp"
#include "proxy/admin/device_key.hpp"
#include "proxy/admin/listing.hpp"
#include "proxy/store/story_search.hpp"
#include "util/document/reader.hpp"

namespace freshgate::admin {
namespace {

using store::Story;

// Enough to read every command of a journal of the default size. A longer one is searched page by page.
constexpr int max_story_rounds = 100;

std::optional<core::CommandOutcome> read_outcome(const Target& target) {
  const auto name = target.text("outcome");
  if (!name) return std::nullopt;
  if (const auto outcome = policy::command_outcome_named(*name)) return outcome;
  const auto& names = policy::command_outcome_names;
  const auto nearest = document::nearest_name(*name, {names.begin(), names.end()});
  throw Refusal(400, document::quote(*name) + " is not an outcome" +
                         (nearest ? "; did you mean " + document::quote(*nearest) + "?" : ""));
}

Json start_json(const Story::Payload& payload) {
  return payload.start ? payload_json(*payload.start, payload.size) : Json();
}

Json story_json(const Story& story) {
  Json properties = Json::array();
  for (const auto& [name, value] : story.user_properties) properties.push_back(Json::array({name, value}));
  Json events = Json::array();
  for (const Story::Event& event : story.events)
    events.push_back({{"outcome", name_of(event.outcome)}, {"time_ms", unix_ms(event.time)}});
  Json reply, away;
  if (story.reply) reply = {{"topic", story.reply->topic}, {"payload", start_json(story.reply->payload)}};
  if (const auto& absence = story.absence) {
    away = {{"from_ms", unix_ms(absence->from)},
            {"until_ms", absence->until ? Json(unix_ms(*absence->until)) : Json()}};
  }
  return {{"number", story.number},
          {"time_ms", unix_ms(story.arrived)},
          {"topic", story.topic},
          {"client_id", unless_empty(story.receiver)},
          {"sender", unless_empty(story.sender)},
          {"device_key", device_key(story.receiver.empty() ? story.sender : story.receiver)},
          {"upstream", story.upstream},
          {"direction", policy::direction_names[core::index_of(story.direction)]},
          {"qos", static_cast<int>(story.qos)},
          {"rule", story.rule},
          {"id", unless_empty(story.id)},
          {"payload", start_json(story.payload)},
          {"user_properties", properties},
          {"outcome", name_of(story.outcome())},
          {"reason", story.drop ? Json(name_of(story.drop->reason)) : Json()},
          {"detail", unless_empty(story.detail)},
          {"age_ms", story.drop ? policy::known_age_ms(story.drop->age) : std::nullopt},
          {"age_is_bound", story.drop && story.drop->age_is_bound},
          {"away", away},
          {"reply", reply},
          {"events", events}};
}

}  // namespace

StoryListing::StoryListing(const Target& target)
    : search_{.number = target.number("number", 1, INT64_MAX - 1),
              .device = target.text("device"),
              .id = target.text("id"),
              .topic = read_topic(target),
              .rule = target.text("rule"),
              .outcome = read_outcome(target),
              .since = read_time(target, "since"),
              .until = read_time(target, "until"),
              .changed_after = target.number("after", 0, INT64_MAX).value_or(0),
              .before = target.number("cursor", 0, INT64_MAX),
              .limit = page_limit(target)} {
  if (const auto moment = read_time(target, "at")) {
    if (search_.since || search_.until) throw Refusal(400, R"("at" cannot go with "since" or "until")");
    search_.since = *moment - std::chrono::minutes(5);
    search_.until = *moment + std::chrono::minutes(5);
  }
  if (Search words = read_search(target); !words.is_empty()) {
    search_.wanted = [all = std::move(words)](const core::Heading& command) {
      return all.finds({command.receiver, command.sender, command.rule, command.id}, command.topic);
    };
  }
}

bool StoryListing::add(store::StoryPage round) {
  search_.limit -= round.stories.size();
  search_.before = round.next;
  std::ranges::move(round.stories, std::back_inserter(found_));
  return round.next && search_.limit > 0 && ++rounds_ < max_story_rounds;
}

Json StoryListing::answer(const std::vector<core::JournalGap>& gaps, std::uint64_t last_change) const {
  Page page;
  std::optional<core::Sequence> next = search_.before;
  for (const Story& story : found_) {
    if (page.is_full()) {
      next = story.number + 1;
      break;
    }
    page.add(story_json(story));
  }
  Json in_span = Json::array();
  for (auto gap = gaps.rbegin(); gap != gaps.rend(); ++gap) {
    if (gap->until < search_.since.value_or(gap->until) || gap->from > search_.until.value_or(gap->from))
      continue;
    in_span.push_back({{"cause", gap->cause == core::JournalGap::Cause::crash ? "crash" : "overload"},
                       {"from_ms", unix_ms(gap->from)},
                       {"until_ms", unix_ms(gap->until)}});
  }
  return {{"commands", page.take()},
          {"next", next ? Json(std::to_string(*next)) : Json()},
          {"gaps", in_span},
          {"newest", last_change}};
}

std::string list_stopped_journal(const std::string& state_dir, const std::string& target) {
  StoryListing listing(Target::parse(target));
  const store::StoppedJournal journal(state_dir);
  while (listing.add(journal.search(listing.search()))) {
  }
  const auto now = std::chrono::floor<core::Duration>(std::chrono::system_clock::now());
  return util::json_text(listing.answer(journal.gaps(now), journal.last_change()));
}

}  // namespace freshgate::admin
