// The values in a sampled message that a rule could name.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>

#include "policy/source.hpp"
#include "proxy/traffic/tally.hpp"
#include "util/json.hpp"

namespace freshgate::traffic {

struct Place {
  // As a rule writes it, such as {"field": "/at"}.
  util::Json source() const;
  // For a sentence.
  std::string text() const;
  // The last step of a pointer.
  std::string name() const { return path.substr(path.rfind('/') + 1); }
  auto operator<=>(const Place&) const = default;

  std::optional<policy::Format> format;  // none for a user property
  std::string path;                      // a JSON Pointer, or the property's name
};

using Fields = std::map<Place, std::string>;

// Its user properties, and the scalars in the outer maps of a JSON, CBOR or MessagePack payload.
Fields fields_of(const Sample& sample);

}  // namespace freshgate::traffic
