// Tells a ready policy's name from a path, and keeps paths inside the policy's folder.
#include "policy/include.hpp"

#include <algorithm>
#include <filesystem>

#include "policy/ready.hpp"
#include "policy/text.hpp"
#include "util/hash.hpp"

namespace freshgate::policy {
namespace {

using document::Node;
using document::quote;

// Whoever may replace the policy through the API must not gain a way to read other files. The text that they
// send is later loaded like any other, so these limits hold for every policy.
std::string included_path(const Node& entry, const Includes::Chain& chain) {
  const std::string& written = entry.string();
  if (!is_printable(written) || written.find('\\') != std::string::npos)
    entry.fail("the path has a backslash or a control character; separate folders with /");
  if (!written.ends_with(".json")) entry.fail("the name of an included file must end in .json");
  const std::filesystem::path includer = chain.empty() ? "" : chain.back();
  const std::filesystem::path path = (includer.parent_path() / written).lexically_normal();
  if (path.is_absolute() || *path.begin() == "..")
    entry.fail(
        "an included file must be in the policy's folder or below it, and be named by a relative path");
  return path.string();
}

}  // namespace

const Includes::Included* Includes::open(const Node& name, const Chain& chain) {
  Included included{.is_ready = name.nonempty_string().find_first_of("./\\") == std::string::npos};
  included.name = included.is_ready ? name.string() : included_path(name, chain);
  if (std::ranges::count(chain, included.name) > 0)
    name.fail(quote(included.name) + " includes itself, directly or through others");
  if (std::ranges::count(opened_, included.name, &Included::name) > 0) return nullptr;
  if (chain.size() == max_include_depth)
    name.fail("includes can be nested at most " + std::to_string(max_include_depth) + " deep");
  if (opened_.size() == max_includes)
    name.fail("a policy can include at most " + std::to_string(max_includes) + " others");

  included.document = read(name, included);
  bytes_ += included.document.text.size();
  if (bytes_ > document::max_document_bytes)
    name.fail("with this, the policy is larger than " + document::format_size(document::max_document_bytes));
  fingerprint_ = util::Hash64(fingerprint_).add(included.document.text).value();
  return &opened_.emplace_back(std::move(included));
}

document::Document Includes::read(const Node& entry, const Included& wanted) const {
  if (wanted.is_ready) {
    const auto& ready = ready_policies();
    return ready[entry.index_in(ready_policy_names())].parse();
  }
  if (!read_) entry.fail("this policy cannot include files, only ready policies by their names");
  try {
    return read_(wanted.name);
  } catch (const document::Error& error) {
    if (error.place.line > 0) throw;
    entry.fail(error.what());
  }
}

}  // namespace freshgate::policy
