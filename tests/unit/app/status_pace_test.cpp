// How often a status is sent.
#include "proxy/app/control/status_pace.hpp"

#include <doctest/doctest.h>

namespace freshgate::app {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a status follows a connection at once, again soon, and then at the beat") {
  StatusPace pace;
  pace.on_connected(1h);
  CHECK(pace.due(5min) <= 1h);
  pace.on_sent(1h);
  CHECK(pace.due(5min) == 1h + 20s);
  pace.on_sent(1h + 20s);
  CHECK(pace.due(5min) == 1h + 20s + 5min);
}

TEST_CASE(
    "endless questions get a burst of answers and then one in ten seconds, and delay no order's answer") {
  StatusPace pace;
  pace.on_sent(1h);
  int sent = 0;
  for (StatusPace::Millis now = 1h; now < 2h; now += 100ms) {
    pace.wish(now);
    if (now < pace.due(5min)) continue;
    pace.on_sent(now);
    ++sent;
  }
  CHECK(sent == 9 + 360);
  pace.urge(2h - 1ms);
  CHECK(pace.due(5min) == 2h - 1ms);
}

}  // namespace
}  // namespace freshgate::app
