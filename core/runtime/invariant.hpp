// Types state their invariants in check_invariants(). The simulator calls that after every step.
#pragma once

#include <stdexcept>

namespace freshgate::core {

struct BrokenInvariant : std::logic_error {
  using std::logic_error::logic_error;
};

inline void require(bool holds, const char* invariant) {
  if (!holds) throw BrokenInvariant(invariant);
}

}  // namespace freshgate::core
