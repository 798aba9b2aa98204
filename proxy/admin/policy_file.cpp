// Reads the policy's file, whatever state it is in.
#include "proxy/admin/policy_file.hpp"

#include "proxy/admin/files.hpp"
#include "proxy/admin/policy_check.hpp"
#include "util/document/text.hpp"

namespace freshgate::admin {

std::string policy_text_of(std::string_view bytes) {
  try {
    return document::to_utf8(bytes, {});
  } catch (const document::Error&) {
    return std::string(bytes);
  }
}

FoundFile FoundFile::read(const std::string& path) {
  if (path.empty()) return {};
  try {
    return {.bytes = document::read_file(path)};
  } catch (const document::Error& error) {
    return {.error = error.what()};
  }
}

std::optional<std::string> FoundFile::text() const {
  return bytes ? std::optional(policy_text_of(*bytes)) : std::nullopt;
}

std::optional<std::string> FoundFile::id() const {
  return bytes ? std::optional(version_id(policy_text_of(*bytes))) : std::nullopt;
}

std::optional<std::string> why_read_only(const std::string& path) {
  if (path.empty()) {
    return "the policy has no file of its own; put it in one, and name that under \"policy\" in the "
           "configuration or with --policy";
  }
  return why_not_replaceable(path);
}

}  // namespace freshgate::admin
