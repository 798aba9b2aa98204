// Zstandard frames, each with a checksum. Stories repeat each other, so they shrink to about a third.
#pragma once

#include <string>
#include <string_view>

namespace freshgate::store {

std::string compress(std::string_view bytes);
// Throws Fault::damaged.
std::string decompress(std::string_view frame);

}  // namespace freshgate::store
