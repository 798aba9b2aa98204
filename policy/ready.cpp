// Loads the built-in policies. Their text is in ready_texts.cpp, which the build writes.
#include "policy/ready.hpp"

namespace freshgate::policy {

document::Document ReadyPolicy::parse() const {
  return document::parse(text, "ready policy " + std::string(name));
}

std::vector<std::string_view> ready_policy_names() {
  std::vector<std::string_view> names;
  for (const ReadyPolicy& ready : ready_policies()) names.push_back(ready.name);
  return names;
}

}  // namespace freshgate::policy
