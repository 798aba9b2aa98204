// Uplinks that are slow but sound, and the stalls that must still be told from them.
#include <doctest/doctest.h>

#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

constexpr std::size_t kbit_64 = 8000;

void send_up(Rig& rig, Puppet& device, const std::string& level, std::string payload, QoS qos,
             PacketId id = 1) {
  device.send(Letter{"from/d0/" + level, std::move(payload), qos}, qos == QoS::at_most_once ? 0 : id, false);
  rig.wait(0ms);
}

TEST_CASE("a round trip longer than the probe interval is neither a backlog nor a stall") {
  for (const Duration interval : {250ms, 500ms, 1000ms}) {
    CAPTURE(interval.count());
    Rig rig;
    rig.upstream().probe_interval = interval;
    rig.leave(rig.join());
    rig.uplink.delay = 600ms;
    Puppet& device = rig.connect();
    rig.wait(30s);
    rig.publish("cmd", "fresh");
    send_up(rig, device, "plain", "reading", QoS::at_least_once);
    rig.wait(600ms);
    REQUIRE(device.payloads() == "fresh");
    CHECK(device.letters[0].expiry_s == 10U);
    CHECK(rig.received.size() == 1);
  }
}

TEST_CASE("a spool drains although pings overlap") {
  Rig rig;
  rig.upstream().probe_interval = 1s;
  Puppet& device = rig.cut_off(5s);
  for (int count = 0; count < 600; ++count) send_up(rig, device, "plain", "x", QoS::at_most_once);
  rig.uplink.delay = 600ms;
  rig.wait(40s);
  CHECK(rig.received.size() == 600);
}

TEST_CASE("a spool drains over 64 kbit/s without a loss, and without harm to live commands") {
  for (const QoS qos : {QoS::at_most_once, QoS::at_least_once}) {
    Rig rig;
    Puppet& device = rig.cut_off(5s);
    for (PacketId id = 1; id <= 200; ++id) send_up(rig, device, "plain", std::string(4000, 'x'), qos, id);
    rig.uplink = {.delay = 50ms, .bytes_per_second = kbit_64};
    rig.wait_until([&] { return !rig.received.empty(); }, 100ms);
    const std::size_t logins = rig.logins.size();
    for (int second = 0; second < 130; ++second) {
      rig.publish("cmd", "c");
      rig.wait(1s);
    }
    CHECK(rig.received.size() == 200);  // 101 s on the wire
    CHECK(device.letters.size() == 130);
    CHECK(rig.drops().empty());
    CHECK(rig.logins.size() == logins);
  }
}

TEST_CASE("a fast link with a long round trip is soon filled") {
  Rig rig;
  rig.broker.options.receive_maximum = 1000;
  rig.machine.options.send_buffer = 1U << 20U;
  Puppet& device = rig.cut_off(5s);
  for (PacketId id = 1; id <= 1000; ++id)
    send_up(rig, device, "plain", std::string(1000, 'x'), QoS::at_least_once, id);
  rig.uplink.delay = 300ms;
  rig.wait_until([&] { return !rig.received.empty(); }, 100ms);
  rig.wait(12 * 600ms);
  CHECK(rig.received.size() == 1000);
}

TEST_CASE("a spool catches up with a device that keeps publishing over a long link") {
  // The delay is there from the start on a narrow link, or comes later on a wide one.
  for (const bool from_the_start : {true, false}) {
    CAPTURE(from_the_start);
    Rig rig;
    Puppet& device = rig.cut_off(5s);
    PacketId sent = 0;
    const auto send_next = [&] {
      send_up(rig, device, "plain", std::string(1000, 'x'), QoS::at_least_once, ++sent);
    };
    while (sent < 400) send_next();
    rig.uplink = from_the_start ? Route{.delay = 300ms, .bytes_per_second = 20'000} : Route{.delay = 50ms};
    rig.wait_until([&] { return !rig.received.empty(); }, 10ms);
    rig.uplink.delay = 300ms;
    for (const Time end = rig.engine.now() + 60s; rig.engine.now() < end; rig.wait(125ms)) send_next();
    CHECK(rig.received.size() + 10 > sent);
  }
}

TEST_CASE("a long upload is not taken for a dead broker, unless it stops") {
  for (const bool stops : {false, true}) {
    Rig rig;
    Puppet& device = rig.join({.keep_alive_s = 300});
    rig.uplink.bytes_per_second = kbit_64;
    send_up(rig, device, "plain", std::string(800'000, 'x'), QoS::at_least_once);
    rig.wait(50s);
    if (stops) rig.uplink.down_until = far_future;
    rig.wait(35s);
    CHECK(device.is_open() == !stops);
    rig.wait(20s);
    CHECK(rig.received.size() == (stops ? 0 : 1));
  }
}

// The gateway's CONNECT has left, and the broker's answer takes this long.
Puppet& connect_through_stall(Rig& rig, Duration stall) {
  rig.uplink.delay = 10ms;
  rig.engine.after(35ms, [&rig, stall] { rig.uplink.down_until = rig.engine.now() + stall; });
  Puppet& device = rig.connect();
  rig.wait(stall);
  REQUIRE(rig.is_linked());
  return device;
}

TEST_CASE("a slow CONNACK does not hide the next stall") {
  Rig rig;
  rig.upstream().hold_for = 0s;
  rig.leave(rig.join());
  Puppet& device = connect_through_stall(rig, 4s);
  rig.uplink.down_until = rig.engine.now() + 11s;
  rig.publish("cmd", "stale");
  rig.wait(12s);
  CHECK(device.payloads().empty());
  CHECK(rig.drops() == "unknown_age");
}

TEST_CASE("the wait behind a stalled CONNACK is charged to a command's expiry") {
  Rig rig;
  rig.upstream().hold_for = 0s;
  rig.leave(rig.join());
  rig.publish("cmd", "stale", 2);
  rig.publish("cmd", "lasting", 60);
  CHECK(connect_through_stall(rig, 6s).payloads() == "lasting");
  CHECK(rig.drops() == "unknown_age");
}

TEST_CASE("a device's command is charged the time for which the gateway did not read it") {
  Rig rig;
  Puppet& device = rig.join({.keep_alive_s = 60});
  rig.uplink.down_until = rig.engine.now() + 20s;
  rig.wait(5s);
  for (int count = 0; count < 11; ++count)
    send_up(rig, device, "plain", std::string(100'000, 'x'), QoS::at_most_once);
  send_up(rig, device, "cmd", "stale", QoS::at_least_once);
  rig.wait(18s);
  send_up(rig, device, "cmd", "fresh", QoS::at_least_once, 2);
  CHECK(rig.drops() == "unknown_age");
  REQUIRE(rig.received.size() == 12);
  CHECK(rig.received.back().payload == "fresh");
}

TEST_CASE("pauses do not add up while the device waits for its acknowledgements") {
  Rig rig;
  rig.machine.options.send_buffer = 2U << 20U;
  Puppet& device = rig.join();
  rig.uplink.delay = 300ms;
  for (int round = 0; round < 30; ++round) {
    for (PacketId id = 1; id <= 11; ++id)
      send_up(rig, device, "plain", std::string(100'000, 'x'), QoS::at_least_once, id);
    const std::size_t heard = device.heard.size();
    rig.wait_until([&] { return device.heard.size() >= heard + 11; }, 1ms);
    send_up(rig, device, "cmd", "fresh", QoS::at_most_once);
  }
  CHECK(rig.drops().empty());
}

}  // namespace
}  // namespace freshgate::sim
