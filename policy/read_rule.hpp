// Reads one entry of a policy's `rules`.
#pragma once

#include <string>
#include <vector>

#include "policy/rule.hpp"
#include "policy/rule_keys.hpp"

namespace freshgate::policy {

// Throws document::Error. The name stays empty if the rule gives none.
Rule read_rule(const RuleKeys& object, Mode policy_mode, std::vector<std::string>& warnings);

}  // namespace freshgate::policy
