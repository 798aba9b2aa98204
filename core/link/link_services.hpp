// What every connection shares. One pointer to this costs each of thousands less than one to each member.
#pragma once

#include <cstdint>

#include "core/link/hold_up_watch.hpp"
#include "core/link/input_budget.hpp"
#include "core/link/reading_turn.hpp"
#include "core/runtime/clock.hpp"
#include "core/runtime/counters.hpp"
#include "core/runtime/host.hpp"
#include "core/runtime/payload_pool.hpp"
#include "core/runtime/scheduler.hpp"

namespace freshgate::core {

// Announced to devices and to the broker.
inline constexpr std::uint16_t receive_maximum = 1024;

struct LinkServices {
  Host& host;
  const Clock& clock;
  Scheduler& scheduler;
  const Limits& limits;
  Counters& counters;
  PayloadPool& payloads;
  InputBudget login_input;  // apart, so that strangers cannot crowd out devices that have been let in
  InputBudget device_input;
  ReadingTurns device_turns{24U << 20U};
  ReadingTurns broker_turns{16U << 20U};
  HoldUpWatch hold_ups{scheduler};
};

}  // namespace freshgate::core
