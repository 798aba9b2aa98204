// Commands for a device with a clean session that is asleep.
#include <doctest/doctest.h>

#include "tests/sim/rules.hpp"
#include "tests/unit/core/site_rig.hpp"

namespace freshgate::sim {
namespace {

constexpr const char* with_mailbox = R"("mailbox": true)";
const DeviceOptions sleeper{.version = Version::v3_1_1, .session_expiry_s = 0};

Puppet& wake(Rig& rig, const DeviceOptions& options = sleeper) {
  Puppet& device = rig.connect(options, true);
  REQUIRE(device.is_accepted());
  CHECK_FALSE(device.session_present);
  rig.wait(100ms);
  CHECK(device.letters.empty());
  return device;
}

Puppet& listen(Rig& rig, Puppet& device, std::string_view filter = "to/d0/#", QoS qos = QoS::at_most_once) {
  device.send(codec::Subscribe{1, {{filter, {.qos = qos}}}, {}});
  rig.wait(500ms);
  return device;
}

TEST_CASE("a sleeper gets its fresh commands once, after it subscribes, and nothing else") {
  for (const Version version : {Version::v3_1_1, Version::v5}) {
    for (const QoS qos : {QoS::at_most_once, QoS::at_least_once, QoS::exactly_once}) {
      for (const bool has_will : {false, true}) {
        CAPTURE(static_cast<int>(qos));
        CAPTURE(has_will);
        Rig rig(with_mailbox);
        rig.broker.options.speaks_v5 = version == Version::v5 || has_will;
        const DeviceOptions options{.version = version, .session_expiry_s = 0, .has_will = has_will};
        listen(rig, wake(rig, options), "to/d0/#", qos).socket->close();
        rig.wait(5s);
        CHECK(rig.broker.retained("from/d0/status") == (has_will ? "offline" : ""));
        rig.publish("cmd", "stale", {}, qos);
        rig.wait(9s);
        rig.publish("plain", "news", {}, qos);
        rig.publish("cmd", "open", {}, qos);
        rig.publish("cmd", "close", {}, QoS::at_most_once);
        rig.wait(2s);
        Puppet& device = listen(rig, wake(rig, options), "to/d0/#", qos);
        REQUIRE(device.payloads() == "open close");
        CHECK(device.letters[0].qos == qos);
        CHECK(device.heard.at(1).starts_with("SUBACK"));
        rig.leave(device);
        CHECK(listen(rig, wake(rig, options)).letters.empty());
        CHECK(rig.drops() == "ttl_exceeded");
        CHECK(rig.broker.waiting_for("d0") == 0);
      }
    }
  }
}

TEST_CASE("a command is kept in the moments when the gateway changes connections") {
  Rig rig(with_mailbox);
  rig.uplink.delay = 20ms;
  DeviceOptions options = sleeper;
  options.has_will = true;
  listen(rig, wake(rig, options)).socket->close();
  rig.wait_until([&] { return !rig.is_linked(); }, 1ms);
  rig.publish("cmd", "gap");
  rig.wait(2s);
  Puppet& device = wake(rig, options);
  rig.publish("cmd", "early");
  rig.publish("plain", "unasked");
  rig.wait(100ms);
  REQUIRE(listen(rig, device).payloads() == "gap early");
  CHECK(device.letters[0].qos == QoS::at_most_once);
  rig.publish("plain", "live");
  rig.wait(100ms);
  CHECK(device.payloads() == "gap early live");
}

TEST_CASE("mail outlasts a crash, an outage, a broker's loss of memory, and a waking without SUBSCRIBE") {
  Rig rig(with_mailbox);
  rig.leave(listen(rig, wake(rig)));
  rig.broker.go_down(1s, false);
  rig.wait(1min);
  rig.publish("cmd", "open", {}, QoS::at_most_once);
  rig.wait(100ms);
  rig.machine.crash(false);
  rig.leave(wake(rig));
  rig.broker.go_down(1h, true);
  CHECK(listen(rig, wake(rig)).payloads() == "open");
}

TEST_CASE("mail that is here outlasts a close that may have been a takeover") {
  Rig rig(with_mailbox);
  rig.leave(listen(rig, wake(rig)));
  rig.publish("cmd", "open");
  rig.broker.socket_of("d0")->other_end().sever(Closure::closed);
  rig.wait(3s);
  CHECK(listen(rig, wake(rig)).payloads() == "open");
}

TEST_CASE("mail for a topic that the device has given up does not block the rest") {
  Rig rig(with_mailbox);
  rig.leave(listen(rig, wake(rig)));
  rig.publish("cmd", "open");
  Puppet& device = listen(rig, wake(rig), "news");
  rig.broker.publish({"news", "x"});
  rig.wait(5s);
  CHECK(device.payloads() == "x");
  CHECK(rig.drops() == "not_queued");
  rig.leave(device);
  rig.wait(5s);
  CHECK_FALSE(rig.broker.has_session("d0"));
}

TEST_CASE("only subscriptions that can bring mail outlast the device") {
  Rig rig(with_mailbox);
  rig.leave(listen(rig, listen(rig, wake(rig), "news", QoS::at_least_once)));
  rig.wait(1s);
  rig.machine.crash(false);
  rig.broker.publish({"news", "x"});
  CHECK(rig.broker.waiting_for("d0") == 0);
  rig.publish("cmd", "open");
  CHECK(rig.broker.waiting_for("d0") == 1);
}

TEST_CASE("a mailbox does not delay a will, nor pass for the device's own session") {
  Rig rig(with_mailbox);
  listen(rig, wake(rig, {.session_expiry_s = 0, .has_will = true, .will_delay_s = 600})).socket->close();
  rig.wait(5s);
  CHECK(rig.broker.retained("from/d0/status") == "offline");
  rig.publish("cmd", "open");
  const Puppet& lasting = rig.connect();
  rig.publish("cmd", "close");
  rig.wait(1s);
  CHECK_FALSE(lasting.session_present);
  CHECK(lasting.letters.empty());
}

TEST_CASE("a mailbox ends with hold_for, or with its rule") {
  for (const bool reload : {false, true}) {
    Rig rig(with_mailbox);
    rig.upstream().hold_for = reload ? 1h : 1min;
    rig.leave(listen(rig, wake(rig)));
    rig.wait(59s);
    CHECK(rig.is_linked());
    if (reload) {
      set_policy(rig.machine.settings, R"({"rules": []})");
      rig.machine.reload();
    }
    rig.wait(5s);
    CHECK_FALSE(rig.broker.has_session("d0"));
  }
}

TEST_CASE("a sleeper at a site has a mailbox too") {
  for (const QoS qos : {QoS::at_most_once, QoS::at_least_once}) {
    SiteRig site(with_mailbox);
    site.start();
    Rig& rig = site.rig;
    Puppet& panel = site.device("panel");
    rig.leave(listen(rig, listen(rig, wake(rig), "news"), "to/d0/#", qos));
    site.publish(panel, {"to/d0/cmd", "open", qos});
    site.publish(panel, {"to/d0/plain", "not kept", qos});
    Puppet& device = wake(rig);
    site.publish(panel, {"to/d0/cmd", "early", qos});
    site.publish(panel, {"to/d0/plain", "unasked", qos});
    site.publish(panel, {"news", "unasked", qos});
    CHECK(device.letters.empty());
    CHECK(listen(rig, device, "to/d0/#", qos).payloads() == "open early");
    CHECK(rig.drops().empty());
    CHECK(SiteRig::acks(panel) == (qos == QoS::at_most_once ? 0 : 5));
  }
}

TEST_CASE("without a mailbox nothing is kept for a clean session, and its note says so") {
  Rig rig;
  rig.leave(listen(rig, wake(rig)));
  rig.publish("cmd", "open");
  CHECK(rig.machine.gateway().devices_named("d0").at(0).note.find("mailbox") != std::string::npos);
  CHECK(listen(rig, wake(rig)).letters.empty());
}

}  // namespace
}  // namespace freshgate::sim
