// Writes JSON off the hot path: json_text({{"id", id}, {"note", unless_empty(note)}, {"topics", topics}}).
#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

// An empty optional is null.
template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(nlohmann::ordered_json& json, const std::optional<T>& maybe) {
    json = maybe ? nlohmann::ordered_json(*maybe) : nlohmann::ordered_json();
  }
};

namespace freshgate::util {

// Keeps its keys in the order in which they were added.
using Json = nlohmann::ordered_json;

// One line of ASCII, and so safe on a terminal whatever a peer sent. What is not UTF-8 becomes \ufffd.
inline std::string json_text(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace freshgate::util
