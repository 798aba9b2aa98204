// Typed access to a document. Whatever does not fit throws an Error with file, line and path.
#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "util/document/document.hpp"
#include "util/document/units.hpp"

namespace freshgate::document {

class Object;

// One value and its place. The document must outlive it.
class Node {
 public:
  explicit Node(const Document& document) : document_(&document), value_(&document.root) {}
  explicit Node(Document&&) = delete;

  Type type() const { return value_->type; }
  const Value& value() const { return *value_; }
  const std::string& key() const { return value_->key; }
  Place place() const { return {document_->file, value_->line, path_}; }
  // An array or object as it was written, with its comments.
  std::string_view source() const;
  // Compact, strict JSON.
  std::string json() const;

  // Any key but `keys` is an error that names the nearest one.
  Object object(const std::vector<std::string_view>& keys) const;
  // For an object whose keys are the user's own.
  std::vector<Node> members() const;
  std::vector<Node> list() const;
  // A lone value counts as a list of one.
  std::vector<Node> one_or_more() const;

  const std::string& string() const;
  const std::string& nonempty_string() const;
  bool boolean() const;
  std::int64_t integer(std::int64_t min, std::int64_t max) const;
  std::chrono::milliseconds duration(std::chrono::milliseconds min = {},
                                     std::chrono::milliseconds max = max_duration) const;
  std::uint64_t size(std::uint64_t min = 0, std::uint64_t max = max_size) const;

  // The position of the value among `names`.
  std::size_t index_in(const std::vector<std::string_view>& names) const;

  // node.choice<Kind>({{"command", Kind::command}, {"state", Kind::state}})
  template <typename T>
  T choice(std::initializer_list<std::pair<std::string_view, T>> choices) const {
    std::vector<std::string_view> names;
    for (const auto& entry : choices) names.push_back(entry.first);
    return choices.begin()[index_in(names)].second;
  }

  [[noreturn]] void fail(const std::string& problem) const;
  // The same words as fail(), for a warning.
  std::string describe(const std::string& problem) const;

 private:
  friend class Object;
  Node child(const Value& value, std::size_t index) const;
  std::vector<Node> children() const;
  [[noreturn]] void fail_expecting(const std::string& expected) const;

  const Document* document_;
  const Value* value_;
  std::string path_;
};

// An object whose keys have been checked: if (auto ttl = rule.find("ttl")) limit = ttl->duration();
class Object {
 public:
  std::optional<Node> find(std::string_view key) const;
  Node require(std::string_view key) const;
  bool has(std::string_view key) const { return find(key).has_value(); }
  const Node& node() const { return node_; }

 private:
  friend class Node;
  explicit Object(Node node) : node_(std::move(node)) {}

  Node node_;
};

// The name that `wrong` is most likely a slip for.
std::optional<std::string_view> nearest_name(std::string_view wrong,
                                             const std::vector<std::string_view>& names);

// Users' text for a message: in double quotes, escaped, and cut when long.
std::string quote(std::string_view text);

}  // namespace freshgate::document
