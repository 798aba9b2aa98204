// Time as the session machines see it. They never read a clock: the caller passes one in.
#pragma once

#include <chrono>

#include "policy/verdict.hpp"

namespace freshgate::core {

using policy::Duration;
using policy::UnixTime;

// The boot-time clock, continued across reboots (see Timeline). It never steps and never runs fast.
struct GatewayClock {};
using Instant = std::chrono::time_point<GatewayClock, Duration>;

// Far enough out to lose every comparison, near enough that adding a duration cannot overflow.
inline constexpr Instant never{Duration{1LL << 60}};
inline constexpr Instant long_ago{Duration{-(1LL << 60)}};

// The machine's clocks at the moment of an event.
struct Clocks {
  Duration since_boot{0};
  UnixTime wall;
  bool synchronised = false;  // as the kernel reports it
};

}  // namespace freshgate::core
