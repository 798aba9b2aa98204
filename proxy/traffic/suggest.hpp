// A policy for the traffic that was seen.
#pragma once

#include <string>
#include <vector>

#include "proxy/traffic/guess.hpp"

namespace freshgate::traffic {

struct Suggestion {
  struct Stopped {
    std::string topic;
    policy::DropReason reason = policy::DropReason::expired;
    auto operator<=>(const Stopped&) const = default;
  };

  // Valid, in observe mode, and passing its tests. Of the payloads it has only their times.
  std::string policy;
  std::vector<Guess> guesses;
  std::vector<std::string> left_alone;  // filters towards devices that get no rule
  std::vector<Stopped> would_stop;      // the samples that enforcing it would have dropped
};

Suggestion suggest(std::vector<Tally> tallies);

}  // namespace freshgate::traffic
