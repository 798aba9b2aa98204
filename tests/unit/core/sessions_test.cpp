// Sessions that the broker has lost, or that the device has used elsewhere.
#include <algorithm>

#include <doctest/doctest.h>

#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

Puppet& visit_broker(Rig& rig) {
  Puppet& device = rig.greet(rig.open(true));
  rig.subscribe(device, "to/d0/#");
  return device;
}

void abandon_login(Rig& rig) {
  Puppet& device = rig.greet(rig.open());
  rig.wait(3 * rig.uplink.delay);
  device.socket->close();
  rig.wait(5s);
}

TEST_CASE("a lost session is still denied after a login that did not wait for CONNACK") {
  Rig rig;
  rig.uplink.delay = 100ms;
  rig.leave(rig.join());
  rig.broker.go_down(2s, false);
  rig.wait(1min);
  abandon_login(rig);
  const Puppet& device = rig.connect();
  REQUIRE(device.is_accepted());
  CHECK_FALSE(device.session_present);
}

TEST_CASE("subscriptions are repeated after a CONNECT whose answer was never read") {
  for (const bool speaks_5 : {true, false}) {
    Rig rig;
    rig.broker.options.speaks_v5 = speaks_5;
    rig.upstream().hold_for = 0s;
    rig.leave(rig.join());
    rig.broker.go_down(1s, false);
    rig.wait(2s);
    rig.uplink.delay = 600ms;
    Puppet& hasty = rig.connect();
    REQUIRE(hasty.session_present);  // cut off, with its CONNECT at the broker
    rig.leave(hasty);
    rig.wait(5s);
    rig.uplink.delay = 0ms;
    const Puppet& device = rig.connect();
    rig.wait(1s);
    rig.publish("cmd", "open");
    CHECK((!device.session_present || device.payloads() == "open"));
  }
}

TEST_CASE("a repeated subscription brings no retained message again") {
  Rig rig;
  rig.upstream().hold_for = 0s;
  rig.broker.publish({"to/d0/plain", "old", QoS::at_least_once, {}, true});
  rig.leave(rig.join());
  rig.uplink.delay = 600ms;
  rig.leave(rig.connect());
  rig.wait(5s);
  rig.uplink.delay = 0ms;
  const Puppet& device = rig.connect();
  rig.wait(1s);
  CHECK(device.session_present);
  CHECK(device.payloads().empty());
}

TEST_CASE("a repeated subscription that the broker closes for does not strand the spool") {
  Rig rig;
  rig.broker.fatal_filter = "forbidden";
  rig.subscribe(rig.join(), "forbidden");
  rig.wait(1min);
  rig.uplink.delay = 600ms;
  Puppet& hasty = rig.connect();
  hasty.send(Letter{"from/d0/plain", "reading"}, 1, false);
  rig.leave(hasty);
  rig.wait(5min);
  CHECK(rig.received.size() == 1);
  rig.uplink.delay = 0ms;
  CHECK_FALSE(rig.connect().session_present);
}

TEST_CASE("a session that a late connection of the gateway began does not pass for the device's own") {
  Rig rig;
  rig.broker.options.speaks_v5 = false;
  rig.leave(rig.join({.session_expiry_s = 5}));
  rig.uplink.down_until = rig.engine.now() + 9s;
  Puppet& device = rig.connect({.session_expiry_s = 5}, true);
  REQUIRE(device.is_accepted());
  device.send(Letter{"from/d0/plain", "reading"}, 1, false);
  rig.leave(device);
  rig.wait(1min);
  REQUIRE(rig.received.size() == 1);
  CHECK_FALSE(rig.connect({.session_expiry_s = 5}).session_present);
}

TEST_CASE("the empty session that replaced a lost one is denied in the moment by which it outlasts it") {
  for (Duration later = 100ms; later < 1s; later += 200ms) {
    CAPTURE(later.count());
    Rig rig;
    rig.upstream().offline_login = 0s;
    const DeviceOptions options{.session_expiry_s = 6};
    Puppet& device = rig.join(options);
    const Time ends = rig.engine.now() + 6s;
    device.socket->reset();
    rig.wait(later);
    rig.broker.go_down(1s, false);
    rig.wait(ends + 10ms - rig.engine.now());
    CHECK_FALSE(rig.connect(options).session_present);
  }
}

TEST_CASE("a hold-up during the probe does not make a takeover pass for an outage") {
  Rig rig;
  rig.broker.options.speaks_v5 = false;
  rig.uplink.delay = 50ms;
  rig.leave(rig.join());
  rig.wait(5s);
  const Puppet& moved = rig.greet(rig.open(true), {.version = Version::v3_1_1});
  rig.wait_until([&] { return moved.is_accepted(); }, 1ms);
  rig.wait(60ms);
  rig.machine.hold_up(12s);
  rig.wait(2min);
  CHECK(moved.is_open());
}

TEST_CASE("a command that the device may have got elsewhere is not recorded as never delivered") {
  Rig rig;
  Puppet& elsewhere = visit_broker(rig);
  elsewhere.acknowledges = false;
  rig.publish("cmd", "open");
  REQUIRE(elsewhere.payloads() == "open");
  rig.leave(elsewhere);
  CHECK(rig.connect().payloads().empty());
  rig.wait(1s);
  CHECK(rig.drops() == "unconfirmed");
}

TEST_CASE("a QoS 2 message that a lost session had received is not sent again after a crash") {
  Rig rig;
  const DeviceOptions options{.user_name = "user", .has_will = true};
  Puppet& device = rig.join(options);
  rig.uplink.delay = 100ms;
  device.send(Letter{"from/d0/plain", "once", QoS::exactly_once}, 1, false);
  rig.wait(150ms);
  REQUIRE(rig.received.size() == 1);
  rig.machine.crash(true);
  rig.broker.go_down(5s, false);
  rig.connect(options);
  constexpr auto cut_off = static_cast<std::size_t>(core::DeviceState::cut_off);
  rig.wait_until([&] { return rig.machine.gateway().status().devices[cut_off] == 0; }, 10ms);
  rig.wait(300ms);
  rig.machine.crash(true);
  rig.connect(options);
  rig.wait(5s);
  CHECK(std::ranges::count(rig.received, "once", &Letter::payload) == 1);
  CHECK(rig.drops() == "unconfirmed");
}

TEST_CASE("only a will that the broker is delaying holds up a spool") {
  for (const bool polite : {true, false}) {
    Rig rig;
    Puppet& device = rig.cut_off(10s, {.has_will = true, .will_delay_s = 1800});
    device.send(Letter{"from/d0/plain", "reading"}, 1, false);
    rig.wait(1s);
    polite ? rig.leave(device) : device.socket->close();
    rig.wait(1min);
    REQUIRE(rig.received.size() == 1);
    CHECK(rig.received[0].payload == "reading");
    rig.wait(30min);
    CHECK(rig.broker.retained("from/d0/status") == (polite ? "" : "offline"));
  }
}

TEST_CASE("the uplink is probed for a subscription that the device made elsewhere") {
  for (const bool held : {true, false}) {
    CAPTURE(held);
    Rig rig;
    if (!held) rig.upstream().hold_for = 0s;
    Puppet& first = rig.connect();
    rig.subscribe(first, "news");
    rig.leave(first);
    rig.leave(visit_broker(rig));

    const Puppet& device = rig.connect();
    rig.wait(1s);
    if (!held) rig.publish("cmd", "first");  // nothing else tells the gateway
    rig.uplink.down_until = rig.engine.now() + 15s;
    rig.publish("cmd", "stale");
    rig.wait(20s);
    CHECK(device.payloads() == (held ? "" : "first"));
    CHECK(rig.drops() == "unknown_age");
  }
}

}  // namespace
}  // namespace freshgate::sim
