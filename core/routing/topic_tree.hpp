// Values by topic or by filter, one node for each level, so that a match costs what it finds.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "codec/topic.hpp"

namespace freshgate::core {

// A visitor must not change the tree.
template <class Value>
class TopicTree {
 public:
  Value* find(std::string_view key) const {
    const Node* node = &root_;
    codec::Levels levels(key);
    while (const auto level = levels.next()) {
      node = node->child(*level);
      if (node == nullptr) return nullptr;
    }
    return node->value.get();
  }

  // Makes it if it is missing. The key must not be too deep.
  Value& operator[](std::string_view key) {
    Node* node = &root_;
    codec::Levels levels(key);
    while (const auto level = levels.next()) {
      Node* next = node->child(*level);
      node = next != nullptr ? next
                             : node->children.emplace(*level, std::make_unique<Node>()).first->second.get();
    }
    if (!node->value) node->value = std::make_unique<Value>();
    return *node->value;
  }

  void erase(std::string_view key) { erase_below(root_, codec::Levels(key)); }
  bool empty() const { return root_.children.empty(); }

  // In a tree of filters: those that match `topic`.
  template <class Visit>
  void visit_filters(std::string_view topic, const Visit& visit) const {
    filters_below(root_, codec::Levels(topic), !topic.starts_with('$'), visit);
  }
  // In a tree of topics: those that `filter` matches.
  template <class Visit>
  void visit_topics(std::string_view filter, const Visit& visit) const {
    topics_below(root_, codec::Levels(filter), visit);
  }
  template <class Visit>
  void visit_all(const Visit& visit) const {
    all_from(root_, visit);
  }

 private:
  struct Node {
    std::map<std::string, std::unique_ptr<Node>, std::less<>> children;
    std::unique_ptr<Value> value;

    // Both sort before digits and letters.
    bool may_have_wildcard() const {
      return !children.empty() && std::string_view(children.begin()->first) <= "+";
    }
    Node* child(std::string_view level) const {
      const auto found = children.find(level);
      return found == children.end() ? nullptr : found->second.get();
    }
  };

  // Returns whether the node is of no more use.
  static bool erase_below(Node& node, codec::Levels levels) {
    if (const auto level = levels.next()) {
      const auto child = node.children.find(*level);
      if (child != node.children.end() && erase_below(*child->second, levels)) node.children.erase(child);
    } else {
      node.value.reset();
    }
    return !node.value && node.children.empty();
  }

  template <class Visit>
  static void filters_below(const Node& node, codec::Levels levels, bool wildcards, const Visit& visit) {
    wildcards = wildcards && node.may_have_wildcard();
    if (const Node* all = wildcards ? node.child("#") : nullptr; all != nullptr && all->value)
      visit(*all->value);
    const auto level = levels.next();
    if (!level) {
      if (node.value) visit(*node.value);
      return;
    }
    if (const Node* same = node.child(*level)) filters_below(*same, levels, true, visit);
    if (const Node* any = wildcards ? node.child("+") : nullptr) filters_below(*any, levels, true, visit);
  }

  template <class Visit>
  void topics_below(const Node& node, codec::Levels levels, const Visit& visit) const {
    const auto level = levels.next();
    if ((!level || level == "#") && node.value) visit(*node.value);
    if (!level) return;
    if (level != "#" && level != "+") {
      if (const Node* same = node.child(*level)) topics_below(*same, levels, visit);
      return;
    }
    for (const auto& [name, child] : node.children) {
      if (&node == &root_ && name.starts_with('$')) continue;
      level == "#" ? all_from(*child, visit) : topics_below(*child, levels, visit);
    }
  }

  template <class Visit>
  static void all_from(const Node& node, const Visit& visit) {
    if (node.value) visit(*node.value);
    for (const auto& [name, child] : node.children) all_from(*child, visit);
  }

  Node root_;
};

}  // namespace freshgate::core
