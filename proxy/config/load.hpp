// From a file or from flags to a checked configuration and its policy.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "proxy/config/config.hpp"
#include "proxy/orders/keys.hpp"

namespace freshgate::document {
struct Document;
}
namespace freshgate::policy {
class Policy;
}

namespace freshgate::config {

// The arguments of `freshgate run`, as typed. Empty means not given.
struct Source {
  std::string file;

  // In place of a file.
  std::vector<std::string> upstream_urls;
  std::vector<std::string> listen_urls;
  std::string policy_file;

  // These win over the file.
  std::string state_dir;
  std::string admin;  // HOST:PORT, or "off"
  std::string log_level;
  std::string log_format;
};

struct Loaded {
  Config config;
  std::shared_ptr<const policy::Policy> policy;  // never null; its tests have passed
  std::string policy_text;                       // as written, in UTF-8; an empty policy if there is none
  std::string policy_path;                       // empty if the policy is inline, or there is none
  std::size_t policy_tests = 0;
  std::uint64_t policy_includes = 0;             // a fingerprint of the policies that it includes
  std::shared_ptr<const policy::Access> access;  // null without the key
  std::vector<orders::PublicKey> trusted_keys;
  std::vector<std::string> warnings;
};

// Reads the files afresh on each call, and may run on any thread. Throws document::Error, which is a
// std::runtime_error whose what() is one sentence that names the place and the cause.
Loaded load(const Source& source);
Loaded load(const document::Document& configuration);

// Only the settings: neither the policy nor the certificates are looked at. For finding a running proxy.
Config load_settings(const Source& source);

}  // namespace freshgate::config
