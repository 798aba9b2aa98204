// Totals since the gateway started.
#pragma once

#include <array>
#include <cstdint>

namespace freshgate::core {

struct Counters {
  std::array<std::uint64_t, 2> received{};  // by Direction
  std::array<std::uint64_t, 2> delivered{};
  std::array<std::uint64_t, 2> stored{};
  std::uint64_t logins_accepted = 0;
  std::uint64_t logins_cut_off = 0;
  std::uint64_t logins_refused = 0;
  std::uint64_t protocol_errors = 0;
  std::uint64_t stale_resets = 0;  // connections reset with a stale command in their socket
};

}  // namespace freshgate::core
