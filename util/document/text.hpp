// From the bytes of a file to strict JSON text, keeping every line where it was.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "util/document/document.hpp"

namespace freshgate::document {

// UTF-8 without a byte-order mark. Throws Error.
std::string to_utf8(std::string_view bytes, const std::string& file);

// Overwrites comments, trailing commas and no-break spaces with spaces, so offsets stay true. Throws Error.
std::string to_strict_json(const Document& document);

// LF, CRLF and a lone CR each end a line.
bool ends_line(std::string_view text, std::size_t offset);

// The path of `child`, the `index`th value in an array or object.
std::string child_path(const std::string& parent_path, Type parent_type, const Value& child,
                       std::size_t index);

}  // namespace freshgate::document
