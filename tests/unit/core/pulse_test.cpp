// The rounds of pings that find the end of a backlog, under steady traffic.
#include "core/session/pulse.hpp"

#include <deque>

#include <doctest/doctest.h>

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

constexpr Duration round_trip = 200ms;

// Plays ten seconds in which a message comes every 70 ms, except during one pause.
Pulse after_traffic(Duration pause_begins, Duration pause_lasts) {
  Pulse pulse;
  pulse.start(Instant{}, round_trip, round_trip, true);
  pulse.set_interval(Instant{}, 30s);
  std::deque<Instant> answers;
  Duration next_message = 0ms;
  for (Duration time = 0ms; time < 10s; ++time) {
    const Instant now{time};
    if (time == next_message) {
      pulse.heard(now);
      pulse.spoil_round(now);
      next_message += time == pause_begins ? pause_lasts : 70ms;
    }
    for (; !answers.empty() && answers.front() == now; answers.pop_front()) pulse.answered(now);
    Alarm alarm(now);
    if (pulse.wants_ping(alarm, true, 0ms)) {
      pulse.pinged(now, {.covers = now, .quiet = true}, 0ms);
      answers.push_back(now + round_trip);
    }
    if (answers.size() > 2 || pulse.stalled(now)) FAIL("pings pile up, or pass for a stall");
  }
  return pulse;
}

TEST_CASE("a backlog ends in a pause of under two round trips, whenever it begins, and never in under one") {
  for (Duration begins = 70ms; begins < 3s; begins += 70ms) {
    CAPTURE(begins.count());
    CHECK_FALSE(after_traffic(begins, 340ms).behind());
    CHECK(after_traffic(begins, round_trip - 1ms).behind());
  }
}

TEST_CASE("what is stuck behind a late answer is charged the stall, until a ping is answered in time") {
  for (const Duration interval : {5s, 30s}) {
    CAPTURE(interval.count());
    Pulse pulse;
    pulse.start(Instant{}, round_trip, round_trip, false);
    pulse.set_interval(Instant{}, interval);
    const auto ping_if_wanted = [&](Instant now) {
      Alarm alarm(now);
      if (pulse.wants_ping(alarm, false, 0ms)) pulse.pinged(now, {.covers = now}, 0ms);
    };
    const Instant first{interval};
    pulse.heard(first);
    ping_if_wanted(first);
    ping_if_wanted(first + 5s);

    const Instant flowing = first + 5500ms;
    pulse.answered(flowing);
    pulse.heard(flowing);
    CHECK(pulse.stall(flowing) == 5500ms);
    ping_if_wanted(flowing);
    pulse.answered(flowing + round_trip);
    CHECK(pulse.stall(flowing + round_trip) == 0ms);
  }
}

}  // namespace
}  // namespace freshgate::core
