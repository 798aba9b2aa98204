// Builds the tree of sources, and finds a node's children.
#include "policy/source_index.hpp"

namespace freshgate::policy {
namespace {

std::uint64_t length_bit(std::string_view name) {
  return std::uint64_t{1} << (name.size() % 64);
}

}  // namespace

const SourceIndex::NodeId* SourceIndex::Node::named(std::string_view name) const {
  if ((name_lengths & length_bit(name)) == 0) return nullptr;
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : &found->second;
}

const SourceIndex::NodeId* SourceIndex::Node::numbered(std::size_t number) const {
  const auto found = by_number.find(number);
  return found == by_number.end() ? nullptr : &found->second;
}

void SourceIndex::add(const Source& source) {
  NodeId node = root(source);
  for (const PointerStep& step : source.path) node = add_step(node, step);
}

SourceIndex::NodeId SourceIndex::add_step(NodeId parent, const PointerStep& step) {
  if (const NodeId* known = nodes_[parent].named(step.key)) return *known;
  const auto child = static_cast<NodeId>(nodes_.size());
  nodes_.emplace_back();
  Node& node = nodes_[parent];
  node.by_name.emplace(step.key, child);
  node.name_lengths |= length_bit(step.key);
  if (step.index) node.by_number.emplace(*step.index, child);
  return child;
}

}  // namespace freshgate::policy
