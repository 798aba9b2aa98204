// Puts a story's events into words.
#include "proxy/cli/remote/story_text.hpp"

#include <algorithm>

namespace freshgate::cli {
namespace {

// Without the date, if that is the command's own.
std::string moment_text(const Json& story, const Json& unix_ms) {
  const std::string text = local_time_text(unix_ms.number());
  const std::size_t date_size = text.find(' ') + 1;
  return local_time_text(story["time_ms"].number()).starts_with(text.substr(0, date_size))
             ? text.substr(date_size)
             : text;
}

std::string drop_words(const Json& story) {
  const Json age = story["age_ms"];
  if (age.is_null()) return story["reason"].text() + ", of unknown age";
  return story["reason"].text() + (story["age_is_bound"].flag() ? " after at most " : " after ") +
         span_text(age.number());
}

std::string story_words(const Json& story) {
  std::string words;
  const auto add = [&](const std::string& clause) { words += (words.empty() ? "" : "; ") + clause; };
  const std::vector<Json> events = story["events"].items();
  for (std::size_t index = 0; index < events.size(); ++index) {
    const std::string outcome = events[index]["outcome"].text();
    const bool is_last = index + 1 == events.size();
    const std::int64_t after =
        std::max<std::int64_t>(events[index]["time_ms"].number() - story["time_ms"].number(), 0);
    if (outcome == "queued") {
      add(is_last ? "waiting" : "queued");
    } else if (outcome == "dropped" && is_last) {
      add(drop_words(story));
    } else if (outcome != "sent" || is_last || events[index + 1]["outcome"].text() != "delivered") {
      add(outcome + " after " + span_text(after));
    }
  }
  if (const Json answer = story["reply"]["payload"]; answer["size"].number() > 0)
    words += ": " + payload_text(answer);
  if (!story["detail"].is_null()) words += " (" + story["detail"].text() + ")";
  const Json away = story["away"];
  if (away.is_null()) return words;
  const std::string from = moment_text(story, away["from_ms"]);
  add(away["until_ms"].is_null()
          ? "the device had left at " + from
          : "the device was away from " + from + " to " + moment_text(story, away["until_ms"]));
  return words;
}

}  // namespace

Table story_table() {
  Table table;
  table.add({"NUMBER", "TIME", "FROM", "TO", "TOPIC", "ID", "PAYLOAD", "OUTCOME", "STORY"});
  return table;
}

std::vector<std::string> story_row(const Json& story) {
  const auto party = [&](std::string_view key) {
    return story[key].is_null() ? "(broker)" : story[key].text();
  };
  return {story["number"].text(),
          local_time_text(story["time_ms"].number()),
          party("sender"),
          party("client_id"),
          story["topic"].text(),
          story["id"].text(),
          payload_text(story["payload"]),
          story["outcome"].text(),
          story_words(story)};
}

std::string gap_text(const Json& gap) {
  return "Gap from " + local_time_text(gap["from_ms"].number()) + " to " +
         local_time_text(gap["until_ms"].number()) +
         (gap["cause"].text() == "crash"
              ? ": freshgate stopped without warning in that time, and its last second may be missing."
              : ": the disk was full or too slow, and commands are missing.");
}

}  // namespace freshgate::cli
