// The keys of one rule: its own and, for a command, those that it gets from `defaults` and `set`.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "util/document/reader.hpp"

namespace freshgate::policy {

// A `defaults` or a `set`, which knows what rules have taken from it.
class SharedKeys {
 public:
  explicit SharedKeys(const document::Node& node);

  std::optional<document::Node> take(std::string_view key);
  // Of text, counted again for each rule.
  std::size_t bytes_taken() const { return bytes_taken_; }
  std::vector<document::Node> untaken() const;

 private:
  document::Object object_;
  std::set<std::string> taken_;
  std::size_t bytes_taken_ = 0;
};

// In each list, an earlier one wins.
struct Inheritance {
  std::vector<SharedKeys*> overrides;
  std::vector<SharedKeys*> defaults;
};

// Reads like a document::Object.
class RuleKeys {
 public:
  // The inheritance must outlive it.
  RuleKeys(const document::Node& rule, const Inheritance& inheritance);

  std::optional<document::Node> find(std::string_view key) const;
  const document::Object& own() const { return own_; }

 private:
  document::Object own_;
  const Inheritance* inheritance_ = nullptr;  // null unless it is a command
};

}  // namespace freshgate::policy
