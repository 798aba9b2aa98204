// The key `control`, by which a gateway is watched and given orders through its broker.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proxy/config/load.hpp"
#include "proxy/config/review.hpp"
#include "util/document/reader.hpp"

namespace freshgate::config {

// Relative paths start at `folder`.
Control read_control(const document::Node& node, const std::string& folder);
std::vector<Finding> review_control(const Config& config);
// Reads the trusted keys, once the policy is known. Throws document::Error.
void load_control(Loaded& loaded);

// Null if no upstream has it.
const Control* control_of(const Config& config);
// Why it cannot name a gateway, or with + several.
std::optional<std::string> problem_of_control_filter(const std::string& filter);

}  // namespace freshgate::config
