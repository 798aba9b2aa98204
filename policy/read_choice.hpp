// Reads a setting whose choices are listed in policy/names.hpp.
#pragma once

#include <string_view>

#include "policy/names.hpp"
#include "util/document/reader.hpp"

namespace freshgate::policy {

template <typename Enum, typename Names>
Enum choice_of(const document::Node& node, const Names& names) {
  return static_cast<Enum>(node.index_in({names.begin(), names.end()}));
}

// Leaves `setting` at its default if the key is absent.
template <typename Keys, typename Enum, typename Names>
void read_choice(const Keys& object, std::string_view key, const Names& names, Enum& setting) {
  if (const auto node = object.find(key)) setting = choice_of<Enum>(*node, names);
}

}  // namespace freshgate::policy
