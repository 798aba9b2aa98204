// One file for each version, named NUMBER-ID.json.
#include "proxy/admin/policy_history.hpp"

#include <algorithm>
#include <charconv>
#include <functional>

#include <fmt/core.h>
#include <sys/stat.h>

#include "proxy/admin/files.hpp"
#include "proxy/admin/policy_check.hpp"
#include "proxy/log/log.hpp"

namespace freshgate::admin {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_versions = 20;
constexpr std::uint64_t max_bytes = std::uint64_t{4} << 20;
// However large: a saved policy, and the two that it can have replaced, in force and in the file.
constexpr std::size_t min_versions = 3;

}  // namespace

std::vector<PolicyHistory::Version> PolicyHistory::list() const {
  std::vector<Version> versions;
  std::error_code no_folder;
  for (const fs::path& file : fs::directory_iterator(folder_, no_folder)) {
    const std::string name = file.stem();
    std::uint64_t number = 0;
    const auto [dash, error] = std::from_chars(name.data(), name.data() + name.size(), number);
    struct stat facts{};
    if (error != std::errc() || *dash != '-' || stat(file.c_str(), &facts) != 0) continue;
    versions.push_back({number, dash + 1, core::UnixTime(std::chrono::seconds(facts.st_mtime)),
                        static_cast<std::uint64_t>(facts.st_size), file});
  }
  std::ranges::sort(versions, std::greater(), &Version::number);
  return versions;
}

void PolicyHistory::keep(std::string_view text) const {
  try {
    const std::string id = version_id(text);
    const std::vector<Version> earlier = list();
    if (!earlier.empty() && earlier.front().id == id) return;
    fs::create_directory(folder_);
    const std::uint64_t number = earlier.empty() ? 1 : earlier.front().number + 1;
    replace_file(folder_ / fmt::format("{:06}-{}.json", number, id), text);

    std::size_t count = 1;
    std::uint64_t bytes = text.size();
    for (const Version& version : earlier) {
      if (version.id != id) {
        bytes += version.bytes;
        if (++count <= (bytes > max_bytes ? min_versions : max_versions)) continue;
      }
      fs::remove(version.file);
    }
  } catch (const std::runtime_error& error) {
    log::warn("policy version not kept", {{"detail", error.what()}});
  }
}

}  // namespace freshgate::admin
