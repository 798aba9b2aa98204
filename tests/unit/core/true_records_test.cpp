// Each message gets a record that says what is known, no more and no less.
#include <doctest/doctest.h>

#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

TEST_CASE("a QoS 0 command counts as sent only once it has left the socket") {
  for (const std::string fate : {"arrives", "expires", "is cut off"}) {
    CAPTURE(fate);
    Rig rig;
    rig.lan.delay = 5ms;
    Puppet& device = rig.join();
    rig.lan.down_until = rig.engine.now() + (fate == "arrives" ? 2s : 1min);
    rig.publish("cmd", "x", {}, QoS::at_most_once);
    rig.wait(1s);
    CHECK(rig.machine.gateway().status().counters.delivered[0] == 0);
    if (fate == "is cut off") device.socket->other_end().sever(Closure::failed);
    rig.wait(15s);
    CHECK(rig.machine.gateway().status().counters.delivered[0] == (fate == "arrives" ? 1 : 0));
    CHECK(rig.drops() == (fate == "arrives" ? "" : "unconfirmed"));
  }
}

TEST_CASE("one that is answered with a close at once is not doubted") {
  Rig rig;
  rig.lan.delay = 2ms;
  Puppet& device = rig.join();
  rig.publish("cmd", "reboot", {}, QoS::at_most_once);
  rig.wait_until([&] { return !device.letters.empty(); }, 1ms);
  device.socket->close();
  rig.wait(1s);
  CHECK(rig.drops() == "");
}

TEST_CASE("a QoS 0 command that crosses the gateway's DISCONNECT is recorded") {
  Rig rig;
  rig.uplink.delay = 50ms;
  rig.leave(rig.join({.session_expiry_s = 0}));
  rig.wait(20ms);
  rig.publish("cmd", "x", {}, QoS::at_most_once);
  rig.wait(5s);
  CHECK(rig.drops() == "not_queued");
}

TEST_CASE("a PUBLISH that cannot be read is acknowledged and recorded, and the connection goes on") {
  using namespace std::string_literals;
  Rig rig;
  const Puppet& device = rig.join();
  for (const std::string& frame : {
           "\x32\x08\x00\x02\xff\xfe\x01\x01\x00x"s,  // the topic is not UTF-8
           "\x34\x08\x00\x01t\x01\x03\x02\x7f\x00"s,  // an unknown property
           "\x36\x06\x00\x01t\x01\x04\x00"s,          // QoS 3
           "\x32\x01\x00"s,                           // it ends early
           "\x30\x06\x00\x00\x03\x23\x00\x01"s,       // a Topic Alias that was never set
       }) {
    rig.broker.socket_of("d0")->send(frame);
  }
  rig.publish("cmd", "open");
  rig.wait(1min);
  CHECK(rig.drops() == "malformed malformed malformed malformed malformed");
  CHECK(rig.machine.database.all_drops().at(0).topic == "??");
  CHECK(device.payloads() == "open");
  CHECK(rig.logins.size() == 1);
}

TEST_CASE("a drop says whether it was of a command, in either direction") {
  Rig rig(R"("timestamp": {"field": "/at"})");
  Puppet& device = rig.join();
  device.send({"from/d0/cmd", "no time"}, 1);
  rig.wait(0ms);
  rig.leave(device);
  rig.publish("event", "x");
  rig.wait(1min);
  const std::vector<core::Drop> drops = rig.machine.database.all_drops();
  REQUIRE(drops.size() == 2);
  CHECK((drops[0].command && !drops[1].command));
}

TEST_CASE("a command is not called unconfirmed if the process was killed before it could write it") {
  for (const bool power_cut : {false, true}) {
    Rig rig(R"("resend": false)");
    rig.leave(rig.join());
    rig.publish("cmd", "x");
    rig.machine.options = {.fastest_commit = 20ms, .slowest_commit = 20ms};
    const Puppet& device = rig.greet(rig.open());
    rig.wait_until([&] { return rig.machine.is_about_to_send(); }, 1ms);
    power_cut ? rig.machine.cut_power(true) : rig.machine.crash(true);
    rig.machine.start();
    const Puppet& again = rig.connect();
    rig.wait(15s);
    CHECK(device.payloads() == "");
    // After a power cut, nothing tells a commit that was heard of from one that was not.
    CHECK(again.payloads() == (power_cut ? "" : "x"));
    CHECK(rig.drops() == (power_cut ? "unconfirmed" : ""));
  }
}

TEST_CASE("nor is one that waited behind such a message, and was stored with it") {
  Rig rig;
  const Puppet& device = rig.join();
  rig.machine.options = {.fastest_commit = 20ms, .slowest_commit = 20ms};
  rig.publish("plain", "first", {}, QoS::exactly_once);  // the rest gather during its commit
  rig.publish("plain", "before", {}, QoS::exactly_once);
  rig.publish("cmd", "x");
  rig.publish("plain", "after", {}, QoS::exactly_once);
  rig.wait_until([&] { return !device.letters.empty(); }, 1ms);
  REQUIRE(device.payloads() == "first");
  rig.machine.crash(true);
  rig.broker.go_down(1min, true);  // or it would repeat the command
  rig.machine.start();
  rig.wait(15s);
  CHECK(rig.drops() == "ttl_exceeded");
}

TEST_CASE("nor is one that came for an absent device as the process was killed") {
  for (const bool commit_survives : {false, true}) {
    Rig rig;
    rig.leave(rig.join());
    rig.wait(1min);
    rig.machine.options = {.fastest_commit = 20ms, .slowest_commit = 20ms};
    rig.publish("cmd", "x");
    rig.machine.crash(commit_survives);
    rig.machine.start();
    rig.wait(1min);
    CHECK(rig.machine.database.all_drops().size() == 1);
    CHECK(rig.drops() != "unconfirmed");
  }
}

TEST_CASE("a command that ended with its session does not come again if a login saves that at the broker") {
  Rig rig(R"("notify": {"topic": "notice"})");
  rig.machine.settings.limits.queue_messages = 8;
  rig.broker.options.publishes_per_second = 1;  // so the notices keep the connection open
  const DeviceOptions options{.session_expiry_s = 6};
  rig.leave(rig.join(options));
  for (int count = 0; count < 8; ++count) rig.publish("cmd", "stored");
  rig.publish("cmd", "unacknowledged");
  rig.wait(6100ms);
  const Puppet& device = rig.connect(options);
  REQUIRE(device.session_present);
  rig.wait(5s);
  CHECK(device.payloads() == "");
}

TEST_CASE("a state value that was cleared while its device was away is not served in the next outage") {
  for (const bool cleared : {true, false}) {
    Rig rig;
    const DeviceOptions clean{.session_expiry_s = 0};
    rig.broker.publish({"to/d0/state", "on", QoS::at_least_once, std::nullopt, true});
    rig.leave(rig.join(clean));
    rig.wait(5s);
    if (cleared) rig.broker.publish({"to/d0/state", "", QoS::at_least_once, std::nullopt, true});
    CHECK(rig.join(clean).payloads() == (cleared ? "" : "on"));
    rig.broker.go_down(1min, true);
    rig.wait(0ms);
    CHECK(rig.join(clean).payloads() == (cleared ? "" : "on"));
    rig.wait(5s);
    CHECK(rig.machine.gateway().status().state_values == (cleared ? 0 : 1));
  }
}

}  // namespace
}  // namespace freshgate::sim
