// What an idle device costs: no flow in memory, and no timer left over from its last message.
#include <doctest/doctest.h>
#include <malloc.h>

#include "core/flow/flow.hpp"
#include "tests/unit/core/site_rig.hpp"

namespace freshgate::sim {
namespace {

TEST_CASE("a device that has been idle goes on where it left off") {
  Rig rig;
  Puppet& device = rig.join();
  rig.publish("cmd", "first");
  rig.wait(1min);
  rig.publish("cmd", "second");
  device.send(Letter{"from/d0/event", "up"}, 1);
  rig.wait(0ms);
  CHECK(device.packet_ids == std::vector<PacketId>{1, 2});
  CHECK(device.has_heard("PUBACK"));
}

TEST_CASE("an acknowledged message leaves no timer behind") {
  SiteRig site;
  site.start();
  const Puppet& pump = site.device("pump", "x");
  Puppet& sender = site.device("sender");
  site.rig.wait(1min);
  const auto deadline = site.rig.machine.gateway().next_deadline();
  REQUIRE(site.publish(sender, {"x", "on"}));
  CHECK(pump.payloads() == "on");
  CHECK(site.rig.machine.gateway().next_deadline() >=
        std::min(*deadline, site.rig.machine.clocks().since_boot + 2s));
}

#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !__has_feature(address_sanitizer)
TEST_CASE("flows give their memory back when their devices are idle") {
  constexpr std::size_t devices = 100;
  SiteRig site;
  for (std::size_t number = 0; number < devices; ++number) site.device("d" + std::to_string(number), "x");
  site.publish(site.device("sender"), {"x", "on"});
  site.rig.wait(1500ms);
  const std::size_t busy = mallinfo2().uordblks;
  site.rig.wait(5s);
  CHECK(mallinfo2().uordblks + devices * sizeof(core::Flow) * 3 / 4 < busy);
}
#endif

}  // namespace
}  // namespace freshgate::sim
