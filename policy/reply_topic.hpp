// A reply's topic that is made from its command, such as "{field:/src}/rpc" or "zigbee2mqtt/{1}".
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "policy/source.hpp"

namespace freshgate::policy {

class ScannedMessage;

struct ReplyTopic {
  // What a wildcard of the rule's filter matched, counted from 1.
  struct Wildcard {
    std::size_t number = 1;
    bool operator==(const Wildcard&) const = default;
  };
  using Part = std::variant<std::string, Wildcard, Source>;

  // Throws std::invalid_argument, with a sentence for the policy's author.
  static ReplyTopic parse(std::string_view text);

  // Matches every topic that this can give.
  std::string filter() const;
  // `filters` are those of the command's rule. Nothing if the command lacks a value.
  std::optional<std::string> render(const std::vector<std::string>& filters, ScannedMessage& command) const;
  bool operator==(const ReplyTopic&) const = default;

  std::vector<Part> parts;
};

std::size_t count_wildcards(std::string_view filter);

}  // namespace freshgate::policy
