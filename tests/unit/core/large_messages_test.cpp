// Large payloads: shared, sent in pieces, and kept in memory only while there is room.
#include <doctest/doctest.h>

#include "core/link/large_output.hpp"
#include "tests/unit/core/lone_flow.hpp"
#include "tests/unit/core/rig.hpp"

namespace freshgate::core::test {
namespace {

std::string large_payload(std::size_t size, char last = '.') {
  return std::string(size - 1, 'x') + last;
}

TEST_CASE("equal payloads are kept once, for as long as anybody needs them") {
  PayloadPool pool;
  Payload first = pool.share(large_payload(100'000));
  Payload loaded = large_payload(100'000);
  pool.share(loaded);
  const Payload other = pool.share(large_payload(100'000, '!'));
  CHECK(first.shared() == loaded.shared());
  CHECK(pool.bytes() == 200'000);
  first = loaded = {};
  CHECK(pool.bytes() == 100'000);
}

TEST_CASE("a slow receiver's buffer holds only a piece of a large message, and what follows waits") {
  LoneFlow lone;
  lone.connect_receiver();
  lone.receiver->reads = false;
  lone.publish("firmware", large_payload(2'000'000), QoS::at_most_once);
  lone.publish("cmd/gate", "open");
  CHECK(lone.receiver->written() < 100'000);
  lone.receiver->reads = true;
  lone.settle();
  REQUIRE(lone.receiver->all.size() == 2);
  CHECK((lone.receiver->all[0].payload == large_payload(2'000'000)));
  CHECK(lone.quota().payloads().bytes() == 0);
}

TEST_CASE("a connection is shut down only after its large packet and what was sent behind it") {
  FarEnd end(codec::Version::v5, codec::Sender::client);
  const Payload payload = large_payload(200'000);
  std::string head;
  codec::encode_head({.topic = "t", .payload = payload}, end.version, head);
  LargeOutput output(end, head, payload);
  codec::encode(codec::Pingreq{}, end.version, output.output());
  output.shut_down();
  const std::uint64_t written = output.written();
  for (; !output.pump(); end.take_output()) CHECK_FALSE((end.shut || output.acknowledged(written)));
  end.take_output();
  CHECK((end.shut && end.pings == 1 && end.written() == written));
}

TEST_CASE("while others fill the memory, a large message waits on disk") {
  LoneFlow lone;
  lone.connect_receiver();
  Payload others = lone.quota().payloads().share(large_payload(PayloadPool::max_kept));
  lone.publish("firmware", large_payload(100'000));
  lone.wait(1s);
  CHECK(lone.sender->acks.size() == 1);
  CHECK(lone.receiver->all.empty());
  CHECK(lone.quota().payloads().bytes() == PayloadPool::max_kept);
  others = {};
  lone.wait(1s);
  CHECK(lone.receiver->all.size() == 1);
}

TEST_CASE("a full queue drains although messages that wait for room fill the memory") {
  LoneFlow lone;
  lone.settings.limits.queue_size = 150'000;
  lone.publish("firmware", large_payload(100'000, '1'));
  lone.publish("firmware", large_payload(100'000, '2'));
  lone.wait(1s);
  REQUIRE(lone.flow().full());
  const Payload others = lone.quota().payloads().share(large_payload(PayloadPool::max_kept));
  lone.connect_receiver();
  lone.wait(1s);
  REQUIRE_FALSE(lone.receiver->all.empty());
  CHECK((lone.receiver->all[0].payload == large_payload(100'000, '1')));
}

TEST_CASE("a receiver that has stalled in a large message loses its connection only if others wait") {
  LoneFlow lone;
  lone.connect_receiver();
  lone.receiver->reads = false;
  lone.publish("firmware", large_payload(500'000));
  lone.wait(2s);
  const auto is_given_up_after = [&](Duration span, bool contended) {
    lone.wait(span);
    if (contended) lone.quota().payloads().note_waiting(lone.now());
    Alarm alarm(lone.now());
    return lone.flow().delivery().dead_end(alarm).has_value();
  };
  CHECK_FALSE(is_given_up_after(0s, true));
  CHECK_FALSE(is_given_up_after(30s, false));
  CHECK(is_given_up_after(30s, true));
}

TEST_CASE("an MQTT 5 broker's message beyond the limit is recorded") {
  sim::Rig rig;
  rig.machine.settings.limits.max_packet_size = 100'000;
  const sim::Puppet& device = rig.join();
  rig.publish("data", large_payload(99'000));
  rig.publish("data", large_payload(101'000));
  rig.publish("data", "end");
  rig.wait(1s);
  CHECK(device.letters.size() == 2);
  CHECK(rig.drops() == "too_large");
}

TEST_CASE("full spools do not keep the memory that other devices need for a large message") {
  sim::Rig rig;
  rig.machine.settings.limits.queue_messages = 1;
  rig.lan.bytes_per_second = 100'000'000;
  std::vector<sim::Puppet*> cameras;
  const auto name = [](std::size_t number) { return "camera" + std::to_string(number); };
  for (std::size_t number = 0; number < 5; ++number) rig.join({.id = name(number)});
  sim::Puppet* other = &rig.cut_off(1h);
  for (std::size_t number = 0; number < 5; ++number) {
    cameras.push_back(&rig.connect({.id = name(number)}));
    cameras.back()->send({"from/camera/plain", "fills the spool"}, 1);
  }
  const auto upload = [&](std::size_t number) {
    cameras[number]->send({"from/camera/plain", large_payload(9'000'000, static_cast<char>('0' + number))},
                          2);
  };
  SUBCASE("one after the other") {
    for (std::size_t number = 0; number < 5; ++number) upload(number), rig.wait(1s);
    CHECK(rig.machine.gateway().status().devices_full == 5);
  }
  SUBCASE("at once") {
    for (std::size_t number = 0; number < 5; ++number) upload(number);
    rig.wait(1s);
  }
  other->send({"from/d0/plain", large_payload(100'000)}, 1);
  rig.wait(10s);
  CHECK(other->has_heard("PUBACK"));
  CHECK(rig.drops().empty());
}

}  // namespace
}  // namespace freshgate::core::test
