// States from which the gateway once found no way out, or did harm by itself.
#include <doctest/doctest.h>

#include "tests/sim/rules.hpp"
#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

TEST_CASE("on a slow link the second try gets in, also where no login is remembered") {
  for (const std::string id : {"", "d0"}) {
    CAPTURE(id);
    Rig rig;
    rig.upstream().offline_login = 0s;
    rig.uplink.delay = 700ms;
    CHECK(rig.connect({.id = id}, true).answer == ReasonCode::server_unavailable);
    rig.wait(1min);
    CHECK(rig.connect({.id = id}, true).is_accepted());
  }
}

TEST_CASE("a returning device's CONNECT waits until a nearby broker has read the last acknowledgements") {
  const auto delay_of_connect = [](Duration since_message) {
    Rig rig;
    rig.uplink.delay = 10ms;
    rig.leave(rig.join());
    rig.wait(1s);
    rig.publish("plain", "x");
    rig.wait(since_message);
    const Time returned = rig.engine.now();
    REQUIRE(rig.connect().is_accepted());
    return rig.logins.back() - returned;
  };
  CHECK(delay_of_connect(15ms) - delay_of_connect(1min) >= 20ms);
}

TEST_CASE("a subscription made while cut off reaches the broker though the session is not held") {
  Rig rig;
  rig.upstream().hold_for = 0s;
  Puppet& device = rig.cut_off(10s);
  rig.subscribe(device, "news");
  rig.leave(device);
  rig.wait(1min);
  CHECK_FALSE(rig.is_linked());
  rig.broker.publish({"news", "x"});
  const Puppet& back = rig.connect();
  rig.wait(1s);
  CHECK(back.payloads() == "x");
}

TEST_CASE("an expired session is ended at a 3.1.1 broker only if it was held") {
  for (const bool held : {true, false}) {
    CAPTURE(held);
    Rig rig;
    rig.broker.options.speaks_v5 = false;
    if (!held) rig.upstream().hold_for = 0s;
    rig.leave(rig.join({.session_expiry_s = 60}));
    rig.logins.clear();
    rig.wait(5min);
    CHECK(rig.logins.size() == (held ? 1 : 0));
    CHECK(rig.broker.has_session("d0") == !held);
    CHECK_FALSE(rig.connect({.session_expiry_s = 60}).session_present);
  }
}

TEST_CASE("a stop publishes the will of a device whose spool is still draining, and again after it") {
  Rig rig;
  rig.uplink.delay = 100ms;
  rig.broker.options.receive_maximum = 1;
  Puppet& device = rig.cut_off(10s, {.has_will = true});
  for (PacketId id = 1; id <= 50; ++id) device.send({"from/d0/plain", "x"}, id);
  while (rig.received.empty() && rig.engine.now() < 10min) rig.wait(100ms);
  rig.machine.stop([] {});
  rig.wait(10s);
  REQUIRE(rig.stored() > 1);
  CHECK(rig.broker.retained("from/d0/status") == "offline");
  rig.machine.start();
  rig.wait(1min);
  CHECK(rig.received.back().payload == "offline");
}

TEST_CASE("a will follows a full spool, and waits out a full disk") {
  for (const bool disk_full : {false, true}) {
    CAPTURE(disk_full);
    Rig rig;
    set_policy(rig.machine.settings, R"({"rules": []})");
    if (!disk_full) rig.machine.settings.limits.queue_messages = 3;
    Puppet& device = rig.cut_off(1min, {.has_will = true});
    if (disk_full) rig.machine.disk_stuck_until = rig.engine.now() + 30s;
    for (PacketId id = 1; id <= 3; ++id) device.send({"from/d0/status", "online"}, id);
    rig.wait(5s);
    device.socket->reset();
    rig.wait(5min);
    CHECK(rig.received.back().payload == "offline");
  }
}

TEST_CASE("a Session Expiry that DISCONNECT extends outlasts a crash while holding") {
  Rig rig;
  Puppet& device = rig.join({.session_expiry_s = 10});
  std::string properties;
  codec::PropertyWriter(properties).add(PropertyId::session_expiry_interval, 3600);
  device.send(codec::Disconnect{.properties = codec::Properties(properties)});
  rig.wait(5s);
  CHECK(rig.is_linked());
  rig.machine.crash(false);
  rig.wait(1min);
  CHECK(rig.broker.has_session("d0"));
}

TEST_CASE("a full spool loses one message for each new one, also under a rule with notify") {
  Rig rig;
  set_policy(rig.machine.settings, R"({"rules": [
      {"name": "event", "topics": ["from/#"], "kind": "event", "notify": {"topic": "drops"}}]})");
  rig.machine.settings.limits.queue_messages = 10;
  rig.machine.settings.limits.drop_oldest = true;
  Puppet& device = rig.cut_off(1h);
  for (PacketId id = 1; id <= 11; ++id) device.send({"from/d0/plain", "x"}, id);
  rig.wait(5s);
  CHECK(rig.drops() == "queue_full");
}

TEST_CASE("a queue that was purged as a message came still drops its oldest") {
  Rig rig;
  rig.machine.settings.limits.queue_messages = 10;
  rig.machine.settings.limits.drop_oldest = true;
  rig.machine.options = {.fastest_commit = 10ms, .slowest_commit = 10ms};
  rig.leave(rig.join());
  rig.publish("plain", "old");
  rig.wait(1s);
  rig.machine.call([](core::Gateway& gateway, const core::Clocks& clocks) {
    gateway.purge(gateway.devices_named("d0").at(0).id, core::Direction::to_device, clocks);
  });
  rig.publish("plain", "first");
  rig.wait(1s);
  for (int count = 0; count < 15; ++count) rig.publish("plain", "more");
  rig.wait(5s);
  CHECK(rig.broker.waiting_for("d0") == 0);
}

TEST_CASE("messages that an older device ignores do not block it after it has reconnected") {
  const DeviceOptions old{.version = Version::v3_1_1};
  Rig rig;
  Puppet& device = rig.join(old);
  device.acknowledges = false;
  for (int count = 0; count < 255; ++count) rig.publish("plain", "large");
  rig.wait(30s);
  device.acknowledges = true;
  rig.publish("plain", "small");
  device.acknowledges = false;
  rig.publish("plain", "large");
  rig.wait(30s);
  rig.leave(device);

  Puppet& back = rig.open();
  std::deque<std::string> storage;
  back.version = old.version;
  back.acknowledges = false;
  back.send(old.connect(false, storage));
  rig.wait(30s);
  rig.publish("plain", "next");
  rig.wait(1s);
  CHECK(back.letters.back().payload == "next");
}

TEST_CASE("purged messages that an older device never acknowledged do not block QoS 2") {
  const DeviceOptions old{.version = Version::v3_1_1};
  Rig rig;
  Puppet& device = rig.join(old);
  device.acknowledges = false;
  for (int count = 0; count < 20; ++count) rig.publish("plain", "ignored");
  rig.wait(3s);
  rig.machine.call([](core::Gateway& gateway, const core::Clocks& clocks) {
    gateway.purge(gateway.devices_named("d0").at(0).id, core::Direction::to_device, clocks);
  });
  device.acknowledges = true;
  rig.publish("plain", "next", {}, QoS::exactly_once);
  rig.wait(1min);
  REQUIRE_FALSE(device.is_open());
  const Puppet& back = rig.connect(old);
  rig.wait(1s);
  CHECK(back.payloads() == "next");
}

TEST_CASE("a device's own command does not die waiting for the broker's backlog to end") {
  Rig rig;
  rig.uplink.delay = 200ms;
  rig.upstream().hold_for = 0s;
  rig.upstream().backlog_settle = 5s;
  rig.leave(rig.join());
  rig.wait(1min);
  rig.connect().send({"from/d0/cmd", "open", QoS::at_least_once, 2}, 1);
  rig.wait(2s);
  CHECK(rig.received.size() == 1);
  CHECK(rig.drops() == "");
}

TEST_CASE("a command that has cost the uplink gets no second life from its sender's repeat") {
  Rig rig;
  rig.uplink.delay = 300ms;
  set_policy(rig.machine.settings,
             R"({"rules": [{"topics": ["from/+/cmd"], "kind": "command", "ttl": "500ms"}]})");
  Puppet& first = rig.join();
  first.send({"from/d0/cmd", "open"}, 1);
  rig.wait(1s);
  REQUIRE(!first.is_open());
  Puppet& second = rig.connect();
  second.send({"from/d0/cmd", "open"}, 1, true);
  rig.wait(10s);
  CHECK(second.is_open());
  CHECK(second.has_heard("PUBACK"));
  CHECK(rig.drops() == "unconfirmed duplicate");
  CHECK(rig.received.size() == 1);

  second.send({"from/d0/cmd", "open"}, 1);
  rig.wait(1s);
  CHECK(rig.received.size() == 2);
}

// Returns its sender.
Puppet& send_into_a_stall(Rig& rig, int ttl_s) {
  set_policy(rig.machine.settings, R"({"rules": [{"topics": ["from/+/cmd"], "kind": "command", "ttl": ")" +
                                       std::to_string(ttl_s) + R"(s"}]})");
  Puppet& device = rig.join({.keep_alive_s = 600});
  rig.uplink.down_until = rig.engine.now() + 1min;
  device.send({"from/d0/cmd", "open"}, 1);
  return device;
}

TEST_CASE("a command that has died in a stalled uplink gets no second life, however long its first") {
  for (const int ttl_s : {2, 5, 30}) {
    CAPTURE(ttl_s);
    Rig rig;
    const Puppet& first = send_into_a_stall(rig, ttl_s);
    rig.wait_until([&] { return !first.is_open(); }, 10ms);
    rig.uplink.down_until = rig.engine.now();
    Puppet& second = rig.connect();
    second.send({"from/d0/cmd", "open"}, 1, true);
    rig.wait(1min);
    CHECK(second.has_heard("PUBACK"));
    CHECK(rig.drops() == "unconfirmed duplicate");
    CHECK(rig.received.empty());
  }
}

TEST_CASE("a repeat is of the latest command with its packet id") {
  Rig rig;
  const Puppet& first = send_into_a_stall(rig, 5);
  rig.wait_until([&] { return !first.is_open(); }, 10ms);
  rig.uplink.down_until = rig.engine.now();
  Puppet& second = rig.connect();
  rig.wait(5s);
  second.send({"from/d0/cmd", "open"}, 1);
  rig.wait(1s);
  second.send({"from/d0/cmd", "open"}, 1, true);
  rig.wait(1s);
  CHECK(rig.drops() == "unconfirmed");
  CHECK(rig.received.size() == 2);
}

TEST_CASE("a command that dies after its sender has left gets no second life either") {
  Rig rig;
  Puppet& first = send_into_a_stall(rig, 2);
  rig.wait(1900ms);
  first.socket->reset();
  rig.wait(30s);
  rig.uplink.down_until = rig.engine.now();
  Puppet& second = rig.connect();
  second.send({"from/d0/cmd", "open"}, 1, true);
  rig.wait(1min);
  CHECK(rig.drops() == "unconfirmed duplicate");
  CHECK(rig.received.empty());
}

TEST_CASE("QoS 0 that the broker has gone on after is not blamed for a takeover") {
  Rig rig;
  rig.broker.options.announces_takeover = false;
  rig.upstream().publish_rate = 1;
  Puppet& device = rig.cut_off(5s);
  device.send({"from/d0/plain", "first", QoS::at_most_once}, 0);
  for (PacketId id = 1; id <= 5; ++id) device.send({"from/d0/plain", "later"}, id);
  rig.wait(0ms);
  rig.leave(device);
  rig.wait_until([&] { return rig.received.size() == 2; }, 10ms);
  const Puppet& moved = rig.greet(rig.open(true));
  rig.wait(1min);
  CHECK(moved.is_open());
}

}  // namespace
}  // namespace freshgate::sim
