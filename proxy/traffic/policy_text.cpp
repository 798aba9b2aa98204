// Plain JSON, with a key of a rule on each line and a test on each line.
#include "proxy/traffic/policy_text.hpp"

#include <algorithm>

#include "policy/load.hpp"
#include "policy/text.hpp"
#include "util/text.hpp"

namespace freshgate::traffic {
namespace {

using util::Json;

constexpr std::size_t most_others_tested = 20;

std::string spaced(const Json& value, std::string_view between = ", ") {
  if (value.is_primitive()) return util::json_text(value);
  std::string text;
  for (const auto& item : value.items()) {
    if (!text.empty()) text += between;
    if (value.is_object()) text += util::json_text(item.key()) + ": ";
    text += spaced(item.value());
  }
  return value.is_object() ? "{" + text + "}" : "[" + text + "]";
}

std::string section(const std::string& name, const std::vector<Json>& items, std::string_view between) {
  std::string text;
  for (const Json& item : items) text += (text.empty() ? "\n    " : ",\n    ") + spaced(item, between);
  return ",\n  \"" + name + "\": [" + text + (text.empty() ? "]" : "\n  ]");
}

Json entry_for(const Guess& guess) {
  std::string description = "A guess.";
  for (const auto* sentences : {&guess.reasons, &guess.doubts}) {
    for (const std::string& sentence : *sentences) description += " " + sentence;
  }
  if (guess.kind == Guess::Kind::system) return {{"policy", guess.name}, {"description", description}};
  Json rule = {{"name", guess.name},
               {"description", description},
               {"topics", guess.topics},
               {"kind", guess.kind == Guess::Kind::command ? "command" : "state"}};
  rule.update(guess.keys);
  return rule;
}

// A real payload may hold a secret, so only its time is taken.
void add_time(const Guess::Time& time, Json& test) {
  test["now"] = policy::time_text(time.fresh_at);
  if (!time.place.format) {
    test["user_properties"] = {{time.place.path, time.text}};
    return;
  }
  Json payload = time.text;
  for (Json::json_pointer pointer(time.place.path); !pointer.empty(); pointer.pop_back())
    payload = Json::object({{pointer.back(), payload}});
  if (time.place.format == policy::Format::json) {
    test["payload"] = payload;
  } else {
    test["payload_hex"] = util::to_hex(time.place.format == policy::Format::cbor ? Json::to_cbor(payload)
                                                                                 : Json::to_msgpack(payload));
  }
}

void add_tests(const Guess& guess, const std::string& topic, std::vector<Json>& tests) {
  const auto add = [&](const std::string& name, const Json& keys) {
    Json& test = tests.emplace_back(Json{{"name", guess.name + ": " + name}, {"topic", topic}});
    if (guess.time) add_time(*guess.time, test);
    test.update(keys);
    if (guess.kind != Guess::Kind::system) test["rule"] = guess.name;
  };
  if (guess.kind == Guess::Kind::state)
    return add("a retained value passes", {{"retain", true}, {"expect", "deliver"}});
  add("a fresh command passes", {{"expect", "deliver"}});
  add("a retained one is not replayed",
      {{"retain", true}, {"expect", "drop"}, {"reason", "retained_command"}});
  add("one that waited a day is dropped", {{"waited", "1d"}, {"expect", "drop"}});
  if (!guess.time) return;
  add("so is one that was sent a day ago",
      {{"now", policy::time_text(guess.time->fresh_at + std::chrono::days(1))},
       {"expect", "drop"},
       {"reason", "timestamp_stale"}});
}

}  // namespace

std::string policy_text(const std::vector<Guess>& guesses, const std::vector<Json>& tests) {
  std::vector<Json> rules;
  std::vector<Json> included;
  for (const Guess& guess : guesses)
    (guess.kind == Guess::Kind::system ? included : rules).push_back(entry_for(guess));
  return R"({
  "description": "Suggested from live traffic. Read each guess, and look at the drops, before you enforce it.",
  "mode": "observe")" +
         section("rules", rules, ",\n     ") +
         (included.empty() ? "" : section("include", included, ",\n     ")) + section("tests", tests, ", ") +
         "\n}\n";
}

std::vector<Json> tests_for(const std::vector<Guess>& guesses, const std::vector<Tally>& others) {
  std::vector<Json> wanted;
  for (const Guess& guess : guesses) {
    if (guess.example) add_tests(guess, guess.example->topic, wanted);
  }
  for (const Tally& tally : std::span(others).first(std::min(others.size(), most_others_tested))) {
    Json& test = wanted.emplace_back(Json{{"name", "left alone"}, {"topic", tally.latest().topic}});
    if (tally.direction == Direction::from_device) test["direction"] = "from_device";
    test.update({{"expect", "deliver"}, {"rule", nullptr}});
  }

  // Without its real payload a message may fare otherwise, as under a ready policy that reads a field.
  const policy::LoadedPolicy all = policy::load_policy(policy_text(guesses, wanted), "");
  std::vector<Json> passing;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (policy::run_tests({.policy = all.policy, .tests = {all.tests.at(i)}}, {}).empty())
      passing.push_back(wanted[i]);
  }
  return passing;
}

}  // namespace freshgate::traffic
