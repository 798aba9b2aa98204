// Tells a policy from a configuration, and follows a configuration's `policy` key.
#include "proxy/config/policy_file.hpp"

#include <algorithm>
#include <filesystem>

#include <sys/stat.h>

#include "proxy/config/parse.hpp"

namespace freshgate::config {
namespace {

policy::UnixTime time_saved(const std::string& path) {
  struct stat file{};
  return policy::UnixTime(std::chrono::seconds(stat(path.c_str(), &file) == 0 ? file.st_mtime : 0));
}

void require_policy(const document::Document& document) {
  if (kind_of(document) == FileKind::configuration)
    throw document::Error({document.file}, "this is a configuration, not a policy");
}

document::Document read_included(const std::filesystem::path& folder, const std::string& relative) {
  const std::string path = folder / relative;
  std::error_code error;
  const std::filesystem::path real_folder = std::filesystem::canonical(folder, error);
  const std::filesystem::path real = error ? "" : std::filesystem::canonical(path, error);
  if (error) throw document::Error({path}, "cannot read it: " + error.message());
  if (std::ranges::mismatch(real_folder, real).in1 != real_folder.end())
    throw document::Error({path}, "a link leads out of the policy's folder");
  // Opening a pipe would wait for ever.
  if (!std::filesystem::is_regular_file(real, error)) throw document::Error({path}, "it is not a plain file");
  document::Document included = document::parse(document::read_file(real), path);
  require_policy(included);
  return included;
}

}  // namespace

FileKind kind_of(const document::Document& document) {
  FileKind kind = FileKind::unclear;
  for (const document::Node& member : document::Node(document).members()) {
    if (document::nearest_name(member.key(), {"upstreams", "listeners"})) return FileKind::configuration;
    if (document::nearest_name(member.key(), {"rules", "tests", "mode", "include", "defaults"}))
      kind = FileKind::policy;
  }
  return kind;
}

PolicyFile read_draft(const document::Node& policy, const std::string& path) {
  PolicyFile file;
  const policy::ReadIncluded read = [&](const std::string& relative) {
    document::Document included = read_included(folder_of(path), relative);
    file.saved = std::max(file.saved, time_saved(included.file));
    return included;
  };
  file.loaded = policy::load_policy(policy, path.empty() ? nullptr : read);
  file.text = policy.source();
  file.saved = std::max(file.saved, time_saved(path));
  return file;
}

PolicyFile read_draft(const document::Document& policy, const std::string& path) {
  require_policy(policy);
  PolicyFile file = read_draft(document::Node(policy), path);
  file.text = policy.text;
  return file;
}

PolicyFile read_policy(const document::Document& policy) {
  PolicyFile file = read_draft(policy, policy.file);
  file.path = absolute_path(policy.file);
  return file;
}

PolicyFile policy_of(const document::Document& configuration) {
  const auto node = document::Node(configuration).object(top_level_keys()).find("policy");
  if (!node) return {};
  if (node->type() != document::Type::string) return read_draft(*node, configuration.file);

  const std::string path = read_path(*node, folder_of(configuration.file));
  std::string bytes;
  try {
    bytes = document::read_file(path);
  } catch (const document::Error& error) {
    node->fail(error.what());
  }
  return read_policy(document::parse(bytes, path));
}

std::vector<std::string> failing_tests(const PolicyFile& file) {
  const policy::UnixTime now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  // After a boot with the clock behind, a test's old timestamp would lie ahead, and stop the start.
  return policy::run_tests(file.loaded, std::max(now, file.saved));
}

}  // namespace freshgate::config
