// The path and query of a URL (RFC 3986).
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace freshgate::util {

// /PATH?QUERY, percent-decoded.
struct Target {
  std::vector<std::string> segments;  // "/" has one, which is empty
  std::vector<std::pair<std::string, std::string>> parameters;
};
// Takes the characters that curl and browsers leave unencoded. Nothing for a % without two digits after it.
std::optional<Target> parse_target(std::string_view text);

// Every byte but the unreserved ones.
std::string percent_encoded(std::string_view text);

}  // namespace freshgate::util
