// The status and the orders on the gateway's own login, beside either kind of upstream.
#include "tests/unit/core/site_rig.hpp"

namespace freshgate::sim {
namespace {

struct ControlRig : SiteRig {
  explicit ControlRig(bool with_bridge) {
    if (!with_bridge) rig.upstream().bridge.reset();
    rig.upstream().control = core::ControlTopics("fleet/7");
    rig.machine.on_control = [this](const core::ControlEvent& event) {
      using enum core::ControlEvent::Kind;
      events += event.kind == connected ? "connected" : event.kind == asked ? "asked" : event.payload;
      events += event.may_be_repeat ? "? " : " ";
    };
  }
  void report(const std::string& text) {
    rig.machine.call(
        [&](core::Gateway& gateway, const core::Clocks& clocks) { gateway.publish_status(text, clocks); });
    rig.wait(0ms);
  }
  std::string status() const { return rig.broker.retained("fleet/7/status"); }
  void stop() {
    rig.machine.stop([] {});
    rig.wait(5s);
  }

  std::string events;
};

TEST_CASE("the status is retained, and gives way to offline at a stop or a crash") {
  for (const bool with_bridge : {false, true}) {
    ControlRig site(with_bridge);
    site.start();
    site.report("well");
    CHECK(site.status() == "well");
    site.stop();
    CHECK(site.status() == core::offline_status);

    site.start();
    site.report("well again");
    CHECK(site.status() == "well again");
    site.rig.machine.crash(true);
    site.rig.wait(1s);
    CHECK(site.status() == core::offline_status);
    CHECK(site.events == "connected connected ");
  }
}

TEST_CASE("a status from an outage is neither stored nor sent") {
  ControlRig site(false);
  site.start();
  site.outage(1min);
  site.report("old");
  CHECK(site.rig.stored() == 0);
  site.rig.wait(5min);
  CHECK(site.events == "connected connected ");
  CHECK(site.rig.received.empty());
}

TEST_CASE("after an absence come the newest policy and every cancellation") {
  for (const bool with_bridge : {false, true}) {
    ControlRig site(with_bridge);
    site.start();
    site.rig.broker.publish({.topic = "fleet/7/ask", .payload = "{}"});
    site.rig.wait(1s);
    site.stop();
    for (const char* policy : {"p1", "p2"})
      site.rig.broker.publish({.topic = "fleet/7/orders/policy", .payload = policy, .retain = true});
    for (const char* cancel : {"c1", "c2"})
      site.rig.broker.publish({.topic = "fleet/7/orders/cancel", .payload = cancel});
    site.start();
    CHECK(site.events == "connected asked connected c1 c2 p2? ");
    CHECK(site.rig.broker.waiting_for("site") == 0);
  }
}

TEST_CASE("a login that brings no commands pings only to keep alive") {
  ControlRig site(false);
  site.start();
  site.rig.pings.clear();
  site.rig.wait(1h);
  CHECK(site.rig.pings.size() >= 60);
  CHECK(site.rig.pings.size() <= 120);
}

TEST_CASE("a bridge for every topic neither shows devices the orders nor lets them speak for the gateway") {
  ControlRig site(true);
  site.rig.upstream().bridge = {{"#", core::BridgeDirection::both, "", ""}};
  site.start();
  site.report("well");
  Puppet& device = site.device("d0", "fleet/7/orders/#");
  site.publish(device, {.topic = "fleet/7/status", .payload = "false", .retain = true});
  site.rig.broker.publish({.topic = "fleet/7/orders/cancel", .payload = "c1"});
  site.rig.wait(1s);
  CHECK(site.status() == "well");
  CHECK(device.payloads().empty());
  CHECK(site.events == "connected c1 ");
}

}  // namespace
}  // namespace freshgate::sim
