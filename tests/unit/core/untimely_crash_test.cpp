// Crashes and closes that come at the worst moment.
#include <algorithm>

#include <doctest/doctest.h>

#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

TEST_CASE("a device is not left deaf by a crash that loses the news of its lost session") {
  Rig rig;
  rig.leave(rig.join());
  rig.wait(1s);
  rig.broker.go_down(1s, false);
  rig.wait(500ms);
  rig.machine.options.fastest_commit = rig.machine.options.slowest_commit = 300ms;
  rig.wait_until([&] { return rig.broker.has_session("d0"); }, 1ms);
  rig.machine.crash(false);
  Puppet& device = rig.connect();
  REQUIRE(device.session_present);
  rig.wait(10s);
  rig.publish("plain", "x");
  rig.wait(1s);
  CHECK(device.payloads() == "x");
}

TEST_CASE("nor if its session then ends here, and the empty one lives on at the broker") {
  const DeviceOptions options{.session_expiry_s = 10};
  Rig rig;
  rig.broker.options.speaks_v5 = false;
  rig.leave(rig.join(options));
  rig.wait(1s);
  rig.broker.go_down(1s, false);
  rig.wait(500ms);
  rig.machine.options.fastest_commit = rig.machine.options.slowest_commit = 300ms;
  rig.wait_until([&] { return rig.broker.has_session("d0"); }, 1ms);
  rig.machine.crash(false);
  rig.wait(12s);
  REQUIRE(rig.broker.has_session("d0"));
  CHECK_FALSE(rig.connect(options).session_present);
}

TEST_CASE("a device still hears that its session is new after a crash between the commit and its CONNACK") {
  Rig rig;
  rig.upstream().hold_for = 0s;
  rig.leave(rig.join());
  rig.broker.go_down(1s, false);
  rig.wait(5s);
  rig.machine.options.fastest_commit = rig.machine.options.slowest_commit = 300ms;
  Puppet& device = rig.greet(rig.open());
  rig.wait(100ms);
  REQUIRE(rig.broker.has_session("d0"));
  REQUIRE_FALSE(device.answer);
  rig.machine.crash(true);
  CHECK_FALSE(rig.connect().session_present);
}

TEST_CASE("a clean stop repeats no subscription, so an old broker replays no retained message") {
  Rig rig;
  rig.broker.options.speaks_v5 = false;
  rig.broker.publish({.topic = "to/d0/plain", .payload = "retained", .retain = true});
  rig.leave(rig.join());
  rig.machine.stop([] {});
  rig.wait(5s);
  Puppet& device = rig.connect();
  rig.wait(10s);
  CHECK(device.session_present);
  CHECK(device.payloads().empty());
}

TEST_CASE("a device that the broker closes on is not let in while a slow link is asked why") {
  Rig rig;
  rig.upstream().hold_for = 0s;
  rig.leave(rig.join());
  rig.wait(1s);
  rig.uplink.delay = 250ms;
  rig.broker.closes_on = [](const codec::Connect& connect) { return connect.client_id == "d0"; };
  CHECK_FALSE(rig.connect().is_accepted());
}

TEST_CASE("a QoS 2 message that a closing connection ignores is still known when it comes again") {
  Rig rig;
  rig.broker.options = {.make = BrokerOptions::Make::mosquitto, .receive_maximum = 20};
  rig.upstream().hold_for = 0s;
  rig.uplink.delay = 100ms;
  Puppet& device = rig.join();
  rig.publish("plain", "x", {}, QoS::exactly_once);
  rig.wait(150ms);  // PUBREC is on its way
  rig.broker.go_down(1s, true);
  rig.wait(5s);
  REQUIRE(device.payloads() == "x");
  Puppet& impatient = rig.greet(rig.open());
  rig.wait(300ms);
  impatient.socket->reset();
  rig.wait(5s);
  Puppet& again = rig.connect();
  rig.wait(5s);
  CHECK(again.payloads().empty());
}

TEST_CASE("a command relayed under a login that a full disk never took is not recorded as never sent") {
  for (const bool power_cut : {false, true}) {
    Rig rig;
    rig.leave(rig.join());
    rig.wait(5s);
    rig.machine.disk_stuck_until = rig.engine.now() + 10s;
    Puppet& device = rig.connect();
    device.acknowledges = false;
    rig.wait(3s);
    rig.publish("cmd", "open");
    REQUIRE(device.payloads() == "open");
    power_cut ? rig.machine.cut_power(false) : rig.machine.crash(false);
    rig.wait(20s);
    rig.machine.start();
    rig.wait(5s);
    CHECK(rig.drops() == "unconfirmed");
  }
}

TEST_CASE("a hold-up is not charged to a broker connection that was opened after it") {
  Rig rig;
  rig.join({.id = "d1"});
  rig.machine.hold_up(15s);
  Puppet& device = rig.greet(rig.open());
  rig.wait_until([&] { return device.is_accepted(); }, 1ms);
  rig.subscribe(device, "to/d0/#");
  rig.publish("cmd", "open");
  CHECK(device.payloads() == "open");
}

TEST_CASE("draining the spool does not cancel a delayed will whose DISCONNECT a stall held up") {
  Rig rig(R"("notify": {"topic": "notice"})");
  Puppet& device = rig.join({.has_will = true, .will_delay_s = 3});
  device.acknowledges = false;
  rig.publish("cmd", "open", 2);  // its notice is the spool
  rig.uplink.down_until = rig.engine.now() + 7s;
  device.socket->close();
  rig.wait(1min);
  CHECK(rig.broker.retained("from/d0/status") == "offline");
  CHECK(rig.stored() == 0);
}

TEST_CASE(
    "a will that the gateway's own CONNECT may have cancelled is owed, also once the session has ended") {
  Rig rig;
  rig.uplink.delay = 100ms;
  rig.join({.session_expiry_s = 30, .has_will = true}).socket->vanish();
  rig.broker.socket_of("d0")->other_end().vanish();
  rig.logins.clear();
  rig.machine.crash(true);
  rig.machine.start();
  rig.wait_until([&] { return !rig.logins.empty(); }, 1ms);
  rig.wait(150ms);
  rig.uplink.down_until = rig.engine.now() + 2min;
  SUBCASE("its CONNACK never comes") {}
  SUBCASE("the gateway dies again") {
    rig.machine.crash(true);
    rig.machine.start();
  }
  REQUIRE(rig.broker.retained("from/d0/status").empty());
  rig.wait(5min);
  CHECK(rig.broker.retained("from/d0/status") == "offline");
}

TEST_CASE("a reset that comes before the broker has read DISCONNECT does not show that the will is out") {
  Rig rig;
  rig.broker.options.will_on_takeover = false;
  rig.uplink.delay = 100ms;
  Puppet& device = rig.join({.keep_alive_s = 60, .has_will = true});
  rig.uplink.down_until = rig.engine.now() + 50ms;
  device.socket->reset();
  rig.wait(20ms);
  rig.broker.socket_of("d0")->other_end().sever(Closure::reset);
  rig.wait(2min);
  CHECK(rig.broker.retained("from/d0/status") == "offline");
}

TEST_CASE("a dropped message does not come back after a later one") {
  Rig rig;
  Puppet& device = rig.join();
  device.acknowledges = false;
  rig.publish("plain", "old");
  rig.wait(3s);
  REQUIRE(rig.stored() == 1);
  rig.machine.options.fastest_commit = rig.machine.options.slowest_commit = 300ms;
  rig.machine.call([](core::Gateway& gateway, const core::Clocks& clocks) {
    gateway.purge(gateway.devices_named("d0").front().id, core::Direction::to_device, clocks);
  });
  rig.publish("plain", "new");
  rig.wait(299ms);
  CHECK(device.payloads() == "old");
  rig.wait(2ms);
  CHECK(rig.stored() == 0);
  CHECK(device.payloads() == "old new");
}

TEST_CASE("a will does not wait behind a spool for a crash to lose it, and follows that spool too") {
  const DeviceOptions options{.user_name = "user", .has_will = true};
  Rig rig;
  rig.uplink.delay = 100ms;
  rig.broker.options.receive_maximum = 1;
  Puppet& cut_off = rig.cut_off(10s, options);
  for (PacketId id = 1; id <= 600; ++id) cut_off.send({"from/d0/plain", "x"}, id);
  rig.wait_until([&] { return !rig.received.empty(); }, 100ms);
  Puppet& device = rig.connect(options);
  rig.broker.publish({.topic = "from/d0/status", .payload = "online", .retain = true});
  SUBCASE("on a sound disk") {}
  SUBCASE("on a stuck one") {
    rig.machine.disk_stuck_until = rig.engine.now() + 1min;
    rig.subscribe(device, "news");  // the write that fails
    rig.wait(1s);
    REQUIRE(rig.machine.gateway().status().disk_full);
  }
  SUBCASE("without a crash") {
    device.socket->reset();
    rig.wait(5min);
    CHECK(rig.received.size() > 600);
    CHECK(rig.received.back().payload == "offline");
    return;
  }
  device.socket->reset();
  rig.wait(15s);
  rig.machine.crash(false);
  rig.wait(1min);
  rig.machine.start();
  rig.wait(1min);
  CHECK(rig.broker.retained("from/d0/status") == "offline");
}

TEST_CASE("a will that must not come twice only follows the spool") {
  DeviceOptions options{.user_name = "user", .has_will = true};
  Rig rig;
  std::string wills = "offline";
  SUBCASE("at QoS 2") {
    options.will_qos = QoS::exactly_once;
  }
  SUBCASE("by its rule") {
    set_policy(
        rig.machine.settings,
        R"({"rules": [{"topics": ["from/+/status"], "kind": "command", "ttl": "1h", "resend": false}]})");
  }
  SUBCASE("but a rule that only observes holds nothing back") {
    set_policy(rig.machine.settings,
               R"({"rules": [{"topics": ["from/+/status"], "kind": "command", "ttl": "1h",
                                                    "resend": false, "mode": "observe"}]})");
    wills = "offline offline";
  }
  rig.uplink.delay = 100ms;
  rig.broker.options.receive_maximum = 1;
  Puppet& watcher = rig.greet(rig.open(true), {.id = "watcher"});
  rig.wait(1s);
  rig.subscribe(watcher, "from/d0/status");
  Puppet& device = rig.join(options);
  for (PacketId id = 1; id <= 200; ++id) device.send({"from/d0/plain", "x"}, id);
  rig.wait(100ms);
  device.socket->reset();
  rig.wait(5min);
  CHECK(watcher.payloads() == wills);
  REQUIRE(rig.received.size() > 200);
  CHECK(rig.received.back().payload == "offline");
}

TEST_CASE("while cut off, a new subscription is granted only once the disk or the broker has it") {
  Rig rig;
  rig.cut_off(1min);
  rig.machine.disk_stuck_until = rig.engine.now() + 1h;
  Puppet& device = rig.connect();
  const auto subacks = [&] {
    rig.wait(1s);
    return std::ranges::count_if(device.heard,
                                 [](const std::string& line) { return line.starts_with("SUBACK"); });
  };
  rig.subscribe(device, "to/d0/#");
  CHECK(subacks() == 1);
  rig.subscribe(device, "news");
  CHECK(subacks() == 1);

  SUBCASE("the disk") {
    rig.machine.disk_stuck_until = 0ms;
    CHECK(subacks() == 2);
  }
  SUBCASE("the broker") {
    rig.wait_until([&] { return rig.is_linked(); }, 1s);
    CHECK(subacks() == 2);
  }
  rig.machine.crash(false);
  const Puppet& again = rig.connect();
  rig.wait(3min);
  rig.broker.publish({"news", "heard"});
  rig.wait(1s);
  CHECK(again.payloads() == "heard");
}

TEST_CASE("a disk that is full, but takes commits, is waited for like any other") {
  Rig rig;
  rig.machine.fill_disk(1h);
  rig.leave(rig.join());
  REQUIRE(rig.machine.gateway().status().disk_full);
  rig.machine.options.fastest_commit = rig.machine.options.slowest_commit = 300ms;
  rig.wait(2s);
  const Puppet& device = rig.greet(rig.open(), {.has_will = true});
  rig.wait(299ms);
  CHECK_FALSE(device.answer);
  rig.wait(1s);
  CHECK(device.is_accepted());
}

TEST_CASE("a state value that only gains a reader on a full disk stays on it") {
  Rig rig;
  rig.join();
  rig.broker.publish({.topic = "to/d0/state", .payload = "same", .retain = true});
  rig.wait(2min);
  rig.machine.fill_disk(1h);
  Puppet& other = rig.join({.id = "d1"});
  REQUIRE(rig.machine.gateway().status().disk_full);
  rig.subscribe(other, "to/d0/state");
  rig.wait(5s);
  REQUIRE(other.payloads() == "same");
  rig.machine.stop([] {});
  rig.wait(10s);
  CHECK(rig.machine.database.load().state_values.size() == 1);
}

TEST_CASE("a state value that was replaced on a full disk is not served after a restart") {
  Rig rig;
  rig.join();
  rig.broker.publish({.topic = "to/d0/state", .payload = "old", .retain = true});
  rig.wait(2min);
  REQUIRE(rig.machine.database.load().state_values.size() == 1);
  rig.machine.fill_disk(1h);
  rig.join({.id = "d1"});  // its commit shows that the disk is full
  rig.broker.publish({.topic = "to/d0/state", .payload = "new", .retain = true});
  rig.wait(1s);
  rig.machine.stop([] {});
  rig.wait(10s);
  CHECK(rig.machine.database.load().state_values.empty());
}

}  // namespace
}  // namespace freshgate::sim
