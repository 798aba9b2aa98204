// An operator takes back one command, or what a dialog has counted.
#include <doctest/doctest.h>

#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {
namespace {

using core::Cancellation;

// Returns its number.
core::Sequence send_command(Rig& rig, const std::string& payload, QoS qos = QoS::at_least_once) {
  const core::Sequence number = rig.machine.gateway().next_number();
  rig.publish("cmd", payload, {}, qos);
  return number;
}

Cancellation cancel_number(Rig& rig, core::Sequence number) {
  std::optional<Cancellation> result;
  rig.machine.call([&](core::Gateway& gateway, const core::Clocks& clocks) {
    gateway.cancel(number, [&](Cancellation given) { result = given; }, clocks);
  });
  rig.wait_until([&] { return result.has_value(); }, 1ms);
  return result.value_or(Cancellation::not_waiting);
}

TEST_CASE("a command on disk is cancelled for good, and its neighbours stay") {
  Rig rig;
  rig.leave(rig.join());
  send_command(rig, "a");
  const core::Sequence number = send_command(rig, "b");
  send_command(rig, "c");
  rig.machine.options = {.fastest_commit = 20ms, .slowest_commit = 20ms};
  CHECK(cancel_number(rig, number) == Cancellation::cancelled);
  rig.machine.crash(false);
  rig.machine.start();
  CHECK(rig.drops() == "cancelled");
  CHECK(cancel_number(rig, number) == Cancellation::not_waiting);
  const Puppet& device = rig.connect();
  rig.wait(1s);
  CHECK(device.payloads() == "a c");
}

TEST_CASE("a command in memory is cancelled until it is written") {
  Rig rig;
  Puppet& device = rig.join({.receive_maximum = 1});
  device.acknowledges = false;
  const core::Sequence written = send_command(rig, "a");
  const core::Sequence waiting = send_command(rig, "b");
  CHECK(cancel_number(rig, written) == Cancellation::too_late);
  CHECK(cancel_number(rig, waiting) == Cancellation::cancelled);

  SUBCASE("and one that is delivered is no longer waiting") {
    device.send(codec::Ack{AckKind::puback, device.packet_ids.at(0)});
    rig.wait(1s);
    CHECK(cancel_number(rig, written) == Cancellation::not_waiting);
    CHECK(device.payloads() == "a");
    CHECK(rig.drops() == "cancelled");
  }
  SUBCASE("and one that waits to be sent again is not called cancelled") {
    rig.leave(device);
    CHECK(cancel_number(rig, written) == Cancellation::unconfirmed);
    CHECK(rig.connect().payloads() == "");
    CHECK(rig.drops() == "cancelled unconfirmed");
  }
  SUBCASE("and the broker's repeat of it is not delivered after a crash") {
    rig.machine.crash(true);
    rig.machine.start();
    const Puppet& again = rig.connect();
    rig.wait(3s);
    CHECK(again.payloads() == "a");
  }
}

TEST_CASE("a command that had to wait for room is still found by its number") {
  Rig rig;
  rig.machine.settings.limits.queue_messages = 3;
  rig.leave(rig.join());
  for (const char* payload : {"1", "2", "3"}) rig.publish("event", payload, 3);
  send_command(rig, "a");
  const core::Sequence number = send_command(rig, "b");
  rig.publish("other", "x");
  rig.wait(4s);  // the events expire
  REQUIRE(rig.machine.database.all_messages().at(1).payload.bytes() == "b");
  CHECK(cancel_number(rig, number) == Cancellation::cancelled);
}

TEST_CASE("a cancellation is promised only if a crash cannot undo it") {
  Rig rig;
  rig.join({.receive_maximum = 1}).acknowledges = false;
  send_command(rig, "a");
  const core::Sequence waiting = send_command(rig, "b");
  rig.wait(2s);
  REQUIRE(rig.stored() == 2);
  rig.machine.options.fastest_commit = rig.machine.options.slowest_commit = 300ms;

  SUBCASE("a full disk is waited for") {
    rig.machine.fill_disk(1h);
    rig.join({.id = "d1"});  // its commit shows that the disk is full
    REQUIRE(rig.machine.gateway().status().disk_full);
    CHECK(cancel_number(rig, waiting) == Cancellation::cancelled);
    CHECK(rig.stored() == 1);
  }
  SUBCASE("a stuck one is named") {
    rig.machine.disk_stuck_until = 1h;
    CHECK(cancel_number(rig, waiting) == Cancellation::unwritten);
  }
}

TEST_CASE("a cancellation of what is only on a stuck disk is answered at once, and carried out later") {
  Rig rig;
  rig.leave(rig.join());
  const core::Sequence number = send_command(rig, "a");
  send_command(rig, "b");
  rig.wait(2s);
  rig.machine.disk_stuck_until = 1h;
  SUBCASE("its own drop is the first write to fail") {
    CHECK(cancel_number(rig, number) == Cancellation::unwritten);
  }
  SUBCASE("an earlier write has failed, and holds up the lookup") {
    rig.join({.id = "d1"});
    REQUIRE(rig.machine.gateway().status().disk_full);
    CHECK(cancel_number(rig, number) == Cancellation::postponed);
  }
  CHECK(rig.engine.now() < 1min);
  rig.machine.disk_stuck_until = 0ms;
  rig.wait(5s);
  CHECK(rig.drops() == "cancelled");
  const Puppet& device = rig.connect();
  rig.wait(1s);
  CHECK(device.payloads() == "b");
}

TEST_CASE("only a command can be cancelled") {
  Rig rig;
  rig.leave(rig.join());
  const core::Sequence number = rig.machine.gateway().next_number();
  rig.publish("event", "x");
  CHECK(cancel_number(rig, number) == Cancellation::not_waiting);
  CHECK(rig.stored() == 1);
}

TEST_CASE("a purge spares what has come since its messages were counted") {
  for (const bool away : {true, false}) {
    Rig rig;
    Puppet& device = rig.join({.receive_maximum = 1});
    device.acknowledges = false;
    if (away) rig.leave(device);
    for (const char* payload : {"1", "2"}) rig.publish("event", payload);
    const core::Sequence counted = rig.machine.gateway().next_number();
    send_command(rig, "stop");
    rig.machine.call([&](core::Gateway& gateway, const core::Clocks& clocks) {
      gateway.purge(gateway.devices_named("d0").at(0).id, core::Direction::to_device, clocks, counted);
    });
    rig.wait(100ms);
    CHECK(rig.drops() == "purged purged");
    const Puppet& again = rig.connect();
    rig.wait(1s);
    CHECK(again.payloads() == "stop");
  }
}

}  // namespace
}  // namespace freshgate::sim
