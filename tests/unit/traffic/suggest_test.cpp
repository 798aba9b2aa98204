// The policy that some traffic leads to.
#include "proxy/traffic/suggest.hpp"

#include <random>

#include "policy/ready.hpp"
#include "policy/text.hpp"
#include "proxy/traffic/guess_rules.hpp"
#include "support.hpp"

namespace freshgate::traffic::test {
namespace {

using namespace std::chrono_literals;
using util::Json;

// Whatever the traffic, it must load without a warning, only observe, and pass its tests.
Json policy_for(const Wire& wire) {
  const std::string text = suggest(wire.census.tallies()).policy;
  CAPTURE(text);
  const policy::LoadedPolicy loaded = policy::load_policy(text, "");
  for (const std::string& warning : loaded.warnings) FAIL_CHECK(warning);
  for (const std::string& failure : policy::run_tests(loaded, wire.wall())) FAIL_CHECK(failure);
  for (const policy::Rule& rule : loaded.policy->rules()) CHECK(rule.mode == policy::Mode::observe);
  return Json::parse(text);
}

Json only_rule(const Wire& wire) {
  const Json rules = policy_for(wire)["rules"];
  REQUIRE(rules.size() == 1);
  return rules[0];
}

bool mentions(const Json& rule, const std::string& words) {
  return rule["description"].get<std::string>().find(words) != std::string::npos;
}

std::int64_t epoch_ms(const Wire& wire) {
  return wire.wall().time_since_epoch().count();
}

TEST_CASE("a home-made fleet gets its time, id, reply and state") {
  Wire wire;
  for (int round = 0; round < 4; ++round, wire.now += 20s) {
    const std::string gate = "gate-" + std::to_string(round % 2);
    const std::string id = "c-" + std::to_string(round);
    const Json command = {{"action", "open"},
                          {"pin", "secret"},
                          {"deviceId", gate},
                          {"id", id},
                          {"meta", {{"issuedAt", policy::time_text(wire.wall() - 80ms)}}}};
    wire.to(gate, "site/" + gate + "/cmd", command.dump(), {.expiry = 60});
    wire.now += 200ms;
    wire.from(gate, "site/" + gate + "/ack", Json{{"ref", id}, {"status", "done"}}.dump());
    wire.from(gate, "site/" + gate + "/telemetry", R"({"action": "moving"})");
    wire.to(gate, "site/" + gate + "/config", "{}", {.retain = true});
    wire.to(gate, "weather", "rain");
  }
  const Json written = policy_for(wire);
  REQUIRE(written["rules"].size() == 2);
  Json rule = written["rules"][0];
  CHECK(mentions(rule, "A guess."));
  rule.erase("description");
  CHECK(rule == Json::parse(R"({"name": "site-cmd", "topics": ["site/+/cmd"], "kind": "command", "ttl": "1m",
      "sent_expiry": "1m", "timestamp": {"field": "/meta/issuedAt"}, "id": {"field": "/id", "window": "1m"},
      "reply": {"topics": ["site/+/ack"], "id": {"field": "/ref"}, "command_id": {"field": "/id"},
        "rejected_when": {"field": "/status", "in": ["error", "failed", "failure", "rejected", "denied"],
                          "ignore_case": true}}})"));
  CHECK(written["rules"][1]["topics"] == Json{"site/+/config"});
  CHECK(written["rules"][1]["kind"] == "state");
  CHECK(written["tests"].size() == 4 + 1 + 3);
  CHECK(written.dump().find("secret") == std::string::npos);
  const Suggestion suggestion = suggest(wire.census.tallies());
  CHECK(suggestion.left_alone == std::vector<std::string>{"weather"});
  CHECK(suggestion.would_stop.empty());
}

TEST_CASE("what is taken for a command") {
  // A topic, a payload, and the rule's filter, if any.
  const std::string rows[][3] = {
      {"plant/7/set", "1", "plant/+/set"},     {"me/gateCmd", "1", "+/gateCmd"},
      {"cmd/me/open", "", "cmd/+/+"},          {"status/led/set_speed", "1", "status/led/set_speed"},
      {"yard/gate", "OPEN", "yard/gate"},      {"yard/gate", R"({"cmd": 3})", "yard/gate"},
      {"esp32/cmd", "1", "esp32/cmd"},         {"a/**/{x}/cmd", "1", ""},
      {"cmd/7/ack", R"({"cmd": "open"})", ""}, {"yard/gate/state", "open", ""},
      {"settings/reset_count", "1", ""},       {"news", "the road is open", ""},
  };
  for (const auto& row : rows) {
    CAPTURE(row[0]);
    Wire wire;
    wire.to("me", row[0], row[1]);
    const Json rules = policy_for(wire)["rules"];
    CHECK((rules.empty() ? "" : rules[0]["topics"][0].get<std::string>()) == row[2]);
  }
}

TEST_CASE("a rule takes in nothing else that was seen") {
  Wire wire;
  wire.to("d", "yard/1/in", "open");
  wire.to("d", "yard/2/in", "close");
  wire.from("d", "yard/3/in", "22.5");
  CHECK(only_rule(wire)["topics"] == Json{"yard/+/in"});
  CHECK(only_rule(wire)["direction"] == "to_device");
  wire.to("d", "yard/4/in", "22.5");
  CHECK(only_rule(wire)["topics"] == Json{"yard/1/in", "yard/2/in"});
}

TEST_CASE("a device's own report is no command when it comes back") {
  Wire wire;
  wire.from("door", "yard/door", "open");
  wire.to("door", "yard/door", "open");
  CHECK(policy_for(wire)["rules"].empty());
}

TEST_CASE("a retained command is a command, and its replay is pointed out") {
  Wire wire;
  wire.to("d", "pump/set", "toggle", {.retain = true});
  CHECK(only_rule(wire)["kind"] == "command");
  CHECK(only_rule(wire)["resend"] == false);
  CHECK(suggest(wire.census.tallies()).would_stop.at(0).reason == policy::DropReason::retained_command);
}

TEST_CASE("a time is used only if good commands would pass with it") {
  const auto rule_for = [](const std::function<Json(const Wire&, int)>& payload) {
    Wire wire;
    for (int round = 0; round < 3; ++round, wire.now += 5s) wire.to("d", "cmd", payload(wire, round).dump());
    return only_rule(wire);
  };
  const auto at = [&](const char* name, Duration offset) {
    return rule_for([&](const Wire& wire, int) { return Json{{name, epoch_ms(wire) + offset.count()}}; });
  };
  CHECK(at("ts", -1s)["timestamp"] == Json{{"field", "/ts"}});
  CHECK(at("a/b", 0s)["timestamp"] == Json{{"field", "/a~1b"}});
  CHECK(at("validUntil", 1min)["timestamp"]["means"] == "deadline");
  CHECK(!at("ts", 1h).contains("timestamp"));
  CHECK(mentions(at("ts", 1h), "1h ahead of"));
  CHECK(!at("start", 10min).contains("timestamp"));
  CHECK(!mentions(rule_for([](const Wire&, int) { return Json{{"time", 120}}; }), "/time"));
  CHECK(mentions(rule_for([](const Wire&, int) { return Json{{"at", "2026-03-04 10:20:35"}}; }),
                 "cannot be read"));
  const Json sometimes = rule_for(
      [](const Wire& wire, int round) { return round == 0 ? Json("open") : Json{{"t", epoch_ms(wire)}}; });
  CHECK(sometimes["timestamp"]["missing"] == "deliver");
}

TEST_CASE("times are found in binary payloads and in user properties") {
  for (const std::string format : {"cbor", "msgpack", ""}) {
    Wire wire;
    const Json tree = {{"list", {1, 2}}, {"head", {{"t", epoch_ms(wire)}}}};
    const auto bytes = format == "cbor" ? Json::to_cbor(tree) : Json::to_msgpack(tree);
    Extras extras;
    if (format.empty())
      codec::PropertyWriter(extras.properties).add_user_property("t", std::to_string(epoch_ms(wire)));
    wire.to("d", "cmd", format.empty() ? "open" : std::string(bytes.begin(), bytes.end()), extras);
    const Json expected =
        format.empty() ? Json{{"user_property", "t"}} : Json{{"field", "/head/t"}, {"format", format}};
    CHECK(only_rule(wire)["timestamp"] == expected);
    CHECK(policy_for(wire)["tests"].size() == 4);
  }
}

TEST_CASE("an id that could drop a good command is not used") {
  const auto id_for = [](const std::string& name, const std::vector<Json>& values) {
    Wire wire;
    for (const Json& value : values) wire.to("d", "cmd", Json{{name, value}}.dump());
    return only_rule(wire).value("id", Json());
  };
  CHECK(id_for("requestId", {"6f9619ff-8b86-d011", "7a9619ff-8b86-d011"}) == Json{{"field", "/requestId"}});
  CHECK(id_for("id", {"only-one"}).is_null());
  CHECK(id_for("id", {"a", "b", "a"}).is_null());
  CHECK(id_for("id", {1, 2, 3}).is_null());
  CHECK(id_for("userId", {"ann", "bob"}).is_null());
  CHECK(id_for("cmd", {"open", "close"}).is_null());
}

TEST_CASE("every system with a ready policy is recognised, also before any command") {
  const std::string rows[][3] = {
      {"tasmota", "tele/pump/LWT", "Online"},
      {"zigbee2mqtt", "zigbee2mqtt/lamp", "{}"},
      {"homie", "homie/boiler/$state", "ready"},
      {"shelly", "shed/events/rpc", "{}"},
      {"thingsboard", "v1/devices/me/telemetry", "{}"},
      {"sparkplug-b", "spBv1.0/plant/NBIRTH/line1", ""},
      {"vda5050", "uagv/v2/acme/17/connection", R"({"headerId": 1, "serialNumber": "17"})"},
      {"aws-iot", "$aws/things/g/shadow/update", "{}"},
      {"azure-iot-hub", "devices/g/messages/events/", "{}"},
      {"cloudevents", "commands/g", R"({"specversion": "1.0"})"},
      {"home-assistant", "homeassistant/valve/garden/state", "open"},
      {"esphome", "esphome/discover/shed", "{}"},
  };
  CHECK(std::size(rows) == policy::ready_policies().size());
  Wire all;
  for (const auto& row : rows) {
    Wire wire;
    for (Wire* each : {&wire, &all}) each->from("d", row[1], row[2]);
    const Json included = policy_for(wire)["include"];
    REQUIRE(included.size() == 1);
    CHECK(included[0]["policy"] == row[0]);
  }
  all.to("d", "cmnd/pump/POWER", "ON");
  CHECK(policy_for(all)["include"].size() == std::size(rows));
  CHECK(policy_for(all)["rules"].empty());
  CHECK(policy_for(all)["tests"].size() == 3);
}

TEST_CASE("any traffic gives a sound policy of bounded size") {
  CHECK(policy_for(Wire())["rules"].empty());
  const std::string levels[] = {"cmd",  "ack",  "7",  "8",   "",      "a", "**",
                                "\"\\", "{id}", "$x", "é\n", "state", "b*"};
  const std::string payloads[] = {"",
                                  "open",
                                  R"({"id": "x", "t": 1772619635})",
                                  "\xA1\x61t\xC1\x1A\x69\xA8\x07\x63",
                                  R"({"": {"0": 1772619635}})",
                                  std::string(1000, '['),
                                  std::string(2000, '\x81')};
  for (unsigned seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    Wire wire;
    for (unsigned message = 0; message < 40; ++message, wire.now += 100ms) {
      std::string topic = levels[random() % std::size(levels)];
      for (auto more = 1 + random() % 3; more > 0; --more)
        topic += "/" + levels[random() % std::size(levels)];
      const Direction direction = random() % 3 == 0 ? Direction::from_device : Direction::to_device;
      const std::string& payload = payloads[random() % std::size(payloads)];
      wire.pass(direction, "d", topic, payload, {.retain = random() % 4 == 0});
    }
    policy_for(wire);
  }
  Wire wire;
  for (char first = 'a'; first < 'm'; ++first) {
    for (char second = 'a'; second < 'm'; ++second) wire.to("d", {'$', first, second, '/', 'd', 'o'});
  }
  CHECK(policy_for(wire)["rules"].size() == max_guessed_rules);
  CHECK(suggest(wire.census.tallies()).left_alone.size() == 44);
}

}  // namespace
}  // namespace freshgate::traffic::test
