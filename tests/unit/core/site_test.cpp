// Devices that are served here: routing, acknowledgements, retained messages and access.
#include "core/routing/topic_tree.hpp"
#include "tests/sim/rules.hpp"
#include "tests/unit/core/site_rig.hpp"

namespace freshgate::sim {
namespace {

policy::Access with_users(std::initializer_list<const char*> users) {
  policy::Access access{.passwords = policy::PasswordHashes{}};
  for (const char* user : users) access.passwords->emplace(user, "hash of terces");
  return access;
}

TEST_CASE("a tree of topics or of filters finds what topic_matches finds") {
  const std::vector<std::string> topics{"a",    "a/",  "/",  "/a",   "a/b", "a/b/c",
                                        "a//c", "b/b", "$s", "$s/b", "a/$s"};
  std::vector<std::string> filters{"#",     "+",  "+/+",   "+/#",  "a/#", "a/+",
                                   "a/+/c", "/#", "+/b/#", "$s/#", "$s/+"};
  filters.insert(filters.end(), topics.begin(), topics.end());
  core::TopicTree<std::string> by_topic, by_filter;
  for (const std::string& topic : topics) by_topic[topic] = topic;
  for (const std::string& filter : filters) by_filter[filter] = filter;
  for (const std::string& topic : topics) {
    for (const std::string& filter : filters) {
      int as_topic = 0, as_filter = 0;
      by_topic.visit_topics(filter, [&](const std::string& found) { as_topic += found == topic ? 1 : 0; });
      by_filter.visit_filters(topic, [&](const std::string& found) { as_filter += found == filter ? 1 : 0; });
      INFO(filter, " and ", topic);
      CHECK(as_topic == (codec::topic_matches(filter, topic) ? 1 : 0));
      CHECK(as_filter == as_topic);
    }
  }
  for (const std::string& filter : filters) by_filter.erase(filter);
  CHECK(by_filter.empty());
}

TEST_CASE("new devices reach each other while the uplink is down, and QoS 0 and 1 stay off the disk") {
  SiteRig site;
  site.outage(1h);
  const Puppet& pump = site.device("pump", "to/pump/#");
  Puppet& controller = site.device("controller");
  site.publish(controller, {"to/pump/cmd", "zero", QoS::at_most_once});
  CHECK(site.publish(controller, {"to/pump/cmd", "one"}));
  CHECK(site.rig.machine.gateway().status().counters.stored == std::array<std::uint64_t, 2>{});
  CHECK(site.publish(controller, {"to/pump/cmd", "two", QoS::exactly_once}));
  CHECK(pump.payloads() == "zero one two");
  CHECK(site.rig.stored() == 0);
}

TEST_CASE("a local command waits for an absent device until its deadline, also through a power cut") {
  SiteRig site;
  site.rig.leave(site.device("pump", "to/pump/#"));
  Puppet& controller = site.device("controller");
  CHECK(site.publish(controller, {"to/pump/cmd", "stale"}));
  site.rig.wait(6s);
  CHECK(site.publish(controller, {"to/pump/cmd", "fresh"}));
  site.rig.machine.cut_power(false);
  site.rig.wait(5s);
  CHECK(site.device("pump").payloads() == "fresh");
  CHECK(site.rig.drops() == "ttl_exceeded");
}

TEST_CASE("a local command that nobody is subscribed to is recorded, and its sender is told") {
  SiteRig site;
  Puppet& controller = site.device("controller");
  site.publish(controller, {"to/pump/cmd", "start"});
  CHECK(controller.has_heard("PUBACK #1 no matching"));
  CHECK(site.rig.drops() == "not_queued");
}

TEST_CASE("a silent receiver delays its senders once, and a full one not at all") {
  SiteRig site;
  site.rig.machine.settings.limits.queue_messages = 5;
  site.device("deaf", "x").acknowledges = false;
  site.rig.leave(site.device("away", "x"));
  const Puppet& pump = site.device("pump", "x");
  Puppet& controller = site.device("controller");
  CHECK_FALSE(site.publish(controller, {"x", "first"}));
  CHECK(pump.payloads() == "first");
  site.rig.wait(250ms);
  CHECK(SiteRig::acks(controller) == 1);
  for (int count = 0; count < 20; ++count) CHECK(site.publish(controller, {"x", "more"}));
  CHECK(pump.letters.size() == 21);
  CHECK(site.rig.drops().starts_with("queue_full"));
}

TEST_CASE("each of many receivers has a message judged by its own rule") {
  SiteRig site;
  set_policy(site.rig.machine.settings, R"({"rules": [
      {"name": "lax", "topics": ["x"], "clients": ["logger-*"], "kind": "event"},
      {"name": "strict", "topics": ["x"], "kind": "command", "timestamp": {"field": "/at"}, "ttl": "9s"}]})");
  std::vector<const Puppet*> receivers;
  for (const char* id : {"logger-1", "logger-2", "pump-1", "pump-2", "logger-3"})
    receivers.push_back(&site.device(id, "x"));
  site.publish(site.device("logger-0"), {"x", "undated"});
  std::string got;
  for (const Puppet* receiver : receivers) got += std::to_string(receiver->letters.size());
  CHECK(got == "11001");
  CHECK(site.rig.drops() == "timestamp_missing timestamp_missing");
}

TEST_CASE("on a full disk, connected devices still reach each other") {
  SiteRig site;
  const Puppet& pump = site.device("pump", "to/pump/#");
  site.rig.leave(site.device("away", "to/pump/#"));
  Puppet& controller = site.device("controller");
  site.rig.machine.disk_stuck_until = far_future;
  site.device("another");  // its record is the write that fails
  site.rig.wait(1s);
  REQUIRE(site.rig.machine.gateway().status().disk_full);
  CHECK(site.publish(controller, {"to/pump/cmd", "start"}));
  CHECK(site.publish(controller, {"to/pump/state", "on", QoS::at_least_once, {}, true}));
  CHECK(pump.payloads() == "start on");
}

TEST_CASE("after a crash on a full disk, a device is told once to subscribe again, and keeps its queue") {
  SiteRig site;
  site.start();
  Puppet& device = site.device("d0", "to/old");
  device.acknowledges = false;
  site.publish(site.device("sender"), {"to/old", "queued"});
  site.rig.wait(2s);
  site.rig.machine.disk_stuck_until = site.rig.engine.now() + 10s;
  site.rig.subscribe(device, "to/new");
  site.rig.wait(5s);
  REQUIRE(std::ranges::count_if(device.heard, [](const auto& line) { return line.starts_with("SUBACK"); }) ==
          2);
  site.rig.machine.crash(false);
  site.rig.wait(10s);
  Puppet& back = site.device("d0");
  site.rig.wait(1s);
  CHECK_FALSE(back.session_present);
  CHECK(back.payloads() == "queued");
  site.publish(site.device("sender"), {"to/old", "meanwhile"});
  CHECK(back.payloads() == "queued meanwhile");
  site.rig.leave(back);
  CHECK(site.device("d0").session_present);
}

TEST_CASE("QoS 2 reaches every receiver once, wherever a crash falls") {
  for (const bool commit_survives : {false, true}) {
    SiteRig site;
    site.rig.leave(site.device("two", "x"));
    site.device("one", "x", {.qos = QoS::at_least_once}).acknowledges = false;
    Puppet& sender = site.device("sender");
    site.rig.machine.options.fastest_commit = site.rig.machine.options.slowest_commit = 10ms;
    const Letter letter{"x", "once", QoS::exactly_once};
    sender.send(letter, 7);
    site.rig.wait(1ms);
    site.rig.machine.crash(commit_survives);
    site.device("sender").send(letter, 7, true);
    site.rig.wait(1s);
    const Puppet& two = site.device("two");
    const Puppet& one = site.device("one");
    site.rig.wait(1s);
    CHECK(two.payloads() == "once");
    CHECK(one.payloads() == "once");
  }
}

TEST_CASE("a shared subscription deals in turn among those who are connected") {
  SiteRig site;
  Puppet& first = site.device("first", "$share/g/x");
  site.rig.leave(site.device("away", "$share/g/x"));
  Puppet& second = site.device("second", "$share/g/x");
  const Puppet& other = site.device("other", "$share/h/x");
  Puppet& sender = site.device("sender");
  for (const char* payload : {"1", "2", "3", "4"}) site.publish(sender, {"x", payload});
  CHECK(first.payloads() == "1 3");
  CHECK(second.payloads() == "2 4");
  CHECK(other.payloads() == "1 2 3 4");
  site.rig.leave(first);
  site.rig.leave(second);
  site.publish(sender, {"x", "5"});
  CHECK(site.device("first").payloads() == "5");
}

TEST_CASE("a will waits out its delay, unless its device returns") {
  SiteRig site;
  const Puppet& watcher = site.device("watcher", "from/+/status");
  const DeviceOptions options{.has_will = true, .will_delay_s = 5};
  site.rig.connect(options).socket->close();
  site.rig.wait(4s);
  site.rig.connect(options).socket->close();
  site.rig.wait(4999ms);
  CHECK(watcher.payloads() == "");
  site.rig.wait(1ms);
  CHECK(watcher.payloads() == "offline");
  CHECK(site.rig.broker.retained("site/from/d0/status") == "offline");
}

TEST_CASE("a will is published after a takeover, a stop and a power cut") {
  SiteRig site;
  site.start();
  site.rig.connect({.has_will = true});
  SUBCASE("takeover") {
    site.rig.connect();
  }
  SUBCASE("stop") {
    site.rig.machine.stop([] {});
  }
  SUBCASE("power cut") {
    site.rig.machine.cut_power(false);
    site.rig.machine.start();
  }
  site.rig.wait(10s);
  CHECK(site.rig.broker.retained("site/from/d0/status") == "offline");
}

TEST_CASE("retained messages survive a power cut and expire, and commands are not retained") {
  SiteRig site;
  const Puppet& pump = site.device("pump", "to/#", {.qos = QoS::at_least_once, .retain_as_published = true});
  Puppet& sender = site.device("sender");
  CHECK(site.publish(sender, {"a", "lasts", QoS::at_least_once, {}, true}));
  site.publish(sender, {"b", "expires", QoS::at_least_once, 20, true});
  site.publish(sender, {"c", "cleared", QoS::at_least_once, {}, true});
  site.publish(sender, {"c", "", QoS::at_least_once, {}, true});
  site.publish(sender, {"to/pump/cmd", "start", QoS::at_least_once, {}, true});
  CHECK(pump.payloads() == "start");
  site.rig.machine.cut_power(false);
  site.rig.wait(10s);
  const Puppet& reader = site.device("reader", "#");
  REQUIRE(reader.payloads() == "lasts expires");
  CHECK(reader.letters[1].expiry_s == 10U);
  site.rig.wait(20s);
  CHECK(site.retained() == "a=lasts");
  CHECK(site.rig.machine.database.load().state_values.size() == 1);
}

TEST_CASE("thousands of retained messages reach a new subscriber without the disk") {
  SiteRig site;
  Puppet& sender = site.device("sender");
  for (int number = 0; number < 1500; ++number)
    sender.send({"v/" + std::to_string(number), std::string(1000, 'x'), QoS::at_most_once, {}, true}, 0);
  site.rig.wait(1s);
  const Puppet& reader = site.device("reader", "v/+");
  site.rig.wait(1s);
  CHECK(reader.letters.size() == 1500);
  CHECK(site.rig.machine.gateway().status().counters.stored[0] == 0);
}

TEST_CASE("a value that no longer fits takes the old one with it, and no other") {
  SiteRig site;
  site.rig.machine.settings.limits.state_size = 100;
  site.rig.machine.settings.limits.max_state_values = 2;
  Puppet& sender = site.device("sender");
  for (const char* topic : {"a", "b", "c"}) site.publish(sender, {topic, "1", QoS::at_least_once, {}, true});
  site.publish(sender, {"a", std::string(100, 'x'), QoS::at_least_once, {}, true});
  CHECK(site.retained() == "b=1");
  site.rig.wait(1s);
  CHECK(site.rig.drops() == "queue_full queue_full");
}

TEST_CASE("a message that cannot be retained is delivered, recorded before its acknowledgement, and alarms") {
  SiteRig site;
  site.rig.machine.settings.limits.max_state_values = 1;
  site.rig.machine.options.fastest_commit = site.rig.machine.options.slowest_commit = 10ms;
  const Puppet& reader = site.device("reader", "v/+");
  Puppet& sender = site.device("sender");
  site.publish(sender, {"v/a", "1", QoS::at_least_once, {}, true});
  site.rig.wait(1s);
  CHECK_FALSE(site.rig.machine.gateway().status().retained_full);

  CHECK_FALSE(site.publish(sender, {"v/b", "2", QoS::at_least_once, {}, true}));
  site.rig.wait_until([&] { return SiteRig::acks(sender) == 2; }, 1ms);
  const std::vector<core::Drop> drops = site.rig.machine.database.all_drops();
  CHECK(reader.payloads() == "1 2");
  CHECK(site.retained() == "v/a=1");
  REQUIRE(drops.size() == 1);
  CHECK(drops[0].device == "sender");
  CHECK(drops[0].topic == "v/b");
  CHECK(drops[0].detail.find("not retained") != std::string::npos);
  CHECK(site.rig.machine.gateway().status().retained_full);
  SUBCASE("until a value is cleared") {
    site.publish(sender, {"v/a", "", QoS::at_least_once, {}, true});
  }
  SUBCASE("or nothing is refused for an hour") {
    site.rig.wait(61min);
  }
  CHECK_FALSE(site.rig.machine.gateway().status().retained_full);
}

TEST_CASE("time between boots is taken off a value's life once, though its copy is stored again") {
  SiteRig site;
  site.start();  // so that the corrected arrival still lies in this boot
  site.publish(site.device("sender"), {"x", "value", QoS::at_least_once, 100, true});
  site.rig.wait(20s);  // nothing is written, so the next boot does not count it
  site.rig.machine.cut_power(false);
  site.rig.machine.synchronised = false;
  site.rig.machine.start();
  site.rig.machine.synchronised = true;
  Puppet& deaf = site.device("reader");
  deaf.acknowledges = false;
  site.rig.subscribe(deaf, "x");
  site.rig.wait(5s);
  REQUIRE(deaf.letters.size() == 1);
  CHECK(deaf.letters[0].expiry_s == 80);

  site.rig.machine.crash(false);
  const Puppet& reader = site.device("reader");
  site.rig.wait(1s);
  REQUIRE(reader.letters.size() == 1);
  CHECK(reader.letters[0].expiry_s == 75);
}

TEST_CASE("values that are refused at QoS 0 write no more often than those that are kept") {
  SiteRig site;
  site.rig.machine.settings.limits.max_state_values = 1;
  Puppet& sender = site.device("sender");
  site.publish(sender, {"a", "1", QoS::at_least_once, {}, true});
  for (int count = 0; count < 100; ++count) {
    site.publish(sender, {"b", std::to_string(count), QoS::at_most_once, {}, true});
    site.rig.wait(100ms);
  }
  CHECK(site.rig.drops() == "queue_full queue_full");
}

TEST_CASE("one device with a wrong password does not lock out the others of its user") {
  SiteRig site;
  site.set_access(with_users({"fleet"}));
  site.rig.machine.settings.limits.login_failures_per_minute = 1;
  site.rig.machine.address_of_all = "one host";
  site.rig.leave(site.rig.join({.id = "known", .user_name = "fleet"}));
  const auto try_often = [&](const auto& password) {
    for (int count = 0; count < 15; ++count) {
      const DeviceOptions device{.id = "odd" + std::to_string(count), .user_name = "fleet"};
      CHECK_FALSE(site.rig.connect(device, false, password(count)).is_accepted());
    }
  };
  SUBCASE("one that is out of date") {
    try_often([](int) { return std::string("old"); });
    CHECK(site.rig.connect({.id = "new", .user_name = "fleet"}).is_accepted());
  }
  SUBCASE("guesses under a known id count against that id alone") {
    for (int count = 0; count < 15; ++count) {
      const DeviceOptions device{.id = "known" + std::to_string(count), .user_name = "fleet"};
      site.rig.leave(site.rig.connect(device));
      CHECK_FALSE(site.rig.connect(device, false, std::to_string(count)).is_accepted());
    }
    CHECK(site.rig.connect({.id = "new", .user_name = "fleet"}).is_accepted());
  }
  SUBCASE("guesses hold up only ids that have never logged in") {
    try_often([](int count) { return std::to_string(count); });
    CHECK(site.rig.connect({.id = "new", .user_name = "fleet"}).answer ==
          ReasonCode::connection_rate_exceeded);
    CHECK(site.rig.connect({.id = "known", .user_name = "fleet"}).is_accepted());
  }
}

TEST_CASE("nobody takes over another user's session, unless that user is gone") {
  SiteRig site;
  site.set_access(with_users({"pump", "intruder"}));
  CHECK_FALSE(site.rig.connect().is_accepted());
  CHECK_FALSE(site.rig.connect({.user_name = "pump"}, false, "wrong").is_accepted());
  CHECK_FALSE(site.rig.connect({.id = "site", .user_name = "pump"}).is_accepted());
  Puppet& pump = site.rig.join({.user_name = "pump"});
  CHECK_FALSE(site.rig.connect({.user_name = "intruder"}, true).is_accepted());
  CHECK(pump.is_open());
  site.rig.leave(pump);
  site.publish(site.rig.connect({.id = "other", .user_name = "pump"}), {"to/d0/x", "private"});
  CHECK_FALSE(site.rig.connect({.user_name = "intruder"}).is_accepted());

  site.set_access(with_users({"intruder"}));
  site.rig.machine.reload();
  const Puppet& heir = site.rig.connect({.user_name = "intruder"});
  site.rig.wait(1s);
  CHECK(heir.is_accepted());
  CHECK_FALSE(heir.session_present);
  CHECK(heir.payloads() == "");
  CHECK(site.rig.drops() == "identity_changed");
}

TEST_CASE("a reload applies to those who are connected, and to what waits for the others") {
  SiteRig site;
  site.set_access(with_users({"a", "b"}));
  const Puppet& removed = site.rig.connect({.id = "removed", .user_name = "b"});
  const Puppet& present = site.rig.join({.id = "present", .user_name = "a"});
  site.rig.leave(site.rig.join({.id = "away", .user_name = "a"}));
  Puppet& sender = site.rig.connect({.id = "sender", .user_name = "a"});
  site.publish(sender, {"to/away/secret", "secret"});
  site.publish(sender, {"to/away/open", "open"});

  site.set_access(with_users({"a"}), "user a\ntopic to/+/open\ntopic write to/+/secret");
  site.rig.machine.reload();
  site.publish(sender, {"to/present/secret", "secret"});
  site.publish(sender, {"to/present/open", "open"});
  site.publish(sender, {"to/present/other", "forbidden"});
  CHECK_FALSE(removed.is_open());
  CHECK(sender.heard.back().ends_with("not authorized"));
  CHECK(present.payloads() == "open");
  const Puppet& away = site.rig.connect({.id = "away", .user_name = "a"});
  site.rig.wait(1s);
  CHECK(away.payloads() == "open");
  CHECK(site.rig.drops() == "not_authorized not_authorized");
}

TEST_CASE("what was in flight at a reload is not sent again against the new ACL") {
  SiteRig site;
  site.set_access(with_users({"a"}));
  Puppet& reader = site.rig.join({.user_name = "a"});
  reader.acknowledges = false;
  site.publish(site.rig.connect({.id = "sender", .user_name = "a"}), {"to/d0/secret", "secret"});
  site.rig.wait(1s);
  REQUIRE(reader.payloads() == "secret");

  site.set_access(with_users({"a"}), "user a\ntopic to/+/open");
  site.rig.machine.reload();
  site.rig.wait(1s);
  site.rig.leave(reader);
  const Puppet& back = site.rig.connect({.user_name = "a"});
  site.rig.wait(1s);
  CHECK(back.session_present);
  CHECK(back.payloads() == "");
  CHECK(site.rig.drops() == "not_authorized");
}

TEST_CASE("what the ACL forbids its sender is recorded, and causes no notice") {
  SiteRig site(R"("notify": {"topic": "from/notice"})");
  site.set_access({.anonymous = true}, "topic read #");
  const Puppet& watcher = site.device("watcher", "#");
  Puppet& sender = site.device("sender");
  site.publish(sender, {"to/pump/level", "promised nothing", QoS::at_most_once});
  CHECK(site.rig.drops() == "");
  site.publish(sender, {"to/pump/cmd", "start", QoS::at_most_once});
  site.publish(sender, {"to/pump/cmd", "start", QoS::exactly_once});
  CHECK(sender.has_heard("PUBREC #1 not authorized"));
  site.publish(sender, {"to/pump/level", "acknowledged"});
  site.rig.connect({.has_will = true}).socket->close();
  site.rig.wait(1s);
  CHECK(site.rig.drops() == "not_authorized not_authorized not_authorized not_authorized");
  CHECK(watcher.payloads() == "");
}

TEST_CASE("a command that the ACL keeps from its receiver is recorded, but not for all who sift a filter") {
  SiteRig site;
  site.set_access({.anonymous = true}, "topic write #\npattern read to/%c/#");
  const Puppet& pump = site.device("pump", "to/#");
  site.device("valve", "to/#");
  const Puppet& misnamed = site.device("misnamed", "to/pump/#");
  Puppet& controller = site.device("controller");
  site.publish(controller, {"to/pump/cmd", "start"});
  site.publish(controller, {"to/pump/level", "no command"});
  CHECK(pump.payloads() == "start no command");
  CHECK(misnamed.payloads() == "");
  CHECK(site.rig.drops() == "not_authorized");
}

TEST_CASE("the will of a user who has been removed is not published") {
  SiteRig site;
  site.set_access(with_users({"kept", "removed"}));
  site.start();
  const std::uint32_t delay_s = 5;
  site.rig.connect({.id = "kept", .user_name = "kept", .has_will = true, .will_delay_s = delay_s})
      .socket->close();
  DeviceOptions removed{.user_name = "removed", .has_will = true};
  const auto remove = [&] { site.set_access(with_users({"kept"})); };
  SUBCASE("while connected") {
    site.rig.connect(removed);
    remove();
    site.rig.machine.reload();
  }
  SUBCASE("during its delay") {
    removed.will_delay_s = delay_s;
    site.rig.connect(removed).socket->close();
    site.rig.wait(1s);
    remove();
    site.rig.machine.reload();
  }
  SUBCASE("during a power cut") {
    site.rig.connect(removed);
    site.rig.machine.cut_power(false);
    remove();
    site.rig.machine.start();
  }
  site.rig.wait(30s);
  CHECK(site.retained() == "from/kept/status=offline");
  CHECK(site.rig.broker.retained("site/from/d0/status") == "");
  CHECK(site.rig.drops() == "not_authorized");
}

TEST_CASE("a command is retained nowhere, though its rule is only for its receivers") {
  for (const std::string narrowing : {R"("clients": ["pump*"])", R"("direction": "to_device")"}) {
    SiteRig site;
    site.start();
    Puppet& sender = site.device("sender");
    site.publish(sender, {"to/earlier/cmd2", "before the rule", QoS::at_least_once, {}, true});
    REQUIRE(site.retained() != "");
    set_policy(
        site.rig.machine.settings,
        R"({"rules": [{"topics": ["+/+/cmd2"], "kind": "command", "ttl": "10s", )" + narrowing + "}]}");
    site.rig.machine.reload();
    const Puppet& pump = site.device("pump", "both/#");
    site.publish(sender, {"both/pump/cmd2", "here", QoS::at_least_once, {}, true});
    site.rig.broker.publish({"site/both/all/cmd2", "there", QoS::at_least_once, {}, true});
    site.rig.wait(1s);
    CHECK(pump.payloads() == "here there");
    CHECK(site.retained() == "");
    CHECK(site.rig.broker.retained("site/both/pump/cmd2") == "");
  }
}

TEST_CASE("a queue or spool that drops for lack of room counts as full until it has room") {
  for (const bool drop_oldest : {false, true}) {
    SiteRig site;
    site.rig.machine.settings.limits.queue_messages = 10;
    site.rig.machine.settings.limits.drop_oldest = drop_oldest;
    site.outage(1min);
    site.rig.leave(site.device("away", "from/#"));
    Puppet& sender = site.device("sender");
    const auto full = [&] { return site.rig.machine.gateway().status().devices_full; };
    for (int count = 0; count < 9; ++count) site.publish(sender, {"from/level", "1"});
    CHECK(full() == 0);
    site.publish(sender, {"from/level", "1"});
    site.rig.wait(1s);
    CHECK(full() == 2);
    site.device("away");
    site.rig.wait(1s);
    CHECK(full() == 1);
    site.rig.wait(3min);
    CHECK(full() == 0);
  }
}

TEST_CASE("a whole site can log in at one moment") {
  SiteRig site;
  site.set_access(with_users({"a"}));
  std::vector<Puppet*> devices;
  devices.reserve(150);
  for (int number = 0; number < 150; ++number)
    devices.push_back(&site.rig.greet(site.rig.open(), {.id = std::to_string(number), .user_name = "a"}));
  site.rig.wait(3s);
  CHECK(std::ranges::all_of(devices, &Puppet::is_accepted));
}

TEST_CASE("guessing a password under ever new client ids is slowed, and locks no other user out") {
  SiteRig site;
  site.set_access(with_users({"user", "other"}));
  site.rig.machine.address_of_all = "one host";
  int guesses = 0;
  const auto guess = [&] {
    const std::string number = std::to_string(++guesses);
    return site.rig.connect({.id = "guess " + number, .user_name = "user"}, true, number).answer;
  };
  while (guesses < 1000 && guess() == ReasonCode::not_authorized) {
  }
  CHECK(guesses > 100);
  CHECK(guesses < 120);
  CHECK(guess() == ReasonCode::connection_rate_exceeded);
  CHECK(site.rig.connect({.user_name = "other"}).is_accepted());
  site.rig.wait(1s);
  CHECK(site.rig.connect({.id = "d1", .user_name = "user"}).is_accepted());
}

}  // namespace
}  // namespace freshgate::sim
