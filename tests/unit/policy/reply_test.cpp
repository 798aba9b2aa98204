// Which publish answers which command, and what it says.
#include "policy/reply.hpp"

#include "reply_support.hpp"

namespace freshgate::policy::test {
namespace {

Conversation answered_by(const std::string& reply_keys, const std::string& topics = "cmd/#") {
  return Conversation(with_rules(R"({"topics": ")" + topics +
                                 R"(", "kind": "command", "ttl": 30, "reply": {)" + reply_keys + "}}"));
}

std::string exchange_properties(std::string_view data, std::string_view response_topic = "") {
  std::string block;
  codec::PropertyWriter writer(block);
  writer.add(codec::PropertyId::correlation_data, data);
  if (!response_topic.empty()) writer.add(codec::PropertyId::response_topic, response_topic);
  return block;
}

TEST_CASE("a response needs the command's Response Topic and Correlation Data, and no setting") {
  Conversation device(command_with(R"("resend": true)"));
  CHECK_FALSE(device.gets("t", "open"));
  REQUIRE(device.gets("t", "open", exchange_properties("a", "back")));
  CHECK(device.says("back", "", exchange_properties("b")) == "");
  CHECK(device.says("other", "", exchange_properties("a")) == "");
  CHECK(device.says("back", "") == "");
  CHECK(device.says("back", R"({"reason":null,"rule":"r","age_ms":1})", exchange_properties("a")) == "");
  CHECK(device.says("back", "", exchange_properties("a")) == "2 executed");

  auto judged = answered_by(R"("rejected_when": {"field": "/error", "exists": true})");
  REQUIRE(judged.gets("cmd", "open", exchange_properties("a", "back")));
  CHECK(judged.says("back", R"({"error": 5})", exchange_properties("a")) == "1 rejected");
}

TEST_CASE("a reply finds its command by the rule's id, through interim states") {
  Conversation device(command_with(R"("id": {"field": "/id"}, "reply": {"topics": ["ack/+", "nak"],
      "id": {"field": "/for"}, "within": "10s", "pending_when": {"field": "/status", "contains": "ing"},
      "rejected_when": {"field": "/status", "not_in": ["done"]}})"));
  CHECK(device.gets("t", R"({"id": 7})").value().within == std::chrono::seconds(10));
  device.gets("t", R"({"id": "b"})");
  CHECK(device.says("ack/1", R"({"for": "b", "status": "jammed"})") == "2 rejected");
  CHECK(device.says("ack/1", R"({"for": "7", "status": "moving"})") == "1 pending");
  for (const char* none :
       {R"({"for": 8})", R"({"status": "done"})", R"({"for": 7, "status": "do)",
        R"({"for": 7, "status": "done", "status": "jammed"})", R"({"for": 7, "for": 8})"}) {
    CHECK_MESSAGE(device.says("ack/1", none) == "", none);
  }
  CHECK(device.says("elsewhere", R"({"for": 7})") == "");
  CHECK(device.says("nak", R"({"for": 7, "status": "done"})") == "1 executed");
}

TEST_CASE("replies without ids go by order, across rules that read them differently") {
  Conversation device(with_rules(R"(
      {"topics": "a", "kind": "command", "ttl": 30, "reply": {"topics": "r"}},
      {"topics": "b", "kind": "command", "ttl": 30,
       "reply": {"topics": "r", "when": {"field": "", "not_in": "noise"}, "rejected_when": {"field": "", "in": "no"}}},
      {"topics": "c", "kind": "command", "ttl": 30, "reply": {"topics": "r"}})"));
  for (const char* topic : {"c", "b", "a"}) device.gets(topic, "");
  CHECK(device.says("r", "no") == "1 executed");
  CHECK(device.says("r", "noise") == "3 executed");
  CHECK(device.says("r", "no") == "2 rejected");
  CHECK(device.says("r", "no") == "");
  CHECK(may_answer(device.policy(), "r"));
  CHECK_FALSE(may_answer(device.policy(), "a"));
}

TEST_CASE("a reply's topic is made from its command") {
  // The rule's filter, the reply's topic, the command's topic, and where it is answered.
  const std::string rows[][4] = {
      {"z/**/set", "z/{1}", "z/hall/set/lamp/set", "z/hall/set/lamp"},
      {"z/**/set/+", "z/{1}/is-{2}", "z/a/b/set/state", "z/a/b/is-state"},
      {"z/request/#", "z/response/{1}", "z/request/device/remove", "z/response/device/remove"},
      {"z/request/#", "z/response/{1}", "z/request", "z/response"},
      {"**/cmnd/**/+", "{1}/stat/{2}/R", "cmnd/plug/Power", "stat/plug/R"},
      {"**/cmnd/**/+", "{1}/stat/{2}/R", "a/cmnd/Power", "a/stat/R"},
      {"**/a/b/**", "{2}/x/{1}", "a/a/a/b/a/b", "a/b/x/a/a"},
      {"+/+", "r/{topic_level:-1}", "a/", "r/"},
      {"+/rpc", "{field:/src}/rpc", "shed/rpc", "app/7/rpc"},
  };
  for (const auto& row : rows) {
    CAPTURE(row[2]);
    auto device = answered_by(R"("topics": ")" + row[1] + '"', row[0]);
    REQUIRE(device.gets(row[2], R"({"src": "app\/7"})"));
    CHECK(device.says("x/" + row[3], "") == "");
    CHECK(device.says(row[3] + "/x", "") == "");
    CHECK(device.says(row[3], "") == "1 executed");
  }
  CHECK_FALSE(answered_by(R"("topics": "{field:/src}/rpc")").gets("cmd", "{}"));
}

TEST_CASE("a list answers several commands, and a command with several ids needs them all") {
  auto device = answered_by(R"("topics": "state", "command_id": {"list": "/do", "field": "/id"},
      "id": {"list": ["/states", "/more"], "field": "/id"},
      "pending_when": {"field": "/s", "in": "run"}, "rejected_when": {"field": "/s", "in": "fail"})");
  device.gets("cmd", R"({"do": [{"id": "a"}, {"id": "b"}, {"id": "a"}]})");
  device.gets("cmd", R"({"do": [{"id": "c"}, {"id": "d"}]})");
  CHECK(device.says("state", R"({"id": "a", "states": [{"s": "ok"}, null, 3]})") == "");
  CHECK(device.says("state", R"({"states": [{"id": "a", "s": "ok"}, {"id": "b", "s": "run"}]})") ==
        "1 pending, 1 pending");
  CHECK(device.says("state",
                    R"({"states": [{"id": "a"}, {"id": "b"}], "more": [ {"id": "d", "s": "fail"} ]})") ==
        "1 executed, 2 rejected");

  CHECK_FALSE(device.gets("cmd", R"({"do": []})"));
  std::string many = R"({"do": [{"id": 0})";
  for (std::size_t id = 1; id < max_reply_parts; ++id) many += R"(, {"id": )" + std::to_string(id) + "}";
  CHECK(device.gets("cmd", many + "]}").value().parts.size() == max_reply_parts);
  CHECK_FALSE(device.gets("cmd", many + R"(, {"id": "last"}]})"));
}

TEST_CASE("a reply that cannot work is refused with its cause") {
  const std::pair<std::string, std::string> rows[] = {
      {R"("reply": {"topics": "a", "id": {"field": "/id"}})", "nothing to be matched to"},
      {R"("reply": {"topics": "a", "command_id": {"field": "/id"}})", R"(needs "id")"},
      {R"("reply": {"id": {"field": "/id"}})", R"(needs "topics")"},
      {R"("reply": {"topics": "a", "id": {"list": "/l", "topic_level": 1}})", R"(needs "field")"},
      {R"("reply": {"topics": "a/{1}"})", "has no wildcard 1"},
      {R"("reply": {"topics": "a/{src}"})", "unknown placeholder {src}"},
      {R"("reply": {"topics": "a/{field:/src"})", "closing brace"},
      {R"("reply": {"topics": "+/{field:/src}"})", "wildcard"},
      {R"("reply": {"topics": ["a", "{field:/src}"]})", "the only one"},
      {R"("notify": {"topic": "n", "on": ["deliverd"]})", R"("delivered")"},
      {R"("mailbox": true, "queue": "none")", "forbids"},
  };
  for (const auto& row : rows)
    CHECK_THROWS_WITH(command_with(row.first), doctest::Contains(row.second.c_str()));
  check_mentions(with_rules(R"({"topics": "t", "kind": "state", "reply": {}})").warnings.at(0),
                 "only a command");
}

TEST_CASE("mailbox and overtake are off unless a rule sets them") {
  const Rule mailbox = command_with(R"("mailbox": true)").policy->rules().at(0);
  const Rule overtake = command_with(R"("overtake": true)").policy->rules().at(0);
  CHECK((mailbox.mailbox && !mailbox.overtake));
  CHECK((overtake.overtake && !overtake.mailbox));
}

}  // namespace
}  // namespace freshgate::policy::test
