// The policy's file as it is on disk, which need not be the policy in force. Not for the loop.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace freshgate::admin {

// As the loader decodes them. Bytes that it would refuse stay as they are.
std::string policy_text_of(std::string_view bytes);

struct FoundFile {
  // An empty path gives neither bytes nor an error.
  static FoundFile read(const std::string& path);

  std::optional<std::string> text() const;
  std::optional<std::string> id() const;

  std::optional<std::string> bytes;
  std::string error;  // why there are none
};

std::optional<std::string> why_read_only(const std::string& path);

}  // namespace freshgate::admin
