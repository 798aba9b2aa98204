// A system is known by what is typical of it, which is seldom its commands: those are rare, and their rules
// are wide.
#include "proxy/traffic/systems.hpp"

#include <algorithm>

#include "policy/load.hpp"
#include "proxy/traffic/fold.hpp"
#include "util/document/reader.hpp"

namespace freshgate::traffic {
namespace {

// Each name is a ready policy's, up to any space.
constexpr std::string_view signs_text = R"({"rules": [
  {"name": "aws-iot", "kind": "event", "topics": "$aws/#"},
  {"name": "azure-iot-hub", "kind": "event",
   "topics": ["$iothub/#", "devices/+/messages/events/#", "devices/+/messages/devicebound/#"]},
  {"name": "zigbee2mqtt", "kind": "event", "topics": "zigbee2mqtt/#"},
  {"name": "homie", "kind": "event", "topics": "homie/#"},
  {"name": "sparkplug-b", "kind": "event", "topics": "spBv1.0/#"},
  {"name": "thingsboard", "kind": "event", "topics": ["v1/devices/me/#", "v1/gateway/#", "v2/r/#"]},
  {"name": "home-assistant", "kind": "event", "topics": ["homeassistant/+/**/set", "homeassistant/+/**/state"]},
  {"name": "tasmota", "kind": "event",
   "topics": ["**/cmnd/#", "tasmota/discovery/#", "**/tele/**/LWT", "**/tele/**/STATE", "**/tele/**/SENSOR",
              "**/stat/**/RESULT", "**/stat/**/POWER"]},
  {"name": "shelly", "kind": "event", "topics": ["shellies/#", "**/events/rpc"]},
  {"name": "shelly by request", "kind": "event", "topics": "**/rpc",
   "when": [{"field": "/src", "exists": true}, {"field": "/method", "contains": "."}]},
  {"name": "shelly by component", "kind": "event", "topics": ["**/command/+", "**/status/+"],
   "when": {"topic_level": -1, "contains": ["switch:", "cover:", "light:"]}},
  {"name": "esphome", "kind": "event", "topics": "esphome/discover/#"},
  {"name": "esphome by component", "kind": "event", "topics": "+/+/+/command",
   "when": {"topic_level": 1, "in": ["switch", "light", "fan", "cover", "button", "climate", "number", "select"]}},
  {"name": "vda5050", "kind": "event", "topics": "+/+/+/+/instantActions"},
  {"name": "vda5050 by header", "kind": "event", "topics": "+/+/+/+/+",
   "when": [{"field": "/headerId", "exists": true}, {"field": "/serialNumber", "exists": true}]},
  {"name": "cloudevents", "kind": "event", "topics": "commands/#", "when": {"field": "/specversion", "exists": true}},
  {"name": "cloudevents in binary mode", "kind": "event", "topics": "commands/#",
   "when": {"user_property": "specversion", "exists": true}}
]})";

constexpr std::size_t most_topics_named = 4;

Guess guess_of_system(const std::string& name, std::vector<Tally> evidence) {
  Guess guess{.kind = Guess::Kind::system, .name = name};
  for (const Tally& tally : folded(std::move(evidence))) {
    if (guess.topics.size() < most_topics_named && std::ranges::count(guess.topics, tally.filter) == 0)
      guess.topics.push_back(tally.filter);
  }
  guess.reasons.push_back("Topics such as " + document::quote(guess.topics.front()) +
                          " are typical of this system.");
  guess.doubts.emplace_back(
      R"(It also covers commands that were not seen. Its ttl can be changed with "set".)");
  return guess;
}

void claim_commands(Guess& guess, std::vector<Tally>& tallies) {
  const auto ready = policy::load_policy(util::json_text({{"include", guess.name}}), "").policy;
  for (Tally& tally : tallies) {
    const Sample& sample = tally.latest();
    const policy::Rule* rule = ready->match(sample.view(), tally.direction);
    if (rule == nullptr) continue;
    tally.label = system_label;
    if (rule->kind == policy::Kind::command && tally.direction == Direction::to_device && sample.whole)
      guess.example = sample;
  }
}

}  // namespace

std::vector<Guess> recognise_systems(std::vector<Tally>& tallies) {
  const auto signs = policy::load_policy(signs_text, "").policy;
  std::map<std::string, std::vector<Tally>> evidence;
  for (Tally& tally : tallies) {
    const policy::Rule* sign = signs->match(tally.latest().view());
    tally.label = sign != nullptr ? system_label : "";
    if (sign != nullptr) evidence[sign->name.substr(0, sign->name.find(' '))].push_back(tally);
  }
  std::vector<Guess> guesses;
  for (auto& [name, seen] : evidence)
    claim_commands(guesses.emplace_back(guess_of_system(name, std::move(seen))), tallies);
  return guesses;
}

}  // namespace freshgate::traffic
