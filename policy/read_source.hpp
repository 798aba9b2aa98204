// Reads the pieces that several keys of a rule share: sources, conditions, filters and lifetimes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/rule.hpp"
#include "util/document/reader.hpp"

namespace freshgate::policy {

using Warnings = std::vector<std::string>;

// An object that names a source, and may have these further keys.
document::Object object_with_source(const document::Node& node, std::vector<std::string_view> keys);
Source read_source_keys(const document::Object& object);
std::vector<PointerStep> read_pointer(const document::Node& node);

std::vector<Condition> read_conditions(const document::Node& node);
std::vector<std::string> read_filters(const document::Node& node, Warnings& warnings);
std::string read_glob(const document::Node& node, Warnings& warnings);
Duration read_life(const document::Node& node, Warnings& warnings);

}  // namespace freshgate::policy
