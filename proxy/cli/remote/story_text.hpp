// A command's story, as a row for a terminal.
#pragma once

#include <string>
#include <vector>

#include "proxy/cli/remote/json.hpp"
#include "proxy/cli/remote/text.hpp"

namespace freshgate::cli {

// With its headings.
Table story_table();
std::vector<std::string> story_row(const Json& story);
std::string gap_text(const Json& gap);

}  // namespace freshgate::cli
