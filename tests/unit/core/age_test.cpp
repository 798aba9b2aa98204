// No late command and no eaten one, whatever the broker's habits. Ages are true ones, from the model's clock.
#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include "core/age/ack_transit.hpp"
#include "tests/sim/rules.hpp"
#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

using Make = BrokerOptions::Make;

struct Habits {
  const char* name;
  BrokerOptions options;
};

const Habits like_mosquitto{"Mosquitto", {.make = Make::mosquitto, .receive_maximum = 20}};
const Habits like_rabbitmq{"RabbitMQ", {.window = 10, .handover = 40ms}};
const Habits like_aws{"AWS",
                      {.make = Make::aws, .identifiers = BrokerOptions::Identifiers::never, .pace = 100ms}};
const Habits pacing{"an unknown broker that paces", {.pace = 100ms}};
const Habits window_of_one{"a window of one", {.speaks_v5 = false, .window = 1}};

// Commands that carry the moment of their publication.
class Operator {
 public:
  Operator(Rig& rig, const std::string& keys) : rig_(rig) {
    set_policy(rig.machine.settings,
               R"({"rules": [{"topics": ["+/+/cmd"], "kind": "command", )" + keys + "}]}");
  }

  void send(int count = 1, std::optional<std::uint32_t> expiry_s = {}) {
    for (; count > 0; --count, ++sent)
      rig_.publish("cmd", std::to_string(rig_.engine.now().count()), expiry_s);
  }

  // Lets time pass, and notes the age of what the device gets meanwhile.
  void watch(Puppet& device, Duration span) {
    for (const Time end = rig_.engine.now() + span;; rig_.wait(10ms)) {
      for (const Letter& letter : std::exchange(device.letters, {})) {
        if (letter.topic.ends_with("/cmd"))
          ages.push_back(rig_.engine.now() - Time(std::stoll(letter.payload)));
      }
      if (rig_.engine.now() >= end) return;
    }
  }

  Duration oldest() const { return ages.empty() ? 0ms : std::ranges::max(ages); }

  std::size_t sent = 0;
  std::vector<Duration> ages;

 private:
  Rig& rig_;
};

void acknowledge_after(Rig& rig, Puppet& device, Duration delay, Operator& sender, Duration span) {
  device.acknowledges = false;
  for (const Time end = rig.engine.now() + span; rig.engine.now() < end; sender.watch(device, 10ms)) {
    for (const PacketId id : std::exchange(device.packet_ids, {}))
      rig.engine.after(delay, [&device, id] { device.send(codec::Ack{codec::AckKind::puback, id}); });
  }
  device.acknowledges = true;
}

TEST_CASE("nothing of an old backlog arrives, and the next command does") {
  for (const Habits& habits : {like_mosquitto, like_rabbitmq, like_aws, pacing, window_of_one}) {
    INFO(std::string(habits.name));
    Rig rig;
    rig.broker.options = habits.options;
    rig.uplink.delay = 20ms;
    rig.upstream().hold_for = 0s;
    Operator sender(rig, R"("ttl": "5s")");
    rig.leave(rig.join());
    rig.wait(1s);
    sender.send(100);
    rig.wait(7s);
    Puppet& device = rig.connect();
    sender.watch(device, 14s);
    CHECK(sender.ages.empty());
    sender.send();
    sender.watch(device, 1s);
    CHECK(sender.ages.size() == 1);
  }
}

TEST_CASE("a resent PUBREL takes a place in the broker's window") {
  Rig rig;
  rig.broker.options = {.make = Make::mosquitto, .window = 1, .receive_maximum = 1};
  rig.uplink.delay = 20ms;
  Operator sender(rig, R"("ttl": "5s")");
  rig.leave(rig.join());
  rig.wait(1s);
  rig.publish("plain", "x", {}, QoS::exactly_once);
  rig.wait(50ms);  // PUBREL is on its way
  rig.machine.crash(true);
  sender.send(3);
  rig.wait(1min);
  sender.watch(rig.connect(), 5s);
  CHECK(sender.ages.empty());
  CHECK(rig.drops() == "unknown_age unknown_age unknown_age");
}

TEST_CASE("acknowledgements that are stuck in a stall make no room in the broker's window") {
  for (Duration stall = 300ms; stall < 2s; stall += 100ms) {
    CAPTURE(stall.count());
    Rig rig;
    rig.broker.options = {.window = 1, .handover = 40ms};
    rig.uplink.delay = 5ms;
    rig.upstream().hold_for = 0s;
    Operator sender(rig, R"("ttl": "5s")");
    rig.leave(rig.join());
    rig.wait(1s);
    sender.send(20);
    rig.wait(1min);
    Puppet& device = rig.connect();
    rig.wait_until([&] { return !rig.drops().empty(); }, 1ms);
    rig.uplink.down_until = rig.engine.now() + stall;
    sender.watch(device, 8s);
    CHECK(sender.ages.empty());
  }
}

TEST_CASE("what the broker kept back during a hold-up is charged, also if the queue then fills") {
  Rig rig;
  rig.broker.options = {.make = Make::mosquitto, .window = 200, .receive_maximum = 200};
  rig.uplink.delay = 100ms;
  rig.machine.settings.limits.queue_messages = 4;
  Operator sender(rig, R"("ttl": "3s")");
  Puppet& device = rig.join();
  rig.machine.hold_up(6s);
  for (int count = 0; count < 200; ++count) rig.publish("plain", "x", {}, QoS::exactly_once);
  sender.send();
  sender.watch(device, 1min);
  CHECK(sender.ages.empty());
  CHECK(rig.drops() == "unknown_age");
}

TEST_CASE("a slow acknowledgement counts until it has arrived, whatever quick ones follow it") {
  const core::Instant start;
  core::AckDelay delay;
  delay.note(start + 1s, 900ms, start);
  delay.note(start + 2s, 5ms, start);
  CHECK(delay.longest() == 900ms);
  delay.note(start + 4s, 7ms, start + 3s);
  CHECK(delay.longest() == 7ms);
}

TEST_CASE("a wait behind the broker's window is charged, however small that is") {
  for (const Habits& habits : {like_mosquitto, like_rabbitmq, window_of_one}) {
    INFO(std::string(habits.name));
    Rig rig;
    rig.broker.options = habits.options;
    Operator sender(rig, R"("ttl": "3s")");
    Puppet& device = rig.join();
    sender.send(150);
    acknowledge_after(rig, device, 600ms, sender, 20s);
    CHECK(sender.ages.size() >= habits.options.window);
    CHECK(sender.oldest() <= 3020ms);
    sender.ages.clear();
    sender.send();
    sender.watch(device, 1s);
    CHECK(sender.ages.size() == 1);
  }
}

TEST_CASE("a window of one is not overrated however much the device sends") {
  Rig rig;
  rig.broker.options = {.make = Make::mosquitto, .window = 1, .receive_maximum = 1};
  rig.uplink.delay = 10ms;
  Operator sender(rig, R"("ttl": "3s")");
  Puppet& device = rig.join({.keep_alive_s = 60});
  for (int count = 0; count < 200; ++count) {
    rig.engine.after(count * 100ms, [&device] {
      device.send(Letter{"from/d0/news", std::string(3000, 'x'), QoS::at_most_once}, 0, false);
    });
  }
  sender.send(100);
  acknowledge_after(rig, device, 200ms, sender, 20s);
  CHECK(sender.ages.size() > 5);
  CHECK(sender.oldest() <= 3020ms);
}

TEST_CASE("a window that a restart of the broker has made smaller is not trusted") {
  Rig rig;
  Operator sender(rig, R"("ttl": "3s")");
  Puppet& before = rig.join();
  sender.send(20);
  sender.watch(before, 1s);
  rig.broker.go_down(1s, true);
  rig.broker.options.window = 1;
  rig.wait(10s);
  Puppet& device = rig.connect();
  rig.wait(3s);
  sender.send(15);
  acknowledge_after(rig, device, 600ms, sender, 15s);
  CHECK(sender.ages.size() > 20);
  CHECK(sender.oldest() <= 3020ms);
}

TEST_CASE("another connection's upload does not hide a stall") {
  Rig rig;
  const Operator sender(rig, R"("ttl": "5s")");
  rig.join({.keep_alive_s = 60});
  Puppet& camera = rig.connect({.id = "d1", .keep_alive_s = 60});
  rig.uplink.bytes_per_second = 32'000;
  camera.send(Letter{"from/d1/photo", std::string(600'000, 'x')}, 1, false);
  rig.broker.socket_of("d0")->pause(true);
  rig.wait(4s);
  CHECK(rig.machine.gateway().devices_named("d0").front().stalled);
}

TEST_CASE("steady traffic after a reconnect costs no command") {
  for (const Habits& habits : {like_mosquitto, like_rabbitmq}) {
    INFO(std::string(habits.name));
    Rig rig;
    rig.broker.options = habits.options;
    rig.uplink.delay = 100ms;
    rig.upstream().hold_for = 0s;
    Operator sender(rig, R"("ttl": "5s")");
    rig.leave(rig.join());
    for (int count = 0; count < 500; ++count)
      rig.engine.after(count * 50ms, [&rig] { rig.broker.publish({"to/d0/news", "x"}); });
    rig.wait(1s);
    Puppet& device = rig.connect();
    for (int count = 0; count < 20; ++count) {
      sender.send();
      sender.watch(device, 1s);
    }
    sender.watch(device, 5s);
    CHECK(sender.ages.size() == 20);
  }
}

TEST_CASE("traffic at any steady rate lets a backlog end") {
  for (const Habits& habits : {like_rabbitmq, Habits{"no window", {.speaks_v5 = false, .window = 1000}}}) {
    for (const Duration spacing : {50ms, 200ms, 450ms, 700ms, 1000ms}) {
      INFO(std::string(habits.name), " ", spacing.count());
      Rig rig;
      rig.broker.options = habits.options;
      rig.uplink.delay = 100ms;
      rig.upstream().hold_for = 0s;
      Operator sender(rig, R"("ttl": "5s")");
      rig.leave(rig.join());
      rig.wait(20s);
      Puppet& device = rig.connect();
      for (Duration passed = 0s; passed < 15s; passed += spacing) {
        sender.send();
        sender.watch(device, spacing);
      }
      sender.watch(device, 1s);
      CHECK(sender.ages.size() * spacing >= 12s);
    }
  }
}

TEST_CASE("an upload that moves costs no command, not even after a hiccup") {
  Rig rig;
  Operator sender(rig, R"("ttl": "5s")");
  Puppet& device = rig.join({.keep_alive_s = 60});
  rig.uplink = {.delay = 20ms, .bytes_per_second = 32'000};
  device.send(Letter{"from/d0/photo", std::string(400'000, 'x')}, 1, false);
  rig.engine.after(3s, [&rig] { rig.uplink.down_until = rig.engine.now() + 1500ms; });
  for (int count = 0; count < 14; ++count) {
    sender.send();
    sender.watch(device, 1s);
  }
  CHECK(sender.ages.size() == 14);
}

TEST_CASE("no command is lost under steady traffic, uploads and reconnects on a link of 200 ms") {
  for (const Habits& habits : {like_mosquitto, like_rabbitmq}) {
    INFO(std::string(habits.name));
    Rig rig;
    rig.broker.options = habits.options;
    rig.uplink = {.delay = 100ms, .bytes_per_second = 32'000};
    Operator sender(rig, R"("ttl": "5s")");
    Puppet* device = &rig.join({.keep_alive_s = 60});
    constexpr int commands = 2000;
    for (int count = 0; count < commands; ++count) rig.engine.after(count * 200ms, [&] { sender.send(); });
    for (int count = 0; count < 2 * commands; ++count)
      rig.engine.after(count * 100ms, [&rig] { rig.broker.publish({"to/d0/news", "x"}); });
    for (PacketId turn = 1; sender.sent < commands; ++turn) {
      sender.watch(*device, rig.engine.random.between(2s, 5s));
      if (turn % 2 == 0) {
        const std::size_t received = rig.received.size();
        device->send(Letter{"from/d0/photo", std::string(48'000, 'x')}, turn, false);
        while (rig.received.size() == received) sender.watch(*device, 100ms);
      } else {
        device->socket->reset();
        rig.wait(rig.engine.random.between(0s, 1s));
        device = &rig.connect({.keep_alive_s = 60});
      }
    }
    sender.watch(*device, 5s);
    CHECK(rig.drops().empty());
    CHECK(sender.ages.size() >= commands);
  }
}

TEST_CASE("no stall that outlasts a command's life goes unseen") {
  struct Row {
    const char* name;
    const char* keys;
    std::optional<std::uint32_t> expiry_s;
    std::optional<Duration> probe_interval;
    Duration stall;
  };
  for (const Row& row : {Row{"a short expiry", R"("ttl": "90s")", 6, {}, 10s},
                         Row{"a long probe_interval", R"("ttl": "30s")", {}, 60s, 31s}}) {
    for (const bool known : {true, false}) {
      INFO(std::string(row.name), known);
      Rig rig;
      rig.upstream().probe_interval = row.probe_interval;
      Operator sender(rig, row.keys);
      Puppet& device = rig.join({.keep_alive_s = 300});
      if (known) sender.send(1, row.expiry_s);
      sender.watch(device, 1s);
      rig.uplink.down_until = rig.engine.now() + row.stall;
      sender.send(1, row.expiry_s);
      sender.watch(device, row.stall + 5s);
      CHECK(sender.ages.size() == (known ? 1 : 0));
      CHECK(rig.drops() == "unknown_age");
      CHECK(rig.machine.gateway().status().life_against_probe_interval.has_value() ==
            row.probe_interval.has_value());
    }
  }
}

TEST_CASE("between two probes, no more than a third of a command's life and a second goes unseen") {
  for (const std::optional<Duration> setting : {std::optional<Duration>(), std::optional<Duration>(45s)}) {
    Rig rig;
    rig.upstream().probe_interval = setting;
    const Operator sender(rig, R"("ttl": "75s")");
    const Puppet& device = rig.join({.keep_alive_s = 300});
    rig.pings.clear();
    rig.wait_until([&] { return !rig.pings.empty(); }, 10ms);
    rig.wait(10ms);
    const auto stall = setting ? 37s : 29s;
    rig.uplink.down_until = rig.engine.now() + stall;
    rig.publish("cmd", "stuck");
    rig.wait(stall + 400ms);
    REQUIRE(rig.pings.size() == 1);
    REQUIRE(device.letters.size() == 1);
    CHECK(std::chrono::seconds(device.letters[0].expiry_s.value()) == 75s - stall + 26s);
  }
}

TEST_CASE("a short expiry is remembered over a restart, so probes go on protecting it") {
  Rig rig;
  Operator sender(rig, R"("ttl": "90s")");
  rig.join({.keep_alive_s = 300});
  sender.send(1, 6);
  rig.wait(1s);
  rig.machine.crash(true);
  Puppet& device = rig.connect({.keep_alive_s = 300});
  for (int count = 0; count < 5; ++count) {
    rig.wait(25s);
    sender.send(1, 6);
    sender.watch(device, 100ms);
  }
  CHECK(sender.ages.size() == 5);
}

TEST_CASE("a stall is charged to the expiry of a command with a timestamp") {
  for (const Duration stall : {0ms, 12'000ms}) {
    Rig rig;
    set_policy(rig.machine.settings, R"({"rules": [{"topics": ["to/#"], "kind": "command", "ttl": "60s",
                                         "timestamp": {"field": "/at", "max_age": "60s"}}]})");
    Puppet& device = rig.join({.keep_alive_s = 300});
    rig.wait(30s);
    rig.uplink.down_until = rig.engine.now() + stall;
    rig.publish("cmd", R"({"at":)" + std::to_string(rig.engine.wall().time_since_epoch().count()) + "}", 2);
    rig.wait(15s);
    CHECK(device.letters.size() == (stall == 0ms ? 1 : 0));
  }
}

TEST_CASE("an expired command that is resent with a second to live is dropped") {
  Rig rig;
  rig.broker.options.expired = BrokerOptions::Expired::revived;
  Operator sender(rig, R"("ttl": "90s")");
  rig.upstream().hold_for = 0s;
  Puppet& gone = rig.join();
  gone.acknowledges = false;
  sender.send(1, 3);
  rig.machine.crash(false);
  rig.wait(6s);
  sender.watch(rig.connect(), 2s);
  CHECK(sender.ages.empty());
  CHECK(rig.drops() == "unconfirmed");
}

TEST_CASE("sent_expiry tells the last second of an outage from its first") {
  Rig rig;
  rig.upstream().hold_for = 0s;
  Operator sender(rig, R"("ttl": "5s", "sent_expiry": 600)");
  rig.leave(rig.join());
  sender.send(1, 600);
  sender.send(1, 6000);  // this one disproves it
  rig.wait(119s);
  sender.send(1, 600);
  rig.wait(1s);
  sender.watch(rig.connect(), 1s);
  CHECK(sender.ages == std::vector<Duration>{1s});
  CHECK(rig.drops() == "ttl_exceeded unknown_age");
}

TEST_CASE("what waited in a socket while the gateway stood still is charged that time") {
  for (const Duration hold_up : {1000ms, 8000ms}) {
    Rig rig;
    Operator sender(rig, R"("ttl": "3s")");
    Puppet& device = rig.join({.keep_alive_s = 60});
    rig.machine.hold_up(hold_up);
    device.send(Letter{"from/d0/cmd", "up"}, 1, false);
    sender.send();
    sender.watch(device, hold_up + 1s);
    const std::size_t expected = hold_up < 3s ? 1 : 0;
    CHECK(rig.received.size() == expected);
    CHECK(sender.ages.size() == expected);
    device.send(Letter{"from/d0/cmd", "later"}, 2, false);
    rig.wait(10ms);
    CHECK(rig.received.size() == expected + 1);
  }
}

TEST_CASE("a command that is sent during a crash of an idle gateway arrives") {
  Rig rig;
  Operator sender(rig, R"("ttl": "10s")");
  rig.join({.keep_alive_s = 60});
  rig.wait(14s);
  const std::vector<core::CaughtUpNote> notes = rig.machine.gateway().caught_up_notes();
  rig.machine.crash(true);
  sender.send();
  rig.machine.start();
  rig.machine.call([&](core::Gateway& gateway, const core::Clocks&) { gateway.recall(notes); });
  sender.watch(rig.connect(), 1s);
  CHECK(sender.ages.size() == 1);
}

TEST_CASE("other connections do not vouch for one that died unnoticed before a crash") {
  Rig rig;
  Operator sender(rig, R"("ttl": "10s")");
  for (int number = 1; number < 10; ++number)
    rig.connect({.id = "d" + std::to_string(number), .keep_alive_s = 100});
  rig.join({.keep_alive_s = 300});
  rig.broker.socket_of("d0")->vanish();
  sender.send();
  rig.wait(14s);
  const std::vector<core::CaughtUpNote> notes = rig.machine.gateway().caught_up_notes();
  rig.machine.crash(true);
  rig.machine.start();
  rig.machine.call([&](core::Gateway& gateway, const core::Clocks&) { gateway.recall(notes); });
  sender.watch(rig.connect(), 1s);
  CHECK(sender.ages.empty());
  CHECK_FALSE(rig.drops().empty());
}

TEST_CASE("over a round trip of five seconds, no command after the SUBACK is lost") {
  Rig rig;
  rig.uplink.delay = 2500ms;
  rig.upstream().connect_timeout = 30s;
  Operator sender(rig, R"("ttl": "30s")");
  rig.leave(rig.connect({.keep_alive_s = 120}));
  rig.wait(60s);
  Puppet& device = rig.connect({.keep_alive_s = 120});
  REQUIRE(device.is_accepted());
  device.send(codec::Subscribe{1, {{"to/d0/#", {QoS::at_least_once}}}});
  rig.wait_until([&] { return device.has_heard("SUBACK"); }, 10ms);
  for (int count = 0; count < 16; ++count) {
    sender.send();
    sender.watch(device, 1s);
  }
  sender.watch(device, 10s);
  CHECK(sender.ages.size() == 16);
}

TEST_CASE("a container's restart does not age what is stored by the host's uptime") {
  Rig rig;
  Operator sender(rig, R"("ttl": "20s")");
  rig.wait(std::chrono::days(30));
  rig.leave(rig.join());
  sender.send();
  rig.wait(1s);
  rig.machine.crash(true);
  rig.machine.change_boot_id();
  rig.wait(4s);
  const Puppet& device = rig.connect();
  REQUIRE(device.letters.size() == 1);
  CHECK(device.letters[0].expiry_s == 15U);
}

TEST_CASE("a failover between brokers that share sessions costs no command") {
  Rig rig;
  rig.upstream().url_tags = {11, 22};
  rig.machine.add_address(rig.broker.listener(false, 1));
  Operator sender(rig, R"("ttl": "30s")");
  rig.join();
  rig.broker.lose_node(0, 1h);
  sender.send(10);
  rig.wait(1s);
  Puppet& device = rig.connect();
  rig.wait(5s);
  CHECK(device.letters.size() == 10);
  CHECK(rig.drops().empty());
}

TEST_CASE(
    "a command from before an undated reboot is dropped when its rule is enforced after it was loaded") {
  Rig rig;
  rig.machine.synchronised = false;
  const Operator observed(rig, R"("ttl": "60s", "mode": "observe")");
  rig.leave(rig.join());
  rig.publish("plain", "ahead");
  rig.publish("cmd", "old");
  rig.wait(1s);
  rig.machine.cut_power(true);
  rig.wait(10min);
  Puppet& device = rig.open();
  device.acknowledges = false;
  rig.greet(device, {.receive_maximum = 1});
  rig.wait(1s);
  REQUIRE(device.payloads() == "ahead");
  const Operator enforced(rig, R"("ttl": "60s")");
  rig.machine.reload();
  device.send(codec::Ack{codec::AckKind::puback, device.packet_ids.front()});
  rig.wait(1s);
  CHECK(device.payloads() == "ahead");
}

TEST_CASE(
    "a command that is on the wire at its deadline resets nothing, unless TCP would have to resend it") {
  for (const bool lost : {false, true}) {
    Rig rig;
    rig.machine.options.resend_timeout = 2s;
    Puppet& device = rig.join();
    rig.lan.delay = 700ms;
    if (lost) rig.lan.down_until = rig.engine.now() + 3s;
    rig.publish("cmd", "x", 1);
    rig.wait(5s);
    CHECK(device.is_open() == !lost);
    CHECK(device.letters.size() == (lost ? 0 : 1));
  }
}

TEST_CASE("idle devices take turns to probe, for no more than their keep-alives cost") {
  Rig rig;
  const Operator sender(rig, R"("ttl": "30s")");
  std::vector<Puppet*> fleet;
  for (int number = 0; number < 40; ++number) {
    fleet.push_back(&rig.connect({.id = "d" + std::to_string(number), .keep_alive_s = 60}));
    rig.subscribe(*fleet.back(), "to/d" + std::to_string(number) + "/#");
  }
  rig.wait(1s);
  rig.pings.clear();
  for (int minute = 0; minute < 10; ++minute) {
    for (Puppet* device : fleet) device->send(codec::Pingreq{});
    rig.wait(60s);
  }
  CHECK(rig.pings.size() <= 500);
  for (std::size_t index = 1; index < rig.pings.size(); ++index)
    REQUIRE(rig.pings[index] - rig.pings[index - 1] <= 10s);
}

TEST_CASE("another connection's answer does not vouch for an acknowledgement that is still on its way") {
  Rig rig;
  rig.broker.options = {.make = BrokerOptions::Make::mosquitto, .receive_maximum = 20};
  rig.uplink.delay = 100ms;
  Puppet& device = rig.join();
  device.acknowledges = false;
  rig.publish("cmd", "open");
  rig.wait(640ms);
  rig.greet(rig.open(), {.id = "d1"});
  rig.wait(360ms);
  device.send(codec::Ack{.kind = AckKind::puback, .packet_id = device.packet_ids.at(0)});
  rig.wait(30ms);
  rig.broker.go_down(9s, true);
  rig.wait(9s);
  const Puppet& back = rig.connect();
  rig.wait(5s);
  CHECK(back.payloads().empty());
  CHECK(rig.drops() == "unconfirmed");
}

}  // namespace
}  // namespace freshgate::sim
