// Loading: defaults, errors, warnings, a policy's own tests, the ready policies and the schema.
#include <algorithm>
#include <filesystem>

#include "support.hpp"
#include "util/document/reader.hpp"

namespace freshgate::policy::test {
namespace {

using document::Node;

std::optional<document::Error> error_in(const std::string& text) {
  try {
    load_policy(text, "p.json");
  } catch (const document::Error& error) {
    return error;
  }
  return std::nullopt;
}

std::string rule_with(const std::string& keys) {
  return R"({"rules": [{"topics": "a/+", "kind": "event", )" + keys + "}]}";
}

TEST_CASE("each kind has its defaults") {
  const auto loaded = load_policy(R"({"mode": "observe", "rules": [
    {"topics": "c", "kind": "command", "ttl": "1h", "id": {"field": "/id"}, "timestamp": {"field": "/at"}},
    {"topics": "s", "kind": "state", "mode": "enforce", "id": {"field": "/id"}},
    {"name": "rule-2", "topics": "e", "kind": "event", "queue": "none", "resend": false}]})",
                                  "");
  const auto& rules = loaded.policy->rules();
  CHECK(rules[0].name == "rule-1");
  CHECK(rules[1].name == "rule-2_");
  CHECK((rules[0].mode == Mode::observe && rules[1].mode == Mode::enforce));
  CHECK((rules[0].retain == RetainMode::block && rules[1].retain == RetainMode::allow));
  CHECK((rules[0].unknown_age == Action::drop && rules[2].unknown_age == Action::deliver));
  CHECK((rules[0].queue == QueueMode::all && rules[1].queue == QueueMode::latest &&
         rules[2].queue == QueueMode::none));
  CHECK((rules[0].resend && !rules[2].resend));
  CHECK(rules[0].id->window == std::chrono::hours(1));
  CHECK(rules[1].id->window == std::chrono::minutes(10));
  CHECK(rules[0].timestamp->max_age == std::chrono::hours(1));
  CHECK(loaded.warnings.empty());
}

TEST_CASE("an error names the place and the cause") {
  const std::pair<std::string, std::string> rows[] = {
      {"{\"rules\": [\n{\"topics\": \"a\",\n\"kind\": \"command\",\n\"tll\": 5}]}", "p.json:4: rules[0].tll"},
      {rule_with(R"("timestamp": {"field": "/at", "maxage": 5})"), "max_age"},
      {R"({"rules": [{"topics": "a", "kind": "command"}]})", R"(needs a "ttl")"},
      {R"({"rules": [{"topics": "a"}]})", "kind"},
      {R"({"rules": [{"topics": [], "kind": "event"}]})", "not be empty"},
      {R"({"rules": [{"topics": "a/#/b", "kind": "event"}]})", "use **"},
      {R"({"rules": [{"topics": "a/b+", "kind": "event"}]})", "whole levels"},
      {R"({"rules": [{"topics": "a/**b", "kind": "event"}]})", "whole level"},
      {R"({"rules": [{"topics": ")" + std::string(63, '/') + R"(", "kind": "event"}]})", "63 levels"},
      {R"({"rules": [{"name": "x", "topics": "a", "kind": "event"}, {"name": "x", "topics": "b", "kind": "event"}]})",
       "also named"},
      {rule_with(R"("name": "a\nb")"), "control characters"},
      {rule_with(R"("ttl": 0)"), "rules[0].ttl"},
      {rule_with(R"("id": {})"), "needs one of"},
      {rule_with(R"("id": {"field": "/a", "topic_level": 1})"), "give either"},
      {rule_with(R"("id": {"field": "$.meta.id"})"), R"(did you mean "/meta/id"?)"},
      {rule_with(R"("id": {"field": "/a~2"})"), "~0"},
      {rule_with(R"("id": {"correlation_data": false})"), "only be true"},
      {rule_with(R"("id": {"protobuf_field": 0})"), "protobuf_field"},
      {rule_with(R"("when": {"field": "/a"})"), "needs one of"},
      {rule_with(R"("when": {"field": "/a", "in": [null]})"), "exists"},
      {rule_with(R"("timestamp": {"field": "/at"})"), "max_age"},
      {rule_with(R"("ttl": 5, "timestamp": {"field": "/at", "zone": "Europe/Berln"})"), "time zone database"},
      {rule_with(R"("ttl": 5, "timestamp": {"field": "/at", "zone": "../zoneinfo/UTC"})"),
       "time zone database"},
      {rule_with(R"("notify": {})"), "response_topics"},
      {rule_with(R"("notify": {"topic": "n/+"})"), "wildcard"},
      {rule_with(R"("notify": {"topic": "n/{client}"})"), "unknown placeholder {client}"},
      {rule_with(R"("notify": {"topic": "n/{id"})"), "brace"},
      {rule_with(R"("notify": {"topic": "a/{client_id}", "payload": "late"})"), "further notices"},
      {R"({"rules": [{"topics": "a/#", "kind": "event", "notify": {"topic": "{topic}/late", "payload": ""}}]})",
       "further notices"},
      {R"({"rules": [{"topics": "a", "kind": "event", "notify": {"topic": "b", "payload": ""}},
                     {"topics": "b", "kind": "event", "notify": {"topic": "a"}}]})",
       "further notices"},
      {R"({"tests": [{"topic": "t"}]})", "expect"},
      {R"({"tests": [{"topic": "t", "expect": "drop", "rule": "gate"}]})", "no rule is named"},
      {R"({"tests": [{"topic": "t", "expect": "drop", "payload_hex": "0"}]})", "pairs"},
      {R"({"tests": [{"topic": "t", "expect": "drop", "now": "noon"}]})", "is not a time"},
  };
  for (const auto& row : rows) {
    const auto error = error_in(row.first);
    check_mentions(error ? error->what() : "no error", row.second);
  }
}

TEST_CASE("sent_expiry is what a Message Expiry Interval can be") {
  CHECK(command_with(R"("sent_expiry": "2m")").policy->rules()[0].sent_expiry == Duration(120'000));
  CHECK(!command_with(R"("resend": true)").policy->rules()[0].sent_expiry);
  CHECK_THROWS_WITH(command_with(R"("sent_expiry": 0)"), doctest::Contains("at least 1s"));
  CHECK_THROWS_WITH(command_with(R"("sent_expiry": "4500ms")"), doctest::Contains("whole number of seconds"));
}

TEST_CASE("warnings") {
  const auto two = [](const std::string& first, const std::string& second) {
    return R"({"kind": "event", )" + first + R"(}, {"kind": "event", )" + second + "}";
  };
  const std::string stop = R"("when": {"field": "/do", "in": ["stop"]})";
  const std::string stop_or_halt = R"("when": {"field": "/do", "in": ["stop", "halt"]})";
  const std::pair<std::string, std::string> rows[] = {
      {two(R"("topics": "a/#")", R"("topics": "a/+/b")"),
       R"(rules[1]: rule "rule-2" can never match: rule "rule-1")"},
      {two(R"("topics": "a/+")", R"("topics": ["a/b", "c"])"), "a topic of rule"},
      {two(R"("topics": "a")", R"("topics": "a", )" + stop), "can never match"},
      {two(R"("topics": "a", )" + stop_or_halt, R"("topics": "a", )" + stop), "can never match"},
      {two(R"("topics": "a", "clients": "g*")", R"("topics": "a", "clients": "gate-?")"), "can never match"},
      {two(R"("topics": "a", )" + stop, R"("topics": "a", )" + stop_or_halt), ""},
      {two(R"("topics": "a", "clients": "g?")", R"("topics": "a", "clients": "g*")"), ""},
      {two(R"("topics": "a/+")", R"("topics": "a/#")"), ""},
      {two(R"("topics": "#")", R"("topics": "$aws/x")"), ""},
      {two(R"("topics": "a/late")", R"("topics": "a/+", "notify": {"topic": "a/late", "payload": ""})"), ""},
      {R"({"kind": "event", "topics": "a/+", "notify": {"topic": "{topic}/late", "payload": ""}})", ""},
      {R"({"kind": "event", "topics": "$share/g/a"})", "can never match"},
      {R"({"kind": "event", "topics": "a/*/b"})", "ordinary character"},
      {R"({"kind": "event", "topics": "a/+", "when": {"topic_level": 2, "equals": "x"}})", "can never match"},
      {R"({"kind": "command", "topics": "a", "ttl": 2})", "slow link"},
      {R"({"kind": "command", "topics": "a", "ttl": 60, "sent_expiry": 2})", "slow link"},
      {R"({"kind": "command", "topics": "a", "ttl": 60, "sent_expiry": "1h"})", ""},
      {R"({"kind": "event", "topics": "a", "sent_expiry": 60})", "no effect"},
      {R"({"kind": "command", "topics": "a", "ttl": 60, "id": {"field": "/id", "window": 5}})",
       "shorter than ttl"},
      {R"({"kind": "command", "topics": "a/#", "ttl": 60, "notify": {"topic": "a/late"}})", "for commands"},
      {R"({"kind": "event", "topics": "a", "timestamp": {"field": "", "means": "deadline", "max_age": 5}})",
       "no effect"},
  };
  for (const auto& row : rows) {
    CAPTURE(row.first);
    const auto warnings = with_rules(row.first).warnings;
    CHECK(warnings.size() == (row.second.empty() ? 0 : 1));
    for (const std::string& warning : warnings) check_mentions(warning, row.second);
  }
}

TEST_CASE("a policy's tests fail when they should, in either mode") {
  for (const std::string mode : {"enforce", "observe"}) {
    const auto loaded = load_policy(R"({"mode": ")" + mode + R"(", "rules": [
        {"name": "r", "topics": "t", "kind": "command", "ttl": 30},
        {"topics": "dated", "kind": "command", "ttl": 30, "timestamp": {"field": ""}}], "tests": [
        {"topic": "t", "retain": true, "expect": "drop", "reason": "retained_command", "rule": "r"},
        {"topic": "dated", "payload": "2020-01-01T00:00:00Z", "expect": "drop", "reason": "timestamp_stale"},
        {"topic": "t", "expect": "drop"},
        {"topic": "t", "retain": true, "expect": "deliver", "name": "replay"},
        {"topic": "t", "retain": true, "expect": "drop", "reason": "expired"},
        {"topic": "t", "expect": "deliver", "rule": null},
        {"topic": "t/#", "expect": "deliver"}]})",
                                    "p.json");
    const auto failures = run_tests(loaded, UnixTime{});
    REQUIRE(failures.size() == 5);
    CHECK(failures[0] == R"(p.json:6: tests[2]: expected drop, but got deliver under rule "r")");
    check_mentions(failures[1], R"("replay": expected deliver, but got drop (retained_command))");
    check_mentions(failures[2], "expected drop (expired)");
    check_mentions(failures[3], "expected no rule");
    check_mentions(failures[4], "is not a topic");
  }
}

TEST_CASE("every ready policy loads without a warning and passes its own tests") {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(FRESHGATE_SOURCE_DIR "/examples/policies")) {
    const std::string path = entry.path().string();
    const auto loaded = load_policy(document::read_file(path), path);
    CHECK_MESSAGE(loaded.tests.size() >= 4, path);
    for (const std::string& warning : loaded.warnings) FAIL_CHECK(warning);
    for (const std::string& failure : run_tests(loaded, now)) FAIL_CHECK(failure);
    ++count;
  }
  CHECK(count >= 10);
}

std::optional<Node> member(const Node& node, std::string_view key) {
  for (const Node& child : node.members()) {
    if (child.key() == key) return child;
  }
  return std::nullopt;
}

// The parser's complaint about a wrong name lists all the right ones.
void check_names(const std::string& policy, std::vector<std::string> in_schema) {
  CAPTURE(policy);
  const auto error = error_in(policy);
  REQUIRE(error);
  std::vector<std::string> in_parser = error->valid_names;
  std::sort(in_parser.begin(), in_parser.end());
  std::sort(in_schema.begin(), in_schema.end());
  CHECK(in_parser == in_schema);
}

TEST_CASE("the schema has the parser's keys and choices, each described") {
  const auto schema = document::parse_file(FRESHGATE_SOURCE_DIR "/schemas/policy.schema.json");
  // A policy with a gap, @, in each of its objects, and the key that the object cannot do without.
  const std::string rows[][3] = {
      {"", "{@}", ""},
      {"rule", R"({"rules": [{"topics": "t", @}]})", R"("kind": "event")"},
      {"condition", rule_with(R"("when": {@})"), ""},
      {"timestamp", rule_with(R"("timestamp": {"field": "", @})"), ""},
      {"id", rule_with(R"("id": {@})"), ""},
      {"notify", rule_with(R"("notify": {@})"), ""},
      {"shared", R"({"defaults": {@}})", ""},
      {"included", R"({"include": {@}})", ""},
      {"reply", rule_with(R"("reply": {@})"), ""},
      {"reply_id", rule_with(R"("reply": {"topics": "a", "id": {@}})"), ""},
      {"test", R"({"tests": [{"topic": "t", @}]})", R"("expect": "drop")"},
  };
  for (const auto& row : rows) {
    const auto with_nonsense_in = [&](const std::string& key) {
      const std::string needed = row[2].starts_with('"' + key + '"') ? "" : row[2];
      return std::string(row[1]).replace(row[1].find('@'), 1,
                                         ('"' + key + R"(": "nonsense", )").append(needed));
    };
    const Node object = row[0].empty() ? Node(schema) : *member(*member(Node(schema), "$defs"), row[0]);
    const Node properties = *member(object, "properties");
    std::vector<std::string> keys;
    for (const Node& property : properties.members()) {
      keys.push_back(property.key());
      CHECK_MESSAGE((member(property, "description") || member(property, "$ref")), property.key());
      const auto choices = member(property, "enum");
      if (!choices) continue;
      std::vector<std::string> names;
      for (const Node& choice : choices->list()) names.push_back(choice.string());
      check_names(with_nonsense_in(property.key()), names);
    }
    check_names(with_nonsense_in("nonsense"), keys);
  }
}

}  // namespace
}  // namespace freshgate::policy::test
