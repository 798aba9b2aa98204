// What a broker's close or refusal means, and what a login may rely on.
#include <algorithm>

#include <doctest/doctest.h>

#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

bool is_reachable(Rig& rig) {
  return rig.machine.gateway().status().upstreams.at(0).reachable == true;
}

bool has_will(const codec::Connect& connect) {
  return connect.will.has_value();
}

TEST_CASE("a known device is refused by a broker that closes on its CONNECT and answers others") {
  for (const Version version : {Version::v5, Version::v3_1_1}) {
    Rig rig;
    const DeviceOptions options{.version = version, .user_name = "user", .has_will = true};
    rig.leave(rig.join(options));
    rig.wait(5s);
    rig.publish("plain", "private");
    rig.broker.closes_on = has_will;
    const Puppet& device = rig.connect(options);
    rig.wait(5s);
    REQUIRE(device.answer);
    CHECK_FALSE(device.is_accepted());
    CHECK(device.payloads().empty());
    CHECK(is_reachable(rig));
    CHECK(rig.is_linked());
  }
}

TEST_CASE("behind a tunnel that closes everything, only the CONNECT that was last accepted gets in") {
  for (const bool same : {true, false}) {
    Rig rig;
    rig.upstream().hold_for = 0s;
    rig.leave(rig.join({.user_name = "user"}));
    rig.broker.closes_on = [](const codec::Connect&) { return true; };
    CHECK(rig.connect({.user_name = "user", .has_will = !same}).is_accepted() == same);
    CHECK_FALSE(is_reachable(rig));
  }
}

TEST_CASE("connections that only look open do not hide an outage") {
  Rig rig;
  rig.leave(rig.join({.session_expiry_s = 0}));
  rig.join({.id = "d1"});
  rig.broker.socket_of("d1")->pause(true);
  rig.broker.closes_on = [](const codec::Connect&) { return true; };
  CHECK(rig.connect({.session_expiry_s = 0}).is_accepted());
  CHECK_FALSE(is_reachable(rig));
}

TEST_CASE("a stranger's odd CONNECT raises no alarm and causes no failover") {
  for (const bool answers_others : {true, false}) {
    Rig rig;
    rig.upstream().url_tags = {1, 2};
    rig.join();
    rig.broker.closes_on = [&](const codec::Connect& connect) {
      return connect.client_id == "x\n" || (!answers_others && connect.client_id.empty());
    };
    CHECK_FALSE(rig.connect({.id = "x\n"}).is_accepted());
    CHECK(is_reachable(rig));
    REQUIRE(rig.connect({.id = "d1"}).is_accepted());
    CHECK(rig.machine.gateway().status().upstreams.at(0).url == 0);
  }
}

TEST_CASE("a spool gets past many messages that the broker closes for") {
  for (const QoS qos : {QoS::at_most_once, QoS::at_least_once, QoS::exactly_once}) {
    for (const bool speaks_5 : {true, false}) {
      CAPTURE(static_cast<int>(qos));
      CAPTURE(speaks_5);
      Rig rig;
      rig.uplink.delay = 10ms;
      rig.broker.options.speaks_v5 = speaks_5;
      rig.broker.fatal_filter = "forbidden";
      Puppet& device = rig.cut_off(10s);
      const PacketId refused = qos == QoS::at_most_once ? 200 : 5;
      for (PacketId id = 1; id <= refused; ++id)
        device.send({"forbidden", "!", qos}, qos == QoS::at_most_once ? 0 : id);
      device.send({"from/d0/plain", "allowed"}, 1000);
      rig.wait(0ms);
      rig.leave(device);
      rig.wait(30min);
      CHECK(rig.received.back().payload == "allowed");
      CHECK(rig.stored() == 0);
      CHECK(rig.is_linked());
    }
  }
}

TEST_CASE("an older device that is refused only over MQTT 5 gets in over 3.1.1") {
  for (const ReasonCode reason : {ReasonCode::qos_not_supported, ReasonCode::unspecified_error,
                                  ReasonCode::not_authorized, ReasonCode::malformed_packet}) {
    Rig rig;
    rig.broker.objects_to = [&](const codec::Connect& connect) {
      return connect.version == Version::v5 && connect.will ? reason : ReasonCode::success;
    };
    CHECK(rig.connect({.version = Version::v3_1_1, .has_will = true}).is_accepted());
    CHECK(rig.connect({.id = "d1", .has_will = true}).answer == reason);
    REQUIRE(rig.connect({.id = "d2", .version = Version::v3_1_1}).is_accepted());
    CHECK(rig.machine.gateway().devices_named("d2").at(0).upstream_version == Version::v5);
  }
}

TEST_CASE("so does one that a broker with MQTT 5 closes on") {
  Rig rig;
  rig.join({.id = "d1"});
  rig.broker.closes_on = [](const codec::Connect& connect) {
    return connect.version == Version::v5 && connect.will;
  };
  CHECK(rig.connect({.version = Version::v3_1_1, .has_will = true}).is_accepted());
  REQUIRE(rig.connect({.id = "d2"}).is_accepted());
  CHECK(rig.machine.gateway().devices_named("d2").at(0).upstream_version == Version::v5);
}

TEST_CASE("a wrong password costs the broker one login") {
  Rig rig;
  rig.join({.id = "d1"});
  rig.logins.clear();
  CHECK_FALSE(rig.connect({.version = Version::v3_1_1, .user_name = "user"}, false, "guess").is_accepted());
  CHECK(rig.logins.size() == 1);
}

TEST_CASE("a broker that closes on MQTT 5 is not asked again at each login") {
  Rig rig;
  rig.broker.closes_on = [](const codec::Connect& connect) { return connect.version == Version::v5; };
  REQUIRE(rig.connect().is_accepted());
  rig.logins.clear();
  REQUIRE(rig.connect({.id = "d1"}).is_accepted());
  CHECK(rig.logins.size() == 1);
}

TEST_CASE("a CONNECT that leaves no room for a CONNACK is closed at once") {
  for (const std::uint32_t size : {2U, 4U, 5U}) {
    Rig rig;
    const Puppet& device = rig.greet(rig.open(), {.max_packet_size = size});
    rig.wait(1ms);
    CHECK(device.is_open() == (size == 5));
    CHECK(device.answer.has_value() == (size == 5));
  }
}

TEST_CASE("a will that was accepted survives a crash at the moment of its CONNACK") {
  Rig rig;
  rig.machine.options = {.fastest_commit = 300ms, .slowest_commit = 300ms};
  rig.cut_off(1min);
  rig.wait(1s);
  REQUIRE(rig.connect({.has_will = true}).is_accepted());
  rig.machine.crash(false);
  rig.machine.start();
  rig.wait(5min);
  CHECK(rig.broker.retained("from/d0/status") == "offline");
}

TEST_CASE("a login that was turned away leaves a will if its late acceptance pushes a connection out") {
  for (const std::string_view old_connection : {"none", "closes first", "closes later"}) {
    CAPTURE(old_connection);
    const bool pushes_out = old_connection != "none";
    Rig rig;
    rig.upstream().offline_login = 0s;
    rig.machine.start();
    if (pushes_out) rig.join({.has_will = true}).socket->vanish();
    if (old_connection == "closes later") rig.broker.socket_of("d0")->other_end().suspend(true);
    rig.uplink.down_until = rig.engine.now() + 3s;
    REQUIRE(rig.connect({.has_will = true}).answer == ReasonCode::server_unavailable);
    rig.wait(10s);
    REQUIRE(rig.broker.has_session("d0"));
    CHECK(rig.broker.retained("from/d0/status") == std::string(pushes_out ? "offline" : ""));
  }
}

TEST_CASE("a login that was turned away leaves a will if its late acceptance cancels one that is owed") {
  Rig rig;
  rig.upstream().offline_login = 0s;
  rig.machine.start();
  DeviceOptions options{.has_will = true};
  SUBCASE("the broker has not seen a crash") {
    rig.join(options);
    rig.wait(1s);
    rig.broker.socket_of("d0")->other_end().vanish();
    rig.machine.crash(true);
    rig.machine.start();
  }
  SUBCASE("its delay is running") {
    options.will_delay_s = 20;
    rig.join(options).socket->reset();
    rig.wait(1s);
  }
  SUBCASE("its delay is running here, as the broker never had it") {
    options.will_delay_s = 20;
    rig.upstream().offline_login = 5s;
    rig.machine.start();
    rig.cut_off(6s, options).socket->reset();
    rig.wait(7s);
  }
  rig.uplink.down_until = rig.engine.now() + 3s;
  REQUIRE(rig.connect(options).answer == ReasonCode::server_unavailable);
  REQUIRE(rig.broker.retained("from/d0/status").empty());
  rig.wait(40s);
  CHECK(rig.broker.retained("from/d0/status") == "offline");
}

TEST_CASE("a queue that a Clean Start has discarded does not come back after a crash") {
  Rig rig;
  rig.machine.options = {.fastest_commit = 300ms, .slowest_commit = 300ms};
  rig.leave(rig.join());
  rig.publish("plain", "old");
  rig.wait(5s);
  REQUIRE(rig.connect({}, true).is_accepted());
  rig.machine.crash(false);
  const Puppet& device = rig.connect();
  rig.wait(5s);
  CHECK(device.payloads().empty());
}

TEST_CASE("a disk that is full or hangs locks nobody out, and a login with nothing to lose does not wait") {
  Rig rig;
  rig.machine.options = {.fastest_commit = 1min, .slowest_commit = 1min};
  const Time began = rig.engine.now();
  SUBCASE("hangs") {
    CHECK(rig.connect().is_accepted());
    CHECK(rig.engine.now() - began == 1500ms);
  }
  SUBCASE("nothing to lose") {
    CHECK(rig.connect({.session_expiry_s = 0}, true).is_accepted());
    CHECK(rig.engine.now() == began);
  }
  SUBCASE("full") {
    rig.machine.options = {.fastest_commit = 0ms, .slowest_commit = 0ms};
    rig.machine.disk_stuck_until = began + 1h;
    CHECK(rig.connect().is_accepted());
    CHECK(rig.engine.now() - began < 500ms);
  }
}

TEST_CASE("requests that share a packet id all take effect, and a repeat does so once") {
  Rig rig;
  rig.uplink.delay = 10ms;
  Puppet& device = rig.connect();
  for (const char* filter : {"a", "b", "b", "c"}) device.send(codec::Subscribe{42, {{filter, {}}}, {}});
  device.send(codec::Unsubscribe{42, {"a"}, {}});
  device.send(codec::Unsubscribe{42, {"c"}, {}});
  device.send(codec::Subscribe{42, {{"c", {}}}, {}});
  rig.wait(1s);
  for (const char* topic : {"a", "b", "c"}) rig.broker.publish({topic, topic});
  rig.wait(1s);
  CHECK(device.payloads() == "b c");
  CHECK(std::ranges::count_if(device.heard,
                              [](const std::string& line) { return line.starts_with("SUBACK"); }) == 4);
}

TEST_CASE("a device's answers to nothing are ignored") {
  Rig rig;
  Puppet& device = rig.join();
  device.send(codec::Pingresp{});
  device.send(codec::Suback{7, {ReasonCode::success}});
  device.send(codec::Unsuback{7, {ReasonCode::success}});
  rig.publish("plain", "x");
  CHECK(device.is_open());
  CHECK(device.payloads() == "x");
}

TEST_CASE(
    "a CONNECT that is ignored, or answered with nonsense, is an outage only if the others fall silent") {
  for (const bool says_something : {false, true}) {
    for (const bool serves_others : {true, false}) {
      CAPTURE(says_something);
      CAPTURE(serves_others);
      Rig rig;
      rig.upstream().url_tags = {1, 2};
      rig.join();
      rig.broker.socket_of("d0")->pause(!serves_others);
      rig.broker.leaves_open_on = [&](const codec::Connect& connect, Wire& wire) {
        if (serves_others && connect.client_id != "odd") return false;
        if (says_something) wire.send(codec::Pingresp{});
        return true;
      };
      const Puppet& odd = rig.connect({.id = "odd"});
      rig.wait(25s);
      CHECK_FALSE(odd.is_accepted());
      CHECK(is_reachable(rig) == serves_others);
      if (!serves_others) continue;
      REQUIRE(rig.connect({.id = "d1"}).is_accepted());
      CHECK(rig.machine.gateway().status().upstreams.at(0).url == 0);
    }
  }
}

TEST_CASE("a Sparkplug node is never served cut off") {
  for (const std::string_view will_topic : {"spBv1.0/plant/NDEATH/node", "plant/status"}) {
    Rig rig;
    const auto log_in = [&] {
      Puppet& node = rig.open();
      node.version = Version::v3_1_1;
      node.send(codec::Connect{.version = node.version,
                               .clean_start = true,
                               .client_id = "node",
                               .will = {{.topic = will_topic, .payload = "gone"}}});
      rig.wait(3s);
      return node.is_accepted();
    };
    REQUIRE(log_in());
    rig.broker.go_down(1min, true);
    CHECK(log_in() == (will_topic == "plant/status"));
  }
}

TEST_CASE("a login that stops waiting for its session's slow Clean Start keeps its subscription") {
  for (Duration moment = 0ms; moment < 600ms; moment += 100ms) {
    CAPTURE(moment.count());
    Rig rig;
    rig.upstream().protocol = Version::v3_1_1;
    rig.uplink.delay = 150ms;
    rig.join();
    rig.broker.go_down(10s, true);
    rig.wait(1s);
    rig.subscribe(rig.connect({}, true), "to/d0/#");
    rig.logins.clear();
    rig.wait_until([&] { return !rig.logins.empty(); }, 10ms);
    rig.wait(moment);
    const Puppet& device = rig.connect();
    REQUIRE(device.session_present);
    rig.wait(10s);
    rig.publish("plain", "x");
    rig.wait(1s);
    CHECK(device.payloads() == "x");
  }
}

}  // namespace
}  // namespace freshgate::sim
