// Which rule a message gets.
#include <random>

#include "policy/filter.hpp"
#include "policy/glob.hpp"
#include "policy/lives.hpp"
#include "support.hpp"

namespace freshgate::policy::test {
namespace {

using Levels = std::vector<std::string_view>;

// The definition, without regard for cost.
bool matches_from(const Levels& filter, std::size_t f, const Levels& topic, std::size_t t) {
  if (f == filter.size()) return t == topic.size();
  if (spans_levels(filter[f])) {
    return matches_from(filter, f + 1, topic, t) ||
           (t < topic.size() && matches_from(filter, f, topic, t + 1));
  }
  return t < topic.size() && (filter[f] == "+" || filter[f] == topic[t]) &&
         matches_from(filter, f + 1, topic, t + 1);
}

bool by_definition(const std::string& filter, const std::string& topic) {
  if (topic.starts_with('$') && !filter.starts_with('$')) return false;
  return matches_from(split_levels(filter), 0, split_levels(topic), 0);
}

// Every way to join up to `depth` of these levels.
std::vector<std::string> joins_of(const std::vector<std::string>& levels, std::size_t depth) {
  std::vector<std::string> all = levels;
  for (std::size_t begin = 0; depth > 1; --depth) {
    for (const std::size_t end = all.size(); begin < end; ++begin) {
      for (const std::string& level : levels) all.push_back(all[begin] + "/" + level);
    }
  }
  std::erase_if(all, [](const std::string& text) { return filter_problem(text).has_value(); });
  return all;
}

std::string rule_for(const LoadedPolicy& loaded, const Message& message) {
  const Rule* rule = loaded.policy->match(message);
  return rule != nullptr ? rule->name : "none";
}

TEST_CASE("the index finds the first rule that matches by definition") {
  const auto filters = joins_of({"a", "b", "", "$s", "+", "**", "#"}, 5);
  const auto topics = joins_of({"a", "b", "", "$s"}, 4);
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    std::vector<Rule> rules(1 + round % 12);
    for (Rule& rule : rules) rule.topics = {filters[random() % filters.size()]};
    const Policy policy(rules);
    for (const std::string& topic : topics) {
      const Rule* expected = nullptr;
      for (const Rule& rule : policy.rules()) {
        if (expected == nullptr && by_definition(rule.topics[0], topic)) expected = &rule;
      }
      if (policy.match({.topic = topic}) != expected) FAIL("round ", round, ", topic ", topic);
    }
  }
  CHECK(Policy().match({.topic = "a"}) == nullptr);
}

TEST_CASE("filters overlap and cover as their topics do") {
  const auto filters = joins_of({"a", "$s", "+", "**", "#"}, 3);
  const auto topics = joins_of({"a", "$s", "z"}, 4);
  std::vector<std::vector<bool>> matched;
  for (const std::string& filter : filters) {
    matched.emplace_back();
    for (const std::string& topic : topics) matched.back().push_back(by_definition(filter, topic));
  }
  for (std::size_t a = 0; a < filters.size(); ++a) {
    for (std::size_t b = 0; b < filters.size(); ++b) {
      bool shared = false;
      bool escapes = false;
      for (std::size_t t = 0; t < topics.size(); ++t) {
        shared = shared || (matched[a][t] && matched[b][t]);
        escapes = escapes || (!matched[a][t] && matched[b][t]);
      }
      if (shared && !filters_overlap(filters[a], filters[b])) FAIL(filters[a], " overlaps ", filters[b]);
      if (escapes && filter_covers(filters[a], filters[b])) FAIL(filters[a], " does not cover ", filters[b]);
    }
  }
  CHECK(filter_covers("a/#", "a/+/**/b"));
  CHECK_FALSE(filters_overlap("a/**/b", "a/**/c"));
  CHECK_FALSE(filters_overlap("a/+", "a/+/+/#"));
}

TEST_CASE("many spans against a long topic do not explode") {
  std::string filter;
  std::string topic;
  for (int i = 0; i < 30; ++i) filter += "**/a/";
  for (int i = 0; i < 5000; ++i) topic += "a/";
  const auto loaded = with_rules(R"({"kind": "event", "topics": ")" + filter + R"(b/**"})");
  CHECK(rule_for(loaded, {.topic = topic + "c"}) == "none");
  CHECK(rule_for(loaded, {.topic = topic + "b"}) == "rule-1");
}

TEST_CASE("each of a thousand rules is found by its topic and by its name") {
  std::vector<Rule> rules;
  for (int i = 0; i < 1000; ++i) {
    const std::string name = std::to_string(i);
    rules.push_back({.name = name, .topics = {"site/" + name + "/+", "**/" + name + "/set"}});
  }
  const Policy policy(rules);
  for (const Rule& rule : policy.rules()) {
    CHECK(policy.match({.topic = "site/" + rule.name + "/cmd"}) == &rule);
    CHECK(policy.match({.topic = "x/y/" + rule.name + "/set"}) == &rule);
    CHECK(policy.rule_named(rule.name) == &rule);
  }
  CHECK(policy.rule_named("1000") == nullptr);
}

TEST_CASE("globs") {
  for (const auto& [glob, text] : {std::pair{"gate-*", "gate-"},
                                   {"*", ""},
                                   {"*-?", "a-b-é"},
                                   {"a*b*c", "abcbcc"},
                                   {R"(a\*)", "a*"},
                                   {"[a]", "[a]"},
                                   {"", ""}}) {
    CHECK(glob_matches(glob, text));
  }
  for (const auto& [glob, text] : {std::pair{"gate-*", "Gate-1"},
                                   {"?", ""},
                                   {"??", "é"},
                                   {"a*b", "abc"},
                                   {R"(a\*)", "ab"},
                                   {"gate", "gate-1"},
                                   {"", "a"}}) {
    CHECK_FALSE(glob_matches(glob, text));
  }
  CHECK_FALSE(glob_matches("*a*a*a*a*a*a*a*a*a*a*a*a*b", std::string(65535, 'a')));
}

TEST_CASE("clients and when narrow a rule") {
  const auto loaded = with_rules(R"(
    {"name": "lab", "topics": "t", "clients": ["lab-*", "bench"], "kind": "event"},
    {"name": "stop", "topics": "t", "when": {"field": "/do", "in": ["stop", 0, false]}, "kind": "event"},
    {"name": "both", "topics": "t", "kind": "event",
     "when": [{"field": "/do", "contains": "GO", "ignore_case": true}, {"field": "/at", "exists": false}]},
    {"name": "rest", "topics": "t", "kind": "command", "ttl": 30},
    {"name": "open", "topics": "u", "when": {"field": "/do", "equals": "open"}, "kind": "command", "ttl": 30},
    {"name": "other", "topics": "u", "kind": "event"})");
  CHECK(rule_for(loaded, {.client_id = "lab-1", .topic = "t"}) == "lab");
  CHECK(rule_for(loaded, {.client_id = "bench-1", .topic = "t"}) == "rest");
  const std::string rows[][3] = {
      {"t", R"({"do":"stop"})", "stop"},
      {"t", R"({"do":"st\u006fp"})", "stop"},
      {"t", R"({"do":0})", "stop"},
      {"t", R"({"do":false})", "stop"},
      {"t", R"({"do":"STOP"})", "rest"},
      {"t", R"({"do":"ago"})", "both"},
      {"t", R"({"do":"ago","at":1})", "rest"},
      {"u", R"({"do":"open"})", "open"},
      {"u", "open", "other"},
      // The device may read these either way, so they are treated as commands.
      {"t", R"({"do":"stop","do":"open"})", "rest"},
      {"t", R"({"do":"stop",)", "rest"},
      {"u", R"({"do":"stop","do":"open"})", "open"},
      {"u", R"({do:"open"})", "open"},
  };
  for (const auto& row : rows) {
    CAPTURE(row[1]);
    CHECK(rule_for(loaded, {.topic = row[0], .payload = row[1]}) == row[2]);
  }
}

TEST_CASE("which subscriptions can bring a command") {
  const auto loaded = with_rules(R"(
    {"topics": "z/**/set", "kind": "command", "ttl": "30s"},
    {"topics": "$aws/c/+", "clients": "thing-*", "kind": "command", "ttl": "9s"},
    {"topics": "config", "kind": "state", "ttl": "1s"})");
  for (const std::string filter : {"#", "z/#", "+/+", "z/a/b/set", "z/+/+/+", "$share/g/z/set", "$aws/#"}) {
    CHECK_MESSAGE(loaded.policy->names_commands("thing-1", filter), filter);
  }
  for (const std::string filter : {"config", "+", "z/+/get", "z/**", "$SYS/#", "+/c/x", "$share/z/set"}) {
    CHECK_FALSE_MESSAGE(loaded.policy->names_commands("thing-1", filter), filter);
  }
  CHECK_FALSE(loaded.policy->names_commands("other", "$aws/#"));
  CHECK(shortest_undated_life(*loaded.policy, true) == Duration(9000));
  CHECK_FALSE(shortest_undated_life(Policy(), true));
}

}  // namespace
}  // namespace freshgate::policy::test
