// Full queues and full disks, in a flow on its own.
#include <algorithm>

#include <doctest/doctest.h>

#include "tests/sim/rules.hpp"
#include "tests/unit/core/lone_flow.hpp"

namespace freshgate::core::test {
namespace {

TEST_CASE("a message that can never fit evicts nothing") {
  LoneFlow lone;
  Limits& limits = lone.settings.limits;
  limits.drop_oldest = true;
  SUBCASE("the queue") {
    limits.queue_size = 4000;
  }
  SUBCASE("the store") {
    limits.store_size = 4000;
  }
  SUBCASE("what other devices leave of the store") {
    limits.store_size = 100'000;
    lone.quota().add_stored(96'000);
  }
  SUBCASE("what logins leave of the store") {
    limits.store_size = 100'000;
    lone.quota().change_login_bytes(0, 96'000);
  }
  SUBCASE("what commands leave of the queue") {
    limits.queue_size = 10'000;
    lone.publish("cmd/gate", std::string(5000, 'c'));
  }
  lone.publish_events(3);
  lone.publish("event", std::string(5000, 'x'));
  CHECK(lone.outcomes.size() == 1);
  CHECK(lone.drops().starts_with("xxx"));
  lone.connect_receiver();
  CHECK(lone.payloads().ends_with("0 1 2"));
}

TEST_CASE("a value replaces its older one in a full queue") {
  for (const bool drop_oldest : {false, true}) {
    LoneFlow lone;
    lone.settings.limits.queue_messages = 4;  // one is kept for commands
    lone.settings.limits.drop_oldest = drop_oldest;
    lone.publish_events(2);
    lone.publish("state/mode", "old");
    if (!drop_oldest) lone.publish("event", "waits");
    lone.publish("state/mode", "newer");
    lone.publish("state/mode", "newest");
    CHECK(lone.drops() == "old:superseded newer:superseded");
    CHECK(lone.sender->acks.size() == 5);
    lone.crash();
    lone.connect_receiver();
    CHECK(lone.payloads() == "0 1 newest");
  }
}

TEST_CASE("a value with nothing to replace waits like any other message") {
  LoneFlow lone;
  lone.settings.limits.queue_messages = 3;
  lone.publish_events(2);
  lone.publish("state/mode", "first");
  lone.wait(5s);
  CHECK(lone.flow().full());
  CHECK(lone.queries.size() == 1);
  lone.connect_receiver();
  lone.answer_all();
  CHECK(lone.payloads() == "0 1 first");
}

TEST_CASE("a written message that has lost its turn does not make those before it count as written") {
  LoneFlow lone;
  sim::set_policy(lone.settings,
                  R"({"rules": [{"topics": ["cmd/#"], "kind": "command", "ttl": "1h", "resend": false}]})");
  lone.settings.limits.queue_messages = 3;  // one is kept for commands
  lone.connect_receiver(codec::Version::v5, 3);
  lone.publish_events(2);
  lone.wait(2s);
  lone.publish("event", "no-room");
  lone.publish("cmd/lamp", "toggle");
  lone.disconnect_receiver();

  // The command is loaded, and its receiver leaves before the commit that it must wait for.
  lone.disk_works = false;
  lone.connect_receiver();
  lone.commit();
  lone.settle();
  REQUIRE(lone.payloads() == "0 1");
  lone.disconnect_receiver();
  lone.disk_works = true;
  lone.settle();

  lone.connect_receiver();
  lone.answer_all();
  CHECK(lone.drops() == "");
  CHECK(std::ranges::count(lone.receiver->all, "toggle", &FarEnd::Received::payload) == 1);
}

TEST_CASE("on a full disk a QoS 2 message holds up only its own topic") {
  for (const FlowTraits* traits : {&queue_traits, &spool_traits}) {
    for (const bool caught_mid_write : {false, true}) {
      CAPTURE(caught_mid_write);
      LoneFlow lone(*traits);
      lone.connect_receiver();
      lone.disk_works = false;
      lone.quota().set_disk(caught_mid_write ? DiskState::has_room : DiskState::stuck);
      lone.publish("cmd/meter", "twice", QoS::exactly_once);
      lone.quota().set_disk(DiskState::stuck);
      lone.publish("cmd/meter", "behind");
      lone.publish("cmd/gate", "open");
      lone.publish("event", "news", QoS::at_most_once);
      lone.publish("cmd/gate", "close");
      lone.wait(1s);
      lone.answer_all();
      CHECK(lone.payloads() == "open news close");
      CHECK(lone.sender->acks.size() == 2);

      lone.disk_works = true;
      lone.quota().set_disk(DiskState::has_room);
      lone.settle();
      lone.answer_all();
      CHECK(lone.payloads() == "open news close twice behind");
      CHECK(lone.drops() == "");
    }
  }
}

TEST_CASE("a QoS 2 message holds up only its own topic also on a full disk that still takes commits") {
  for (const FlowTraits* traits : {&queue_traits, &spool_traits}) {
    LoneFlow lone(*traits);
    lone.connect_receiver();
    lone.quota().set_disk(DiskState::full);
    lone.publish("cmd/meter", "twice", QoS::exactly_once);
    lone.publish("cmd/meter", "behind");
    lone.publish("cmd/gate", "open");
    lone.wait(1s);
    lone.answer_all();
    CHECK(lone.payloads() == "open");

    lone.quota().set_disk(DiskState::has_room);
    lone.wait(1s);
    lone.answer_all();
    CHECK(lone.payloads() == "open twice behind");
    CHECK(lone.drops() == "");
  }
}

TEST_CASE("nothing follows a dropped message until a crash can no longer bring it back") {
  LoneFlow lone;
  lone.connect_receiver(codec::Version::v5, 1);
  lone.publish("event", "first");
  const Sequence number = lone.publish("cmd/gate", "open");
  lone.wait(2s);
  lone.disk_works = false;
  lone.flow().cancel(number);
  lone.publish("event", "later");
  lone.answer();
  CHECK(lone.payloads() == "first");
  lone.disk_works = true;
  lone.settle();
  CHECK(lone.payloads() == "first later");
}

TEST_CASE("a large message is not written to a disk that may have no room for it") {
  LoneFlow lone;
  lone.disk_room = 3U << 20U;
  lone.publish("firmware", std::string(2U << 20U, 'x'));
  CHECK(lone.flow().full());
  CHECK(lone.database.all_messages().empty());
  lone.disk_room = 100U << 20U;
  lone.wait(3s);
  CHECK(lone.database.all_messages().size() == 1);
  CHECK(lone.sender->acks.size() == 1);
}

TEST_CASE("a QoS 2 message that is too large for a nearly full disk holds up only its own topic") {
  for (const FlowTraits* traits : {&queue_traits, &spool_traits}) {
    for (const bool connected : {true, false}) {
      CAPTURE(connected);
      LoneFlow lone(*traits);
      if (connected) lone.connect_receiver();
      lone.disk_room = 3U << 20U;
      lone.publish("cmd/firmware", std::string(2U << 20U, 'x'), QoS::exactly_once);
      lone.publish("cmd/firmware", "behind");
      lone.wait(5s);
      CHECK_FALSE(lone.flow().overloaded(true));
      lone.publish("cmd/gate", "open");
      lone.publish("event", "news");
      lone.publish("event", "once", QoS::exactly_once);
      if (!connected) lone.connect_receiver();
      lone.answer_all();
      CHECK(lone.payloads() == "open news once");
      CHECK(lone.sender->acks.size() >= 3);
      CHECK(lone.log.size() == 1);

      lone.disk_room = UINT64_MAX;
      lone.wait(3s);
      lone.answer_all();
      REQUIRE(lone.receiver->all.size() == 5);
      CHECK(lone.receiver->all[4].payload == "behind");
      CHECK(lone.drops() == "");
    }
  }
}

TEST_CASE("on a full disk large messages that wait do not stop the reading of those that can pass them") {
  LoneFlow lone;
  lone.connect_receiver();
  lone.quota().set_disk(DiskState::full);
  lone.publish("event", "needs the disk", QoS::exactly_once);
  for (const char filling : {'a', 'b', 'c'}) {
    lone.publish("firmware", std::string(3U << 20U, filling), QoS::exactly_once);
    CHECK_FALSE(lone.flow().overloaded(false));
  }
  lone.publish("cmd/gate", "open");
  CHECK(lone.payloads() == "open");
  // Until their memory is used up.
  lone.publish("firmware", std::string(3U << 20U, 'd'));
  CHECK(lone.flow().overloaded(false));
}

TEST_CASE("a message keeps the fate that it was given first") {
  for (const bool purged_first : {true, false}) {
    const DropReason first = purged_first ? DropReason::purged : DropReason::identity_changed;
    const DropReason second = purged_first ? DropReason::identity_changed : DropReason::purged;
    LoneFlow lone(spool_traits);
    lone.publish("event", "older");
    const Sequence number = lone.publish("event", "newer");
    lone.flow().drop_all(first, number);
    lone.flow().drop_all(second);
    FlowRecord record;
    lone.flow().messages().write_to(record);
    CHECK((record.earlier_voids == std::vector<Void>{{number, first}}));
    lone.wait(1s);
    CHECK(lone.drops() == "older:" + std::string(name_of(first)) + " newer:" + std::string(name_of(second)));
  }
}

TEST_CASE("a purge spares what has been released into the spool since its messages were counted") {
  LoneFlow lone(spool_traits);
  const Sequence counted = lone.publish("event", "counted");
  Message released{.topic = "event", .payload = std::string("released"), .qos = QoS::at_least_once};
  released.number = counted;
  released.arrived = lone.now();
  lone.flow().messages().take_over(released);
  lone.connect_receiver();
  lone.flow().drop_all(DropReason::purged, counted + 1);
  CHECK(lone.drops() == "counted:purged");
}

TEST_CASE("on a nearly full disk a second large message holds up only its own topic too") {
  LoneFlow lone;
  lone.disk_room = 3U << 20U;
  lone.publish("firmware", std::string(2U << 20U, 'x'));
  lone.publish("map", std::string(2U << 20U, 'y'));
  lone.wait(5s);
  CHECK_FALSE(lone.flow().overloaded(true));
  lone.publish("cmd/gate", "open");
  CHECK(lone.sender->acks.size() == 1);
  lone.disk_room = UINT64_MAX;
  lone.wait(5s);
  CHECK(lone.database.all_messages().size() == 3);
}

}  // namespace
}  // namespace freshgate::core::test
