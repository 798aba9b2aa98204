// The keys that make the gateway a site's own server: `login`, `bridge` and `access`.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "policy/access/access.hpp"
#include "proxy/config/config.hpp"
#include "proxy/config/review.hpp"
#include "util/document/reader.hpp"

namespace freshgate::config {

inline constexpr std::size_t max_bridged_topics = 1'000;

// Relative paths start at `folder`.
Login read_login(const document::Node& node, const std::string& folder);
std::vector<core::BridgedTopic> read_bridge(const document::Node& node);
Access read_access(const document::Node& node, const std::string& folder);

// Why it cannot be bridged, or nothing.
std::optional<std::string> problem_of(const core::BridgedTopic& topic);
std::vector<Finding> review_site(const Config& config);

// These read files, and throw document::Error.
policy::TextFile read_text_file(const std::string& path);
std::string load_password(const std::string& path);
std::shared_ptr<const policy::Access> load_access(const Access& settings, std::vector<std::string>& warnings);

}  // namespace freshgate::config
