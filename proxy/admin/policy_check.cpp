// Loads and tests a draft policy, and words the findings.
#include "proxy/admin/policy_check.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "proxy/admin/listing.hpp"
#include "proxy/config/policy_file.hpp"
#include "util/hash.hpp"

namespace freshgate::admin {
namespace {

constexpr std::size_t max_sentences = 100;
constexpr const char* draft_name = "policy";

}  // namespace

std::string version_id(std::string_view text) {
  // It guards against accidents, and whoever could forge it can replace the policy anyway.
  return fmt::format("{:x}", util::Hash64().add(text).value());
}

std::string entity_tag(std::string_view text) {
  return '"' + version_id(text) + '"';
}

Json sentences_json(const std::vector<std::string>& sentences) {
  Json list = Json::array();
  for (std::size_t i = 0; i < std::min(sentences.size(), max_sentences); ++i) list.push_back(sentences[i]);
  return list;
}

Json check_policy_text(std::string_view bytes, const std::string& policy_path) {
  config::PolicyFile file;
  try {
    file = config::read_draft(document::parse(bytes, draft_name), policy_path);
  } catch (const document::Error& error) {
    return {
        {"error", error.what()},
        {"line", error.place.line > 0 && error.place.file == draft_name ? Json(error.place.line) : Json()},
        {"path", unless_empty(error.place.path)}};
  }
  Json findings;
  const std::vector<std::string> failures = config::failing_tests(file);
  if (!failures.empty()) {
    findings["error"] =
        "the policy fails " + std::to_string(failures.size()) + " of its own tests: " + failures[0];
    findings["failures"] = sentences_json(failures);
  }
  findings["rules"] = file.loaded.policy->rules().size();
  findings["tests"] = file.loaded.tests.size();
  findings["warnings"] = sentences_json(file.loaded.warnings);
  return findings;
}

}  // namespace freshgate::admin
