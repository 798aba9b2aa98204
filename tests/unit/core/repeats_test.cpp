// Lost acknowledgements, crashes and ended sessions: nothing runs twice, and what is said about it is true.
#include <doctest/doctest.h>

#include "core/runtime/fingerprint.hpp"
#include "tests/sim/rules.hpp"
#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

void restart(Rig& rig) {
  rig.machine.crash(true);
  rig.machine.start();
}

void change_stored(Rig& rig, const std::function<void(core::Batch&)>& change) {
  rig.machine.crash(true);
  const core::Snapshot stored = rig.machine.database.load();
  core::Batch batch{.sessions = stored.sessions, .meta = stored.meta};
  change(batch);
  rig.machine.database.apply(batch);
  rig.machine.start();
}

void restore(Rig& rig) {
  change_stored(rig, [](core::Batch& batch) { batch.meta->restored_before = batch.meta->next_sequence; });
}

void set_id_rules(Rig& rig, std::initializer_list<std::string> rules) {
  std::string text;
  for (const std::string& keys : rules)
    text +=
        (text.empty() ? "{" : ", {") + keys + R"(, "kind": "command", "ttl": "10s", "id": {"field": "/id"}})";
  set_policy(rig.machine.settings, R"({"rules": [)" + text + "]}");
}

TEST_CASE("a command whose acknowledgement was lost on the uplink is not recorded as never delivered") {
  for (const bool arrives : {true, false}) {
    Rig rig;
    rig.uplink.delay = 10ms;
    const Puppet& device = rig.join();
    rig.publish("cmd", "x");
    rig.wait(arrives ? 15ms : 5ms);
    rig.uplink.down_until = rig.engine.now() + 1min;
    rig.wait(3min);
    CHECK(device.payloads() == (arrives ? "x" : ""));
    CHECK(rig.drops() == (arrives ? "unconfirmed" : "unknown_age"));
  }
}

TEST_CASE("nor is one that was on its way at the first of two crashes") {
  Rig rig;
  rig.join().acknowledges = false;
  rig.publish("cmd", "x");
  rig.uplink.down_until = rig.engine.now() + 1min;
  restart(rig);
  rig.wait(1s);
  restart(rig);
  rig.wait(3min);
  CHECK(rig.drops() == "unconfirmed");
}

TEST_CASE("nor is one whose repeat a closing connection has ignored") {
  Rig rig;
  rig.broker.options = {.make = BrokerOptions::Make::mosquitto, .receive_maximum = 20};
  rig.upstream().hold_for = 0s;
  rig.uplink.delay = 100ms;
  const Puppet& device = rig.join();
  rig.broker.socket_of("d0")->pause(true);  // it reads neither the acknowledgement nor the next ping
  rig.publish("cmd", "open");
  rig.wait(5s);
  REQUIRE(device.payloads() == "open");
  rig.broker.go_down(1s, true);
  rig.wait(5s);
  Puppet& impatient = rig.greet(rig.open());
  rig.wait(300ms);
  impatient.socket->reset();
  rig.wait(15s);
  const Puppet& back = rig.connect();
  rig.wait(5s);
  CHECK(back.payloads() == "");
  CHECK(rig.drops() == "unconfirmed");
}

TEST_CASE("nor is a stale one that a device sends again") {
  Rig rig(R"("timestamp": {"field": "/at"})");
  rig.join().send({"from/d0/cmd", R"({"at":1700000000})"}, 1, true);
  rig.wait(0ms);
  CHECK(rig.drops() == "unconfirmed");
}

TEST_CASE("after a crash the will follows what the device said before it") {
  for (const bool left_first : {false, true}) {
    Rig rig;
    const DeviceOptions options{.has_will = true};
    Puppet& device = rig.join(options);
    rig.uplink.down_until = rig.engine.now() + 5s;
    device.send({options.status_topic(), "online", QoS::exactly_once, std::nullopt, true}, 1);
    rig.wait(0ms);
    if (left_first) device.socket->reset();
    rig.wait(0ms);
    restart(rig);
    rig.wait(2min);
    REQUIRE_FALSE(rig.received.empty());
    CHECK(rig.broker.retained(options.status_topic()) == "offline");
  }
}

TEST_CASE("a crash that the broker cannot notice does not cost the will") {
  Rig rig;
  rig.join({.has_will = true});
  rig.broker.socket_of("d0")->other_end().sever(Closure::failed);
  rig.machine.crash(false);
  rig.machine.start();
  rig.wait(20s);
  CHECK(rig.broker.retained("from/d0/status") == "offline");
}

TEST_CASE("a 3.1.1 device that is told of a lost session gets no QoS 2 message again, nor its packet id") {
  Rig rig;
  const DeviceOptions options{.version = Version::v3_1_1};
  Puppet& device = rig.join(options);
  device.acknowledges = false;
  rig.publish("plain", "first", std::nullopt, QoS::exactly_once);
  rig.wait(2s);
  rig.broker.go_down(1s, false);
  rig.wait(1min);
  restart(rig);
  Puppet& again = rig.join(options);
  rig.publish("plain", "second", std::nullopt, QoS::exactly_once);
  CHECK_FALSE(again.session_present);
  CHECK(again.payloads() == "second");
  CHECK(again.packet_ids != device.packet_ids);
  CHECK(rig.drops() == "unconfirmed");
}

TEST_CASE("QoS 2 exchanges outlive a session that has ended here but not at the broker") {
  Rig rig;
  rig.broker.options.speaks_v5 = false;
  rig.upstream().offline_login = 0s;
  const DeviceOptions options{.session_expiry_s = 5, .user_name = "user"};
  Puppet& device = rig.join(options);
  device.acknowledges = false;
  rig.publish("cmd", "stale", std::nullopt, QoS::exactly_once);
  const Letter reading{"from/d0/plain", "reading", QoS::exactly_once};
  device.send(reading, 1);
  rig.wait(2s);
  rig.machine.stop([] {});
  rig.wait(5s);
  rig.machine.start();
  rig.wait(1min);
  Puppet& again = rig.join(options);
  REQUIRE(again.session_present);
  again.send(reading, 1, true);
  rig.publish("plain", "fresh", std::nullopt, QoS::exactly_once);
  CHECK(rig.received.size() == 1);
  CHECK(again.payloads() == "fresh");
  CHECK(again.packet_ids != device.packet_ids);
}

TEST_CASE("a state value that was stored to keep the order is replaced like any other") {
  Rig rig;
  Puppet& device = rig.join({.receive_maximum = 1});
  device.acknowledges = false;
  rig.publish("plain", "first");
  rig.publish("state", "old");
  rig.publish("plain", "stored", std::nullopt, QoS::exactly_once);
  rig.leave(device);
  rig.wait(1s);
  rig.publish("state", "new");
  CHECK(rig.connect().payloads() == "first stored new");
}

TEST_CASE("in a full queue a command passes other messages, but not an earlier command") {
  Rig rig;
  rig.machine.settings.limits.queue_messages = 20;
  rig.broker.options.window = 1024;
  Puppet& device = rig.join({.receive_maximum = 1});
  device.acknowledges = false;
  for (int count = 0; count < 19; ++count) rig.publish("plain", "x");
  rig.publish("cmd", "open");
  rig.publish("cmd", "close", std::nullopt, QoS::exactly_once);
  rig.leave(device);
  CHECK(rig.connect().payloads().find("open close") != std::string::npos);
}

TEST_CASE("nor does it pass an earlier message on its own topic") {
  Rig rig(R"("when": {"field": "", "equals": "open"})");
  rig.machine.settings.limits.queue_messages = 10;
  rig.leave(rig.join());
  for (int count = 0; count < 9; ++count) rig.publish("plain", "x");
  rig.publish("cmd", "stop");
  rig.publish("cmd", "open");
  const Puppet& device = rig.connect();
  rig.wait(1s);
  CHECK(device.payloads().ends_with("x stop open"));
}

TEST_CASE("a device's QoS 2 message that is dropped on its way to the broker is not forwarded again") {
  Rig rig;
  Puppet& device = rig.join();
  const Letter letter{"from/d0/plain", "once", QoS::exactly_once};
  rig.uplink.delay = 100ms;
  device.send(letter, 7, false);
  rig.wait(10ms);
  rig.lan.down_until = rig.engine.now() + 1s;  // so that it never hears the answer
  rig.machine.call([](core::Gateway& gateway, const core::Clocks& clocks) {
    gateway.purge(gateway.devices_named("d0").at(0).id, core::Direction::from_device, clocks);
  });
  device.socket->vanish();
  rig.wait(2s);
  rig.connect().send(letter, 7, true);
  rig.wait(5s);
  CHECK(rig.received.size() == 1);
}

TEST_CASE("an id that its receiver refused can be used again") {
  Rig rig(R"("id": {"field": ""})");
  Puppet& device = rig.join();
  rig.broker.denied_filter = "from/#";
  device.send(Letter{"from/d0/cmd", "1"}, 1, false);
  rig.wait(1s);
  rig.broker.denied_filter.clear();
  device.send(Letter{"from/d0/cmd", "1"}, 2, false);
  rig.wait(1s);
  CHECK(rig.received.size() == 2);

  device.acknowledges = false;
  rig.publish("cmd", "2");
  device.send(codec::Ack{AckKind::puback, device.packet_ids.at(0), ReasonCode::quota_exceeded, {}});
  rig.wait(0ms);
  rig.publish("cmd", "2");
  CHECK(device.payloads() == "2 2");
  CHECK(rig.drops().empty());
}

TEST_CASE("so can that of a command that was observed, and dropped unsent once its rule was enforced") {
  const std::string rule =
      R"({"rules": [{"topics": ["+/+/cmd"], "kind": "command", "ttl": "1m", "queue": "none",
                                          "id": {"field": "", "window": "1h"})";
  Rig rig;
  set_policy(rig.machine.settings, rule + R"(, "mode": "observe"}]})");
  rig.leave(rig.join());
  rig.publish("cmd", "1");
  rig.wait(10s);
  REQUIRE(rig.machine.database.all_messages().at(0).progress.observed);
  set_policy(rig.machine.settings, rule + "}]}");
  rig.machine.reload();
  const Puppet& device = rig.connect();
  rig.wait(5s);
  REQUIRE(device.payloads() == "");
  rig.publish("cmd", "1");
  CHECK(device.payloads() == "1");
}

TEST_CASE("a command that waits behind a broker's window, kept full by a slow device, is charged for that") {
  Rig rig;
  rig.broker.options.window = 32;
  Puppet& device = rig.join();
  device.acknowledges = false;
  for (int count = 0; count < 12 * 32; ++count) rig.publish("plain", "x");
  rig.publish("cmd", "stale");
  rig.wait(20s);
  CHECK(rig.drops() == "unknown_age");
}

TEST_CASE("a rule keeps its ids when it is renamed, moved or given other topics") {
  const std::string other = R"("topics": ["other"])";
  const std::string unnamed = R"("topics": ["to/+/cmd", "x"])";
  for (const bool restarts : {true, false}) {
    for (const char* changed :
         {R"("topics": ["to/+/cmd", "x"])", R"("name": "new", "topics": ["x", "to/+/cmd"])",
          R"("name": "rule-1", "topics": ["to/#"])"}) {
      CAPTURE(changed);
      Rig rig;
      set_id_rules(rig, {unnamed});
      rig.join();
      rig.publish("cmd", R"({"id":1})");
      rig.wait(1s);
      set_id_rules(rig, {R"("name": "other", )" + other, changed});
      restarts ? restart(rig) : rig.machine.reload();
      const Puppet& device = rig.join();
      rig.publish("cmd", R"({"id":1})");
      rig.publish("cmd", R"({"id":2})");
      rig.wait(1s);
      CHECK(device.payloads() == R"({"id":2})");
      CHECK(rig.drops() == "duplicate");
    }
  }
}

TEST_CASE("rules that differ only in their conditions have ids of their own") {
  Rig rig;
  set_id_rules(rig, {R"("topics": ["to/+/cmd"], "when": {"field": "/by", "equals": "a"})",
                     R"("topics": ["to/+/cmd"], "when": {"field": "/by", "equals": "b"})",
                     R"("topics": ["to/+/cmd"])"});
  const Puppet& device = rig.join();
  for (const std::string sender : {"a", "b", "c", "b"})
    rig.publish("cmd", R"({"id":1,"by":")" + sender + "\"}");
  rig.wait(1s);
  CHECK(device.letters.size() == 3);
  CHECK(rig.drops() == "duplicate");
}

TEST_CASE("an id that 0.1.0 stored under its rule's name alone still counts") {
  Rig rig(R"("id": {"field": "/id"})");
  rig.join();
  change_stored(rig, [](core::Batch& batch) {
    batch.ids.push_back(
        {batch.sessions.at(0).id, core::fingerprint(0, {"command", "1"}), batch.meta->written_at + 10min});
  });
  rig.join();
  rig.publish("cmd", R"({"id":1})");
  rig.wait(1s);
  CHECK(rig.drops() == "duplicate");
}

TEST_CASE("after a restore, a device's repeats are doubted only until it has shown that it has none") {
  Rig rig;
  rig.join();
  restore(rig);
  Puppet& first = rig.connect();
  std::string drops;
  SUBCASE("by a ping") {
    first.send(codec::Pingreq{});
  }
  SUBCASE("by its goodbye") {
    rig.leave(first);
  }
  SUBCASE("which silence does not show") {
    rig.wait(1h);
    drops = "unconfirmed";
  }
  SUBCASE("nor a goodbye that may have crossed the answer to a repeat") {
    first.send({"from/d0/cmd", "open"}, 1, true);
    rig.wait(1s);
    rig.leave(first);
    drops = "unconfirmed unconfirmed";
  }
  rig.wait(1s);
  first.socket->close();
  rig.wait(5s);
  restart(rig);
  rig.connect().send({"from/d0/cmd", "open"}, 1, true);
  rig.wait(5s);
  CHECK(rig.drops() == drops);
  CHECK(rig.received.size() == (drops.empty() ? 1 : 0));
}

TEST_CASE("and a broker's only until it has had the time to send them") {
  for (const Duration quiet : {10s, 300s}) {
    Rig rig;
    rig.uplink.delay = 10ms;
    rig.join();
    restore(rig);
    rig.join();
    rig.wait(quiet);
    rig.publish("plain", "once", {}, QoS::exactly_once);
    restart(rig);  // its first copy is lost on the way
    const Puppet& device = rig.connect();
    rig.wait(5s);
    CHECK(device.payloads() == (quiet == 10s ? "" : "once"));
    CHECK(rig.drops() == (quiet == 10s ? "unconfirmed" : ""));
  }
}

}  // namespace
}  // namespace freshgate::sim
