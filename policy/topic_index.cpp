// Builds and searches the trie of topic filters.
#include "policy/topic_index.hpp"

#include <algorithm>

#include "policy/filter.hpp"
#include "util/hash.hpp"

namespace freshgate::policy {
namespace {

// Levels are short, and only the policy's author chooses the keys.
std::size_t hash_of(std::uint32_t parent, std::string_view level) {
  const std::uint32_t hash = util::Hash32(parent * 2654435761U).add(level).value();
  return hash ^ (hash >> 16);
}

}  // namespace

struct TopicIndex::Search {
  std::string_view topic;
  Visitor& visitor;
};

void TopicIndex::add(std::string_view filter, std::uint32_t rule) {
  if (nodes_.empty()) nodes_.emplace_back();
  const auto levels = split_levels(filter);
  const auto first_span = std::find_if(levels.begin(), levels.end(), spans_levels);
  NodeId node = root;
  for (auto level = levels.begin(); level != first_span; ++level) node = add_child(node, *level);

  Entry entry{.rule = rule};
  if (first_span != levels.end()) {
    if (nodes_[node].from_end == no_node) {
      const NodeId added = add_node(node, {});
      nodes_[node].from_end = added;
    }
    node = nodes_[node].from_end;
    auto level = levels.end() - 1;
    for (; !spans_levels(*level); --level) node = add_child(node, *level);
    if (level != first_span) entry.unchecked_filter = filter;
  }
  nodes_[node].entries.push_back(std::move(entry));
}

TopicIndex::NodeId TopicIndex::add_node(NodeId parent, std::string_view level) {
  nodes_.push_back({.parent = parent, .level = std::string(level)});
  return static_cast<NodeId>(nodes_.size() - 1);
}

TopicIndex::NodeId TopicIndex::add_child(NodeId parent, std::string_view level) {
  NodeId child = level == "+" ? nodes_[parent].any_level : named_child(parent, level);
  if (child != no_node) return child;
  child = add_node(parent, level);
  if (level == "+") return nodes_[parent].any_level = child;

  nodes_[parent].has_named_children = true;
  if (table_.size() < 4 * nodes_.size()) {
    std::size_t size = 64;
    while (size < 4 * nodes_.size()) size *= 2;
    std::vector<NodeId> old(size, no_node);
    old.swap(table_);
    for (const NodeId node : old) {
      if (node != no_node) enter_in_table(node);
    }
  }
  enter_in_table(child);
  return child;
}

void TopicIndex::enter_in_table(NodeId node) {
  const std::size_t mask = table_.size() - 1;
  std::size_t slot = hash_of(nodes_[node].parent, nodes_[node].level) & mask;
  while (table_[slot] != no_node) slot = (slot + 1) & mask;
  table_[slot] = node;
}

TopicIndex::NodeId TopicIndex::named_child(NodeId parent, std::string_view level) const {
  if (!nodes_[parent].has_named_children) return no_node;
  const std::size_t mask = table_.size() - 1;
  for (std::size_t slot = hash_of(parent, level) & mask; table_[slot] != no_node; slot = (slot + 1) & mask) {
    const Node& node = nodes_[table_[slot]];
    if (node.parent == parent && node.level == level) return table_[slot];
  }
  return no_node;
}

void TopicIndex::find(std::string_view topic, Visitor& visitor) const {
  if (!nodes_.empty()) walk(root, 0, topic.size() + 1, false, {topic, visitor});
}

// The levels still to be matched lie between `begin` and `end`, each followed by a real or imagined slash.
// Recursion is no deeper than the longest filter.
void TopicIndex::walk(NodeId id, std::size_t begin, std::size_t end, bool backwards,
                      const Search& search) const {
  const std::string_view topic = search.topic;
  for (;;) {
    const Node& node = nodes_[id];
    if (backwards || begin == end) {
      for (const Entry& entry : node.entries) {
        if (!entry.unchecked_filter.empty() && !filter_matches(entry.unchecked_filter, topic)) continue;
        if (search.visitor.visit(entry.rule)) break;
      }
    }
    const bool wildcards = id != root || !topic.starts_with('$');
    if (wildcards && node.from_end != no_node) walk(node.from_end, begin, end, true, search);
    const NodeId any = wildcards ? node.any_level : no_node;
    if (begin == end || (any == no_node && !node.has_named_children)) return;

    std::size_t first = begin;
    std::size_t last = end - 1;
    if (backwards) {
      for (first = last; first > begin && topic[first - 1] != '/';) --first;
      end = first;
    } else {
      for (last = first; last < topic.size() && topic[last] != '/';) ++last;
      begin = last + 1;
    }
    const NodeId named = named_child(id, topic.substr(first, last - first));
    if (named != no_node && any != no_node) walk(any, begin, end, backwards, search);
    id = named != no_node ? named : any;
    if (id == no_node) return;
  }
}

}  // namespace freshgate::policy
