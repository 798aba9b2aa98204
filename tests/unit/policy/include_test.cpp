// Policies that include others, and keys that rules share.
#include "policy/include.hpp"

#include <map>

#include "policy/ready.hpp"
#include "support.hpp"

namespace freshgate::policy::test {
namespace {

using namespace std::chrono_literals;
using Files = std::map<std::string, std::string>;

LoadedPolicy load_among(const std::string& text, const Files& files = {}) {
  return load_policy(text, "top.json", [&](const std::string& path) {
    if (!files.contains(path)) throw document::Error({path}, "there is no such file");
    return document::parse(files.at(path), path);
  });
}

std::string command_named(const std::string& name, const std::string& keys = "") {
  return R"({"name": ")" + name + R"(", "topics": ")" + name + R"(", "kind": "command")" + keys + "}";
}

TEST_CASE("own rules come first, then each included policy's, once, under the includer's mode") {
  const Files files{
      {"site/a.json", R"({"rules": [{"name": "a", "topics": "a", "kind": "event"}],
                                        "include": "../b.json", "tests": [{"topic": "a", "expect": "drop"}]})"},
      {"b.json", R"({"mode": "enforce", "rules": [{"name": "b", "topics": "b", "kind": "event"}]})"}};
  const auto loaded = load_among(R"({"mode": "observe", "include": ["site/a.json", "homie", "./b.json"],
                                     "rules": [{"name": "own", "topics": "o", "kind": "event"}]})",
                                 files);
  std::string order;
  for (const Rule& rule : loaded.policy->rules())
    order.append(rule.name + ":").append(name_of(rule.mode)) += ' ';
  CHECK(order == "own:observe a:observe b:enforce homie-set:observe homie-broadcast:observe ");
  REQUIRE(loaded.warnings.size() == 1);
  check_mentions(loaded.warnings[0], "already included");
  REQUIRE(loaded.tests.size() == 1);
  check_mentions(run_tests(loaded, now).at(0), "site/a.json:2");
}

TEST_CASE("set beats a rule's key, which beats the nearest default") {
  const Files files{{"in.json", R"({"defaults": {"ttl": "20s"}, "rules": [)" + command_named("near") + "," +
                                    command_named("set", R"(, "ttl": "9s", "resend": true)") + "]}"}};
  const auto loaded = load_among(R"({"defaults": {"ttl": "10s", "notify": {"topic": "n"}},
      "include": {"policy": "in.json", "set": {"resend": false}, "description": "why"},
      "rules": [{"name": "event", "topics": "e", "kind": "event"},)" +
                                     command_named("plain") + "," +
                                     command_named("own", R"(, "ttl": "5s", "notify": null)") + "]}",
                                 files);
  const auto rule = [&](const char* name) { return *loaded.policy->rule_named(name); };
  CHECK((rule("plain").ttl == 10s && rule("plain").notify && rule("plain").resend));
  CHECK((rule("own").ttl == 5s && !rule("own").notify));
  CHECK((rule("near").ttl == 20s && rule("near").notify));
  CHECK((rule("set").ttl == 9s && !rule("set").resend));
  CHECK((!rule("event").ttl && !rule("event").notify));
  CHECK(loaded.warnings.empty());
  check_mentions(load_among(R"({"defaults": {"ttl": 5}, "rules": []})").warnings.at(0), "has no effect");
}

TEST_CASE("an include that cannot work is refused with its cause") {
  Files files{{"loop.json", R"({"include": "loop.json"})"},
              {"empty.json", "{}"},
              {"bad.json", "{\n\"rules\": [{\"topics\": \"a\"}]}"},
              {"large.json", R"({"rules": []})" + std::string(document::max_document_bytes - 20, ' ')}};
  std::string many = R"(["homie")";
  for (std::size_t i = 0; i < max_includes; ++i) {
    const std::string name = std::to_string(i) + ".json";
    files["deep" + name] = R"({"include": "deep)" + std::to_string(i + 1) + R"(.json"})";
    files[name] = R"({"rules": []})";
    many += ", \"" + name + '"';
  }
  const std::pair<std::string, std::string> rows[] = {
      {R"("tasmotta")", R"("tasmota")"},
      {R"("absent.json")", "top.json:1: include: absent.json: there is no such file"},
      {R"("/srv/p.json")", "relative path"},
      {R"("a/../../p.json")", "policy's folder"},
      {R"("a\\p.json")", "backslash"},
      {R"("notes.txt")", "end in .json"},
      {R"("loop.json")", "includes itself"},
      {R"("empty.json")", "empty.json:1"},
      {R"("bad.json")", "bad.json:2"},
      {R"("large.json")", "larger than"},
      {R"("deep0.json")", "at most 8 deep"},
      {many + "]", "at most 64 others"},
      {"[]", R"("rules" is missing)"},
      {R"({"policy": "homie", "set": {"topics": "a"}})", "topics"},
  };
  for (const auto& row : rows)
    CHECK_THROWS_WITH(load_among(R"({"include": )" + row.first + "}", files),
                      doctest::Contains(row.second.c_str()));
  CHECK_THROWS_WITH(load_policy(R"({"include": "a.json"})", ""), doctest::Contains("cannot include files"));
}

TEST_CASE("the fingerprint follows the included text") {
  const auto with = [](const std::string& text) {
    return load_among(R"({"include": "a.json"})", {{"a.json", text}}).includes_fingerprint;
  };
  CHECK(with(R"({"rules": []})") != with(R"({"include": "homie"})"));
  CHECK(with_rules("").includes_fingerprint == 0);
}

TEST_CASE("all ready policies can be included together, with another ttl") {
  std::string entries;
  for (const std::string_view name : ready_policy_names())
    entries.append(R"({"policy": ")").append(name).append(R"(", "set": {"ttl": "20s"}},)");
  entries.pop_back();
  const auto loaded = load_among(R"({"include": [)" + entries + "]}");
  for (const std::string& warning : loaded.warnings) FAIL_CHECK(warning);
  CHECK(loaded.policy->rule_named("esphome-command")->ttl == 20s);
  CHECK(loaded.tests.empty());
}

}  // namespace
}  // namespace freshgate::policy::test
