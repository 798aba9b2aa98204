// Waits at the broker or on the uplink that a second event, just then, could hide from a command's age.
#include <doctest/doctest.h>

#include "tests/sim/rules.hpp"
#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

const BrokerOptions one_at_a_time{.make = BrokerOptions::Make::mosquitto, .window = 1, .receive_maximum = 1};

void set_ttl(Rig& rig, const std::string& ttl) {
  set_policy(rig.machine.settings,
             R"({"rules": [{"topics": ["+/+/cmd"], "kind": "command", "ttl": ")" + ttl + R"("}]})");
}

TEST_CASE("the silence of a dead connection does not show that the broker's backlog is over") {
  Rig rig;
  rig.broker.options = one_at_a_time;
  rig.uplink.delay = 20ms;
  set_ttl(rig, "5s");
  Puppet& device = rig.join();
  device.acknowledges = false;
  rig.wait(500ms);  // so that no probe finds the connection dead at once
  const Time published = rig.engine.now();
  rig.publish("plain", "ahead", {}, QoS::exactly_once);
  rig.publish("cmd", "open");
  rig.wait(900ms);
  device.acknowledges = true;
  device.send(codec::Ack{AckKind::pubrec, device.packet_ids.at(0)});
  bool is_on_its_way = false;
  rig.broker.on_sent = [&](const Letter& letter) { is_on_its_way = letter.payload == "open"; };
  rig.wait_until([&] { return is_on_its_way; }, 1ms);
  rig.broker.socket_of("d0")->sever(Closure::reset);
  rig.connect({.id = "d1"});  // shows that the uplink still carries
  rig.wait(published + 5200ms - rig.engine.now());
  REQUIRE_FALSE(device.is_open());
  const Puppet& back = rig.connect();
  rig.wait(5s);
  CHECK(back.payloads() == "");
  CHECK_FALSE(rig.drops().empty());
}

TEST_CASE("a connection that has sent DISCONNECT does not take the turns to probe") {
  Rig rig;
  const Puppet& device = rig.join({.keep_alive_s = 300});
  rig.join({.id = "d1", .keep_alive_s = 60});
  Puppet& leaving = rig.join({.id = "d2", .session_expiry_s = 0, .keep_alive_s = 10});
  rig.pings.clear();
  rig.wait_until([&] { return !rig.pings.empty(); }, 1ms);
  rig.uplink.down_until = rig.engine.now() + 7s;
  rig.publish("cmd", "open");
  rig.leave(leaving);
  rig.wait(8s);
  REQUIRE(device.payloads() == "open");
  CHECK(device.letters[0].expiry_s.value() == 3);
}

TEST_CASE("a stall that ends just after a hold-up is charged to all that waited behind the broker's window") {
  Rig rig;
  rig.broker.options = one_at_a_time;
  rig.uplink.delay = 20ms;
  set_ttl(rig, "5s");
  const Puppet& device = rig.join({.keep_alive_s = 60});
  rig.machine.hold_up(12s);
  rig.uplink.down_until = rig.engine.now() + 12700ms;  // ends before a probe is overdue
  for (int count = 0; count < 20; ++count) rig.publish("cmd", "open");
  rig.wait(20s);
  CHECK(device.payloads() == "");
  CHECK(rig.machine.database.all_drops().size() == 20);
}

TEST_CASE("such a stall is still charged when the connection closes, and the next one brings the command") {
  Rig rig;
  rig.uplink.delay = 1ms;
  set_ttl(rig, "5s");
  Puppet& device = rig.join({.keep_alive_s = 60, .has_will = true});
  rig.machine.hold_up(12s);
  rig.uplink.down_until = rig.engine.now() + 12500ms;
  rig.publish("cmd", "open");
  device.socket->reset();
  rig.wait(13s);
  const Puppet& back = rig.connect();
  rig.wait(10s);
  CHECK(back.payloads() == "");
  CHECK(rig.drops() == "unknown_age");
}

TEST_CASE("one connection's recovery from such a stall does not vouch for the others") {
  Random seeds(1);
  for (int turn = 0; turn < 10; ++turn) {
    CAPTURE(turn);
    Rig rig;
    rig.engine.random = Random(seeds.next());  // it decides when each connection's TCP tries again
    rig.uplink.delay = 1ms;
    set_ttl(rig, "5s");
    const Puppet& device = rig.join({.keep_alive_s = 60});
    for (const char* id : {"d1", "d2", "d3"}) rig.join({.id = id, .keep_alive_s = 10});
    rig.machine.hold_up(12s);
    rig.uplink.down_until = rig.engine.now() + 12500ms;
    rig.publish("cmd", "open");
    rig.wait(20s);
    CHECK(device.payloads() == "");
    CHECK(rig.drops() == "unknown_age");
  }
}

TEST_CASE("a PUBREL that a closing connection ignores still fills the broker's window") {
  Rig rig;
  rig.broker.options = one_at_a_time;
  rig.uplink.delay = 100ms;
  rig.upstream().hold_for = 0s;
  set_ttl(rig, "5s");
  rig.join();
  rig.publish("plain", "ahead", {}, QoS::exactly_once);
  rig.publish("cmd", "open");
  rig.wait(250ms);  // PUBREC has reached the broker
  rig.broker.socket_of("d0")->sever(Closure::reset);
  rig.wait(20s);
  Puppet& impatient = rig.greet(rig.open());
  rig.wait(300ms);
  impatient.socket->reset();
  rig.wait(1s);
  const Puppet& back = rig.connect();
  rig.wait(10s);
  CHECK(back.payloads().find("open") == std::string::npos);
  CHECK(rig.drops() == "unknown_age");
}

TEST_CASE("an acknowledgement that such a stall has held back makes no room in the broker's window") {
  Rig rig;
  rig.broker.options = {.make = BrokerOptions::Make::mosquitto, .window = 10, .receive_maximum = 10};
  rig.uplink.delay = 1ms;
  set_ttl(rig, "5s");
  const Puppet& device = rig.join({.keep_alive_s = 60});
  rig.machine.hold_up(12s);
  rig.publish("plain", "before the stall");
  rig.wait(1s);
  rig.uplink.down_until = rig.engine.now() + 11400ms;
  for (int count = 0; count < 10; ++count) rig.publish("plain", "ahead");
  rig.publish("cmd", "open");
  rig.wait(20s);
  CHECK(device.letters.size() == 11);
  CHECK(rig.drops() == "unknown_age");
}

TEST_CASE("acknowledgements that TCP has confirmed only in part may have released the next message") {
  Random seeds(1);
  for (int turn = 0; turn < 20; ++turn) {
    CAPTURE(turn);
    Rig rig;
    rig.engine.random = Random(seeds.next());  // it decides where a write is split
    rig.broker.options = {.make = BrokerOptions::Make::mosquitto, .receive_maximum = 20};
    rig.uplink = {.delay = 100ms, .splits = true};
    set_ttl(rig, "1s");
    Puppet& device = rig.join();
    device.acknowledges = false;  // so the gateway acknowledges them together, a second after they came
    for (int count = 0; count < 20; ++count) rig.publish("plain", "ahead");
    rig.publish("cmd", "open");
    rig.wait(1090ms);
    device.send(Letter{"from/d0/photo", std::string(9000, 'x'), QoS::at_most_once}, 0);
    rig.wait(2s);
    CHECK(device.letters.size() == 20);
    CHECK(rig.drops() == "unknown_age");
  }
}

TEST_CASE("acknowledgements that a stall has swallowed make no room while later ones wait behind an upload") {
  for (Duration stall = 300ms; stall <= 900ms; stall += 200ms) {
    CAPTURE(stall.count());
    Rig rig;
    rig.broker.options = {.window = 10, .handover = 40ms};
    rig.uplink.delay = 1ms;
    set_ttl(rig, "3s");
    Puppet& device = rig.join();
    device.acknowledges = false;
    std::size_t answered = 0;
    const auto answer = [&](std::size_t count) {
      for (const std::size_t end = answered + count; answered < end; ++answered)
        device.send(codec::Ack{AckKind::puback, device.packet_ids.at(answered)});
      rig.wait(10ms);
    };
    for (int count = 0; count < 60; ++count) rig.publish("plain", "ahead");
    rig.publish("cmd", "open");
    for (int round = 0; round < 5; ++round) {
      rig.wait_until([&] { return device.letters.size() == answered + 10; }, 10ms);
      rig.wait(800ms);
      answer(10);
    }
    rig.wait_until([&] { return device.letters.size() == 60; }, 10ms);
    rig.uplink.down_until = rig.engine.now() + stall;
    answer(4);
    device.send(Letter{"from/d0/photo", std::string(9000, 'x'), QoS::at_most_once}, 0);
    rig.wait(10ms);
    answer(6);
    rig.wait(5s);
    CHECK(device.letters.size() == 60);
    CHECK(rig.drops() == "unknown_age");
  }
}

TEST_CASE("an answer that a short hold-up left unread does not show that the broker's backlog is over") {
  for (Duration hold_up = 500ms; hold_up <= 700ms; hold_up += 100ms) {
    CAPTURE(hold_up.count());
    Rig rig;
    rig.broker.options = {.window = 1, .handover = 50ms};
    rig.uplink.delay = 100ms;
    set_ttl(rig, "5s");
    const Puppet& device = rig.join();
    for (int count = 0; count < 20; ++count) rig.publish("plain", "ahead", {}, QoS::exactly_once);
    rig.publish("cmd", "open", {}, QoS::exactly_once);
    for (const Time end = rig.engine.now() + 25s; rig.engine.now() < end;) {
      rig.pings.clear();
      rig.wait(10ms);
      if (rig.pings.empty()) continue;
      rig.machine.hold_up(hold_up);
      rig.wait(hold_up);
    }
    CHECK(device.letters.size() == 20);
    CHECK(rig.drops() == "unknown_age");
  }
}

TEST_CASE("the first command by a subscription that is unknown here arrives") {
  Rig rig;
  SUBCASE("made directly at the broker") {
    rig.upstream().hold_for = 0s;
    rig.leave(rig.connect());
    rig.wait(5s);
    Puppet& direct = rig.greet(rig.open(true));
    rig.subscribe(direct, "to/d0/#");
    rig.leave(direct);
  }
  SUBCASE("lost in a crash just after the SUBACK") {
    Puppet& before = rig.connect();
    rig.subscribe(before, "news");
    rig.wait(5s);
    rig.machine.options.fastest_commit = rig.machine.options.slowest_commit = 300ms;
    rig.subscribe(before, "to/d0/#");
    rig.machine.crash(false);
  }
  SUBCASE("beside a known one, and after a restart") {
    Puppet& before = rig.connect();
    rig.subscribe(before, "news");
    rig.machine.stop([] {});
    rig.wait(5s);
    Puppet& direct = rig.greet(rig.open(true));
    rig.subscribe(direct, "to/d0/#");
    rig.leave(direct);
  }
  const Puppet& device = rig.connect({.keep_alive_s = 300});
  REQUIRE(device.session_present);
  rig.wait(40s);
  rig.publish("cmd", "open");
  rig.wait(1s);
  CHECK(device.payloads() == "open");
}

TEST_CASE("only a device that subscribes to commands counts as catching up") {
  for (const std::string filter : {"to/d0/#", "news"}) {
    Rig rig;
    rig.uplink.delay = 100ms;
    rig.upstream().hold_for = 0s;
    Puppet& device = rig.connect();
    rig.subscribe(device, filter);
    rig.wait(5s);
    rig.leave(device);
    rig.wait(1min);
    rig.connect();
    CHECK(rig.machine.gateway().status().devices_catching_up == (filter == "news" ? 0 : 1));
  }
}

}  // namespace
}  // namespace freshgate::sim
