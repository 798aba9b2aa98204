// How long a command may live, and where it says when it was sent.
#include <algorithm>
#include <set>

#include "policy/time_reader.hpp"
#include "proxy/traffic/guess.hpp"
#include "proxy/traffic/words.hpp"
#include "util/document/units.hpp"

namespace freshgate::traffic {
namespace {

using namespace std::chrono_literals;
using document::format_duration;

constexpr Duration usual_ttl = 30s;
constexpr Duration shortest_ttl = 5s;
constexpr Duration longest_ttl = 10min;
constexpr std::chrono::sys_days earliest_time{std::chrono::year{2015} / 1 / 1};
constexpr std::string_view issue_words = "ts t time timestamp issued sent created at iat date";
constexpr std::string_view deadline_words = "exp expires expiry expire expiration expirytime deadline until";

// What the commands have in one place.
struct Times {
  bool is_usable() const { return first && unreadable.empty() && (live > 0 ? 2 * in_time >= live : named); }
  auto rank() const { return std::tuple(is_usable(), present, !is_deadline, named); }

  bool is_deadline = false;
  bool named = false;
  std::size_t present = 0;
  std::size_t live = 0;  // not replayed, and met with a trusted clock
  std::size_t in_time = 0;
  std::optional<Guess::Time> first;
  Duration last_offset{0};
  std::string unreadable;  // why, if one was
};

Times times_at(const Place& place, const Readings& commands, Duration ttl) {
  const policy::TimestampRule defaults;
  Times times{.is_deadline = has_word(place.name(), deadline_words)};
  times.named = times.is_deadline || has_word(place.name(), issue_words);
  for (const Reading& command : commands) {
    const auto field = command.fields.find(place);
    if (field == command.fields.end()) continue;
    ++times.present;
    const policy::TimeReading reading = policy::read_time(field->second, defaults);
    if (!reading.time || *reading.time < earliest_time ||
        reading.time->time_since_epoch() > policy::endless) {
      // A duration, a counter or a word is not worth a remark.
      if (reading.time || field->second.size() < 10) return {};
      times.unreadable = reading.remark;
      continue;
    }
    if (!times.first) times.first = {place, field->second, *reading.time + (times.is_deadline ? -1s : 1s)};
    if (command.sample->retain || !command.sample->clock_trusted) continue;
    ++times.live;
    const Duration age = times.last_offset = command.sample->wall - *reading.time;
    if (times.is_deadline ? age < 0s && age > -24h : age >= -defaults.max_future && age < ttl)
      ++times.in_time;
  }
  return times;
}

std::string why_unused(const Times& times) {
  if (!times.unreadable.empty()) return "it cannot be read as it is: " + times.unreadable;
  return "it was " +
         format_duration(std::chrono::round<std::chrono::seconds>(std::chrono::abs(times.last_offset))) +
         (times.last_offset > 0s ? " behind" : " ahead of") + " this gateway's clock";
}

}  // namespace

Duration guess_ttl(const Expiries& expiries, std::uint64_t messages, Guess& guess) {
  const Duration sent = std::chrono::seconds(expiries.most);
  const bool follows_senders = expiries.count == messages && sent >= shortest_ttl && sent <= longest_ttl;
  const Duration ttl = follows_senders ? sent : usual_ttl;
  guess.keys["ttl"] = format_duration(ttl);
  if (!follows_senders) {
    guess.doubts.emplace_back("Traffic cannot tell how late is too late. The ttl of " + format_duration(ttl) +
                              " suits a gate.");
    return ttl;
  }
  guess.reasons.push_back("Every sender set an expiry, of up to " + format_duration(sent) + ".");
  // A broker rounds what remains.
  if (messages >= 3 && expiries.most - expiries.least <= 1) {
    guess.keys["sent_expiry"] = format_duration(sent);
    guess.doubts.emplace_back("Remove sent_expiry if any sender sets a shorter expiry.");
  }
  return ttl;
}

void guess_timestamp(const Readings& commands, Duration ttl, Guess& guess) {
  std::set<Place> places;
  constexpr std::size_t max_places = 256;
  for (const Reading& command : commands) {
    for (const auto& field : command.fields) {
      if (places.size() < max_places) places.insert(field.first);
    }
  }
  Times best;
  std::string doubt;
  for (const Place& place : places) {
    const Times times = times_at(place, commands, ttl);
    if (times.named && !times.is_usable())
      doubt = "No use is made of " + place.text() + ", which may be a time: " + why_unused(times) + ".";
    if (times.rank() > best.rank()) best = times;
  }
  if (!best.is_usable() || !best.first) {
    if (!doubt.empty()) guess.doubts.push_back(doubt);
    return;
  }

  guess.time = best.first;
  util::Json& timestamp = guess.keys["timestamp"] = best.first->place.source();
  if (best.is_deadline) timestamp["means"] = "deadline";
  guess.reasons.push_back((best.is_deadline ? "A deadline is in " : "The time of sending is in ") +
                          best.first->place.text() + ".");
  if (best.live == 0) guess.doubts.emplace_back("That time could not be compared with this gateway's clock.");
  if (best.present < commands.size()) {
    timestamp["missing"] = "deliver";
    guess.doubts.emplace_back("Not every command was seen to have that time, so those without it pass.");
  }
}

}  // namespace freshgate::traffic
