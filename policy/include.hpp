// Follows a policy's `include`, and bounds what that can bring in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "util/document/reader.hpp"

namespace freshgate::policy {

inline constexpr std::size_t max_include_depth = 8;
inline constexpr std::size_t max_includes = 64;

// Gives an included file, or throws document::Error. The path is relative to the folder of the outermost
// policy, and has no "..". An empty function forbids every file; ready policies need none.
using ReadIncluded = std::function<document::Document(const std::string& path)>;

// Owns the included documents.
class Includes {
 public:
  struct Included {
    std::string name;  // a ready policy's name, or a path
    bool is_ready = false;
    document::Document document;
  };
  // The policies that led to one, outermost first, but for the very first, which has no name.
  using Chain = std::vector<std::string>;

  Includes(ReadIncluded read, std::size_t own_bytes) : read_(std::move(read)), bytes_(own_bytes) {}

  // Null if it has been included before.
  const Included* open(const document::Node& name, const Chain& chain);
  // Of all included text, and 0 if there is none.
  std::uint64_t fingerprint() const { return fingerprint_; }

 private:
  document::Document read(const document::Node& entry, const Included& wanted) const;

  ReadIncluded read_;
  std::deque<Included> opened_;
  std::size_t bytes_;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace freshgate::policy
