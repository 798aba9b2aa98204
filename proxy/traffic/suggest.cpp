// Puts the guesses together, and tries the result on the samples.
#include "proxy/traffic/suggest.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "policy/judge.hpp"
#include "policy/load.hpp"
#include "proxy/traffic/fold.hpp"
#include "proxy/traffic/guess_rules.hpp"
#include "proxy/traffic/policy_text.hpp"
#include "proxy/traffic/systems.hpp"

namespace freshgate::traffic {
namespace {

constexpr std::size_t most_listed = 50;

void add_with_new_names(std::vector<Guess> rules, std::vector<Guess>& guesses) {
  const policy::LoadedPolicy ready = policy::load_policy(policy_text(guesses, {}), "");
  std::set<std::string> names;
  for (const policy::Rule& rule : ready.policy->rules()) names.insert(rule.name);
  for (Guess& guess : rules) {
    const std::string stem = guess.name;
    for (int number = 2; !names.insert(guess.name).second; ++number)
      guess.name = stem + "-" + std::to_string(number);
    guesses.push_back(std::move(guess));
  }
}

std::vector<Suggestion::Stopped> stopped_by(const policy::Policy& rules, const std::vector<Tally>& tallies) {
  std::set<Suggestion::Stopped> stopped;
  for (const Tally& tally : tallies) {
    for (const Sample& sample : tally.samples) {
      if (!sample.whole || stopped.size() == most_listed) continue;
      const auto drop =
          policy::judge(rules, sample.view(), {tally.direction, sample.wall, sample.clock_trusted}).drop;
      if (drop) stopped.insert({sample.topic, *drop});
    }
  }
  return {stopped.begin(), stopped.end()};
}

}  // namespace

Suggestion suggest(std::vector<Tally> tallies) {
  std::ranges::sort(tallies, {},
                    [](const Tally& tally) { return std::tie(tally.filter, tally.direction, tally.label); });
  Suggestion suggestion{.guesses = recognise_systems(tallies)};
  add_with_new_names(guess_rules(tallies), suggestion.guesses);
  const policy::LoadedPolicy untested = policy::load_policy(policy_text(suggestion.guesses, {}), "");
  suggestion.would_stop = stopped_by(*untested.policy, tallies);

  std::erase_if(tallies, [](const Tally& tally) { return !tally.label.empty(); });
  std::vector<Tally> others = folded(std::move(tallies));
  std::ranges::sort(others, {}, [](const Tally& tally) { return std::tie(tally.direction, tally.filter); });
  for (const Tally& tally : others) {
    if (tally.direction == Direction::to_device && suggestion.left_alone.size() < most_listed)
      suggestion.left_alone.push_back(tally.filter);
  }
  suggestion.policy = policy_text(suggestion.guesses, tests_for(suggestion.guesses, others));
  return suggestion;
}

}  // namespace freshgate::traffic
