// Sorts topics into kinds, and gives each family of them a filter that takes in nothing else that was seen.
#include "proxy/traffic/guess_rules.hpp"

#include <algorithm>
#include <set>

#include "policy/filter.hpp"
#include "policy/text.hpp"
#include "proxy/traffic/fold.hpp"
#include "proxy/traffic/words.hpp"
#include "util/document/reader.hpp"
#include "util/text.hpp"

namespace freshgate::traffic {
namespace {

using document::quote;

constexpr std::string_view command_label = "command";
constexpr std::string_view state_label = "state";
constexpr std::string_view verbs =
    "open close stop start toggle reboot restart reset lock unlock press run pause resume";

bool says(const Sample& sample, std::string_view list) {
  return policy::is_printable(util::trimmed(sample.payload)) && has_word(sample.payload, list);
}

// Sentences; none if it does not look like a command.
std::set<std::string> signs_of_command(const Tally& tally) {
  const RoleLevel named = role_of_topic(tally.filter);
  std::set<std::string> signs;
  if (named.role == Role::command) signs.insert("The topic has the level " + quote(named.level) + ".");
  if (named.role == Role::reply) return signs;
  for (const Sample& sample : tally.samples) {
    if (codec::Properties(sample.properties).text(codec::PropertyId::response_topic))
      signs.insert("Senders ask for an answer on a Response Topic.");
    // "open" is also what a retained state says.
    if (named.role == Role::report || (named.role == Role::none && tally.retained > 0)) continue;
    if (is_among(util::lower_case(util::trimmed(sample.payload)), verbs))
      signs.insert("The payload is a verb.");
    for (const auto& field : fields_of(sample)) {
      if (is_among(util::lower_case(field.first.name()), "cmd command action method op operation do"))
        signs.insert("An action is named in " + field.first.text() + ".");
    }
  }
  return signs;
}

// A policy reads stars and braces as more than letters.
bool can_be_named(std::string_view filter) {
  return filter.find_first_of("*{}") == std::string_view::npos && policy::is_printable(filter);
}

// So that the rule also holds for the devices, and the commands, that were not seen.
std::string widened(const Tally& tally) {
  const std::vector<std::string_view> levels = policy::split_levels(tally.filter);
  const RoleLevel named = role_of_topic(tally.filter);
  std::uint32_t wildcards = 0;
  for (std::size_t position = 0; position < levels.size(); ++position) {
    const std::string_view level = levels[position];
    const bool varies = (position > 0 && is_numbered(level)) || level == tally.latest().device ||
                        (named.role == Role::command && position > named.position);
    if (varies && is_foldable(level, position)) wildcards |= 1U << position;
  }
  std::string filter;
  append_filter(filter, levels, wildcards);
  return filter;
}

std::string name_for(std::string_view filter, std::string_view kind) {
  constexpr std::size_t longest_name = 48;
  std::string name;
  for (const std::string& word : words_in(filter)) {
    if (name.size() + word.size() < longest_name) name += (name.empty() ? "" : "-") + word;
  }
  return name.empty() ? std::string(kind) : name;
}

Readings readings_of(const std::vector<const Tally*>& tallies) {
  Readings readings;
  for (const Tally* tally : tallies) {
    for (const Sample& sample : tally->samples) {
      // That only clears a retained message.
      if (sample.payload_size > 0 || !sample.properties.empty())
        readings.push_back({tally, &sample, fields_of(sample)});
    }
  }
  std::ranges::sort(readings, {}, [](const Reading& reading) { return reading.sample->at; });
  return readings;
}

class RuleGuesser {
 public:
  explicit RuleGuesser(std::vector<Tally>& tallies) : tallies_(tallies) {
    for (Tally& tally : tallies) {
      if (!tally.label.empty() || !can_be_named(tally.filter) || is_echo(tally)) continue;
      if (tally.direction == Direction::from_device) {
        from_devices_.push_back(tally);
        from_devices_.back().filter = widened(tally);
      } else if (!signs_of_command(tally).empty()) {
        tally.label = command_label;
      } else if (tally.retained > 0) {
        tally.label = state_label;
      }
    }
    from_devices_ = folded(std::move(from_devices_));
    std::vector<const Tally*> all;
    all.reserve(from_devices_.size());
    for (const Tally& tally : from_devices_) all.push_back(&tally);
    published_ = readings_of(all);
  }

  std::vector<Guess> guesses() {
    std::vector<Guess> all;
    for (const std::string_view label : {command_label, state_label}) {
      for (const std::string& filter : families(label)) {
        const std::vector<const Tally*> members = take_members(filter, label);
        if (members.empty()) continue;
        all.push_back(guess_for(filter, members));
        if (all.size() == max_guessed_rules) return with_rest_unlabelled(std::move(all));
      }
    }
    return with_rest_unlabelled(std::move(all));
  }

 private:
  // A device that subscribes widely gets its own reports back.
  bool is_echo(const Tally& tally) const {
    if (tally.direction != Direction::to_device || role_of_topic(tally.filter).role == Role::command)
      return false;
    return std::ranges::any_of(tallies_, [&](const Tally& sent) {
      return sent.direction == Direction::from_device && sent.filter == tally.filter &&
             sent.latest().device == tally.latest().device;
    });
  }

  // The widest first, since it takes in any that it covers.
  std::vector<std::string> families(std::string_view label) const {
    std::vector<Tally> wide;
    for (const Tally& tally : tallies_) {
      if (tally.label == label) wide.push_back({.filter = widened(tally), .count = tally.count});
    }
    std::vector<std::string> filters;
    for (Tally& tally : folded(std::move(wide))) filters.push_back(std::move(tally.filter));
    std::ranges::sort(filters, {}, [](const std::string& filter) {
      return std::pair(-std::ranges::count(filter, '+'), std::string_view(filter));
    });
    return filters;
  }

  std::vector<const Tally*> take_members(const std::string& filter, std::string_view label) {
    std::vector<const Tally*> members;
    for (const Tally& tally : tallies_) {
      if (tally.label == label && policy::filter_covers(filter, tally.filter) && taken_.insert(&tally).second)
        members.push_back(&tally);
    }
    return members;
  }

  std::vector<Guess> with_rest_unlabelled(std::vector<Guess> all) {
    for (Tally& tally : tallies_) {
      if ((tally.label == command_label || tally.label == state_label) && !taken_.contains(&tally))
        tally.label.clear();
    }
    return all;
  }

  // Does the filter take in something that goes this way, and is of another kind?
  bool takes_in_others(const std::string& filter, Direction direction, const Tally& member) const {
    return std::ranges::any_of(tallies_, [&](const Tally& other) {
      if (other.direction != direction || other.label == member.label) return false;
      // A sender may be behind the gateway too.
      if (direction == Direction::from_device && other.filter == member.filter) return false;
      return policy::overlaps_subscription(filter, other.filter);
    });
  }

  Guess guess_for(const std::string& filter, const std::vector<const Tally*>& members) const {
    const Tally& first = *members.front();
    Guess guess{.name = name_for(filter, first.label), .topics = {filter}};
    const bool names_nothing = filter.find_first_not_of("+/#") == std::string::npos;
    if (names_nothing || takes_in_others(filter, Direction::to_device, first)) {
      std::set<std::string> exact;
      for (const Tally* member : members) exact.insert(member->filter);
      guess.topics.assign(exact.begin(), exact.end());
      guess.doubts.push_back("Only the topics that were seen are listed, since " + quote(filter) +
                             " would take in others.");
    }
    Tally sum;
    for (const Tally* member : members) sum.absorb(Tally(*member));
    guess.example = sum.latest();
    if (first.label == state_label) {
      guess.kind = Guess::Kind::state;
      guess.reasons.emplace_back("It is retained, so its last value is kept for when the uplink is down.");
      guess.doubts.emplace_back("If a replay of it can move something, make it a command.");
      return guess;
    }
    if (takes_in_others(filter, Direction::from_device, first)) guess.keys["direction"] = "to_device";
    describe_command(members, sum, guess);
    return guess;
  }

  void describe_command(const std::vector<const Tally*>& members, const Tally& sum, Guess& guess) const {
    constexpr std::size_t most_signs = 4;
    std::set<std::string> signs;
    for (const Tally* member : members) signs.merge(signs_of_command(*member));
    std::copy_n(signs.rbegin(), std::min(signs.size(), most_signs), std::back_inserter(guess.reasons));

    const Readings commands = readings_of(members);
    const Duration ttl = guess_ttl(sum.expiries, sum.count, guess);
    guess_timestamp(commands, ttl, guess);
    guess_id(commands, ttl, guess);
    guess_reply(commands, published_, guess);
    const auto any_says = [&](std::string_view list) {
      return std::ranges::any_of(sum.samples, [&](const Sample& sample) { return says(sample, list); });
    };
    if (any_says("toggle reboot restart")) {
      guess.keys["resend"] = false;
      guess.reasons.emplace_back("A toggle or a restart must not run twice, so none is resent.");
    }
    if (any_says("stop"))
      guess.doubts.emplace_back("A late stop is dropped too, unless an earlier rule lets it pass.");
    if (sum.retained > 0)
      guess.doubts.emplace_back(
          "Some were retained, and such replays are stopped. If they are wanted, make it state.");
  }

  std::vector<Tally>& tallies_;
  std::vector<Tally> from_devices_;
  Readings published_;  // points into from_devices_
  std::set<const Tally*> taken_;
};

}  // namespace

std::vector<Guess> guess_rules(std::vector<Tally>& tallies) {
  return RuleGuesser(tallies).guesses();
}

}  // namespace freshgate::traffic
