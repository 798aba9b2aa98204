// A commit writes several pages however little it holds. So while messages for absent receivers keep coming,
// their commits are spaced out, and only their acknowledgements wait.
#pragma once

#include <chrono>
#include <cstddef>

#include "core/model/time.hpp"

namespace freshgate::core {

class CommitSpacing {
 public:
  // Whenever a batch could be taken. `messages` is 0 if anything in it is pressing.
  bool holds_back(std::size_t messages, Instant now);
  Instant holds_until() const { return holding_ ? last_taken_ + spacing : never; }

 private:
  static constexpr Duration spacing{50};

  Instant last_taken_ = long_ago;
  Instant rests_until_ = long_ago;
  Instant first_joined_;
  Instant last_joined_;
  std::size_t messages_ = 0;
  unsigned run_ = 0;            // commits that have followed each other closely
  unsigned waits_in_vain_ = 0;  // in a row
  bool holding_ = false;
};

}  // namespace freshgate::core
