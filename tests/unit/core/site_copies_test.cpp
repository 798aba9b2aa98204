// A site's copies of one message, when some receivers have no room for theirs.
#include <doctest/doctest.h>

#include "tests/unit/core/site_rig.hpp"

namespace freshgate::sim {
namespace {

// The next copy for "full" must wait for a commit, which finds the oldest message in its queue.
void fill_a_queue(SiteRig& site) {
  site.rig.machine.settings.limits.queue_messages = 4;  // one is kept for commands
  site.rig.machine.settings.limits.drop_oldest = true;
  Puppet& full = site.device("full", "to/full/#");
  site.rig.leave(full);
  Puppet& filler = site.device("filler");
  for (int count = 0; count < 3; ++count) REQUIRE(site.publish(filler, {"to/full/filler", "old"}));
  site.rig.wait(2s);
}

void slow_the_disk(SiteRig& site) {
  site.rig.machine.options.fastest_commit = site.rig.machine.options.slowest_commit = 100ms;
}

void fill_the_disk(SiteRig& site) {
  site.rig.machine.fill_disk(1h);
  site.device("another");  // its commit shows that the disk is full
  REQUIRE(site.rig.machine.gateway().status().disk_full);
}

TEST_CASE("QoS 2 reaches every receiver once, also if its copies take several commits") {
  for (Duration crash_after = 50ms; crash_after < 400ms; crash_after += 100ms) {
    for (const bool sender_leaves : {false, true}) {
      CAPTURE(crash_after.count());
      CAPTURE(sender_leaves);
      SiteRig site;
      fill_a_queue(site);
      site.rig.leave(site.device("roomy", "to/full/x"));
      Puppet& sender = site.device("sender");
      sender.acknowledges = false;
      slow_the_disk(site);
      const Letter letter{"to/full/x", "once", QoS::exactly_once};
      sender.send(letter, 7);
      if (sender_leaves) sender.socket->close();
      site.rig.wait(crash_after);
      site.rig.machine.crash(false);
      site.device("sender").send(letter, 7, true);
      site.rig.wait(2s);
      const Puppet& roomy = site.device("roomy");
      const Puppet& full = site.device("full");
      site.rig.wait(2s);
      CHECK(roomy.payloads() == "once");
      CHECK(full.payloads() == "old old once");
    }
  }
}

TEST_CASE("a copy under queue: none does not wait for its device behind one that waits for room") {
  SiteRig site(R"("queue": "none")");
  fill_a_queue(site);
  Puppet& sender = site.device("sender");
  slow_the_disk(site);
  sender.send({"to/full/x", "event"}, 1);
  sender.send({"to/full/cmd", "now"}, 2);
  site.rig.wait(1ms);
  const Puppet& full = site.device("full");
  site.rig.wait(2s);
  CHECK(full.payloads().ends_with("event"));
  CHECK(site.rig.drops().starts_with("not_queued"));
}

TEST_CASE("a copy that went on from memory is stored once the disk has room") {
  SiteRig site;
  site.device("pump", "x").acknowledges = false;
  Puppet& sender = site.device("sender");
  site.rig.machine.disk_stuck_until = site.rig.engine.now() + 5s;
  site.device("another");  // its record is the write that fails
  site.publish(sender, {"x", "kept"});
  site.rig.wait(1s);
  REQUIRE(SiteRig::acks(sender) == 1);
  site.rig.wait(5s);
  site.rig.machine.crash(false);
  const Puppet& pump = site.device("pump");
  site.rig.wait(1s);
  CHECK(pump.payloads() == "kept");
}

TEST_CASE("what a slow receiver has no quota for survives a crash, in its order") {
  SiteRig site;
  SUBCASE("its own quota") {
    site.rig.machine.settings.limits.queue_size = 1000;
  }
  SUBCASE("that of all devices") {
    site.rig.machine.settings.limits.store_size = 1000;
  }
  site.device("pump", "x").acknowledges = false;
  Puppet& sender = site.device("sender");
  const std::string large(600, 'l');
  PacketId id = 0;
  for (const std::string& payload : {large, large, std::string("small")}) sender.send({"x", payload}, ++id);
  site.rig.wait(1s);
  REQUIRE(SiteRig::acks(sender) == 3);
  site.rig.machine.crash(false);
  const Puppet& pump = site.device("pump");
  site.rig.wait(1s);
  CHECK(pump.payloads() == large + " " + large + " small");
}

TEST_CASE("what a slow receiver has no quota for survives a clean stop too") {
  SiteRig site;
  site.rig.machine.settings.limits.queue_messages = 10;
  site.device("pump", "x").acknowledges = false;
  Puppet& sender = site.device("sender");
  for (PacketId id = 1; id <= 30; ++id) sender.send({"x", "value"}, id);
  site.rig.wait(1s);
  REQUIRE(SiteRig::acks(sender) == 30);
  site.rig.machine.stop([] {});
  site.rig.wait(10s);
  site.rig.machine.start();
  CHECK(site.rig.drops() == "");
  CHECK(site.rig.stored() == 30);
}

TEST_CASE("an overdraft is bounded, leaves commands their room, and ends when its receiver leaves") {
  SiteRig site;
  site.rig.machine.settings.limits.store_size = 100'000;
  site.rig.leave(site.device("gate", "to/gate/#"));
  Puppet& deaf = site.device("pump", "x");
  deaf.acknowledges = false;
  Puppet& sender = site.device("sender");
  const auto stored_bytes = [&] { return site.rig.machine.gateway().status().stored[0].bytes; };
  constexpr std::size_t count = 200;
  for (std::size_t sent = 0; sent < count; ++sent) {
    site.publish(sender, {"x", std::string(10'000, 'x')});
    site.rig.wait(300ms);
  }
  REQUIRE(SiteRig::acks(sender) == count);
  CHECK(stored_bytes() > 900'000);
  CHECK(stored_bytes() < 1'200'000);
  CHECK(site.rig.stored() + site.rig.machine.database.all_drops().size() == count);

  site.publish(sender, {"to/gate/cmd", "open"});
  site.rig.leave(deaf);
  CHECK(stored_bytes() <= 100'000);
  CHECK(site.rig.stored() + site.rig.machine.database.all_drops().size() == count + 1);
  const Puppet& gate = site.device("gate");
  site.rig.wait(1s);
  CHECK(gate.payloads() == "open");
}

TEST_CASE("many slow receivers overdraw only so much together, and each still gets its copies") {
  std::string keys;
  SUBCASE("a command that may stay in memory") {}
  SUBCASE("one that must be stored") {
    keys = R"("resend": false)";
  }
  SiteRig site(keys);
  site.rig.machine.settings.limits.store_size = 2'000'000;
  std::vector<Puppet*> slow;
  for (int number = 0; number < 20; ++number) {
    slow.push_back(&site.device("slow" + std::to_string(number), "to/all/#"));
    slow.back()->acknowledges = false;
  }
  Puppet& sender = site.device("sender");
  site.publish(sender, {"to/all/firmware", std::string(450'000, 'x')});
  site.rig.wait(5s);
  CHECK(SiteRig::acks(sender) == 1);
  CHECK(site.rig.stored() == 8);  // four within store_size, and four within 2 MiB

  site.publish(sender, {"to/all/plain", "small"});
  site.publish(sender, {"to/all/cmd", "open"});
  site.rig.wait(1s);
  CHECK(site.rig.drops() == "");
  for (const Puppet* receiver : slow) CHECK(receiver->payloads().ends_with("x small open"));
}

TEST_CASE("a receiver that answers promptly, but falls behind, cannot overdraw without end") {
  SiteRig site;
  site.rig.machine.settings.limits.queue_size = 100'000;
  site.rig.broker.options.receive_maximum = 20;
  site.rig.uplink.delay = 50ms;
  site.start();
  Puppet& sender = site.device("sender");
  std::uint64_t most = 0;
  for (int sent = 0; sent < 6000; ++sent) {
    site.publish(sender, {"from/a/plain", std::string(2000, 'x')});
    site.rig.wait(3ms);
    most = std::max(most, site.rig.machine.gateway().status().stored[1].bytes);
  }
  CHECK(most > 500'000);
  CHECK(most < 1'500'000);
}

TEST_CASE("a value that overdraws gets the room of the one that it replaces when its receiver leaves") {
  SiteRig site;
  site.rig.machine.settings.limits.store_size = 10'000;
  Puppet& deaf = site.rig.connect({.receive_maximum = 1});
  deaf.acknowledges = false;
  site.rig.subscribe(deaf, "to/d0/#");
  Puppet& sender = site.device("sender");
  for (int count = 0; count < 16; ++count) site.publish(sender, {"to/d0/plain", std::string(450, 'x')});
  site.publish(sender, {"to/d0/state", "old"});
  site.rig.wait(1s);
  site.publish(sender, {"to/d0/cmd", std::string(600, 'x')});
  site.publish(sender, {"to/d0/state", "new"});
  site.rig.wait(1s);
  site.rig.leave(deaf);
  CHECK(site.rig.drops() == "superseded");
  const Puppet& back = site.device("d0");
  site.rig.wait(1s);
  CHECK(back.payloads().ends_with("new"));
}

TEST_CASE("a retained value that is cleared or replaced on a full disk does not come back after a crash") {
  for (const std::string& payload : {std::string(), std::string("new"), std::string(300'000, 'x')}) {
    SiteRig site;
    Puppet& sender = site.device("sender");
    site.publish(sender, {.topic = "x", .payload = "old", .retain = true});
    fill_the_disk(site);
    slow_the_disk(site);
    site.publish(sender, {.topic = "x", .payload = payload, .retain = true});
    site.rig.wait_until([&] { return SiteRig::acks(sender) == 2; }, 1ms);
    site.rig.machine.crash(false);
    site.rig.machine.start();
    CHECK(site.retained() == (payload == "new" ? "x=new" : ""));
  }
}

TEST_CASE("on a full disk no message is acknowledged before an earlier one on its topic") {
  SiteRig site;
  Puppet& slow = site.device("pump", "x");
  slow.acknowledges = false;
  Puppet& sender = site.device("sender");
  fill_the_disk(site);
  sender.send({.topic = "x", .payload = "old", .retain = true}, 1);
  site.rig.wait(10ms);
  slow.send(codec::Unsubscribe{2, {"x"}, {}});
  site.rig.wait(10ms);
  sender.send({.topic = "x", .payload = "new", .retain = true}, 2);
  sender.send({.topic = "y", .payload = "other"}, 3);
  site.rig.wait(10ms);
  CHECK(sender.has_heard("PUBACK #3"));
  CHECK_FALSE(sender.has_heard("PUBACK #2"));
  site.rig.wait(1s);
  CHECK(SiteRig::acks(sender) == 3);
}

TEST_CASE("a full disk takes retained values while they do not grow much, and a stop records the rest") {
  SiteRig site;
  Puppet& sender = site.device("sender");
  site.publish(sender, {.topic = "x", .payload = "old", .retain = true});
  fill_the_disk(site);
  site.publish(sender, {.topic = "y", .payload = std::string(300'000, 'y'), .retain = true});
  site.publish(sender, {.topic = "x", .payload = "newer", .retain = true});
  site.rig.wait(10s);
  CHECK(SiteRig::acks(sender) == 3);
  CHECK(site.rig.drops() == "");

  site.rig.machine.stop([] {});
  site.rig.wait(10s);
  site.rig.machine.start();
  CHECK(site.retained() == "x=newer");
  CHECK(site.rig.drops() == "queue_full");
}

TEST_CASE(
    "a subscription that a site grants on a stuck disk is not lost unnoticed, even as the disk recovers") {
  SiteRig site;
  Puppet& device = site.device("pump", "old");
  slow_the_disk(site);
  site.rig.machine.disk_stuck_until = site.rig.engine.now() + 5s;
  site.device("another");
  site.rig.wait(1s);
  device.heard.clear();
  site.rig.subscribe(device, "new");
  REQUIRE(device.has_heard("SUBACK"));
  site.rig.wait_until([&] { return !site.rig.machine.gateway().status().disk_full; }, 1ms);
  site.rig.machine.crash(false);
  CHECK_FALSE(site.device("pump").session_present);
}

TEST_CASE("after a crash, a resend passes no QoS 0 message that was spooled before it") {
  SiteRig site;
  site.start();
  site.outage(3s);
  Puppet& sender = site.device("sender");
  site.publish(sender, {"from/a/plain", "first", QoS::at_most_once});
  site.publish(sender, {"from/a/plain", "second", QoS::at_least_once});
  site.publish(sender, {"from/a/cmd", "ahead", QoS::at_least_once});
  slow_the_disk(site);
  const auto is_marked = [](const core::Message& message) {
    return message.payload == "second" && message.progress.stage == core::Stage::sent;
  };
  site.rig.wait_until([&] { return site.rig.is_linked("site"); }, 1ms);
  site.rig.uplink.down_until = site.rig.engine.now() + 1s;
  site.rig.wait_until(
      [&] { return std::ranges::any_of(site.rig.machine.database.all_messages(), is_marked); }, 1ms);
  site.rig.machine.cut_power(false);
  site.rig.wait(2s);
  site.rig.machine.start();
  site.rig.wait(10s);
  std::string order;
  for (const Letter& letter : site.rig.received)
    order += letter.topic.ends_with("plain") ? letter.payload + " " : "";
  CHECK(order.ends_with("first second "));
}

TEST_CASE("a value that the broker passed over does not come back after a crash") {
  SiteRig site;
  site.rig.broker.options.speaks_v5 = false;
  site.start();
  Puppet& sender = site.device("s");
  site.rig.broker.options.publishes_per_second = 1;
  site.publish(sender, {"from/other", "first"});
  site.publish(sender, {.topic = "from/value", .payload = "old", .retain = true});
  site.rig.wait(1500ms);
  site.publish(sender, {.topic = "from/value", .payload = "new", .retain = true});
  site.rig.wait(500ms);
  site.rig.machine.crash(false);
  site.rig.broker.options.publishes_per_second = 0;
  site.start();
  CHECK(site.rig.broker.retained("site/from/value") == "new");
  CHECK(site.rig.drops() == "unconfirmed");
}

TEST_CASE("a QoS 2 command that the broker passes on only after a restart is known as an echo") {
  SiteRig site;
  site.rig.broker.options.speaks_v5 = false;
  site.rig.broker.options.routes_on_pubrel = true;
  site.rig.upstream().bridge->back().qos = QoS::exactly_once;
  site.rig.uplink.delay = 50ms;
  site.start();
  const Puppet& before = site.device("d0", "both/#");
  site.publish(site.device("s"), {"both/gate/cmd", "open", QoS::exactly_once});
  site.rig.wait(120ms);
  site.rig.uplink.down_until = site.rig.engine.now() + 1s;
  site.rig.machine.cut_power(true);
  site.rig.wait(2s);
  site.rig.machine.start();
  const Puppet& after = site.device("d0");
  site.rig.wait(30s);
  CHECK(before.payloads() == "open");
  CHECK(after.payloads().empty());
}

TEST_CASE("values for a full queue cost their sender a few commits, not one each") {
  SiteRig site;
  site.rig.machine.settings.limits.queue_messages = 20;
  site.start();
  site.rig.leave(site.device("d0", "to/#"));
  Puppet& sender = site.device("s");
  const auto send_values = [&](const std::string& payload) {
    for (int topic = 0; topic < 18; ++topic)
      sender.send({"to/" + std::to_string(topic) + "/state", payload}, ++site.last_id);
  };
  send_values("old");
  site.rig.wait(1s);
  site.rig.machine.options.fastest_commit = site.rig.machine.options.slowest_commit = 50ms;
  send_values("middle");
  send_values("new");
  site.rig.wait(250ms);
  CHECK(SiteRig::acks(sender) == 54);
  site.rig.wait(1s);
  const Puppet& back = site.device("d0");
  site.rig.wait(1s);
  CHECK(back.letters.size() == 18);
  CHECK(std::ranges::count(back.letters, "new", &Letter::payload) == 18);
}

TEST_CASE("a value that is relayed while it asks for room does not stop its queue") {
  SiteRig site;
  site.rig.machine.settings.limits.queue_messages = 4;  // one is kept for commands
  site.start();
  Puppet& first = site.device("d0", "to/#");
  first.acknowledges = false;
  Puppet& sender = site.device("sender");
  for (int count = 0; count < 3; ++count) site.publish(sender, {"to/d0/plain", "fills"});
  site.rig.wait(2s);
  slow_the_disk(site);
  site.publish(site.device("other"), {"from/x", "its commit keeps the queue in memory", QoS::exactly_once});
  first.socket->reset();
  site.rig.wait(1ms);
  site.publish(sender, {"to/d0/state", "value"});
  Puppet& second = site.rig.open();
  second.acknowledges = false;
  site.rig.greet(second);
  site.rig.wait(2s);
  REQUIRE(second.payloads().ends_with("value"));
  CHECK(SiteRig::acks(sender) == 4);
  site.rig.leave(second);
  site.publish(sender, {"to/d0/cmd", "open"});
  site.rig.wait(2s);
  CHECK(SiteRig::acks(sender) == 5);
}

}  // namespace
}  // namespace freshgate::sim
