// Judges the text of a policy before it is put in force.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "util/json.hpp"

namespace freshgate::admin {

// Names a version of the policy's text.
std::string version_id(std::string_view text);
// The same, in quotes.
std::string entity_tag(std::string_view text);

// At most a hundred of them.
util::Json sentences_json(const std::vector<std::string>& sentences);

// Loads the policy as a reload would and runs its tests, on any thread. The findings have an "error" unless
// the policy can be used. It may include files beside `policy_path`, and none if that is empty.
util::Json check_policy_text(std::string_view bytes, const std::string& policy_path = {});

}  // namespace freshgate::admin
