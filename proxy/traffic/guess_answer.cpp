// Where a command has its id, and how the device answers it.
#include <algorithm>
#include <set>
#include <span>

#include "proxy/traffic/guess.hpp"
#include "proxy/traffic/words.hpp"
#include "util/document/reader.hpp"
#include "util/document/units.hpp"

namespace freshgate::traffic {
namespace {

constexpr Duration longest_reply_wait = std::chrono::seconds(10);
constexpr std::size_t most_commands_paired = 64;
constexpr std::size_t most_replies_tried = 16;
constexpr std::size_t shortest_random_id = 16;

// "requestId" names a command, and "deviceId" does not.
bool names_a_command(const Place& place) {
  const std::vector<std::string> words = words_in(place.name());
  return !words.empty() && std::ranges::all_of(words, [](const std::string& word) {
    return is_among(word,
                    "id uuid guid nonce ref seq token transaction tid rid cid cmd command msg message req "
                    "request correlation corr job tx txn op call cmdid msgid reqid requestid");
  }) && !is_among(words.back(), "cmd command msg message req request job op call");
}

// A wrong id drops good commands, so it must have changed on one topic, and never have come to a device
// twice. Nothing if it is none; otherwise the length of the shortest.
std::optional<std::size_t> shortest_unique_id(const Place& place, const Readings& commands) {
  std::set<std::pair<std::string_view, std::string_view>> ids;
  std::set<std::pair<std::string_view, std::string_view>> topics;
  std::size_t shortest = SIZE_MAX;
  for (const Reading& command : commands) {
    const auto field = command.fields.find(place);
    if (field == command.fields.end() || command.sample->retain) continue;
    const std::string& id = field->second;
    const bool may_number_a_relay = id.size() < 4 && id.find_first_not_of("0123456789") == std::string::npos;
    if (may_number_a_relay || !ids.emplace(command.sample->device, id).second) return std::nullopt;
    topics.emplace(command.sample->device, command.sample->topic);
    shortest = std::min(shortest, id.size());
  }
  return ids.size() > topics.size() ? std::optional(shortest) : std::nullopt;
}

// By the device that got it.
std::vector<const Reading*> published_after(const Sample& command, const Readings& published) {
  std::vector<const Reading*> after;
  auto next = std::ranges::lower_bound(published, command.at, {},
                                       [](const Reading& reading) { return reading.sample->at; });
  for (; next != published.end() && next->sample->at <= command.at + longest_reply_wait; ++next) {
    if (next->sample->device == command.device) after.push_back(&*next);
    if (after.size() == most_replies_tried) break;
  }
  return after;
}

struct Pairing {
  auto operator<=>(const Pairing&) const = default;

  bool by_id = false;
  std::string filter;
  Place in_command;
  Place in_reply;
};

std::optional<Pairing> pairing_of(const Reading& command, const Reading& reply) {
  for (const auto& [place, id] : command.fields) {
    // Such an "id" is the device's own.
    if (id.empty() || id == command.sample->device || !names_a_command(place)) continue;
    for (const auto& [reply_place, value] : reply.fields) {
      if (value == id && (names_a_command(reply_place) || id.size() >= 4))
        return Pairing{true, reply.tally->filter, place, reply_place};
    }
  }
  if (role_of_topic(reply.tally->filter).role != Role::reply) return std::nullopt;
  return Pairing{.filter = reply.tally->filter};
}

std::optional<util::Json> failure_condition(const Reading& reply) {
  for (const auto& [place, value] : reply.fields) {
    util::Json condition = place.source();
    if (has_word(place.name(), "ok success") && is_among(value, "true false")) {
      condition["equals"] = false;
      return condition;
    }
    if (has_word(place.name(), "status result")) {
      condition["in"] = {"error", "failed", "failure", "rejected", "denied"};
      condition["ignore_case"] = true;
      return condition;
    }
  }
  return std::nullopt;
}

}  // namespace

void guess_id(const Readings& commands, Duration ttl, Guess& guess) {
  if (commands.empty()) return;
  std::string doubt;
  for (const auto& field : commands.back().fields) {
    const Place& place = field.first;
    if (!names_a_command(place)) continue;
    const auto shortest = shortest_unique_id(place, commands);
    if (!shortest) {
      doubt = "No duplicates are stopped: " + place.text() + " was not seen to be new in every command.";
      continue;
    }
    guess.keys["id"] = place.source();
    // A counter starts again with its sender.
    if (*shortest < shortest_random_id) guess.keys["id"]["window"] = document::format_duration(ttl);
    guess.reasons.push_back("Each command had a new value in " + place.text() +
                            ", so a repeat is a duplicate.");
    return;
  }
  if (!doubt.empty()) guess.doubts.push_back(doubt);
}

void guess_reply(const Readings& commands, const Readings& published, Guess& guess) {
  std::map<Pairing, std::vector<const Reading*>> found;
  for (const Reading& command : std::span(commands).last(std::min(commands.size(), most_commands_paired))) {
    for (const Reading* reply : published_after(*command.sample, published)) {
      if (const auto pairing = pairing_of(command, *reply)) found[*pairing].push_back(reply);
    }
  }
  const auto best = std::ranges::max_element(
      found, {}, [](const auto& entry) { return std::pair(entry.first.by_id, entry.second.size()); });
  if (best == found.end()) return;

  const Pairing& pairing = best->first;
  util::Json reply = {{"topics", util::Json::array({pairing.filter})}};
  std::string reason = "Devices answered on " + document::quote(pairing.filter);
  if (pairing.by_id) {
    reply["id"] = pairing.in_reply.source();
    reply["command_id"] = pairing.in_command.source();
    reason += ", with the command's id in " + pairing.in_reply.text();
  }
  if (const auto condition = failure_condition(*best->second.back())) {
    reply["rejected_when"] = *condition;
    guess.doubts.emplace_back("Your devices may report a failure in another way than rejected_when says.");
  }
  guess.keys["reply"] = reply;
  guess.reasons.push_back(reason + ".");
}

}  // namespace freshgate::traffic
