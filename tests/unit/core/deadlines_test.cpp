// The exact moments at which messages die, and what unseen time and the clocks are charged.
#include <doctest/doctest.h>

#include "tests/sim/rules.hpp"
#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

constexpr std::optional<std::uint32_t> no_expiry;

std::string dated(UnixTime time) {
  return R"({"at":)" + std::to_string(time.time_since_epoch().count()) + "}";
}

// What is left of the only message that the device got; 0 if it got none.
std::uint32_t expiry_at(const Puppet& device) {
  REQUIRE(device.letters.size() <= 1);
  return device.letters.empty() ? 0 : device.letters.front().expiry_s.value();
}

TEST_CASE("a queued message leaves with its seconds rounded up, until the millisecond of its deadline") {
  struct Row {
    const char* level;
    std::optional<std::uint32_t> expiry_s;
    Duration wait;
    std::uint32_t left_s;
    const char* drops;
  };
  for (const Row& row : std::initializer_list<Row>{
           {"plain", 5, 999ms, 5, ""},
           {"plain", 5, 1000ms, 4, ""},
           {"plain", 5, 4999ms, 1, ""},
           {"plain", 5, 5000ms, 0, "expired"},
           {"cmd", no_expiry, 9999ms, 1, ""},
           {"cmd", no_expiry, 10'000ms, 0, "ttl_exceeded"},
           {"cmd", 300, 2500ms, 8, ""},
           {"cmd", 3, 3000ms, 0, "expired"},
           {"event", no_expiry, 10'000ms, 0, "ttl_exceeded"},
       }) {
    CAPTURE(row.wait.count());
    Rig rig;
    rig.leave(rig.join());
    rig.wait(1s);
    rig.publish(row.level, "x", row.expiry_s);
    rig.wait(row.wait);
    CHECK(expiry_at(rig.connect()) == row.left_s);
    CHECK(rig.drops() == row.drops);
  }
}

TEST_CASE("a message is checked again when the device's Receive Maximum lets it go") {
  for (const Duration wait : {999ms, 1000ms}) {
    Rig rig;
    Puppet& device = rig.join({.receive_maximum = 1});
    device.acknowledges = false;
    rig.publish("plain", "first");
    rig.publish("cmd", "second", 1);
    rig.wait(wait);
    device.send(codec::Ack{.packet_id = device.packet_ids.at(0)});
    rig.wait(0ms);
    CHECK(device.payloads() == (wait < 1s ? "first second" : "first"));
  }
}

TEST_CASE("a timestamp's deadline is exact, and a later step of the clock does not move it") {
  for (const Duration wait : {2999ms, 3000ms}) {
    Rig rig(R"("timestamp": {"field": "/at", "max_age": "7s"})");
    rig.leave(rig.join());
    rig.publish("cmd", dated(rig.engine.wall() - 4s));
    rig.machine.wall_error = -1h;
    rig.wait(wait);
    CHECK(expiry_at(rig.connect()) == (wait < 3s ? 1 : 0));
    CHECK(rig.drops() == (wait < 3s ? "" : "timestamp_stale"));
  }
}

TEST_CASE("an expiry of 0 is now or never from the broker, and passes unchanged from a device") {
  Rig rig;
  rig.broker.options.rounds_expiry_down = true;
  Puppet& device = rig.join();
  const auto send_with_expiry_0 = [&rig](const char* payload) {
    rig.broker.publish({"to/d0/plain", payload, QoS::at_least_once, 1, true});
    rig.wait(1ms);
  };
  device.send({"from/d0/plain", "x", QoS::at_least_once, 0}, 1);
  send_with_expiry_0("replayed");
  rig.subscribe(device, "to/d0/#");
  CHECK(rig.received.at(0).expiry_s == 0U);
  REQUIRE(device.letters.size() == 2);
  CHECK(device.letters[1].expiry_s == 1U);
}

TEST_CASE("an unacknowledged message is resent past its deadline only if it is no command") {
  Rig rig;
  Puppet& device = rig.join();
  device.acknowledges = false;
  rig.publish("cmd", "command", 2);
  rig.publish("event", "event", 2);
  rig.leave(device);
  rig.wait(2s);
  const Puppet& again = rig.connect();
  CHECK(again.payloads() == "event");
  CHECK(expiry_at(again) == 1);
  CHECK(rig.drops() == "unconfirmed");
}

TEST_CASE("a command's PUBREL is withheld from its deadline on, and its packet id is not used again") {
  for (const Duration wait : {1999ms, 2000ms}) {
    Rig rig;
    Puppet& device = rig.join();
    device.acknowledges = false;
    rig.publish("cmd", "x", 2, QoS::exactly_once);
    rig.wait(wait);
    const PacketId id = device.packet_ids.at(0);
    device.acknowledges = true;
    device.send(codec::Ack{.kind = AckKind::pubrec, .packet_id = id});
    rig.wait(1s);
    CHECK(device.has_heard("PUBREL") == (wait < 2s));
    if (wait < 2s) continue;
    CHECK(rig.drops() == "unconfirmed");
    rig.machine.crash(false);
    const Puppet& again = rig.connect();
    for (int count = 0; count < 5; ++count) rig.publish("plain", "y", no_expiry, QoS::exactly_once);
    CHECK(again.packet_ids.size() == 5);
    CHECK(std::count(again.packet_ids.begin(), again.packet_ids.end(), id) == 0);
  }
}

TEST_CASE("a device is disconnected before withheld PUBRELs use up its Receive Maximum") {
  Rig rig;
  Puppet& device = rig.join({.receive_maximum = 1});
  device.acknowledges = false;
  rig.publish("cmd", "stale", 2, QoS::exactly_once);
  rig.wait(3s);
  rig.publish("cmd", "fresh");
  rig.wait(1s);
  CHECK_FALSE(device.is_open());
  CHECK(rig.connect({.receive_maximum = 1}).payloads() == "fresh");
}

TEST_CASE("a connection is reset at the deadline of a command that TCP has not acknowledged") {
  for (const QoS qos : {QoS::at_most_once, QoS::at_least_once, QoS::exactly_once}) {
    Rig rig;
    const Puppet& device = rig.join();
    rig.lan.down_until = rig.engine.now() + 5s;
    rig.publish("cmd", "x", 3, qos);
    rig.wait(2999ms);
    CHECK(rig.machine.gateway().status().counters.stale_resets == 0);
    rig.wait(1ms);
    CHECK(rig.machine.gateway().status().counters.stale_resets == 1);
    rig.wait(5s);
    CHECK(device.payloads() == "");
  }
}

TEST_CASE("no connection is reset for a command that TCP has acknowledged, or for another message") {
  Rig rig;
  Puppet& device = rig.join();
  device.acknowledges = false;
  rig.publish("cmd", "command", 3);
  rig.lan.down_until = rig.engine.now() + 5s;
  rig.publish("event", "event", 3);
  rig.wait(10s);
  CHECK(device.is_open());
  CHECK(device.payloads() == "command event");
}

TEST_CASE("a backlog is charged to a command's ttl, back to the planned close") {
  struct Row {
    const char* keys;
    Duration away;
    std::uint32_t left_s;
  };
  for (const Row& row :
       {Row{"", 3s, 7}, Row{"", 9999ms, 1}, Row{"", 10s, 0}, Row{R"("unknown_age": "deliver")", 60s, 10}}) {
    CAPTURE(row.away.count());
    Rig rig(row.keys);
    rig.upstream().hold_for = 0s;
    Puppet& device = rig.join();
    rig.wait(1700ms);
    rig.leave(device);
    rig.wait(row.away);
    rig.publish("cmd", "x");
    CHECK(expiry_at(rig.connect()) == row.left_s);
    CHECK(rig.drops() == (row.left_s == 0 ? "unknown_age" : ""));
  }
}

TEST_CASE("Mosquitto's backlog ends with a quiet round of pings, and not before backlog_settle") {
  for (const Duration settle : {0ms, 500ms}) {
    Rig rig;
    rig.broker.options = {.make = BrokerOptions::Make::mosquitto, .receive_maximum = 20};
    rig.upstream().hold_for = 0s;
    rig.upstream().backlog_settle = settle;
    rig.leave(rig.join());
    rig.wait(60s);
    const Puppet& device = rig.connect();
    rig.wait(499ms);
    rig.publish("cmd", "early");
    rig.wait(1s);
    rig.publish("cmd", "late");
    CHECK(device.payloads() == (settle == 0ms ? "early late" : "late"));
  }
}

TEST_CASE("backlog_settle does not keep up the guess that a broker paces") {
  Rig rig;
  rig.upstream().hold_for = 0s;
  rig.upstream().backlog_settle = 500ms;
  rig.leave(rig.join());
  rig.wait(60s);
  const Puppet& device = rig.connect();
  for (int count = 0; count < 10; ++count) {
    rig.wait(400ms);
    rig.publish("plain", "too slow for a pace");
  }
  for (int count = 0; count < 12; ++count) rig.publish("plain", "burst");
  rig.wait(1s);
  rig.publish("cmd", "open");
  rig.wait(0ms);
  CHECK(device.letters.back().payload == "open");
}

TEST_CASE("a timestamp excuses a command from a backlog only while the clock is trusted") {
  for (const bool synchronised : {true, false}) {
    Rig rig(R"("timestamp": {"field": "/at"})");
    rig.machine.synchronised = synchronised;
    rig.upstream().hold_for = 0s;
    rig.leave(rig.join());
    rig.wait(60s);
    rig.publish("cmd", dated(rig.engine.wall()));
    CHECK(expiry_at(rig.connect()) == (synchronised ? 10 : 0));
  }
}

TEST_CASE("a stall is charged once a ping is overdue, back to when the broker was last heard") {
  struct Row {
    Duration stall;
    std::optional<std::uint32_t> expiry_s;
    std::uint32_t left_s;
  };
  // The ping goes out after 2 s, and is overdue a second later. A link takes up to 200 ms to resume.
  for (const Row& row :
       {Row{2700ms, no_expiry, 10}, Row{3100ms, no_expiry, 7}, Row{3100ms, 5, 2}, Row{3100ms, 3, 0}}) {
    CAPTURE(row.stall.count());
    Rig rig;
    rig.upstream().probe_interval = 2s;
    const Puppet& device = rig.join();
    for (const std::size_t pings = rig.pings.size(); rig.pings.size() == pings;) rig.wait(1ms);
    rig.uplink.down_until = rig.engine.now() + row.stall;
    rig.publish("cmd", "x", row.expiry_s);
    rig.wait(5s);
    CHECK(expiry_at(device) == row.left_s);
  }
}

TEST_CASE(
    "the broker is probed at two fifths of the shortest ttl, and only for clients that a rule commands") {
  for (const std::string id : {"d0", "d1"}) {
    Rig rig(R"("clients": ["d0"])");
    rig.subscribe(rig.connect({.id = id}), "to/" + id + "/event");
    rig.wait(1s);
    rig.pings.clear();
    rig.wait(11999ms);
    CHECK(rig.pings.size() == (id == "d0" ? 3 : 0));
  }
}

TEST_CASE("probing goes on while a broker connection winds down") {
  Rig rig;
  rig.upstream().probe_interval = 500ms;
  Puppet& device = rig.join({.has_will = true});
  rig.machine.disk_stuck_until = rig.engine.now() + 1min;
  device.send({"from/d0/plain", "waits for the disk", QoS::exactly_once}, 1);
  rig.leave(device);
  rig.pings.clear();
  rig.wait(1999ms);
  CHECK(rig.is_linked());
  CHECK(rig.pings.size() >= 3);
}

TEST_CASE("what a restart does to stored messages depends on the boot and the clock") {
  using enum core::ClockMode;
  struct Row {
    const char* name;
    bool reboot;
    bool synchronised_before;
    bool synchronised_after;
    core::ClockMode mode;
    Duration downtime;
    const char* payloads;
    const char* drops;
  };
  for (const Row& row : {
           Row{"same boot", false, false, false, automatic, 9999ms, "command event", ""},
           Row{"same boot, late", false, false, false, automatic, 10s, "", "ttl_exceeded ttl_exceeded"},
           Row{"trusted", true, true, true, automatic, 9999ms, "command event", ""},
           Row{"trusted, late", true, true, true, automatic, 10s, "", "ttl_exceeded ttl_exceeded"},
           Row{"untrusted after", true, true, false, automatic, 1s, "event", "clock_untrusted"},
           Row{"untrusted before", true, false, true, automatic, 1s, "event", "clock_untrusted"},
           Row{"assumed correct", true, false, false, assume_correct, 1s, "command event", ""},
       }) {
    INFO(std::string(row.name));
    Rig rig;
    rig.machine.settings.clock = row.mode;
    rig.machine.synchronised = row.synchronised_before;
    rig.leave(rig.join());
    rig.publish("cmd", "command");
    rig.publish("event", "event");
    row.reboot ? rig.machine.cut_power(false) : rig.machine.crash(false);
    rig.machine.synchronised = row.synchronised_after;
    rig.wait(row.downtime);
    CHECK(rig.connect().payloads() == row.payloads);
    CHECK(rig.drops() == row.drops);
  }
}

TEST_CASE("a command from before a reboot is delivered if the clock is set before its device asks") {
  Rig rig;
  rig.leave(rig.join());
  rig.publish("cmd", "x");
  rig.machine.cut_power(false);
  rig.machine.synchronised = false;
  rig.machine.wall_error = -2s;
  rig.wait(2s);
  rig.machine.start();
  rig.wait(4s);
  rig.machine.synchronised = true;
  rig.machine.wall_error = 0s;
  CHECK(expiry_at(rig.connect()) == 4);
}

TEST_CASE("a stricter policy applies to what is queued, counted from its arrival") {
  for (const Duration wait : {999ms, 1000ms}) {
    Rig rig;
    rig.leave(rig.join());
    rig.publish("plain", "x");
    rig.wait(3s);
    set_policy(rig.machine.settings, R"({"rules": [{"topics": ["#"], "kind": "command", "ttl": "4s"}]})");
    rig.machine.reload();
    rig.wait(wait);
    CHECK(expiry_at(rig.connect()) == (wait < 1s ? 1 : 0));
  }
}

TEST_CASE("an id is remembered for its window, across a crash") {
  for (const Duration wait : {59'999ms, 60'001ms}) {
    Rig rig(R"("id": {"field": "/id", "window": "1m"})");
    rig.join();
    rig.publish("cmd", R"({"id":7})");
    rig.machine.crash(false);
    const Puppet& device = rig.connect();
    rig.wait(wait);
    rig.publish("cmd", R"({"id":7})");
    CHECK(device.letters.size() == (wait < 1min ? 0 : 1));
    CHECK(rig.drops() == (wait < 1min ? "duplicate" : ""));
  }
}

TEST_CASE("the sender hears of an expired command within a second, while the device is away") {
  Rig rig(R"("notify": {"topic": "notice/{client_id}", "payload": "{reason}"})");
  rig.leave(rig.join());
  rig.publish("cmd", "x");
  rig.wait(9999ms);
  CHECK(rig.received.empty());
  rig.wait(1s);
  REQUIRE(rig.received.size() == 1);
  CHECK(rig.received[0].topic == "notice/d0");
  CHECK(rig.received[0].payload == "ttl_exceeded");
  CHECK(rig.stored() == 0);
}

TEST_CASE("no command is dropped for a device with a will that keeps vanishing, over a slow link") {
  Rig rig;
  std::string ttl = "10s";
  SUBCASE("on a broker that may hand over its backlog late") {}
  SUBCASE("on Mosquitto") {
    rig.broker.options = {.make = BrokerOptions::Make::mosquitto, .receive_maximum = 20};
    ttl = "5s";
  }
  set_policy(rig.machine.settings,
             R"({"rules": [{"topics": ["to/#"], "kind": "command", "ttl": ")" + ttl + R"("}]})");
  rig.uplink.delay = 100ms;
  const DeviceOptions options{.has_will = true};
  Puppet* device = &rig.join(options);
  std::size_t sent = 0;
  std::set<std::string> arrived;
  const auto send = [&] { rig.broker.publish({"to/d0/cmd", std::to_string(sent++)}); };
  rig.broker.on_routed = [&](const Letter& /*online*/) { rig.engine.after(0ms, send); };
  const auto collect = [&] {
    for (const Letter& letter : device->letters) arrived.insert(letter.payload);
  };
  for (int round = 0; round < 100; ++round) {
    device->socket->reset();
    collect();
    rig.engine.after(rig.engine.random.between(0ms, 2s), send);
    rig.wait(rig.engine.random.between(0ms, 1s));
    device = &rig.connect(options);
    device->send({options.status_topic(), "online"}, 1);
    rig.wait(rig.engine.random.between(300ms, 2s));
  }
  rig.wait(5s);
  collect();
  CHECK(rig.drops() == "");
  CHECK(sent > 150);
  CHECK(arrived.size() == sent);
}

}  // namespace
}  // namespace freshgate::sim
