// One client id under several logins, and spools that cannot go out.
#include <doctest/doctest.h>

#include "tests/sim/rules.hpp"
#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

const DeviceOptions old_library{.user_name = "user"};
const DeviceOptions new_library{.user_name = "user/2"};

std::string routed(const Rig& rig) {
  std::string text;
  for (const Letter& letter : rig.received) text += letter.payload;
  return text;
}

std::size_t stranded(Rig& rig) {
  return rig.machine.gateway().status().devices_stranded;
}

// The gateway restarts, so it cannot send them by itself.
void spool_and_restart(Rig& rig, const DeviceOptions& options, PacketId count = 2) {
  Puppet& device = rig.cut_off(10s, options);
  for (PacketId id = 1; id <= count; ++id) device.send({"from/d0/plain", std::to_string(id % 10)}, id);
  rig.wait(1s);
  rig.leave(device);
  rig.wait(1s);
  rig.machine.crash(true);
  rig.machine.start();
  rig.wait(1min);
}

// To the latest session.
void release_stranded(Rig& rig) {
  rig.machine.call([](core::Gateway& gateway, const core::Clocks& clocks) {
    core::SessionId owner = 0;
    core::SessionId heir = 0;
    for (const core::DeviceView& device : gateway.devices_named("d0"))
      (device.stranded ? owner : heir) = device.id;
    CHECK(gateway.release(owner, heir == 0 ? owner : heir, clocks) > 0);
  });
}

TEST_CASE("a spool that needs a password raises an alarm after a restart, and goes at the next login") {
  Rig rig;
  spool_and_restart(rig, old_library);
  CHECK(stranded(rig) == 1);
  CHECK(routed(rig).empty());
  rig.connect(old_library);
  rig.wait(5s);
  CHECK(stranded(rig) == 0);
  CHECK(routed(rig) == "12");
}

TEST_CASE("a changed user name keeps the spool apart until it is released") {
  for (const std::uint32_t expiry_s : {0U, 3600U}) {
    CAPTURE(expiry_s);
    Rig rig;
    spool_and_restart(rig, {.session_expiry_s = expiry_s, .user_name = "user"});
    const Puppet& device = rig.connect({.session_expiry_s = expiry_s, .user_name = "user/2"});
    rig.wait(1min);
    CHECK(routed(rig).empty());
    CHECK(stranded(rig) == 1);
    release_stranded(rig);
    rig.wait(5s);
    CHECK(routed(rig) == "12");
    CHECK(stranded(rig) == 0);
    CHECK(rig.drops().empty());
    CHECK(device.is_open());
  }
}

TEST_CASE("a new user name is not told of a session that lacks the subscriptions of the old") {
  Rig rig;
  bool is_whole = false;
  SUBCASE("the broker lost it, and holding made an empty one") {
    rig.leave(rig.join(old_library));
    rig.broker.go_down(5s, false);
  }
  SUBCASE("it subscribed while cut off") {
    Puppet& device = rig.cut_off(10s, old_library);
    rig.subscribe(device, "more");
    rig.wait(1s);
    rig.leave(device);
    rig.wait(1s);
    rig.machine.stop([] {});
  }
  SUBCASE("but of one that is whole") {
    rig.leave(rig.join(old_library));
    is_whole = true;
  }
  rig.wait(1min);
  const Puppet& device = rig.connect(new_library);
  REQUIRE(device.is_accepted());
  CHECK(device.session_present == is_whole);
}

TEST_CASE("the old user name does not push the new one out to drain its spool, and gets it when it is back") {
  Rig rig;
  Puppet& device = rig.cut_off(5min, {.session_expiry_s = 0, .user_name = "user"});
  device.send({"from/d0/plain", "1"}, 1);
  rig.wait(1s);
  rig.leave(device);
  rig.wait(299s);
  Puppet& upgraded = rig.connect(new_library);
  rig.wait(5min);
  CHECK(upgraded.is_open());
  rig.leave(upgraded);
  rig.connect(old_library);
  rig.wait(5s);
  CHECK(routed(rig) == "1");
}

TEST_CASE("nor if its own login was taken first, and answered last") {
  Rig rig;
  rig.broker.options.announces_takeover = false;
  rig.upstream().connect_timeout = 1s;
  rig.uplink.delay = 100ms;
  Puppet& old = rig.greet(rig.open(), old_library);
  rig.subscribe(old, "to/d0/#");
  rig.wait_until([&] { return rig.is_linked(); }, 1ms);
  rig.uplink.delay = 10ms;
  const Puppet& upgraded = rig.connect({.user_name = "user/2", .keep_alive_s = 60});
  rig.wait_until([&] { return !old.is_open(); }, 1ms);
  rig.uplink.down_until = rig.engine.now() + 1200ms;  // so the close looks like an outage
  rig.wait(1min);
  CHECK(upgraded.is_open());
}

TEST_CASE("nor does the connection that is to hold the old one's session, while the new one logs in") {
  Rig rig;
  rig.uplink.delay = 100ms;
  rig.leave(rig.join({.user_name = "user", .has_will = true}));
  rig.wait(120ms);  // its broker connection has yet to close
  const Puppet& upgraded = rig.connect(new_library);
  rig.wait(1min);
  CHECK(upgraded.is_accepted());
  CHECK(upgraded.is_open());
}

TEST_CASE("a crash during a release loses nothing, and keeps the order") {
  for (const Duration moment : {0ms, 15ms, 25ms, 35ms}) {
    Rig rig;
    spool_and_restart(rig, old_library, 600);
    rig.leave(rig.connect(new_library));
    rig.broker.go_down(1min, true);
    rig.machine.options = {.fastest_commit = 10ms, .slowest_commit = 10ms};
    release_stranded(rig);
    rig.wait(moment);
    rig.machine.crash(true);
    rig.machine.start();
    rig.wait(2min);
    if (stranded(rig) > 0 && rig.machine.gateway().devices_named("d0").size() > 1) release_stranded(rig);
    rig.connect(new_library);
    rig.wait(1min);
    std::string expected;
    for (int id = 1; id <= 600; ++id) expected += std::to_string(id % 10);
    CHECK(routed(rig) == expected);
  }
}

TEST_CASE("what was published under a password that the broker no longer takes waits for an operator") {
  for (const bool restart : {false, true}) {
    CAPTURE(restart);
    Rig rig;
    Puppet& thief = rig.cut_off(10s, {.user_name = "user", .has_will = true});
    rig.broker.passwords["user"] = "new";
    thief.send({"from/d0/plain", "forged"}, 1);
    rig.wait(1s);
    if (restart) rig.machine.crash(true), rig.machine.start();
    rig.wait(1min);
    Puppet& owner = rig.connect(old_library, false, "new");
    REQUIRE(owner.is_accepted());
    CHECK(owner.session_present);
    owner.send({"from/d0/plain", "true "}, 1);
    rig.wait(1min);
    rig.machine.crash(true);
    rig.connect(old_library, false, "new");
    rig.wait(1min);
    CHECK(routed(rig) == "true ");
    CHECK(stranded(rig) == 1);
    release_stranded(rig);
    rig.wait(5s);
    CHECK(routed(rig) == "true forged");
    CHECK(rig.machine.gateway().devices_named("d0").size() == 1);
  }
}

TEST_CASE("a new password does not hold back what was published under one that the broker had accepted") {
  Rig rig;
  Puppet& device = rig.cut_off(10s, old_library);
  rig.broker.options.receive_maximum = 1;
  rig.uplink.delay = 100ms;
  for (PacketId id = 1; id <= 50; ++id) device.send({"from/d0/plain", "x"}, id);
  rig.wait_until([&] { return !rig.received.empty(); }, 100ms);
  rig.broker.passwords["user"] = "new";
  rig.connect(old_library, false, "new");
  rig.wait(1min);
  CHECK(rig.stored() == 0);
}

TEST_CASE("the broker decides whether two user names may share a client id") {
  for (const bool keeps_apart : {true, false}) {
    for (const bool announces : {true, false}) {
      Rig rig;
      rig.broker.scopes_ids_by_user = keeps_apart;
      rig.broker.options.announces_takeover = announces;
      Puppet& first = rig.connect(old_library);
      rig.subscribe(first, "first");
      Puppet& second = rig.connect(new_library);
      rig.subscribe(second, "second");
      rig.wait(5min);
      CHECK(first.is_open() == keeps_apart);
      CHECK(second.is_open());
      CHECK(rig.machine.gateway().devices_named("d0").size() == (keeps_apart ? 2 : 1));
      if (!keeps_apart) continue;

      rig.leave(first);
      rig.leave(second);
      rig.broker.go_down(10s, true);
      rig.wait(2min);
      rig.broker.publish({"first", "1"});
      rig.broker.publish({"second", "2"});
      rig.wait(1s);
      CHECK(rig.stored() == 2);
      CHECK(rig.connect(new_library).payloads() == "2");
      CHECK(rig.connect(old_library).payloads() == "1");
    }
  }
}

TEST_CASE("subscriptions that were changed while cut off stand only under the password of that time") {
  for (const bool restart : {false, true}) {
    for (const std::string password : {"secret", "new"}) {
      CAPTURE(restart);
      CAPTURE(password);
      Rig rig;
      Puppet& early = rig.cut_off(10s, old_library);
      rig.broker.passwords["user"] = password;
      rig.subscribe(early, "private/#");
      early.send(codec::Unsubscribe{2, {"to/d0/#"}, {}});
      rig.wait(1s);
      if (restart) rig.machine.crash(true), rig.machine.start();
      rig.wait(1min);
      const Puppet& owner = rig.connect(old_library, false, password);
      rig.wait(5s);
      rig.broker.publish({"private/x", "private"});
      rig.publish("plain", "own");
      rig.wait(1s);
      CHECK(owner.session_present == (password == "secret"));
      CHECK(owner.payloads() == (password == "secret" ? "private" : "own"));
    }
  }
}

TEST_CASE("a released message does not replace a value that has been retained since") {
  for (const bool moved : {true, false}) {
    CAPTURE(moved);
    Rig rig;
    const DeviceOptions before = moved ? DeviceOptions{} : old_library;
    Puppet& device = rig.cut_off(10s, before);
    device.send({"from/d0/plain", "old", QoS::at_least_once, {}, true}, 1);
    rig.wait(1s);
    rig.leave(device);
    rig.wait(1s);
    rig.machine.crash(true);
    if (moved) {
      const core::Snapshot stored = rig.machine.database.load();
      core::Batch batch{.sessions = stored.sessions, .meta = stored.meta};
      batch.sessions.at(0).hold_stopped = true;
      rig.machine.database.apply(batch);
    }
    rig.machine.start();
    rig.wait(1min);
    Puppet& later = moved ? rig.greet(rig.open(true)) : rig.connect({.user_name = "user/2"});
    later.send({"from/d0/plain", "new", QoS::at_least_once, {}, true}, 1);
    rig.wait(1min);
    rig.received.clear();
    rig.uplink.down_until = rig.engine.now() + 5s;
    release_stranded(rig);
    rig.wait(1s);
    rig.machine.crash(true);
    rig.wait(1min);
    rig.machine.start();
    rig.connect(moved ? before : new_library);
    rig.wait(1min);
    CHECK(routed(rig).starts_with("old"));
    CHECK(rig.broker.retained("from/d0/plain") == "new");
  }
}

TEST_CASE("a namesake that the broker keeps refusing does not keep a spool from draining") {
  Rig rig;
  rig.uplink.delay = 10ms;
  Puppet& own = rig.cut_off(10s, new_library);
  own.send({"from/d0/plain", "1"}, 1);
  rig.wait(1s);
  rig.leave(own);
  for (int second = 0; second < 300; ++second) {
    rig.connect({.user_name = "user"}, false, "typo");
    rig.wait(1s);
  }
  CHECK(rig.received.size() == 1);
}

TEST_CASE("a released spool keeps the commands that may have run") {
  for (const bool written : {false, true}) {
    CAPTURE(written);
    Rig rig;
    set_policy(rig.machine.settings,
               R"({"rules": [{"topics": ["+/+/cmd"], "kind": "command", "ttl": "1h"}]})");
    Puppet& device = rig.cut_off(10s, old_library);
    device.send({"from/d0/cmd", "open"}, 1, !written);
    if (written) {
      rig.uplink.delay = 100ms;
      rig.wait_until([&] { return !rig.received.empty(); }, 10ms);
    } else {
      rig.wait(1s);
    }
    rig.machine.crash(true);
    rig.machine.start();
    rig.wait(1min);
    rig.received.clear();
    rig.connect(new_library);
    rig.wait(5s);
    release_stranded(rig);
    rig.wait(5s);
    CHECK(routed(rig) == "open");
    CHECK(rig.drops() == "");
  }
}

TEST_CASE("a namesake's takeover and a move just after it are not taken for a restart of the broker") {
  Rig rig;
  rig.broker.options.announces_takeover = false;
  rig.uplink.delay = 1ms;
  rig.leave(rig.join(old_library));
  rig.wait(5s);
  rig.connect(new_library).socket->reset();
  rig.wait(10ms);
  const Puppet& moved = rig.greet(rig.open(true), new_library);
  rig.wait(1min);
  CHECK(moved.is_accepted());
  CHECK(moved.is_open());
}

TEST_CASE("a move and then a namesake's login are not taken for a restart either") {
  Rig rig;
  rig.broker.options.announces_takeover = false;
  rig.uplink.delay = 1ms;
  rig.leave(rig.join(old_library));
  rig.leave(rig.join({.id = "d1"}));
  rig.wait(5s);
  const Puppet& moved = rig.greet(rig.open(true), {.id = "d1"});
  rig.wait(10ms);
  rig.connect(new_library);
  rig.wait(1min);
  CHECK(moved.is_open());
}

}  // namespace
}  // namespace freshgate::sim
