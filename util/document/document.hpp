// JSON as people save it: comments, trailing commas, a byte-order mark, UTF-16 and any line ending.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "util/document/error.hpp"

namespace freshgate::document {

inline constexpr std::size_t max_document_bytes = std::size_t{4} << 20;
inline constexpr std::size_t max_values = 200'000;
inline constexpr std::size_t max_depth = 32;

enum class Type : std::uint8_t { null, boolean, number, string, array, object };

struct Value {
  Type type = Type::null;
  int line = 0;
  int key_line = 0;
  std::uint32_t begin = 0;  // where an array or object lies in Document::text
  std::uint32_t end = 0;
  std::string key;   // its name in the object that holds it
  std::string text;  // a string's content; a number, true, false or null as written
  std::vector<Value> children;
};

struct Document {
  std::string file;  // the name used in errors; may be empty
  std::string text;  // UTF-8 without a byte-order mark; comments and line endings as saved
  Value root;
};

// All three throw Error. A repeated key is one.
Document parse(std::string_view bytes, std::string file);
Document parse_file(const std::string& path);
std::string read_file(const std::string& path, std::size_t max_bytes = max_document_bytes);

}  // namespace freshgate::document
