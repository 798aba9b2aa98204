// What one upstream has cost on the link, and what a month at that rate would.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "core/runtime/host.hpp"
#include "proxy/net/loop.hpp"
#include "proxy/net/meter.hpp"

namespace freshgate::app {

// Goes by the last week. It needs no calendar, so a wrong wall clock cannot disturb it.
class MonthProjection {
 public:
  // Whether note() is due. It may be called at any other time too.
  bool wants_note(net::Millis now) const;
  // `bytes` is the total so far.
  core::DataUse note(net::Millis now, net::WireBytes bytes);

 private:
  struct Sample {
    net::Millis time;
    std::uint64_t bytes;
  };

  std::optional<net::Millis> started_;
  std::deque<Sample> samples_;
};

struct DataMeter {
  core::DataUse read(net::Millis now) { return projection.note(now, sockets->read()); }
  // Every few seconds.
  void keep_up(net::Millis now) {
    if (projection.wants_note(now) || sockets->takes_turns()) read(now);
  }

  std::shared_ptr<net::Meter> sockets = std::make_shared<net::Meter>();
  MonthProjection projection;
};

}  // namespace freshgate::app
