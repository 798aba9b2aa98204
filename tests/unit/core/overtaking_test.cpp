// Messages that go ahead of others, in a flow on its own.
#include <algorithm>
#include <map>
#include <random>
#include <set>

#include <doctest/doctest.h>

#include "tests/unit/core/lone_flow.hpp"

namespace freshgate::core::test {
namespace {

// Returns how many messages then wait for their commit.
std::size_t connect_until_prepared(LoneFlow& lone) {
  lone.connect_receiver();
  while (lone.flow().messages().awaiting_commit().empty() && lone.commit()) lone.settle();
  return lone.flow().messages().awaiting_commit().size();
}

TEST_CASE("a command behind 10,000 events on disk goes first, also after a crash") {
  LoneFlow lone;
  lone.publish_events(10'000);
  lone.publish("urgent/gate", "open");
  lone.publish("cmd/lamp", "on");
  lone.publish("urgent/gate", "close");
  lone.crash();
  lone.connect_receiver();
  CHECK(lone.payloads(4) == "open close 0 1");
}

TEST_CASE("one that comes while the disk is being drained waits only for the window") {
  for (const FlowTraits* traits : {&queue_traits, &spool_traits}) {
    LoneFlow lone(*traits);
    lone.publish_events(700);
    lone.connect_receiver(codec::Version::v5, 2);
    lone.publish("urgent/gate", "open");
    lone.answer_all();
    CHECK(lone.payloads(4) == "0 1 open 2");
    CHECK(lone.receiver->all.size() == 701);
    CHECK(lone.flow().empty());
  }
}

TEST_CASE("it takes the earlier messages on its topic with it, and no later ones") {
  for (const std::size_t events : {3, 600}) {
    LoneFlow lone;
    lone.publish_events(events);
    lone.publish("robot/1", "left");
    lone.publish("robot/2", "other");
    lone.publish_events(events);
    lone.publish("robot/1", R"({"do":"stop"})");
    lone.publish("robot/1", "right");
    lone.connect_receiver();
    lone.answer_all();
    CHECK(lone.payloads(3) == R"(left {"do":"stop"} 0)");
    CHECK(lone.receiver->all.back().payload == "right");
  }
}

TEST_CASE("a relayed one passes relayed ones, and its sender is acknowledged in order") {
  LoneFlow lone;
  lone.connect_receiver(codec::Version::v5, 1);
  lone.publish_events(3);
  lone.publish("urgent/gate", "open");
  lone.answer_all();
  CHECK(lone.payloads() == "0 open 1 2");
  CHECK(lone.sender->acks.size() == 4);
  CHECK(std::ranges::is_sorted(lone.sender->acks, {}, &codec::Ack::packet_id));
}

TEST_CASE("the next one on a topic does not read through the queue again") {
  LoneFlow lone;
  lone.publish_events(700);
  lone.connect_receiver();
  const Sequence first = lone.publish("urgent/gate", "open");
  lone.queries.clear();
  lone.publish("urgent/gate", "close");
  REQUIRE_FALSE(lone.queries.empty());
  for (const Query& query : lone.queries) CHECK(query.key.sequence >= first);
}

TEST_CASE("after a crash, no other message gets the packet id of one that went ahead") {
  LoneFlow lone;
  lone.publish_events(700);
  lone.publish("urgent/gate", "open", QoS::exactly_once);
  lone.connect_receiver();
  const codec::PacketId id = lone.receiver->all.at(0).id;
  lone.crash();
  lone.connect_receiver(codec::Version::v5, 100);
  std::set<codec::PacketId> ids;
  for (const FarEnd::Received& received : lone.receiver->all) {
    CHECK(ids.insert(received.id).second);
    CHECK((received.id == id) == (received.payload == "open"));
  }
  CHECK(ids.contains(id));
}

TEST_CASE("whatever happens, nothing is lost and each topic keeps its order") {
  const std::vector<std::string> topics{"event",   "event",    "event",   "robot/1",
                                        "robot/2", "urgent/a", "urgent/b"};
  for (unsigned seed = 1; seed <= 12; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    LoneFlow lone(seed % 2 == 0 ? queue_traits : spool_traits);
    std::map<std::string, std::vector<std::string>> sent, received;
    const auto take_stock = [&] {
      std::set<codec::PacketId> open;
      for (const FarEnd::Received& one : lone.receiver->unanswered) CHECK(open.insert(one.id).second);
      for (const FarEnd::Received& one : lone.receiver->all) {
        if (std::ranges::count(received[one.topic], one.payload) == 0)
          received[one.topic].push_back(one.payload);
      }
    };
    for (int turn = 0; turn < 250; ++turn) {
      lone.disk_works = random() % 3 != 0;
      const auto choice = random() % 20;
      if (choice < 11) {
        // Pages hold only a few of these.
        const std::string& topic = topics[random() % topics.size()];
        const std::string verb = random() % 4 == 0 ? "stop" : "go";
        sent[topic].push_back(R"({"do":")" + verb + R"(","n":)" + std::to_string(turn) + "}" +
                              std::string(30'000, ' '));
        lone.publish(topic, sent[topic].back(), random() % 4 == 0 ? QoS::exactly_once : QoS::at_least_once);
      } else if (lone.receiver == nullptr) {
        if (choice < 14) lone.connect_receiver(codec::Version::v5, 3);
      } else if (choice < 18) {
        if (!lone.receiver->unanswered.empty()) lone.answer();
      } else {
        take_stock();
        lone.disconnect_receiver();
        if (choice == 18) continue;
        // The sender has been acknowledged, and will repeat nothing.
        lone.disk_works = true;
        lone.settle();
        lone.crash();
      }
    }
    lone.disk_works = true;
    lone.receiver == nullptr ? lone.connect_receiver() : lone.settle();
    lone.answer_all();
    take_stock();
    CHECK((received == sent));
    CHECK(lone.flow().empty());
    CHECK(lone.database.all_messages().empty());
  }
}

TEST_CASE("an unwritten message stays unwritten ahead of one that another spool had written") {
  LoneFlow lone(spool_traits);
  lone.publish("cmd/gate", "own");
  Message released = lone.database.all_messages().at(0);
  released.topic = "cmd/lamp";
  released.payload = "released";
  released.progress.stage = Stage::sent;
  lone.flow().messages().take_over(released);
  lone.settle();
  lone.crash();

  lone.disk_works = false;
  REQUIRE(connect_until_prepared(lone) == 2);
  lone.disconnect_receiver();
  lone.disk_works = true;
  lone.settle();
  lone.crash();
  lone.connect_receiver();
  REQUIRE(lone.receiver->all.size() == 2);
  for (const FarEnd::Received& one : lone.receiver->all) CHECK(one.dup == (one.payload == "released"));
}

TEST_CASE("QoS 0 keeps its place among messages that a crash left as possibly written") {
  LoneFlow lone(spool_traits);
  lone.publish("cmd/horn", "never resent", QoS::at_most_once);
  lone.publish("reading", "first", QoS::at_most_once);
  lone.publish("cmd/lamp", "second");
  lone.crash();

  lone.disk_works = false;
  REQUIRE(connect_until_prepared(lone) == 3);
  REQUIRE(lone.commit());
  lone.crash();
  // The other two wait for the commit of the horn's drop.
  REQUIRE(connect_until_prepared(lone) == 2);
  lone.disconnect_receiver();
  lone.disk_works = true;
  lone.settle();

  lone.crash();
  lone.connect_receiver();
  CHECK(lone.payloads() == "first second");
}

TEST_CASE("a written message that is loaded first does not pass an earlier one on its topic") {
  LoneFlow lone(spool_traits);
  lone.publish("value", "old");
  Message later = lone.database.all_messages().at(0);
  later.payload = "new";
  later.progress = {.stage = Stage::sent, .ahead = true};
  lone.flow().messages().take_over(later);
  lone.settle();
  lone.crash();
  lone.connect_receiver();
  CHECK(lone.payloads() == "old new");
}

}  // namespace
}  // namespace freshgate::core::test
