// What came of an operator's wish to cancel one command.
#pragma once

#include <cstdint>
#include <string_view>

namespace freshgate::core {

enum class Cancellation : std::uint8_t {
  cancelled,    // it was never written, and is dropped as `cancelled`
  unconfirmed,  // it was waiting to be sent again, and is dropped as `unconfirmed`
  unwritten,    // either of those, but the disk is stuck, and a restart would bring it back
  postponed,    // it is not in memory, and the disk is stuck
  too_late,     // its receiver has it, or it is on its way there; nothing has changed
  not_waiting,  // it has had its outcome, or no command has that number
};

constexpr bool is_withdrawn(Cancellation result) {
  return result == Cancellation::cancelled || result == Cancellation::unconfirmed ||
         result == Cancellation::unwritten;
}

constexpr std::string_view describe(Cancellation result) {
  switch (result) {
    case Cancellation::cancelled:
      return "it is cancelled, and was never sent";
    case Cancellation::unconfirmed:
      return "too late to be sure: it was sent once and may have run, but will not be sent again";
    case Cancellation::unwritten:
      return "it is withdrawn for now, but the disk takes no writes, so a restart would bring it back";
    case Cancellation::postponed:
      return "it cannot be looked for while the disk takes no writes; see what became of it once the disk is "
             "back";
    case Cancellation::too_late:
      return "too late: it has already been sent";
    case Cancellation::not_waiting:
      break;
  }
  return "no command with that number is waiting: it has already been delivered or dropped, if there was one";
}

}  // namespace freshgate::core
