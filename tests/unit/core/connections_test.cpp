// How long logins, sessions and spools last, and what each limit refuses.
#include <doctest/doctest.h>

#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

const DeviceOptions with_password{.user_name = "user"};

void take_broker_down(Rig& rig, Duration downtime) {
  rig.broker.go_down(downtime, true);
  rig.wait(0ms);
}

std::string received_by_broker(const Rig& rig) {
  std::string text;
  for (const Letter& letter : rig.received) text += letter.payload;
  return text;
}

TEST_CASE("cut off, a login counts for offline_login from the end of its connection") {
  struct Row {
    Duration offline_login;
    Duration wait;
    const char* password;
    bool accepted;
  };
  for (const Row& row : {Row{60s, 59s, "secret", true}, Row{60s, 60'001ms, "secret", false},
                         Row{60s, 1s, "guess", false}, Row{0s, 0s, "secret", false}}) {
    for (const bool restart : {false, true}) {
      CAPTURE(row.wait.count());
      CAPTURE(restart);
      Rig rig;
      rig.upstream().offline_login = row.offline_login;
      rig.join(with_password);
      rig.wait(5min);
      take_broker_down(rig, 1h);
      rig.wait(row.wait);
      if (restart) rig.machine.crash(false);
      const Puppet& device = rig.connect(with_password, false, row.password);
      CHECK(device.answer == (row.accepted ? ReasonCode::success : ReasonCode::server_unavailable));
    }
  }
}

TEST_CASE("a device is let in cut off after two seconds without an answer") {
  Rig rig;
  rig.leave(rig.join({.session_expiry_s = 0}));
  rig.uplink.down_until = rig.engine.now() + 1h;
  const Time asked = rig.engine.now();
  CHECK(rig.connect({.session_expiry_s = 0}).is_accepted());
  CHECK((rig.engine.now() - asked).count() == 2000);
  CHECK(rig.connect({.id = "stranger"}).answer == ReasonCode::server_unavailable);
}

TEST_CASE("a refusal of the remembered password erases it, and a refusal of another does not") {
  for (const bool revoked : {false, true}) {
    Rig rig;
    rig.leave(rig.join(with_password));
    if (revoked) rig.broker.passwords["user"] = "new";
    CHECK_FALSE(rig.connect(with_password, false, revoked ? "secret" : "guess").is_accepted());
    take_broker_down(rig, 1h);
    CHECK(rig.connect(with_password).is_accepted() == !revoked);
  }
}

TEST_CASE("after a restart a session is held again, unless that needs its password") {
  for (const DeviceOptions& options : {DeviceOptions{}, with_password}) {
    Rig rig;
    rig.leave(rig.join(options));
    rig.machine.crash(false);
    rig.machine.start();
    rig.wait(1min);
    CHECK(rig.is_linked() == options.user_name.empty());
  }
}

TEST_CASE("another identity under the same client id gets nothing of the old one's") {
  Rig rig;
  rig.leave(rig.join(with_password));
  rig.publish("plain", "private");
  const Puppet& other = rig.connect({.user_name = "other"});
  rig.wait(1s);
  CHECK(other.is_accepted());
  CHECK(other.payloads() == "");
  CHECK(rig.drops() == "identity_changed");
}

TEST_CASE("holding ends after hold_for, and the queue stays") {
  Rig rig;
  rig.upstream().hold_for = 60s;
  rig.leave(rig.join());
  rig.wait(59'999ms);
  rig.publish("plain", "held");
  CHECK(rig.is_linked());
  rig.wait(1ms);
  CHECK_FALSE(rig.is_linked());
  rig.publish("plain", "left");
  CHECK(rig.stored() == 1);
  CHECK(rig.connect().payloads() == "held left");
}

TEST_CASE("a session ends here and at the broker when it would have without the gateway") {
  struct Row {
    Duration hold_for;
    std::uint32_t expiry_s;
    bool has_will;
  };
  for (const Row& row :
       {Row{1h, 100, false}, Row{1h, 100, true}, Row{30s, 100, false}, Row{1h, 3600, false}}) {
    CAPTURE(row.hold_for.count());
    Rig rig;
    rig.upstream().hold_for = row.hold_for;
    Puppet& device = rig.join({.session_expiry_s = row.expiry_s, .has_will = row.has_will});
    std::string properties;
    if (row.expiry_s != 100) codec::PropertyWriter(properties).add(PropertyId::session_expiry_interval, 100);
    device.send(codec::Disconnect{.properties = codec::Properties(properties)});
    rig.wait(10s);
    rig.publish("plain", "x");
    rig.wait(89'999ms);
    CHECK(rig.broker.has_session("d0"));
    CHECK(rig.drops() == "");
    rig.wait(1001ms);
    CHECK_FALSE(rig.broker.has_session("d0"));
    CHECK(rig.drops() == "session_ended");
    CHECK_FALSE(rig.connect().session_present);
  }
}

TEST_CASE("a session with a Will Delay or a shared subscription is not held") {
  for (const bool shared : {false, true}) {
    Rig rig;
    Puppet& device = rig.join({.has_will = !shared, .will_delay_s = 30});
    if (shared) rig.subscribe(device, "$share/workers/jobs");
    device.socket->reset();
    rig.wait(29'999ms);
    CHECK_FALSE(rig.is_linked());
    CHECK(rig.broker.retained("from/d0/status") == "");
    rig.wait(1ms);
    CHECK(rig.broker.retained("from/d0/status") == (shared ? "" : "offline"));
  }
}

TEST_CASE("a silent device is lost after one and a half keep-alives") {
  Rig rig;
  Puppet& device = rig.join({.keep_alive_s = 10, .has_will = true});
  device.send(codec::Pingreq{});
  rig.wait(14'999ms);
  CHECK(device.is_open());
  rig.wait(2ms);
  CHECK_FALSE(device.is_open());
  CHECK(rig.broker.retained("from/d0/status") == "offline");
}

TEST_CASE("a message that a device leaves unacknowledged moves to its queue after a second") {
  Rig rig;
  rig.join().acknowledges = false;
  rig.publish("plain", "x");
  rig.wait(900ms);
  CHECK(rig.stored() == 0);
  CHECK(rig.broker.waiting_for("d0") == 1);
  rig.wait(200ms);
  CHECK(rig.stored() == 1);
  CHECK(rig.broker.waiting_for("d0") == 0);
}

TEST_CASE("a spool keeps QoS 0 too, in order, and counts expiry down") {
  Rig rig;
  Puppet& device = rig.cut_off(20s);
  const Time spooled = rig.engine.now();
  device.send({"from/d0/plain", "a", QoS::at_most_once}, 0);
  device.send({"from/d0/plain", "b", QoS::at_least_once, 5}, 1);
  device.send({"from/d0/plain", "c", QoS::exactly_once, 1000}, 2);
  device.send({"from/d0/plain", "d", QoS::at_most_once}, 0);
  while (rig.received.empty() && rig.engine.now() < 10min) rig.wait(1s);
  CHECK(received_by_broker(rig) == "acd");
  CHECK(rig.received.at(1).expiry_s == 1001 - (rig.engine.now() - spooled) / 1s);
  CHECK(rig.drops() == "expired");
}

TEST_CASE("a spool outlives a clean session for spool_for, and is drained with one connection") {
  for (const Duration downtime : {1min, 20min}) {
    Rig rig;
    rig.upstream().spool_for = 10min;
    Puppet& device = rig.cut_off(downtime, {.session_expiry_s = 0});
    device.send({"from/d0/plain", "x"}, 1);
    rig.wait(0ms);
    rig.leave(device);
    rig.logins.clear();
    rig.wait(10min - 1ms);
    CHECK(rig.drops() == "");
    rig.wait(1h);
    CHECK(received_by_broker(rig) == (downtime < 10min ? "x" : ""));
    CHECK(rig.logins.size() == (downtime < 10min ? 1 : 0));
    CHECK(rig.machine.database.all_drops().size() == (downtime < 10min ? 0 : 1));
    CHECK(rig.stored() == 0);
  }
}

TEST_CASE("a spooled message that ends the connection three times is dropped, and only that one") {
  for (const QoS qos : {QoS::at_least_once, QoS::exactly_once}) {
    Rig rig;
    rig.uplink.delay = 10ms;
    rig.broker.fatal_filter = "forbidden";
    Puppet& device = rig.cut_off(10s);
    device.send({"from/d0/plain", "a", qos}, 1);
    device.send({"forbidden", "!", qos}, 2);
    device.send({"from/d0/plain", "b", qos}, 3);
    rig.wait(0ms);
    rig.leave(device);
    rig.wait(20min);
    const std::string received = received_by_broker(rig);
    CHECK(std::count(received.begin(), received.end(), '!') == 3);
    CHECK(received.starts_with("a"));
    CHECK(received.ends_with("!b"));
    CHECK(rig.drops() == "upstream_refused");
  }
}

TEST_CASE("cut off, a state value is served only to the identity that the broker gave it to") {
  Rig rig;
  rig.leave(rig.join({.id = "d1"}));
  rig.leave(rig.join());
  rig.publish("state", "old");
  rig.publish("state", "new", 100);
  rig.wait(40s);
  take_broker_down(rig, 1h);
  rig.machine.crash(false);
  for (const std::string id : {"d0", "d1"}) {
    Puppet& device = rig.connect({.id = id}, true);
    rig.subscribe(device, "#");
    REQUIRE(device.payloads() == (id == "d0" ? "new" : ""));
    if (id != "d0") continue;
    CHECK(device.letters[0].retain);
    CHECK(device.letters[0].expiry_s == 60U);
  }
}

TEST_CASE("nor is it served once the device has itself retained a newer one") {
  for (const bool retain : {false, true}) {
    Rig rig;
    Puppet& first = rig.join();
    rig.publish("state", "old");
    rig.leave(first);
    take_broker_down(rig, 1h);
    Puppet& device = rig.connect();
    device.send(Letter{"to/d0/state", "new", QoS::at_least_once, {}, retain}, 1, false);
    rig.subscribe(device, "#");
    CHECK(device.payloads() == (retain ? "" : "old"));
  }
}

TEST_CASE("a full queue waits or drops its oldest, and still has room for a command") {
  for (const bool drop_oldest : {false, true}) {
    Rig rig;
    rig.broker.options.window = 1024;
    rig.machine.settings.limits.queue_messages = 20;
    rig.machine.settings.limits.drop_oldest = drop_oldest;
    rig.leave(rig.join());
    for (int count = 0; count < 30; ++count) rig.publish("plain", std::to_string(count));
    rig.publish("cmd", "command");
    rig.wait(1s);
    const auto stored = rig.machine.database.all_messages();
    CHECK(stored.size() <= 20);
    CHECK(stored.back().payload == "command");
    const std::size_t dropped = rig.machine.database.all_drops().size();
    CHECK((drop_oldest ? dropped : rig.broker.waiting_for("d0")) == 31 - stored.size());
    const Puppet& device = rig.connect();
    rig.wait(1s);
    CHECK(device.letters.size() == 31 - dropped);
    CHECK(device.letters.at(0).payload == std::to_string(dropped));
  }
}

TEST_CASE("nothing is acknowledged while the disk is full") {
  Rig rig;
  rig.leave(rig.join());
  rig.machine.disk_stuck_until = rig.engine.now() + 30s;
  rig.publish("plain", "x");
  rig.wait(29s);
  CHECK(rig.broker.waiting_for("d0") == 1);
  CHECK(rig.machine.gateway().status().disk_full);
  rig.wait(2s);
  CHECK(rig.broker.waiting_for("d0") == 0);
  CHECK(rig.connect().payloads() == "x");
}

TEST_CASE("each limit refuses what is just over it") {
  Rig rig;
  core::Limits& limits = rig.machine.settings.limits;
  SUBCASE("handshake_timeout") {
    const Puppet& device = rig.open();
    rig.wait(limits.handshake_timeout - 1ms);
    CHECK(device.is_open());
    rig.wait(1ms);
    CHECK_FALSE(device.is_open());
  }
  SUBCASE("max_devices") {
    limits.max_devices = 2;
    CHECK(rig.connect({.id = "d0"}).is_accepted());
    CHECK(rig.connect({.id = "d1"}).is_accepted());
    CHECK_FALSE(rig.connect({.id = "d2"}).is_accepted());
    CHECK(rig.connect({.id = "d1"}).is_accepted());
  }
  SUBCASE("max_packet_size") {
    limits.max_packet_size = 100;
    Puppet& device = rig.connect();
    device.send({"t", std::string(94, 'x'), QoS::at_most_once}, 0);
    device.send({"t", std::string(95, 'x'), QoS::at_most_once}, 0);
    rig.wait(1s);
    CHECK(rig.received.size() == 1);
    CHECK(device.heard.back() == "DISCONNECT packet too large");
  }
  SUBCASE("max_subscriptions") {
    limits.max_subscriptions = 2;
    Puppet& device = rig.connect();
    for (const char* filter : {"a", "b", "a"}) rig.subscribe(device, filter);
    CHECK_FALSE(device.has_heard("SUBACK quota exceeded"));
    rig.subscribe(device, "c");
    CHECK(device.has_heard("SUBACK quota exceeded"));
  }
  SUBCASE("max_state_values") {
    limits.max_state_values = 1;
    rig.subscribe(rig.connect(), "#");
    for (const char* topic : {"to/a/state", "to/b/state"}) rig.broker.publish({topic, "x"});
    rig.wait(1s);
    CHECK(rig.machine.gateway().status().state_values == 1);
  }
  SUBCASE("connects_per_second") {
    rig.upstream().connects_per_second = 2;
    for (char digit = '0'; digit <= '9'; ++digit) rig.leave(rig.join({.id = std::string("d") + digit}));
    rig.machine.crash(false);
    rig.logins.clear();
    rig.machine.start();
    rig.wait(1min);
    REQUIRE(rig.logins.size() == 10);
    CHECK(rig.logins.back() - rig.logins.front() >= 4s);
  }
}

}  // namespace
}  // namespace freshgate::sim
