// Turns enumerators into their public names and back.
#include "policy/names.hpp"

#include <algorithm>

#include "policy/command_outcome.hpp"
#include "policy/drop_reason.hpp"
#include "policy/rule.hpp"

namespace freshgate::policy {
namespace {

template <typename Enum, typename Names>
std::optional<Enum> enumerator_named(const Names& names, std::string_view name) {
  const auto* const found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(static_cast<Enum>(found - names.begin()));
}

}  // namespace

static_assert(drop_reason_names.size() == drop_reason_count);
static_assert(command_outcome_names.size() == command_outcome_count);

std::string_view name_of(DropReason reason) {
  return drop_reason_names.at(static_cast<std::size_t>(reason));
}

std::optional<DropReason> drop_reason_named(std::string_view name) {
  return enumerator_named<DropReason>(drop_reason_names, name);
}

std::string_view name_of(CommandOutcome outcome) {
  return command_outcome_names.at(static_cast<std::size_t>(outcome));
}

std::optional<CommandOutcome> command_outcome_named(std::string_view name) {
  return enumerator_named<CommandOutcome>(command_outcome_names, name);
}

std::string_view name_of(Kind kind) {
  return kind_names.at(static_cast<std::size_t>(kind));
}

std::string_view name_of(Mode mode) {
  return mode_names.at(static_cast<std::size_t>(mode));
}

}  // namespace freshgate::policy
