// Finds the policy: a file of its own, or named by a configuration, or inside one.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "policy/load.hpp"
#include "util/document/document.hpp"

namespace freshgate::config {

enum class FileKind : std::uint8_t { configuration, policy, unclear };

struct PolicyFile {
  policy::LoadedPolicy loaded;
  std::string text = "{\"rules\": []}\n";
  std::string path;          // empty if it has no file of its own
  policy::UnixTime saved{};  // the latest of its file and those that it includes
};

// All throw document::Error.

// Misspelt keys count as what they were meant to be.
FileKind kind_of(const document::Document& document);
PolicyFile read_policy(const document::Document& policy);
// For text that is to take the place of the policy in the file `path`. If that is empty, it can include no
// file.
PolicyFile read_draft(const document::Node& policy, const std::string& path);
PolicyFile read_draft(const document::Document& policy, const std::string& path);
PolicyFile policy_of(const document::Document& configuration);

// One sentence for each of the policy's tests that fails.
std::vector<std::string> failing_tests(const PolicyFile& file);

}  // namespace freshgate::config
