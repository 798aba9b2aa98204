// Notices: where they go, what they say, and that values stay text.
#include "policy/notice.hpp"

#include "support.hpp"

namespace freshgate::policy::test {
namespace {

using codec::PropertyId;

std::vector<Notice> notices(const std::string& notify_keys, const Message& message,
                            std::string_view id = "") {
  const auto loaded = command_with(R"("notify": {)" + notify_keys + "}");
  return notices_for({message, loaded.policy->rule_named("r"), DropReason::expired, id, Duration(1500)});
}

std::string request(std::string_view response_topic) {
  std::string block;
  codec::PropertyWriter(block)
      .add(PropertyId::response_topic, response_topic)
      .add(PropertyId::correlation_data, "c-9");
  return block;
}

TEST_CASE("a notice goes to the response topic and the rule's topic") {
  const std::string block = request("reply/app");
  const auto sent = notices(R"("response_topics": "reply/#", "topic": "drops/{client_id}")",
                            {.client_id = "gate", .topic = "t", .properties = codec::Properties(block)});
  REQUIRE(sent.size() == 2);
  CHECK(sent[0].topic == "reply/app");
  CHECK(sent[1].topic == "drops/gate");
  CHECK(sent[0].payload ==
        R"({"reason":"expired","rule":"r","topic":"t","client_id":"gate","id":null,"age_ms":1500,)"
        R"("age_is_bound":false,"outcome":"dropped","number":null})");
  const codec::Properties properties(sent[0].properties);
  CHECK(properties.text(PropertyId::correlation_data) == "c-9");
  CHECK_FALSE(properties.text(PropertyId::response_topic));
}

TEST_CASE("an endless age is told as unknown") {
  const auto loaded = command_with(R"("notify": {"topic": "drops"})");
  const auto sent = notices_for({{.client_id = "gate", .topic = "t"},
                                 loaded.policy->rule_named("r"),
                                 DropReason::unknown_age,
                                 "",
                                 endless});
  REQUIRE(sent.size() == 1);
  CHECK(sent[0].payload ==
        R"({"reason":"unknown_age","rule":"r","topic":"t","client_id":"gate","id":null,"age_ms":null,)"
        R"("age_is_bound":false,"outcome":"dropped","number":null})");
}

TEST_CASE("only the outcomes that notify.on lists are announced") {
  const auto sent = [](const std::string& keys, CommandOutcome outcome) {
    const auto loaded = command_with(R"("notify": {"topic": "n/{outcome}")" + keys + "}");
    return notices_for({.message = {.client_id = "gate", .topic = "t"},
                        .rule = loaded.policy->rule_named("r"),
                        .age = Duration(20),
                        .age_is_bound = true,
                        .outcome = outcome,
                        .number = 41});
  };
  for (std::size_t i = 0; i < command_outcome_count; ++i) {
    const auto outcome = static_cast<CommandOutcome>(i);
    const std::string name(name_of(outcome));
    CHECK(command_outcome_named(name) == outcome);
    CHECK(sent("", outcome).size() == (name == "dropped" ? 1 : 0));
    CHECK(sent(R"(, "on": ["queued", "executed"])", outcome).size() ==
          (name == "queued" || name == "executed" ? 1 : 0));
    CHECK(sent(R"(, "on": ")" + name + '"', outcome).at(0).topic == "n/" + name);
  }
  const Notice receipt = sent(R"(, "on": "executed")", CommandOutcome::executed).at(0);
  CHECK(receipt.payload ==
        R"({"reason":null,"rule":"r","topic":"t","client_id":"gate","id":null,"age_ms":20,)"
        R"("age_is_bound":true,"outcome":"executed","number":41})");
  CHECK(receipt.properties.ends_with("executed"));
  CHECK(is_notice({.payload = receipt.payload}));
  CHECK(sent(R"(, "payload": ["{number}", "{age_is_bound}", "{outcome}"])", CommandOutcome::dropped)
            .at(0)
            .payload == R"([41,true,"dropped"])");
}

TEST_CASE("a sender cannot steer a notice elsewhere") {
  for (const std::string topic : {"site/7/cmd", "reply/#", "reply/+", "", "t", "reply/a\nb"}) {
    const std::string block = request(topic);
    CHECK_MESSAGE(notices(R"("response_topics": ["reply/#", "+"])",
                          {.topic = "t", .properties = codec::Properties(block)})
                      .empty(),
                  topic);
  }
  CHECK(
      notices(R"("topic": "n/{client_id}")", {.client_id = std::string(30'000, '/'), .topic = "t"}).empty());
}

TEST_CASE("values stay text in a topic") {
  const auto topic_for = [](const std::string& pattern, std::string_view client_id) {
    return notices(R"("topic": ")" + pattern + '"', {.client_id = client_id, .topic = "a/b/c"}, "7")
        .at(0)
        .topic;
  };
  CHECK(topic_for("n/{client_id}/x", "a/+/#%é") == "n/a%2F%2B%2F%23%25é/x");
  CHECK(topic_for("n/{client_id}", "\n\x7F\xFF\xEF\xBF\xBF") == "n/%0A%7F%FF%EF%BF%BF");
  CHECK(topic_for("{client_id}/n", "$SYS") == "%24SYS/n");
  CHECK(topic_for("n/{client_id}", "{id}") == "n/{id}");
  CHECK(topic_for("{topic}/{reason}/{topic_level:-2}/{id}", "") == "a/b/c/expired/b/7");
}

TEST_CASE("values stay text in a payload") {
  const std::pair<std::string, std::string> rows[] = {
      {R"({"who": "<{client_id}>", "age": "{age_ms}", "id": "{id}"})",
       R"({"who":"<1,\"x\":\\\n>","age":1500,"id":""})"},
      {R"("{\"who\":{client_id},\"id\":{id},\"q\":\"\\\"{rule}\"}")",
       R"({"who":"1,\"x\":\\\n","id":null,"q":"\"r"})"},
      {R"("{reason} for {client_id}")", R"(expired for 1,"x":\%0A)"},
  };
  for (const auto& row : rows) {
    const Message message{.client_id = "1,\"x\":\\\n", .topic = "t"};
    CHECK(notices(R"("topic": "n", "payload": )" + row.first, message).at(0).payload == row.second);
  }
}

TEST_CASE("a notice never causes another") {
  const std::string keys = R"("topic": "n")";
  const Notice standard = notices(keys, {.topic = "t"}).at(0);
  const Notice custom = notices(keys + R"(, "payload": "late")", {.topic = "t"}).at(0);
  CHECK(notices(keys, {.topic = "t", .payload = standard.payload}).empty());
  CHECK(notices(keys,
                {.topic = "t", .payload = custom.payload, .properties = codec::Properties(custom.properties)})
            .empty());
  CHECK_FALSE(is_notice({.topic = "t", .payload = R"({"reason":"expired","action":"renew"})"}));
  CHECK(notices_for({}).empty());
}

}  // namespace
}  // namespace freshgate::policy::test
