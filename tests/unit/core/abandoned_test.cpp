// Devices that never come back must not cost those that do.
#include <doctest/doctest.h>

#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

DeviceOptions waking(int number) {
  return {.id = "sleeper" + std::to_string(number), .version = Version::v3_1_1};
}

bool is_known(Rig& rig, const std::string& client_id) {
  return !rig.machine.gateway().devices_named(client_id).empty();
}

bool forget_now(Rig& rig, const std::string& client_id) {
  bool forgotten = false;
  rig.machine.call([&](core::Gateway& gateway, const core::Clocks& clocks) {
    forgotten = gateway.forget(gateway.devices_named(client_id).at(0).id, clocks);
  });
  rig.wait(1s);
  return forgotten;
}

TEST_CASE("at a broker that allows 20 connections, held ones make way, the abandoned first") {
  for (const bool closes : {true, false}) {
    CAPTURE(closes);
    Rig rig;
    rig.uplink.delay = 10ms;
    const auto is_full = [&] { return rig.broker.connections() >= 20; };
    rig.broker.closes_on = [&](const codec::Connect&) { return closes && is_full(); };
    rig.broker.objects_to = [&](const codec::Connect&) {
      return is_full() ? ReasonCode::quota_exceeded : ReasonCode::success;
    };
    rig.leave(rig.join());
    rig.leave(rig.join());
    for (int number = 0; number < 30; ++number) rig.leave(rig.join(waking(number)));
    CHECK(rig.is_linked("d0"));
    CHECK(rig.broker.has_session("sleeper0"));
    const core::StatusView status = rig.machine.gateway().status();
    CHECK(status.devices_crowded_out == 11);
    CHECK(status.counters.logins_cut_off == 0);
    CHECK(status.upstreams.at(0).reachable == true);
    CHECK(rig.connect().session_present);
    CHECK(rig.machine.gateway().status().devices_crowded_out == 11);
  }
}

TEST_CASE("holds that were given up in vain are resumed") {
  Rig rig;
  for (int number = 0; number < 5; ++number) rig.leave(rig.join(waking(number)));
  rig.broker.objects_to = [](const codec::Connect& connect) {
    return connect.client_id == "d0" ? ReasonCode::quota_exceeded : ReasonCode::success;
  };
  CHECK(rig.connect().answer == ReasonCode::quota_exceeded);
  rig.wait(5s);
  CHECK(rig.broker.connections() == 5);
  rig.logins.clear();
  CHECK(rig.connect().answer == ReasonCode::quota_exceeded);
  CHECK(rig.logins.size() == 1);
}

TEST_CASE("at max_devices abandoned ids make way, and a device that returns keeps its login and its queue") {
  Rig rig;
  rig.machine.settings.limits.max_devices = 5;
  for (int visit = 0; visit < 2; ++visit) {
    rig.leave(rig.join());
    rig.leave(rig.join({.id = "clean", .session_expiry_s = 0}));
  }
  rig.publish("plain", "kept");
  for (int number = 0; number < 20; ++number) rig.leave(rig.join(waking(number)));
  CHECK(rig.machine.gateway().status().at_device_limit);
  CHECK(rig.broker.connections() == 4);
  CHECK(rig.broker.has_session("sleeper0"));
  CHECK(is_known(rig, "clean"));
  CHECK(rig.connect().payloads() == "kept");
  rig.wait(1h);
  CHECK_FALSE(rig.machine.gateway().status().at_device_limit);
}

TEST_CASE("a queue makes way only if its device has never come back, and leaves a record") {
  for (const bool returned : {false, true}) {
    Rig rig;
    rig.machine.settings.limits.max_devices = 1;
    rig.leave(rig.join());
    if (returned) rig.leave(rig.join());
    rig.publish("plain", "x");
    CHECK(rig.connect({.id = "d1"}).is_accepted() == !returned);
    rig.wait(5s);
    CHECK(rig.drops() == (returned ? "" : "session_ended"));
    CHECK(rig.machine.gateway().status().at_device_limit);
  }
}

TEST_CASE("an operator can forget a device that is away, and the broker keeps its session") {
  Rig rig;
  Puppet& device = rig.join();
  CHECK_FALSE(forget_now(rig, "d0"));
  rig.leave(device);
  rig.publish("plain", "x");
  CHECK(forget_now(rig, "d0"));
  CHECK_FALSE(is_known(rig, "d0"));
  CHECK_FALSE(rig.is_linked());
  CHECK(rig.drops() == "purged");
  CHECK(rig.broker.has_session("d0"));
  rig.broker.go_down(1h, true);
  rig.machine.crash(false);
  CHECK_FALSE(rig.connect().is_accepted());
}

TEST_CASE("a session that never expires is forgotten after forget_after") {
  for (const Duration forget_after : {Duration{2h}, Duration{0}}) {
    Rig rig;
    rig.upstream().hold_for = 1min;
    rig.upstream().forget_after = forget_after;
    rig.leave(rig.join({.version = Version::v3_1_1}));
    rig.publish("plain", "x");
    rig.wait(2h - 1ms);
    CHECK(rig.stored() == 1);
    rig.wait(1s);
    CHECK(is_known(rig, "d0") == (forget_after == 0ms));
    CHECK(rig.drops() == (forget_after == 0ms ? "" : "session_ended"));
  }
}

TEST_CASE("large logins and subscriptions keep to a quarter of store_size") {
  Rig rig;
  rig.machine.settings.limits.store_size = 128U << 10U;
  const auto large = [](int number) {
    return DeviceOptions{.id = "d" + std::to_string(number), .user_name = std::string(10'000, 'u')};
  };
  SUBCASE("those that are away make way") {
    for (int number = 0; number < 20; ++number) rig.leave(rig.join(large(number)));
    CHECK(rig.machine.gateway().devices("", "", 0, 100).size() == 3);
  }
  SUBCASE("those that are here do not") {
    for (int number = 0; number < 3; ++number) rig.join(large(number));
    CHECK(rig.connect(large(3)).answer == ReasonCode::quota_exceeded);
    Puppet& small = rig.join({.id = "small"});
    CHECK_FALSE(small.has_heard("SUBACK quota exceeded"));
    rig.subscribe(small, std::string(10'000, 'f'));
    CHECK(small.has_heard("SUBACK quota exceeded"));
  }
}

TEST_CASE("holds that made way are resumed once the broker has room, and are seldom tried until then") {
  Rig rig;
  std::size_t limit = 3;
  rig.broker.objects_to = [&](const codec::Connect&) {
    return rig.broker.connections() >= limit ? ReasonCode::quota_exceeded : ReasonCode::success;
  };
  for (int number = 0; number < 6; ++number) rig.leave(rig.join(waking(number)));
  rig.logins.clear();
  rig.wait(2h);
  CHECK(rig.logins.size() < 8);
  CHECK(rig.machine.gateway().status().devices_crowded_out == 3);
  limit = 10;
  SUBCASE("in time") {
    rig.wait(1h);
  }
  SUBCASE("after an outage") {
    rig.broker.go_down(10s, true);
    rig.wait(2min);
  }
  CHECK(rig.broker.connections() == 6);
  CHECK(rig.machine.gateway().status().devices_crowded_out == 0);
}

TEST_CASE("holding goes on after a restart of the broker that is over before it can be probed") {
  Rig rig;
  for (int number = 0; number < 3; ++number) rig.leave(rig.join(waking(number)));
  rig.broker.go_down(0s, true);
  rig.wait(1min);
  CHECK(rig.broker.connections() == 3);
  // So soon again, it may be devices that want their sessions back.
  rig.broker.go_down(0s, true);
  rig.wait(1min);
  CHECK(rig.broker.connections() == 0);
}

TEST_CASE("takeovers that are read together after a hold-up do not pass for a restart") {
  Rig rig;
  for (int number = 0; number < 2; ++number) rig.leave(rig.join(waking(number)));
  rig.machine.hold_up(8s);
  const Puppet& first = rig.greet(rig.open(true), waking(0));
  rig.wait(3s);
  const Puppet& second = rig.greet(rig.open(true), waking(1));
  rig.wait(1min);
  CHECK((first.is_open() && second.is_open()));
}

}  // namespace
}  // namespace freshgate::sim
