// Stories, replies and receipts, to the millisecond and through restarts.
#include <doctest/doctest.h>

#include "core/journal/awaited_replies.hpp"
#include "tests/sim/rules.hpp"
#include "tests/unit/core/site_rig.hpp"

namespace freshgate::sim {
namespace {

constexpr const char* by_id =
    R"("reply": {"topics": ["answers/+"], "id": {"field": "/id"}, "command_id": {"field": "/id"},
    "within": "5s", "rejected_when": {"field": "/status", "in": ["no"]},
    "pending_when": {"field": "/status", "in": ["busy"]}})";
constexpr const char* by_order = R"("reply": {"topics": ["answers/+"], "within": "5s"})";

std::string with_receipts(const std::string& keys) {
  return keys + (keys.empty() ? "" : ",") + R"("notify": {"topic": "receipts", "payload": "{outcome}", "on":
      ["queued", "sent", "delivered", "refused", "executed", "rejected", "unanswered", "dropped"]})";
}

std::vector<store::Story> stories_of(Rig& rig) {
  return rig.machine.database.all_stories(rig.machine.gateway().unwritten_stories().items);
}

// Such as "sent delivered, dropped".
std::string told(Rig& rig) {
  std::string text;
  for (const store::Story& story : stories_of(rig)) {
    if (!text.empty()) text.back() = ',', text += ' ';
    for (const store::Story::Event& event : story.events) text.append(name_of(event.outcome)).append(" ");
  }
  return text.substr(0, text.size() - 1);
}

std::string receipts(const Rig& rig) {
  std::string text;
  for (const Letter& letter : rig.received) {
    if (letter.topic == "receipts") text += (text.empty() ? "" : " ") + letter.payload;
  }
  return text;
}

void reply(Rig& rig, Puppet& device, const std::string& payload) {
  device.send({"answers/x", payload, QoS::at_most_once}, 0);
  rig.wait(0ms);
}

void crash_and_start(Rig& rig) {
  rig.machine.crash(true);
  rig.machine.start();
  rig.wait(0ms);
}

void stop_and_start(Rig& rig) {
  rig.machine.stop([&] { rig.machine.start(); });
  rig.wait(100ms);
}

TEST_CASE(
    "a delivered command is on disk a second later, in either direction, and other messages never are") {
  Rig rig;
  Puppet& device = rig.join();
  rig.publish("cmd", "open");
  rig.publish("event", "news");
  device.send({"from/d0/cmd", "call", QoS::at_most_once}, 0);
  rig.wait(999ms);
  CHECK(told(rig) == "sent delivered, sent");
  CHECK(rig.machine.database.all_stories().empty());
  rig.wait(1ms);
  const auto stories = rig.machine.database.all_stories();
  REQUIRE(stories.size() == 2);
  CHECK(std::tie(stories[0].receiver, stories[0].sender, stories[0].topic, stories[0].payload.start) ==
        std::tuple("d0", "", "to/d0/cmd", "open"));
  CHECK(std::tie(stories[1].receiver, stories[1].sender) == std::tuple("", "d0"));
  const core::Meta written = rig.machine.database.load().meta;
  rig.wait(1h);
  CHECK(rig.machine.database.load().meta == written);
}

TEST_CASE("the story of an expired command learns when its device came back") {
  Rig rig;
  rig.leave(rig.join());
  const UnixTime left = rig.engine.wall();
  rig.wait(3s);
  rig.publish("cmd", "open");
  CHECK(told(rig) == "queued");
  rig.wait(1min);
  CHECK_FALSE(stories_of(rig).at(0).absence.value().until);
  rig.connect();
  const store::Story story = stories_of(rig).at(0);
  CHECK(told(rig) == "queued dropped");
  CHECK(story.drop.value().reason == core::DropReason::ttl_exceeded);
  CHECK(story.drop.value().age == 10s);
  CHECK(story.absence.value().from == left);
  CHECK(story.absence.value().until == rig.engine.wall());
  rig.wait(2s);
  rig.publish("cmd", "again");
  CHECK_FALSE(stories_of(rig).at(1).absence);
}

TEST_CASE("a crash leaves a gap, a stop leaves none, and a waiting command keeps its story through both") {
  for (const bool crashes : {true, false}) {
    Rig rig;
    rig.leave(rig.join());
    rig.wait(2s);
    const UnixTime sent = rig.engine.wall();
    rig.publish("cmd", "open");
    rig.wait(500ms);
    crashes ? crash_and_start(rig) : stop_and_start(rig);
    CHECK(told(rig) == "queued");
    rig.connect();
    rig.wait(2s);
    CHECK(told(rig) == "queued sent delivered");
    CHECK(stories_of(rig).at(0).events[0].time == sent);
    const auto gaps = rig.machine.database.journal_gaps();
    REQUIRE(gaps.size() == (crashes ? 1 : 0));
    if (crashes) CHECK(gaps[0] == core::JournalGap{core::JournalGap::Cause::crash, sent, sent + 500ms});
  }
}

TEST_CASE("the end of a waiting command's story is as safe as the removal of its row") {
  Rig rig;
  rig.leave(rig.join());
  rig.publish("cmd", "open");
  rig.wait(2s);
  rig.connect();
  rig.wait(10ms);
  REQUIRE(rig.stored() == 0);
  crash_and_start(rig);
  CHECK(told(rig) == "queued sent delivered");
}

TEST_CASE("a story ends although a reload has made its message an event") {
  Rig rig;
  rig.leave(rig.join());
  rig.publish("cmd", "open");
  set_policy(rig.machine.settings, R"({"rules": []})");
  rig.machine.reload();
  rig.connect();
  rig.wait(10ms);
  CHECK(told(rig) == "queued sent delivered");
}

TEST_CASE("without a journal nothing is kept but receipts still come, and waiting commands join it later") {
  Rig rig(with_receipts(by_order));
  rig.machine.settings.journal.enabled = false;
  Puppet& device = rig.join();
  rig.publish("cmd", "secret");
  reply(rig, device, "done");
  rig.leave(device);
  rig.publish("cmd", "secret");
  rig.wait(2s);
  CHECK(stories_of(rig).empty());
  CHECK(receipts(rig) == "sent delivered executed queued");
  rig.machine.settings.journal = {.enabled = true, .payloads = false};
  rig.machine.reload();
  rig.wait(0ms);
  CHECK(told(rig) == "queued");
  CHECK(stories_of(rig).at(0).payload.size == 6);
  CHECK_FALSE(stories_of(rig).at(0).payload.start);
}

TEST_CASE("answers find their commands by id, in any order, and pass on unchanged") {
  Rig rig(with_receipts(by_id));
  Puppet& device = rig.join();
  for (const char* payload : {R"({"id":1})", R"({"id":2})", R"({"id":3})"}) rig.publish("cmd", payload);
  reply(rig, device, R"({"id":9})");
  reply(rig, device, R"({"id":3,"status":"no"})");
  reply(rig, device, R"({"id":1})");
  reply(rig, device, R"({"id":1,"status":"no"})");
  rig.wait(4999ms);
  CHECK(told(rig) == "sent delivered executed, sent delivered, sent delivered rejected");
  rig.wait(1ms);
  CHECK(stories_of(rig).at(1).detail == "no answer came within 5.0 s");
  rig.wait(1h);
  reply(rig, device, R"({"id":2})");
  CHECK(told(rig) == "sent delivered executed, sent delivered unanswered executed, sent delivered rejected");
  CHECK(receipts(rig) ==
        "sent delivered sent delivered sent delivered rejected executed unanswered executed");
  CHECK(stories_of(rig).at(2).reply.value().payload.start == R"({"id":3,"status":"no"})");
  CHECK(std::ranges::count(rig.received, "answers/x", &Letter::topic) == 5);
  const core::JournalCounts counts = rig.machine.gateway().journal_counts();
  CHECK(counts.by_rule.at("command") == core::JournalCounts::ByOutcome{0, 3, 3, 0, 2, 1, 1, 0});
  CHECK(counts.reply.sum == 1h + 5s);
}

TEST_CASE("only the device that got a command can answer it") {
  Rig rig(by_id);
  Puppet& other = rig.join({.id = "d1"});
  rig.join();
  rig.publish("cmd", R"({"id":1})");
  reply(rig, other, R"({"id":1})");
  CHECK(told(rig) == "sent delivered");
  reply(rig, rig.connect({.user_name = "user"}), R"({"id":1})");
  rig.wait(5s);
  CHECK(told(rig) == "sent delivered unanswered");
}

TEST_CASE("an interim state begins the wait again") {
  Rig rig(by_id);
  Puppet& device = rig.join();
  rig.publish("cmd", R"({"id":1})");
  rig.wait(4s);
  reply(rig, device, R"({"id":1,"status":"busy"})");
  rig.wait(4999ms);
  CHECK(told(rig) == "sent delivered");
  rig.wait(1ms);
  CHECK(told(rig) == "sent delivered unanswered");
}

TEST_CASE("a command with a list is executed when all of it is, also across a restart") {
  Rig rig(R"("reply": {"topics": ["answers/+"], "id": {"list": "/states", "field": "/id"},
                       "command_id": {"list": "/actions", "field": "/id"}})");
  Puppet& device = rig.join();
  rig.publish("cmd", R"({"actions":[{"id":"a"},{"id":"b"}]})");
  reply(rig, device, R"({"states":[{"id":"a"},{"id":"z"}]})");
  stop_and_start(rig);
  CHECK(told(rig) == "sent delivered");
  reply(rig, rig.connect(), R"({"states":[{"id":"b"}]})");
  CHECK(told(rig) == "sent delivered executed");
}

TEST_CASE("by order, one lost answer does not shift all later ones, and a report much later is no answer") {
  Rig rig(by_order);
  Puppet& device = rig.join();
  rig.publish("cmd", "lost");
  rig.wait(6s);
  rig.publish("cmd", "a");
  rig.publish("cmd", "b");
  reply(rig, device, "for a");
  rig.wait(11s);
  reply(rig, device, "a report");
  CHECK(told(rig) == "sent delivered unanswered, sent delivered executed, sent delivered unanswered");
}

TEST_CASE("by order, an answer that its device repeats is not taken for the next") {
  Rig rig(by_order);
  Puppet& device = rig.join();
  rig.publish("cmd", "a");
  rig.publish("cmd", "b");
  device.send({"answers/x", "ok"}, 7);
  rig.wait(0ms);
  rig.connect().send({"answers/x", "ok"}, 7, true);
  rig.wait(0ms);
  CHECK(told(rig) == "sent delivered executed, sent delivered");
}

TEST_CASE("an answer before the acknowledgement is the last word, even if that never comes") {
  for (const bool crashes : {false, true}) {
    Rig rig(with_receipts(by_id));
    Puppet& device = rig.join();
    device.acknowledges = false;
    rig.publish("cmd", R"({"id":1})");
    rig.wait(2s);
    reply(rig, device, R"({"id":1})");
    if (crashes) crash_and_start(rig);
    rig.wait(1min);
    CHECK(told(rig) == "sent delivered executed");
    CHECK(receipts(rig) == "sent delivered executed");
    CHECK(rig.drops().empty());
    CHECK(rig.stored() == 0);
  }
}

TEST_CASE("a stored command that was answered ends, although a crash has cost its story") {
  Rig rig(with_receipts(by_id + std::string(R"(, "resend": false)")));
  Puppet& device = rig.join();
  device.acknowledges = false;
  rig.publish("cmd", R"({"id":1})");
  reply(rig, device, R"({"id":1})");
  crash_and_start(rig);
  rig.wait(1min);
  CHECK(told(rig) == "delivered, dropped");  // the second is the broker's repeat
  CHECK(receipts(rig) == "sent delivered executed");
}

TEST_CASE("an answer corrects a command that was dropped as unconfirmed") {
  Rig rig(by_id);
  Puppet& device = rig.join();
  device.acknowledges = false;
  rig.publish("cmd", R"({"id":1})");
  rig.wait(1min);
  reply(rig, device, R"({"id":1})");
  CHECK(told(rig) == "sent dropped executed");
  CHECK_FALSE(stories_of(rig).at(0).drop);
}

TEST_CASE("a failure code in the acknowledgement is a refusal, and no answer is awaited") {
  Rig rig(with_receipts(by_id));
  Puppet& device = rig.join();
  device.acknowledges = false;
  rig.publish("cmd", R"({"id":1})");
  device.send(codec::Ack{AckKind::puback, device.packet_ids.at(0), ReasonCode::not_authorized});
  rig.wait(1min);
  CHECK(told(rig) == "sent refused");
  CHECK(receipts(rig) == "sent refused");
}

TEST_CASE("what awaits a reply survives a crash, and what has had one is not called unanswered after it") {
  Rig rig(with_receipts(by_id));
  Puppet& device = rig.join();
  for (const char* payload : {R"({"id":1})", R"({"id":2})", R"({"id":3})"}) rig.publish("cmd", payload);
  rig.wait(2s);
  reply(rig, device, R"({"id":1})");
  rig.received.clear();
  crash_and_start(rig);
  rig.wait(4s);
  reply(rig, rig.connect(), R"({"id":2})");
  rig.wait(1s);
  crash_and_start(rig);
  rig.wait(1min);
  CHECK(told(rig) == "sent delivered executed, sent delivered executed, sent delivered unanswered");
  CHECK(receipts(rig) == "executed unanswered");
}

TEST_CASE("the broker's stale repeat of a delivered command causes no notice, but a lost one does") {
  for (const bool arrives : {true, false}) {
    Rig rig(R"("notify": {"topic": "receipts", "payload": "{outcome}"})");
    rig.uplink.delay = 10ms;
    rig.join();
    rig.publish("cmd", "x");
    rig.wait(arrives ? 15ms : 5ms);
    rig.uplink.down_until = rig.engine.now() + 1min;
    rig.wait(3min);
    CHECK(told(rig) == (arrives ? "sent delivered, dropped" : "dropped"));
    CHECK(receipts(rig) == (arrives ? "" : "dropped"));
  }
}

TEST_CASE("nor does a duplicate of a delivered command, or its retained copy") {
  Rig rig(with_receipts(R"("id": {"field": "/id"})"));
  Puppet& device = rig.join();
  rig.broker.publish({"to/d0/cmd", R"({"id":1})", QoS::at_least_once, std::nullopt, true});
  rig.publish("cmd", R"({"id":1,"try":2})");
  rig.wait(1s);
  rig.subscribe(device, "to/d0/#");
  rig.wait(1s);
  CHECK(rig.drops() == "duplicate retained_command");
  CHECK(receipts(rig) == "sent delivered");
}

TEST_CASE(
    "at a site each receiver has a story that names the sender, who gets the receipts without a broker") {
  SiteRig site(with_receipts(by_id));
  site.outage(1h);
  Puppet& pump = site.device("pump", "both/#");
  Puppet& controller = site.device("controller", "receipts");
  site.publish(controller, {"both/pump/cmd", R"({"id":1})"});
  reply(site.rig, pump, R"({"id":1})");
  CHECK(told(site.rig) == "sent delivered executed, queued");
  const auto stories = stories_of(site.rig);
  CHECK((std::tie(stories.at(0).sender, stories.at(0).receiver) == std::tuple("controller", "pump")));
  CHECK((std::tie(stories.at(1).sender, stories.at(1).receiver) == std::tuple("controller", "")));
  CHECK(controller.payloads().ends_with("executed"));
}

TEST_CASE("on a full disk the journal waits in memory, up to a bound, and then shows a gap") {
  Rig rig;
  const Puppet& device = rig.join();
  rig.machine.call(
      [](core::Gateway& gateway, const core::Clocks& now) { gateway.on_disk(core::DiskState::full, now); });
  constexpr std::size_t count = 1000;
  for (std::size_t sent = 0; sent < count; ++sent)
    rig.publish("cmd", std::string(128, 'x'), {}, QoS::at_most_once);
  rig.wait(5s);
  CHECK(device.letters.size() == count);
  CHECK(rig.machine.database.all_stories().empty());
  rig.machine.call([](core::Gateway& gateway, const core::Clocks& now) {
    gateway.on_disk(core::DiskState::has_room, now);
  });
  rig.wait(0ms);
  CHECK(rig.machine.database.all_stories().size() > count / 2);
  CHECK(rig.machine.database.all_stories().size() < count);
  CHECK(rig.machine.database.journal_gaps().at(0).cause == core::JournalGap::Cause::overload);
}

TEST_CASE("awaited replies are bounded for a device and in all, and late ones go first") {
  using core::AwaitedReplies;
  AwaitedReplies awaited({}, {}, {});
  core::Sequence number = 0;
  const auto add = [&](core::SessionId session) {
    ++number;
    awaited.add({.session = session, .number = number, .within = 1s, .response = number});
    awaited.set_state(*awaited.find(session, number), core::ReplyState::awaited, {});
  };
  for (core::SessionId session = 1; number < AwaitedReplies::max_in_all; ++session) {
    for (std::size_t count = 0; count < AwaitedReplies::max_for_a_device; ++count) add(session);
    CHECK(awaited.excess(session) == nullptr);
  }
  awaited.check_invariants();
  awaited.set_state(*awaited.find(1, 5), core::ReplyState::overdue, {});
  add(99);
  CHECK(awaited.excess(99)->number == 5);
  add(2);
  CHECK(awaited.excess(2)->number == AwaitedReplies::max_for_a_device + 1);
}

TEST_CASE("at a site a command that is dropped before it is routed has a story for each who was to get it") {
  SiteRig site(R"("timestamp": {"field": "/at"})");
  site.outage(1h);
  site.device("pump", "both/#");
  site.rig.leave(site.device("sleeper", "$share/pumps/both/+/cmd"));
  site.device("bystander", "other/#");
  Puppet& controller = site.device("controller", "both/#", {.no_local = true});
  site.publish(controller, {"both/pump/cmd", "no time"});
  CHECK(told(site.rig) == "dropped, dropped, dropped");
  std::string parties;
  for (const store::Story& story : stories_of(site.rig)) parties += story.sender + ">" + story.receiver + " ";
  CHECK(parties == "controller>pump controller>sleeper controller> ");
  CHECK(site.rig.drops() == "timestamp_missing");
}

TEST_CASE("a device's absence is told only of a drop that it can have caused") {
  Rig rig(R"("id": {"field": "/id"})");
  rig.leave(rig.join());
  rig.wait(5s);
  rig.publish("cmd", R"({"id":1})");
  rig.publish("cmd", R"({"id":1})");
  rig.wait(20s);
  rig.connect();
  const auto stories = stories_of(rig);
  REQUIRE(rig.drops() == "duplicate ttl_exceeded");
  CHECK(stories.at(0).absence.value().until);
  CHECK_FALSE(stories.at(1).absence);
}

TEST_CASE("a command whose rule has no id goes by the one that its answer will name") {
  Rig rig(by_id);
  rig.leave(rig.join());
  rig.publish("cmd", R"({"id":"order-7"})");
  rig.wait(2s);
  CHECK(rig.machine.database.search_stories({.id = "order-7"}).stories.size() == 1);
}

}  // namespace
}  // namespace freshgate::sim
