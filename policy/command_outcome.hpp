// What became of a command. The names are public, and the numbers are stored: only append.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace freshgate::policy {

enum class CommandOutcome : std::uint8_t {
  queued,      // it waits here
  sent,        // it was written; nothing more is known yet, or can be at QoS 0
  delivered,   // its receiver acknowledged it
  refused,     // its receiver acknowledged it with a failure code
  executed,    // the device answered
  rejected,    // the device answered with a failure
  unanswered,  // no answer came in time; a late one still corrects this
  dropped,
};

inline constexpr std::size_t command_outcome_count = static_cast<std::size_t>(CommandOutcome::dropped) + 1;

std::string_view name_of(CommandOutcome outcome);
std::optional<CommandOutcome> command_outcome_named(std::string_view name);

}  // namespace freshgate::policy
