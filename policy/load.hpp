// Turns a policy document into a Policy, and runs the tests that it carries.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/explain.hpp"
#include "policy/include.hpp"
#include "policy/policy.hpp"
#include "util/document/error.hpp"

namespace freshgate::policy {

struct PolicyTest {
  document::Place place;
  std::string name;
  Trial trial;
  Action expect = Action::deliver;
  std::optional<DropReason> reason;
  std::optional<std::string> rule;  // empty if no rule must match
};

struct LoadedPolicy {
  std::shared_ptr<const Policy> policy = std::make_shared<const Policy>();
  Mode mode = Mode::enforce;          // at the top; each rule has its own resolved
  std::vector<std::string> warnings;  // each with file, line and path
  std::vector<PolicyTest> tests;
  std::uint64_t includes_fingerprint = 0;  // changes with the text of any included policy
};

// Both throw document::Error. `file` is only a name for messages. Nothing refers to the document afterwards.
// Without `read_included`, no file can be included.
LoadedPolicy load_policy(const document::Node& node, const ReadIncluded& read_included = {});
LoadedPolicy load_policy(std::string_view text, std::string file, const ReadIncluded& read_included = {});

// One sentence, with file and line, for each test that fails. Tests see what a rule would enforce, so
// switching to observe mode does not break them. `now` is for those that give none.
std::vector<std::string> run_tests(const LoadedPolicy& loaded, UnixTime now);

}  // namespace freshgate::policy
