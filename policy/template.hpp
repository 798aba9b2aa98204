// The topic or payload of a notice, with placeholders such as {client_id}.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace freshgate::policy {

struct Occasion;

struct Template {
  enum class Slot : std::uint8_t {
    literal,
    reason,
    rule,
    topic,
    client_id,
    id,
    age_ms,
    age_is_bound,
    outcome,
    number,
    topic_level
  };
  // Where a value lands decides how it is kept from becoming syntax.
  enum class Context : std::uint8_t { topic, text, json_string, json_value };

  struct Part {
    Slot slot = Slot::literal;
    Context context = Context::text;
    std::string literal;
    std::int32_t level = 0;
  };

  // Both throw std::invalid_argument, with a sentence for the policy's author.
  static Template for_topic(std::string_view text);
  static Template for_payload(std::string_view text);

  std::string render(const Occasion& occasion) const;

  std::vector<Part> parts;
};

}  // namespace freshgate::policy
