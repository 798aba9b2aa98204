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
  site.rig.machine.disk_full_until = site.rig.engine.now() + 5s;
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

TEST_CASE("a small copy is not stored ahead of a large one that has no room") {
  SiteRig site;
  site.rig.machine.settings.limits.queue_size = 1000;
  Puppet& deaf = site.device("pump", "x");
  deaf.acknowledges = false;
  Puppet& sender = site.device("sender");
  const std::string large(600, 'l');
  PacketId id = 0;
  for (const std::string& payload : {large, large, std::string("small")}) sender.send({"x", payload}, ++id);
  site.rig.wait(1s);
  REQUIRE(SiteRig::acks(sender) == 3);
  CHECK(site.rig.stored() == 1);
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
