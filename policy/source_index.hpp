// All the places that a policy reads, as one tree, so that a single pass over a message finds every value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory_resource>
#include <string>
#include <vector>

#include "policy/names.hpp"
#include "policy/source.hpp"

namespace freshgate::policy {

inline constexpr std::size_t max_list_elements = 4096;

// There is a root for each type of source and each format, and a node for each step from it.
class SourceIndex {
 public:
  using NodeId = std::uint32_t;

  struct Node {
    // Most keys of a payload are unwanted, and their length tells.
    const NodeId* named(std::string_view name) const;
    const NodeId* numbered(std::size_t number) const;

    std::map<std::string, NodeId, std::less<>> by_name;  // members, user properties, topic parameters
    std::map<std::size_t, NodeId> by_number;             // elements, protobuf fields
    std::uint64_t name_lengths = 0;                      // a bit for each, modulo 64
  };

  static NodeId root(const Source& source) {
    return static_cast<NodeId>(source.format == Format::json
                                   ? static_cast<std::size_t>(source.type)
                                   : source_names.size() + static_cast<std::size_t>(source.format) - 1);
  }

  void add(const Source& source);
  const Node& operator[](NodeId id) const { return nodes_[id]; }

 private:
  NodeId add_step(NodeId parent, const PointerStep& step);

  std::vector<Node> nodes_ = std::vector<Node>(source_names.size() + format_names.size() - 1);
};

// What a scanner met at a node. A node that it did not reach has none.
struct Sighting {
  enum class Damage : std::uint8_t {
    none,
    in_the_rest,  // of an array: the elements that were seen are sound
    throughout,
  };

  Value value;  // the first occurrence
  bool repeated = false;
  Damage damage = Damage::none;
};

using Sightings = std::pmr::map<SourceIndex::NodeId, Sighting>;

}  // namespace freshgate::policy
