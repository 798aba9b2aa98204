// A broker that limits its clients: nothing is lost, and it is not hammered.
#include <algorithm>
#include <set>

#include <doctest/doctest.h>

#include "tests/sim/rules.hpp"
#include "tests/unit/core/lone_flow.hpp"
#include "tests/unit/core/rig.hpp"

namespace freshgate::core::test {
namespace {

TEST_CASE("no second holds more messages than the rate, and few less") {
  for (const std::uint32_t rate : {1U, 7U, 100U, 5000U}) {
    Pacer pacer;
    std::vector<Instant> sent;
    for (Instant now{0s}; now < Instant{20s}; now += 3ms) {
      for (; pacer.next_turn(rate) <= now; sent.push_back(now)) pacer.note_sent(now, rate);
    }
    CHECK(sent.size() >= rate * 19);
    Duration shortest = 1h;
    for (std::size_t index = rate; index < sent.size(); ++index)
      shortest = std::min(shortest, sent[index] - sent[index - rate]);
    CHECK(shortest >= 1s);
  }
}

TEST_CASE("a rate is learnt from what was taken, held, and outgrown") {
  Pacer pacer;
  const Instant start{0s};
  for (int count = 0; count < 100; ++count) pacer.on_accepted(start, true);
  pacer.on_setback(start);
  CHECK(pacer.next_turn(0) == start + 1s);
  pacer.resume(start + 1s);
  CHECK(pacer.rate(start + 30s, 0) == 80);
  CHECK(pacer.rate(start + 30s, 50) == 50);
  CHECK(pacer.rate(start + 36s, 0) == 100);
  CHECK(pacer.rate(start + 10min, 0) == 0);
}

TEST_CASE("a spool drains whole and in order into a broker that takes 100 a second") {
  for (const bool speaks_5 : {true, false}) {
    for (const std::uint32_t publish_rate : {0U, 100U}) {
      CAPTURE(speaks_5);
      CAPTURE(publish_rate);
      sim::Rig rig;
      rig.broker.options.speaks_v5 = speaks_5;
      rig.broker.options.publishes_per_second = 100;
      rig.upstream().publish_rate = publish_rate;
      std::vector<int> routed;
      rig.broker.on_routed = [&](const sim::Letter& letter) { routed.push_back(std::stoi(letter.payload)); };
      sim::Puppet& device = rig.cut_off(5s);
      for (codec::PacketId number = 1; number <= 400; ++number)
        device.send({"from/d0/data", std::to_string(number)}, number);
      rig.wait_until([&] { return !routed.empty(); }, 100ms);
      rig.wait(speaks_5 || publish_rate != 0 ? 6s : 17s);
      CHECK(routed.size() == 400);
      CHECK(std::ranges::is_sorted(routed));
      CHECK(rig.drops() == "");
      CHECK(rig.stored() == 0);
      if (publish_rate != 0) CHECK(rig.received.size() == 400);
    }
  }
}

TEST_CASE("only codes that may pass are tried again, and only for a sender that cannot be told") {
  for (const ReasonCode reason :
       {ReasonCode::quota_exceeded, ReasonCode::packet_identifier_in_use, ReasonCode::not_authorized}) {
    for (const auto version : {codec::Version::v3_1_1, codec::Version::v5}) {
      for (const QoS qos : {QoS::at_least_once, QoS::exactly_once}) {
        LoneFlow lone(spool_traits);
        lone.connect_sender(version);
        lone.connect_receiver();
        lone.publish("event", "x", qos);
        lone.answer(reason);
        lone.wait(2s);
        lone.answer_all();
        const bool told = version == codec::Version::v5;
        const bool final = reason == ReasonCode::not_authorized;
        CHECK(lone.payloads() == (told || final ? "x" : "x x"));
        CHECK_FALSE(lone.receiver->all.back().dup);
        CHECK(lone.drops() == (final && !told ? "x:upstream_refused" : ""));
        CHECK(lone.sender->acks.at(0).reason == (told ? reason : ReasonCode::success));
        CHECK(lone.flow().empty());
      }
    }
  }
}

TEST_CASE("a quota that is used up for an hour costs nothing, and the device is acknowledged meanwhile") {
  LoneFlow lone(spool_traits);
  lone.connect_receiver();
  lone.publish_events(5);
  for (int turn = 0; turn < 720; ++turn) {
    while (!lone.receiver->unanswered.empty()) lone.answer(ReasonCode::quota_exceeded);
    lone.wait(5s);
  }
  CHECK(lone.sender->acks.size() == 5);
  CHECK(lone.receiver->all.size() < 5 * 130);
  for (int turn = 0; turn < 40; ++turn) {
    lone.answer_all();
    lone.wait(1s);
  }
  CHECK(lone.flow().empty());
  CHECK(lone.drops() == "");
}

TEST_CASE("messages that the broker never takes are given up, and the rest arrive") {
  for (const bool withholds : {false, true}) {
    CAPTURE(withholds);
    LoneFlow lone(spool_traits);
    lone.connect_receiver(withholds ? codec::Version::v3_1_1 : codec::Version::v5, 2);
    for (int count = 0; count < 3; ++count) lone.publish("big", "bad");
    std::set<std::string> taken;
    for (int second = 0; second < 200; ++second) {
      if (second < 150) lone.publish("event", std::to_string(second));
      while (!lone.receiver->unanswered.empty()) {
        if (const std::string payload = lone.receiver->unanswered.front().payload; payload != "bad") {
          taken.insert(payload);
          lone.answer();
        } else {
          withholds ? lone.ignore() : lone.answer(ReasonCode::quota_exceeded);
        }
      }
      lone.wait(1s);
      if (second == 15) CHECK(lone.sender->acks.size() >= 17);
    }
    CHECK(taken.size() == 150);
    const std::string drop = withholds ? "bad:unconfirmed" : "bad:upstream_refused";
    CHECK(lone.drops() == std::string(drop).append(" ").append(drop).append(" ").append(drop));
    CHECK(std::ranges::count(lone.log, "publishing slowed") > 0);
  }
}

TEST_CASE("a refused command does not come after a later one on its topic, but an event does") {
  for (const std::string topic : {"cmd/gate", "event"}) {
    LoneFlow lone(spool_traits);
    lone.connect_receiver();
    lone.publish(topic, "open");
    lone.publish(topic, "close");
    lone.answer(ReasonCode::quota_exceeded);
    lone.answer();
    lone.wait(2s);
    CHECK(lone.payloads() == (topic == "event" ? "open close open" : "open close"));
    CHECK(lone.drops() == (topic == "event" ? "" : "open:superseded"));
  }
}

TEST_CASE("nor after one at QoS 0") {
  LoneFlow lone(spool_traits);
  lone.connect_receiver();
  lone.publish("cmd/gate", "open");
  lone.publish("cmd/gate", "close", QoS::at_most_once);
  lone.answer(ReasonCode::quota_exceeded);
  lone.wait(2s);
  CHECK(lone.payloads() == "open close");
  CHECK(lone.drops() == "open:superseded");
}

TEST_CASE("nor on the next connection, if the broker has passed it over") {
  LoneFlow lone(spool_traits);
  lone.connect_receiver();
  lone.publish("cmd/gate", "open");
  lone.publish("cmd/gate", "close");
  lone.ignore();
  lone.answer();
  lone.disconnect_receiver();
  lone.connect_receiver();
  CHECK(lone.payloads().empty());
  CHECK(lone.drops() == "open:unconfirmed");
}

TEST_CASE("in observe mode too, a retained value that the broker ignored does not follow a later one") {
  LoneFlow lone(spool_traits);
  sim::set_policy(lone.settings, R"({"rules": [{"topics": ["level"], "kind": "event", "mode": "observe"}]})");
  lone.connect_receiver(codec::Version::v3_1_1);
  codec::PacketId id = 0;
  for (const char* value : {"old", "new"}) {
    lone.flow().receive(
        {.topic = "level", .payload = value, .packet_id = ++id, .qos = QoS::at_least_once, .retain = true},
        {}, false);
    lone.settle();
  }
  lone.ignore();
  lone.answer();
  lone.wait(20s);
  CHECK(lone.payloads() == "old new");
  CHECK(lone.drops() == "old:unconfirmed");
}

TEST_CASE("an MQTT 5 broker that withholds a PUBACK gets the message again on a new connection") {
  LoneFlow lone(spool_traits);
  lone.connect_receiver();
  lone.publish("event", "x");
  lone.ignore();
  Alarm alarm(lone.now());
  lone.wait(9s);
  CHECK_FALSE(lone.flow().delivery().dead_end(alarm));
  lone.wait(4s);
  CHECK(lone.flow().delivery().dead_end(alarm));
  CHECK(lone.sender->acks.size() == 1);
  CHECK(lone.payloads() == "x");
  lone.disconnect_receiver();
  lone.connect_receiver();
  CHECK(lone.receiver->all.at(0).dup);
}

TEST_CASE("a broker that has not read a message is not taken to withhold its answer") {
  LoneFlow lone(spool_traits);
  lone.connect_receiver(codec::Version::v3_1_1);
  lone.receiver->reads = false;
  lone.publish("event", "x");
  lone.wait(1min);
  lone.receiver->reads = true;
  lone.wait(1s);
  lone.answer();
  lone.wait(1min);
  CHECK(lone.payloads() == "x");
}

TEST_CASE("an unanswered packet id from before a restart is not drawn again soon after it is given up") {
  Inflight inflight{FlowRecord{}};
  Entry unanswered;
  unanswered.phase = Phase::refused;
  unanswered.holds_slot = true;
  unanswered.progress.packet_id = 9;
  inflight.abandon(unanswered);
  inflight.release_abandoned(9);
  std::set<codec::PacketId> drawn;
  for (int count = 0; count < 1000; ++count)
    drawn.insert(inflight.draw_id([] { return std::vector<codec::PacketId>(); }));
  CHECK(drawn.size() == 1000);
  CHECK_FALSE(drawn.contains(9));
}

}  // namespace
}  // namespace freshgate::core::test
