// Collects the rules and tests of a policy document and of all that it includes.
#pragma once

#include <string>
#include <vector>

#include "policy/include.hpp"
#include "policy/rule.hpp"
#include "policy/rule_keys.hpp"

namespace freshgate::policy {

struct Gathered {
  std::vector<Rule> rules;                 // a policy's own, then those of each that it includes
  std::vector<document::Node> rule_nodes;  // one for each rule
  std::vector<document::Node> tests;       // but for those of ready policies, which the user cannot mend
  std::vector<std::string> warnings;
  std::vector<document::Node> without_rules;  // documents that have neither "rules" nor "include"
  Mode mode = Mode::enforce;                  // of the outermost
};

// The nodes point into `includes` and the document. Throws document::Error.
Gathered gather(const document::Node& policy, Includes& includes);

}  // namespace freshgate::policy
