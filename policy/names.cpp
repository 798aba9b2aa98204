// Turns enumerators into their public names and back.
#include "policy/names.hpp"

#include "policy/drop_reason.hpp"
#include "policy/rule.hpp"

namespace freshgate::policy {

static_assert(drop_reason_names.size() == drop_reason_count);

std::string_view name_of(DropReason reason) {
  return drop_reason_names.at(static_cast<std::size_t>(reason));
}

std::optional<DropReason> drop_reason_named(std::string_view name) {
  for (std::size_t i = 0; i < drop_reason_count; ++i) {
    if (drop_reason_names[i] == name) return static_cast<DropReason>(i);
  }
  return std::nullopt;
}

std::string_view name_of(Kind kind) {
  return kind_names.at(static_cast<std::size_t>(kind));
}

std::string_view name_of(Mode mode) {
  return mode_names.at(static_cast<std::size_t>(mode));
}

}  // namespace freshgate::policy
