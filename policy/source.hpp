// A place in a message where a rule finds a value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/verdict.hpp"

namespace freshgate::policy {

// One reference token of a JSON Pointer, or a step into any other structure.
struct PointerStep {
  std::string key;
  std::optional<std::size_t> index;  // set if the key can also name an array element
  bool operator==(const PointerStep&) const = default;
};

enum class Format : std::uint8_t { json, cbor, msgpack };

struct Source {
  enum class Type : std::uint8_t {
    field,
    user_property,
    topic_level,
    topic_param,
    protobuf_field,
    correlation_data,
  };

  Type type = Type::field;
  Format format = Format::json;  // of a field
  std::string name;  // the pointer as written, the property or parameter, or protobuf numbers such as 2.1
  std::vector<PointerStep> path;  // the pointer's steps; a protobuf field's; one for a property or parameter
  std::int32_t number = 0;        // the topic level
  bool operator==(const Source&) const = default;
};

// What a source holds, as a view into the message, or into the ScannedMessage that read it.
struct Value {
  enum class State : std::uint8_t { missing, found, repeated, malformed };
  enum class Form : std::uint8_t { plain, json_escaped, percent_escaped, integer, structure };

  bool is_verbatim() const { return form == Form::plain || form == Form::structure; }

  State state = State::missing;
  Form form = Form::plain;
  std::string_view raw;
  std::uint64_t integer = 0;
};

// For people, such as: field "/at".
std::string describe(const Source& source);
// Why its value is `malformed`.
std::string describe_damage(const Source& source);

}  // namespace freshgate::policy
