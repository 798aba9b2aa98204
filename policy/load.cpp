// Makes one policy of the gathered rules, and reads and runs its tests.
#include "policy/load.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "policy/gather.hpp"
#include "policy/read_choice.hpp"
#include "policy/review.hpp"
#include "util/document/reader.hpp"

namespace freshgate::policy {
namespace {

using document::Node;
using document::quote;

// A gateway that boots in 1970 must not fail tests that passed the day before.
constexpr std::chrono::sys_days earliest_test_time{std::chrono::year{2026} / 1 / 1};

void name_rules(std::vector<Rule>& rules, const std::vector<Node>& nodes) {
  std::set<std::string> taken;
  for (std::size_t i = 0; i < rules.size(); ++i) {
    if (!rules[i].name.empty() && !taken.insert(rules[i].name).second) {
      nodes[i].fail("an earlier rule is also named " + quote(rules[i].name));
    }
  }
  for (std::size_t i = 0; i < rules.size(); ++i) {
    if (!rules[i].name.empty()) continue;
    rules[i].name = "rule-" + std::to_string(i + 1);
    while (!taken.insert(rules[i].name).second) rules[i].name += '_';
  }
}

void review_rules(Gathered& gathered) {
  for (const Finding& finding : review(gathered.rules)) {
    const Node& node = gathered.rule_nodes[finding.rule];
    if (finding.is_error) node.fail(finding.problem);
    gathered.warnings.push_back(node.describe(finding.problem));
  }
  // A doubtful default is met again in each rule that takes it.
  std::set<std::string> said;
  std::erase_if(gathered.warnings, [&](const std::string& warning) { return !said.insert(warning).second; });
}

std::string read_expected_rule(const Node& node, const Policy& policy) {
  if (node.type() == document::Type::null) return {};
  const std::string& name = node.string();
  if (policy.rule_named(name) != nullptr) return name;
  std::vector<std::string_view> names;
  for (const Rule& rule : policy.rules()) names.emplace_back(rule.name);
  const auto nearest = document::nearest_name(name, names);
  node.fail("no rule is named " + quote(name) + (nearest ? "; did you mean " + quote(*nearest) + "?" : ""));
}

PolicyTest read_test(const Node& node, const Policy& policy) {
  std::vector<std::string_view> keys = trial_keys();
  keys.insert(keys.end(), {"name", "expect", "reason", "rule"});
  const document::Object object = node.object(keys);
  PolicyTest test{.place = node.place(), .trial = read_trial(object)};
  if (const auto name = object.find("name")) test.name = name->string();
  test.expect = choice_of<Action>(object.require("expect"), action_names);
  if (const auto reason = object.find("reason"))
    test.reason = choice_of<DropReason>(*reason, drop_reason_names);
  if (const auto rule = object.find("rule")) test.rule = read_expected_rule(*rule, policy);
  return test;
}

std::string outcome_text(bool dropped, std::optional<DropReason> reason) {
  return (dropped ? "drop" : "deliver") + (reason ? " (" + std::string(name_of(*reason)) + ")" : "");
}

std::string rule_text(const std::string& name) {
  return name.empty() ? "no rule" : "rule " + quote(name);
}

std::optional<std::string> failure_of(const PolicyTest& test, const Explanation& result) {
  const std::string rule = result.rule.value_or("");
  if (test.rule && *test.rule != rule)
    return "expected " + rule_text(*test.rule) + " to apply, but got " + rule_text(rule);
  const auto reason = result.drop ? result.drop : result.would_drop;
  const bool expects_drop = test.expect == Action::drop;
  // "deliver" with a reason describes observe mode itself.
  const bool dropped = !expects_drop && test.reason ? result.drop.has_value() : reason.has_value();
  if (dropped == expects_drop && (!test.reason || test.reason == reason)) return std::nullopt;
  return "expected " + outcome_text(expects_drop, test.reason) + ", but got " +
         outcome_text(dropped, reason) + " under " + rule_text(rule) +
         (result.would_drop ? " when it enforces" : "") + (result.detail.empty() ? "" : ": " + result.detail);
}

}  // namespace

LoadedPolicy load_policy(const Node& node, const ReadIncluded& read_included) {
  Includes includes(read_included, node.value().end - node.value().begin);
  Gathered gathered = gather(node, includes);
  name_rules(gathered.rules, gathered.rule_nodes);
  review_rules(gathered);
  LoadedPolicy loaded{.policy = std::make_shared<const Policy>(std::move(gathered.rules)),
                      .mode = gathered.mode,
                      .warnings = std::move(gathered.warnings),
                      .includes_fingerprint = includes.fingerprint()};
  for (const Node& test : gathered.tests) loaded.tests.push_back(read_test(test, *loaded.policy));
  // A file that was emptied by mistake must not switch its checks off.
  if (!gathered.without_rules.empty())
    gathered.without_rules.front().fail(R"(the key "rules" is missing; to have none, write "rules": [])");
  return loaded;
}

LoadedPolicy load_policy(std::string_view text, std::string file, const ReadIncluded& read_included) {
  const document::Document document = document::parse(text, std::move(file));
  return load_policy(Node(document), read_included);
}

std::vector<std::string> run_tests(const LoadedPolicy& loaded, UnixTime now) {
  std::vector<std::string> failures;
  for (const PolicyTest& test : loaded.tests) {
    std::optional<std::string> failure;
    try {
      failure =
          failure_of(test, explain(*loaded.policy, test.trial, std::max<UnixTime>(now, earliest_test_time)));
    } catch (const std::invalid_argument& error) {
      failure = error.what();
    }
    if (failure)
      failures.push_back(
          document::describe(test.place, (test.name.empty() ? "" : quote(test.name) + ": ") + *failure));
  }
  return failures;
}

}  // namespace freshgate::policy
