// Reads the keys of a configuration, each on its own. What spans several keys is for review.hpp.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proxy/config/config.hpp"
#include "util/document/reader.hpp"

namespace freshgate::config {

std::vector<std::string_view> top_level_keys();

// Everything but `policy`. Relative paths start at `folder`, which is absolute.
Config parse_config(const document::Object& top, const std::string& folder);

std::string read_path(const document::Node& node, const std::string& folder);
log::Level read_log_level(const document::Node& node);
log::Format read_log_format(const document::Node& node);

// Without "." levels or doubled and trailing slashes, so that two spellings compare equal.
std::string join_path(const std::string& folder, const std::string& path);
// These two start at the working directory.
std::string absolute_path(const std::string& path);
std::string folder_of(const std::string& file);

}  // namespace freshgate::config
