// Reads one entry of a policy's `rules`.
#pragma once

#include <string>
#include <vector>

#include "policy/rule.hpp"
#include "util/document/reader.hpp"

namespace freshgate::policy {

// Throws document::Error. The name stays empty if the rule gives none.
Rule read_rule(const document::Node& node, Mode policy_mode, std::vector<std::string>& warnings);

}  // namespace freshgate::policy
