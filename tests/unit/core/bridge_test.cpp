// A site's one connection to the broker.
#include "tests/sim/rules.hpp"
#include "tests/unit/core/site_rig.hpp"

namespace freshgate::sim {
namespace {

std::string topics_received(const Rig& rig) {
  std::string text;
  for (const Letter& letter : rig.received) text += (text.empty() ? "" : " ") + letter.topic;
  return text;
}

Letter retained_letter(std::string topic, std::string payload, QoS qos = QoS::at_least_once) {
  return {std::move(topic), std::move(payload), qos, {}, true};
}

TEST_CASE("only bridged topics cross, under their prefixes, and nothing comes back") {
  for (const bool speaks_5 : {true, false}) {
    SiteRig site;
    site.rig.broker.options.speaks_v5 = speaks_5;
    site.start();
    Puppet& device = site.device("d0", "#");
    for (const char* topic : {"from/a", "to/a", "both/a", "private"}) site.publish(device, {topic, "here"});
    site.rig.wait(1s);
    for (const char* topic : {"site/to/b", "site/from/b", "site/both/a", "to/b"})
      site.rig.broker.publish({topic, "here"});
    site.rig.wait(1s);
    CHECK(topics_received(site.rig) == "site/from/a site/both/a");
    REQUIRE(device.letters.size() == 6);
    CHECK(device.letters[4].topic == "to/b");
    CHECK(device.letters[5].topic == "both/a");
  }
}

TEST_CASE("the echo of a command is known after a crash") {
  SiteRig site;
  site.rig.broker.options.speaks_v5 = false;
  site.start();
  const Puppet& before = site.device("d0", "both/#");
  site.rig.uplink.delay = 100ms;
  site.publish(site.device("controller"), {"both/d0/cmd", "toggle", QoS::at_least_once});
  site.rig.wait(150ms);
  site.rig.machine.crash(true);
  const Puppet& after = site.device("d0");
  site.rig.wait(10s);
  CHECK(before.payloads() == "toggle");
  CHECK(after.payloads() == "");
  CHECK(site.rig.drops() == "duplicate");
}

TEST_CASE("also if the crash comes before the next commit") {
  for (const Duration moment : {10ms, 30ms, 50ms, 70ms}) {
    SiteRig site;
    site.rig.broker.options.speaks_v5 = false;
    site.start();
    const Puppet& before = site.device("d0", "both/#");
    Puppet& controller = site.device("controller");
    site.rig.uplink.delay = 100ms;
    site.rig.machine.options.fastest_commit = site.rig.machine.options.slowest_commit = 40ms;
    site.publish(controller, {"both/d0/cmd", "toggle", QoS::at_least_once});
    site.rig.wait(moment);
    site.rig.machine.crash(false);
    site.rig.wait(200ms);
    const Puppet& after = site.device("d0");
    site.rig.wait(10s);
    CHECK(before.payloads() == "toggle");
    CHECK(after.payloads() == "");
    CHECK(site.rig.received.size() == (moment < 40ms ? 0 : 1));
  }
}

TEST_CASE("nothing comes back by a subscription from before the broker spoke MQTT 5") {
  SiteRig site;
  site.rig.broker.options.speaks_v5 = false;
  site.rig.broker.options.window = 1;
  site.rig.uplink.delay = 100ms;
  site.start();
  const Puppet& device = site.device("d0", "both/#");
  site.rig.broker.options.speaks_v5 = true;
  site.rig.wait(20min);
  site.outage(5s);
  site.rig.wait(1s);
  for (int count = 0; count < 100; ++count) site.rig.broker.publish({"site/to/x", "ahead"});
  site.publish(site.device("sender"), {"both/x", "once"});
  site.rig.wait(2min);
  CHECK(device.payloads() == "once");
}

TEST_CASE("an echo is known when the broker repeats it") {
  SiteRig site;
  site.rig.broker.options.speaks_v5 = false;
  site.start();
  const Puppet& device = site.device("d0", "both/#");
  site.rig.uplink.delay = 100ms;
  site.publish(site.device("sender"), {"both/x", "once"});
  site.rig.wait(250ms);  // its acknowledgement is on the way
  site.outage(1s);
  site.rig.wait(1min);
  CHECK(site.rig.is_linked("site"));
  CHECK(device.payloads() == "once");
}

TEST_CASE("an echo is known after a minute in the broker's backlog, also with no command rules") {
  SiteRig site;
  set_policy(site.rig.machine.settings, R"({"rules": []})");
  site.rig.broker.options = {.speaks_v5 = false, .window = 1};
  site.rig.uplink.delay = 100ms;
  site.start();
  const Puppet& device = site.device("d0", "both/#");
  for (int count = 0; count < 300; ++count) site.rig.broker.publish({"site/to/x", "ahead"});
  site.publish(site.device("sender"), {"both/x", "once"});
  site.rig.wait(2min);
  REQUIRE(site.rig.broker.waiting_for("site") == 0);
  CHECK(device.payloads() == "once");
}

TEST_CASE("a device that comes and goes costs the uplink nothing") {
  SiteRig site;
  site.start();
  const std::size_t logins = site.rig.logins.size();
  const std::size_t pings = site.rig.pings.size();
  for (int count = 0; count < 5; ++count) site.rig.leave(site.device("d0", "to/d0/#"));
  CHECK(site.rig.logins.size() == logins);
  CHECK(site.rig.pings.size() == pings);
  CHECK(site.rig.received.empty());
}

TEST_CASE("what leaves is spooled through an outage, a power cut and a change of client id") {
  SiteRig site;
  SUBCASE("after a connection") {
    site.start();
  }
  SUBCASE("before the first") {}
  site.outage(1min);
  Puppet& device = site.device("d0");
  site.publish(device, {"from/zero", "x", QoS::at_most_once});
  CHECK(site.publish(device, {"from/d0/cmd", "stale"}));
  CHECK(site.publish(device, {"from/one", "x"}));
  site.rig.machine.cut_power(false);
  site.rig.upstream().login = {.client_id = "renamed"};
  site.rig.machine.start();
  site.rig.wait(2min);
  CHECK(topics_received(site.rig) == "site/from/zero site/from/one");
  CHECK(site.rig.drops() == "ttl_exceeded");
}

TEST_CASE("a command that waited at the broker is dropped for each of its receivers") {
  SiteRig site;
  site.start();
  const Puppet& device = site.device("d0", "to/+/cmd");
  site.rig.leave(site.device("d1", "to/+/cmd"));
  site.outage(1min);
  site.rig.broker.publish({"site/to/all/cmd", "stale"});
  site.rig.wait(3min);
  site.rig.broker.publish({"site/to/all/cmd", "fresh"});
  site.rig.wait(0ms);
  CHECK(device.payloads() == "fresh");
  CHECK(site.rig.drops() == "unknown_age unknown_age");
}

TEST_CASE("a command that the broker repeats after a crash may have run") {
  SiteRig site;
  site.start();
  Puppet& device = site.device("d0", "to/#");
  device.acknowledges = false;
  site.rig.broker.publish({"site/to/d0/cmd", "open"});
  site.rig.wait(1ms);
  site.rig.machine.crash(true);
  site.rig.wait(1min);
  site.start();
  CHECK(device.payloads() == "open");
  CHECK(site.rig.drops() == "unconfirmed");
}

TEST_CASE("a retained command passes while it is live, and never as a replay") {
  SiteRig site;
  site.start();
  const Puppet& device = site.device("d0", "to/#");
  site.rig.broker.publish(retained_letter("site/to/d0/cmd", "open"));
  site.rig.wait(1s);
  site.outage(1s);
  site.rig.wait(1min);
  CHECK(device.payloads() == "open");
  CHECK(site.rig.drops() == "retained_command");
  CHECK(site.retained() == "");
}

TEST_CASE("from Mosquitto, a retained command passes from the first moment of a connection") {
  SiteRig site;
  site.rig.broker.options.make = BrokerOptions::Make::mosquitto;
  site.rig.broker.options.receive_maximum = 20;
  site.rig.broker.publish(retained_letter("site/to/old/cmd", "stale"));
  site.rig.uplink.delay = 50ms;
  site.outage(1s);
  const Puppet& device = site.device("d0", "to/#");
  for (int connection = 0; connection < 2; ++connection) {
    site.rig.wait_until([&] { return site.rig.is_linked("site"); }, 10ms);
    site.rig.wait(110ms);
    for (int count = 0; count < 40; ++count) {
      site.rig.broker.publish(retained_letter("site/to/d0/cmd", "live"));
      site.rig.wait(500ms);
    }
    site.outage(100ms);
  }
  CHECK(device.letters.size() == 80);
  CHECK(std::ranges::count(device.letters, "live", &Letter::payload) == 80);
  CHECK(site.rig.drops().starts_with("retained_command retained_command"));
}

TEST_CASE("a retained command that may be a replay has a record, also on a topic that crosses both ways") {
  SiteRig site;
  site.outage(10s);
  Puppet& device = site.device("d0", "both/#");
  site.publish(device, {"from/level", "waits in the spool"});
  site.rig.broker.publish(retained_letter("site/both/d0/cmd", "stale"));
  site.rig.wait_until([&] { return site.rig.is_linked("site"); }, 10ms);
  site.rig.wait(1s);
  CHECK(device.payloads() == "");
  CHECK(site.rig.drops() == "retained_command");
}

TEST_CASE("a replay does not replace a value that a throttling broker has yet to take") {
  SiteRig site;
  site.rig.broker.options.speaks_v5 = false;
  site.rig.broker.options.publishes_per_second = 1;
  set_policy(site.rig.machine.settings, R"({"rules": []})");
  site.rig.broker.publish(retained_letter("site/both/mode", "old"));
  site.start();
  Puppet& device = site.device("d0");
  site.outage(5s);
  site.rig.wait_until([&] { return site.rig.is_linked("site"); }, 1ms);
  site.publish(device, {"from/level", "uses up the second"});
  site.publish(device, retained_letter("both/mode", "new"));
  site.rig.wait(2min);
  CHECK(site.rig.broker.retained("site/both/mode") == "new");
  CHECK(site.retained() == "both/mode=new");
}

TEST_CASE("the broker's retained values are right after an outage, and only changes are passed on") {
  for (const bool speaks_5 : {true, false}) {
    SiteRig site;
    site.rig.broker.options.speaks_v5 = speaks_5;
    for (const char* topic : {"site/to/changed", "site/to/cleared", "site/to/same"})
      site.rig.broker.publish(retained_letter(topic, "old"));
    site.start();
    const Puppet& device = site.device("d0", "to/#");
    site.outage(1min);
    // The broker queues none of these.
    site.rig.broker.publish(retained_letter("site/to/changed", "new", QoS::at_most_once));
    site.rig.broker.publish(retained_letter("site/to/cleared", "", QoS::at_most_once));
    site.rig.wait(3min);
    CHECK(site.retained() == "to/changed=new to/same=old");
    CHECK(device.payloads() == "old old old new ");
  }
}

TEST_CASE("a value that the broker has queued does not undo a later one at QoS 0") {
  for (const Duration downtime : {0s, 10s}) {
    SiteRig site;
    site.rig.broker.options.handover = 50ms;
    site.start();
    if (downtime > 0s) site.outage(downtime);
    for (const char* topic : {"site/to/changed", "site/to/cleared"})
      site.rig.broker.publish(retained_letter(topic, "old"));
    site.rig.broker.publish(retained_letter("site/to/changed", "new", QoS::at_most_once));
    site.rig.broker.publish(retained_letter("site/to/cleared", "", QoS::at_most_once));
    site.rig.wait(3min);
    CHECK(site.retained() == "to/changed=new");
  }
}

TEST_CASE("a value stays when the broker replays nothing for a wildcard") {
  SiteRig site;
  site.rig.broker.options.replays_for_wildcards = false;
  site.start();
  for (int number = 10; number < 50; ++number)
    site.rig.broker.publish(retained_letter("site/to/" + std::to_string(number), "v"));
  site.rig.wait(1s);
  site.outage(10s);
  site.rig.broker.publish(retained_letter("site/to/10", "", QoS::at_most_once));
  site.rig.wait(3min);
  CHECK(site.rig.machine.gateway().status().state_values == 39);
  CHECK(site.rig.machine.gateway().devices_named("site").at(0).subscriptions.size() == 2);
}

TEST_CASE("a replay does not undo what was retained here during the outage") {
  SiteRig site;
  for (const char* topic : {"site/both/cleared", "site/both/here", "site/both/there"})
    site.rig.broker.publish(retained_letter(topic, "old"));
  site.start();
  site.outage(1min);
  Puppet& device = site.device("d0");
  site.publish(device, retained_letter("both/here", "new"));
  site.publish(device, retained_letter("both/cleared", ""));
  site.rig.broker.publish(retained_letter("site/both/there", "new", QoS::at_most_once));
  const Puppet& watcher =
      site.device("watcher", "both/#", {.retain_handling = codec::RetainHandling::do_not_send});
  site.rig.wait(3min);
  CHECK(site.retained() == "both/here=new both/there=new");
  CHECK(site.rig.broker.retained("site/both/here") == "new");
  CHECK(watcher.payloads() == "new");
}

TEST_CASE("a value that waited at the broker does not undo a later one from here") {
  SiteRig site;
  site.rig.broker.options = {.make = BrokerOptions::Make::mosquitto, .window = 1, .receive_maximum = 1};
  site.rig.uplink.delay = 100ms;
  site.start();
  Puppet& device = site.device("d0");
  for (int count = 0; count < 20; ++count) site.rig.broker.publish({"site/to/news", "ahead"});
  site.rig.broker.publish(retained_letter("site/both/mode", "old"));
  site.rig.wait(500ms);
  site.publish(device, retained_letter("both/mode", "new"));
  site.rig.wait(2min);
  CHECK(site.rig.broker.retained("site/both/mode") == "new");
  CHECK(site.retained() == "both/mode=new");
}

TEST_CASE("nor does one from a 3.1.1 broker that comes while the site's own is in the spool") {
  SiteRig site;
  site.rig.broker.options.speaks_v5 = false;
  site.rig.uplink = {.delay = 20ms, .bytes_per_second = 32'000};
  set_policy(site.rig.machine.settings, R"({"rules": [{"topics": ["both/#"], "kind": "state"}]})");
  site.start();
  Puppet& device = site.device("d0");
  for (int count = 0; count < 40; ++count) site.publish(device, {"from/photo", std::string(5000, 'x')});
  site.publish(device, retained_letter("both/mode", "ours"));
  site.rig.wait(100ms);
  site.rig.broker.publish(retained_letter("site/both/mode", "theirs"));
  site.rig.wait(2min);
  CHECK(site.rig.broker.retained("site/both/mode") == "ours");
  CHECK(site.retained() == "both/mode=ours");
}

TEST_CASE("the gateway's own login comes back after a refusal, a takeover and a lost session") {
  SiteRig site;
  site.rig.upstream().login = {.client_id = "site", .user_name = "user", .password = "secret"};
  site.start();
  const Puppet& device = site.device("d0", "to/#");
  SUBCASE("refusal") {
    site.rig.broker.passwords["user"] = "other";
    site.outage(1s);
    site.rig.wait(10min);
    CHECK(site.rig.logins.size() < 30);
    site.rig.broker.passwords["user"] = "secret";
  }
  SUBCASE("takeover") {
    site.rig.greet(site.rig.open(true), {.id = "site"}, true);
  }
  SUBCASE("lost session") {
    site.rig.broker.go_down(5s, false);
  }
  site.rig.wait(2min);
  site.rig.broker.publish({"site/to/d0/cmd", "open"});
  site.rig.wait(0ms);
  CHECK(device.payloads() == "open");
}

TEST_CASE("a broker that has lost the session gets the site's retained values again, each once") {
  for (const QoS qos : {QoS::at_most_once, QoS::at_least_once}) {
    SiteRig site;
    site.start();
    Puppet& device = site.device("d0");
    for (int number = 0; number < 100; ++number)
      site.publish(device, retained_letter("from/" + std::to_string(number), "old", qos));
    for (const char* topic : {"both/x", "private"}) site.publish(device, retained_letter(topic, "old"));
    site.rig.wait(5s);
    site.rig.received.clear();
    site.outage(5s);
    site.rig.wait(1min);
    CHECK(site.rig.received.empty());
    site.rig.broker.go_down(5s, false);
    site.rig.wait(1s);
    site.publish(device, retained_letter("from/0", "new", qos));
    site.rig.wait(20s);
    CHECK(site.rig.received.size() == 100);
    CHECK(site.rig.broker.retained("site/from/0") == "new");
    CHECK(site.rig.broker.retained("site/from/99") == "old");
  }
}

TEST_CASE("both ends are told whether the uplink is connected") {
  SiteRig site;
  site.rig.upstream().login = {.client_id = "site", .state_topic = "site/from/up", .local_state_topic = "up"};
  site.start();
  Puppet& device = site.device("d0", "up");
  site.publish(device, retained_letter("from/up", "forged"));
  CHECK(site.rig.broker.retained("site/from/up") == "1");
  site.outage(10s);
  CHECK(device.payloads() == "1 0");
  site.rig.wait(1min);
  CHECK(device.payloads() == "1 0 1");
  CHECK(site.rig.broker.retained("site/from/up") == "1");
  SUBCASE("stop") {
    site.rig.machine.stop([] {});
  }
  SUBCASE("crash") {
    site.rig.machine.crash(true);
  }
  site.rig.wait(10s);
  CHECK(site.rig.broker.retained("site/from/up") == "0");
}

TEST_CASE("a silent device does not use up the broker's window") {
  SiteRig site;
  site.rig.broker.options.window = 1;
  site.start();
  site.device("deaf", "to/deaf/#").acknowledges = false;
  const Puppet& pump = site.device("pump", "to/pump/#");
  for (int count = 0; count < 50; ++count) site.rig.broker.publish({"site/to/deaf/x", "x"});
  site.rig.broker.publish({"site/to/pump/cmd", "start"});
  site.rig.wait(400ms);
  CHECK(pump.payloads() == "start");
}

TEST_CASE("a spool that is full of telemetry has room for notices, and then still for commands") {
  SiteRig site(R"("notify": {"topic": "from/notice"})");
  site.rig.machine.settings.limits.queue_messages = 100;
  site.start();
  site.outage(60s);
  Puppet& device = site.device("d0");
  for (int count = 0; count < 100; ++count) site.publish(device, {"from/tele", "reading"});
  site.rig.wait(1s);
  CHECK(site.rig.stored() == 90);
  for (int count = 0; count < 20; ++count) site.publish(device, {"to/nobody/cmd", std::to_string(count)});
  site.rig.wait(1s);
  CHECK(site.rig.stored() == 95);
  site.publish(device, {"from/d0/cmd", "alarm"});
  site.rig.wait(1s);
  CHECK(site.rig.stored() == 96);
}

TEST_CASE("a full spool takes a will from every device, however one flaps, and then still commands") {
  SiteRig site;
  site.rig.machine.settings.limits.queue_messages = 20;
  site.start();
  site.outage(5s);
  Puppet& sensor = site.device("sensor");
  for (int count = 0; count < 20; ++count) site.publish(sensor, {"from/tele", "reading"});
  for (int count = 0; count < 30; ++count)
    site.rig.connect({.id = "flaps", .has_will = true}).socket->close();
  for (int count = 0; count < 30; ++count)
    site.rig.connect({.id = std::to_string(count), .has_will = true}).socket->close();
  site.rig.wait(1s);
  site.publish(sensor, {"from/sensor/cmd", "alarm"});
  site.rig.wait(100ms);
  CHECK(site.rig.stored() == 18 + 31 + 1);
  site.rig.wait(1min);
  for (int count = 0; count < 30; ++count)
    CHECK(site.rig.broker.retained("site/from/" + std::to_string(count) + "/status") == "offline");
}

TEST_CASE("the reply of a 3.1.1 device does not wait behind a backlog of telemetry") {
  SiteRig site(R"("reply": {"topics": ["from/+/result"]})");
  site.start();
  site.outage(10s);
  Puppet& pump = site.rig.join({.version = Version::v3_1_1});
  for (int count = 0; count < 600; ++count) site.publish(pump, {"from/tele", std::string(200, 'x')});
  site.rig.uplink.delay = 200ms;
  site.rig.wait_until([&] { return !site.rig.received.empty(); }, 10ms);
  site.publish(site.device("controller"), {"to/d0/cmd", "start"});
  site.publish(pump, {"from/d0/result", "started"});
  site.rig.wait(2min);
  CHECK(std::ranges::find(site.rig.received, "started", &Letter::payload) - site.rig.received.begin() < 100);
  CHECK(site.rig.received.size() == 601);
}

TEST_CASE("a command from the broker that nobody is subscribed to is recorded, and its sender is told") {
  SiteRig site(R"("notify": {"topic": "from/notice"})");
  site.start();
  site.rig.broker.publish({"site/to/nobody/cmd", "unheard"});
  site.rig.wait(1s);
  CHECK(site.rig.drops() == "not_queued");
  CHECK(topics_received(site.rig) == "site/from/notice");
}

TEST_CASE("commands and notices do not wait behind a backlog of telemetry") {
  SiteRig site(R"("notify": {"topic": "from/notice"})");
  site.start();
  site.outage(10s);
  Puppet& device = site.device("d0");
  for (int count = 0; count < 600; ++count) site.publish(device, {"from/tele", std::string(200, 'x')});
  site.rig.uplink.delay = 200ms;
  site.rig.wait_until([&] { return !site.rig.received.empty(); }, 10ms);
  site.publish(device, {"from/d0/cmd", "alarm"});
  site.publish(device, {"to/nobody/cmd", "unheard"});
  site.rig.wait(2min);
  const auto place =
      std::ranges::find(site.rig.received, "alarm", &Letter::payload) - site.rig.received.begin();
  CHECK(place < 100);
  CHECK(std::ranges::find(site.rig.received, "site/from/notice", &Letter::topic) - site.rig.received.begin() <
        100);
  CHECK(site.rig.received.size() == 602);
}

TEST_CASE("a Response Topic gets the name under which its answer crosses back") {
  SiteRig site(R"("notify": {"response_topics": ["to/#"]})");
  site.start();
  Puppet& device = site.device("d0", "to/#");
  const auto request = [&](Socket& sender, std::string_view topic, std::string_view response_topic) {
    std::string properties, bytes;
    codec::PropertyWriter(properties).add(codec::PropertyId::response_topic, response_topic);
    codec::encode(codec::Publish{topic, "x", codec::Properties(properties)}, Version::v5, bytes);
    sender.send(bytes);
    site.rig.wait(1s);
  };
  for (const char* name : {"site/from/answer", "site/to/never", "from/local"})
    request(*site.rig.broker.socket_of("site"), "site/to/d0/ask", name);
  CHECK(std::exchange(site.rig.response_topics, {}) == "from/answer site/to/never from/local");
  for (const char* name : {"to/answer", "from/never"}) request(*device.socket, "from/ask", name);
  CHECK(site.rig.response_topics == "site/to/answer from/never");

  // The notice of a command that could not leave stays here.
  site.outage(1min);
  request(*device.socket, "from/d0/cmd", "to/answer");
  site.rig.wait(20s);
  CHECK(device.letters.back().topic == "to/answer");
}

TEST_CASE("two values that cross on the wire end as one, also over MQTT 3.1.1") {
  SiteRig site;
  site.rig.broker.options.speaks_v5 = false;
  site.rig.uplink.delay = 100ms;
  set_policy(site.rig.machine.settings, R"({"rules": [{"topics": ["both/#"], "kind": "state"}]})");
  site.start();
  Puppet& device = site.device("d0");
  site.rig.broker.publish(retained_letter("site/both/mode", "theirs"));
  site.rig.wait(50ms);
  site.publish(device, retained_letter("both/mode", "ours"));
  site.rig.wait(5min);
  CHECK(site.retained() == "both/mode=" + site.rig.broker.retained("site/both/mode"));
}

}  // namespace
}  // namespace freshgate::sim
