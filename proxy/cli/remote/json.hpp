// Reads the API's answers.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "util/document/document.hpp"

namespace freshgate::cli {

// What is absent reads as null, and null as empty, zero or false, so that an older or newer proxy is no
// trouble.
class Json {
 public:
  explicit Json(std::string_view text);

  Json operator[](std::string_view key) const;
  std::vector<Json> items() const;

  bool is_null() const;
  std::string text() const;
  std::int64_t number() const;
  bool flag() const;
  // An array or object as the proxy wrote it, which is compact and safe on a terminal.
  std::string source() const;

 private:
  Json(std::shared_ptr<const document::Document> document, const document::Value* value)
      : document_(std::move(document)), value_(value) {}

  std::shared_ptr<const document::Document> document_;
  const document::Value* value_;
};

}  // namespace freshgate::cli
