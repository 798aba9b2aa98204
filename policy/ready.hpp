// The policies of examples/policies/, built into the program.
#pragma once

#include <string_view>
#include <vector>

#include "util/document/document.hpp"

namespace freshgate::policy {

struct ReadyPolicy {
  document::Document parse() const;

  std::string_view name;  // as in "include": "tasmota"
  std::string_view text;
};

// Both in the order of the names.
const std::vector<ReadyPolicy>& ready_policies();
std::vector<std::string_view> ready_policy_names();

}  // namespace freshgate::policy
