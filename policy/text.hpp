// Writes values from the network, and times, as text that is safe to pass on.
#pragma once

#include <string>
#include <string_view>

#include "policy/verdict.hpp"

namespace freshgate::policy {

// Percent-encodes control characters, non-characters, bytes that are not UTF-8, and those in `also`.
void append_percent_escaped(std::string& out, std::string_view text, std::string_view also);
bool is_printable(std::string_view text);

// RFC 3339, in UTC.
std::string time_text(UnixTime time);

}  // namespace freshgate::policy
