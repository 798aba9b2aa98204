// Finding values in messages.
#include <ctime>

#include "policy/json_scan.hpp"
#include "policy/value_text.hpp"
#include "support.hpp"

namespace freshgate::policy::test {
namespace {

using namespace std::string_literals;

std::string shown(const Value& value) {
  if (value.state == Value::State::found) return text_of(value);
  if (value.state == Value::State::missing) return "<missing>";
  return value.state == Value::State::repeated ? "<repeated>" : "<malformed>";
}

std::string found(const std::string& source, const Message& message) {
  const auto policy = command_with(R"("id": {)" + source + "}").policy;
  return shown(policy->scan(message).read(policy->rules()[0].id->source));
}

// With the pointers of other rules around it, which must make no difference.
std::string in_json(const std::string& payload, const std::string& pointer) {
  const Source source{.path = *parse_pointer(pointer)};
  const Message message{.payload = payload};
  ScanPlan plan;
  plan.sources.add(source);
  const std::string alone = shown(ScannedMessage(plan, message).read(source));
  for (const char* other : {"/x/y", "/x/0", "/a/9/b", "/a/0/0", "/at/s", "/y/1/at", "/7"})
    plan.sources.add({.path = *parse_pointer(other)});
  CHECK(shown(ScannedMessage(plan, message).read(source)) == alone);
  return alone;
}

TEST_CASE("JSON Pointer") {
  const std::string rows[][3] = {
      {R"({"at":1})", "/at", "1"},
      {" {\n\t\"x\" : [ ] , \"at\" : \"a b\" }\r\n", "/at", "a b"},
      {"\xEF\xBB\xBF{\"at\":1}", "/at", "1"},
      {"{\"at\":1}\0"s, "/at", "1"},
      {"{\"at\":1}\n\0old buffer\"}"s, "/at", "1"},
      {R"({"x":{"at":1},"y":["at",{"at":2}],"at":3})", "/at", "3"},
      {R"({"x":"\",\"at\":1,}]\\","at":2})", "/at", "2"},
      {R"({"x":NaN,"at":-1.5e3})", "/at", "-1.5e3"},
      {R"({"\u0061t":1})", "/at", "1"},
      {R"({"a\/b":{"~":1}})", "/a~1b/~0", "1"},
      {R"({"\ud83d\ude00\u00e9\u20ac":"\t\u0041\/"})", "/😀é€", "\tA/"},
      {R"({"":{"":7}})", "//", "7"},
      {R"({"a":[[0],{"b":[4,5,6]},9],"z":0})", "/a/1/b/2", "6"},
      {R"([{"at":1},{"at":2}])", "/1/at", "2"},
      {R"({"0":"key"})", "/0", "key"},
      {R"({"at":{"s":1}})", "/at", R"({"s":1})"},
      {R"({"at":"null"})", "/at", "null"},
      {R"({"x":1,"x":2,"at":3})", "/at", "3"},
      {R"({"at":null})", "/at", "<missing>"},
      {R"({"At":1,"att":2,"a":3})", "/at", "<missing>"},
      {R"({"a":{},"b":1})", "/a/b", "<missing>"},
      {R"({"a":"text","b":1})", "/a/b", "<missing>"},
      {R"({"a":[1,2]})", "/a/2", "<missing>"},
      {R"({"a":[1,2]})", "/a/01", "<missing>"},
      {R"({"a":[]})", "/a/0", "<missing>"},
      {"open", "/at", "<missing>"},
      {"", "/at", "<missing>"},
      {R"({"at":1,"at":1})", "/at", "<repeated>"},
      {R"({"at":null,"x":0,"\u0061t":2})", "/at", "<repeated>"},
      {R"({"a":{"at":1},"a":{}})", "/a/at", "<repeated>"},
      {R"({"a":{},"a":{"at":1}})", "/a/at", "<repeated>"},
      {R"({"a":[{"at":1},2],"a":0})", "/a/0/at", "<repeated>"},
      {R"({"at":1}{"at":2})", "/at", "<malformed>"},
      {R"({"at":1 "x":2})", "/at", "<malformed>"},
      {R"({"at":})", "/at", "<malformed>"},
      {R"({"x":{y:1},"a":[0 1],"at":2})", "/at", "2"},
      {R"({"x":{y:1},"at":2})", "/x/y", "<malformed>"},
      {R"({"a":[0 1]})", "/a/0", "0"},
      {R"({"a":[0 1]})", "/a/1", "<malformed>"},
      {R"({"a":[0 1]})", "/a/b", "<missing>"},
      {R"({at:1})", "/at", "<malformed>"},
      {"ON\r\n\0"s, "", "ON"},
      {R"( "O\u004E" )", "", "ON"},
      {"2026-03-04 10:20:30Z", "", "2026-03-04 10:20:30Z"},
      {" \n", "", "<missing>"},
  };
  for (const auto& row : rows) {
    CAPTURE(row[0]);
    CHECK(in_json(row[0], row[1]) == row[2]);
  }
}

TEST_CASE("no truncation of a JSON payload yields a value") {
  const std::string payload = R"({"x":"a\"b","a":[0,{"at":1772619630}],"y":{"z":[]}})";
  CHECK(in_json(payload, "/a/1/at") == "1772619630");
  for (std::size_t size = 1; size < payload.size(); ++size) {
    CHECK(in_json(payload.substr(0, size), "/a/1/at") == "<malformed>");
  }
}

TEST_CASE("depth costs no stack") {
  const std::string opening(900'000, '[');
  CHECK(in_json(opening, "/0/0/at") == "<malformed>");
  CHECK(in_json(R"({"x":)" + opening + std::string(opening.size(), ']') + R"(,"at":5})", "/at") == "5");

  std::string pointer;
  std::string nested = "1";
  for (std::size_t i = 0; i < max_pointer_steps; ++i) {
    pointer += "/0";
    nested.insert(0, i % 3 == 0 ? R"({"0":)" : "[").append(i % 3 == 0 ? "}" : ",2]");
  }
  CHECK(in_json(nested, pointer) == "1");
  CHECK_FALSE(parse_pointer(pointer + "/0"));
}

TEST_CASE("every phrase that a text contains is found") {
  // Words over two letters, which begin and end inside each other in every way.
  std::vector<std::string> words{"a", "b"};
  for (std::size_t i = 0; words.size() < 510; ++i)
    words.insert(words.end(), {words[i] + 'a', words[i] + 'b'});
  for (std::size_t step = 1; step < 6; ++step) {
    std::vector<std::string_view> phrases;
    for (std::size_t i = step; i < 30; i += step) phrases.emplace_back(words[i]);
    const PhraseIndex index(phrases, false);
    for (const std::string& text : words) {
      PhraseIndex::Found met;
      index.search(text, met);
      for (const std::string_view phrase : phrases) {
        if (met.contains(index.id_of(phrase)) != (text.find(phrase) != text.npos)) FAIL(phrase, " in ", text);
      }
    }
  }
}

TEST_CASE("a megabyte costs about as much under 500 rules as under one") {
  std::string json = R"({"text": "\t)" + std::string(500'000, 'k') + R"(Z0.",)";
  while (json.size() < 1'000'000) json += R"("key": [1, {"a": "b"}],)";
  json += R"("k0": 0})";
  std::string protobuf;
  while (protobuf.size() < 1'000'000) protobuf += "\xF8\x7F\x01";
  protobuf += "\x08\x01";
  std::string block;
  while (block.size() < 1'000'000) codec::PropertyWriter(block).add_user_property("other", "1");
  codec::PropertyWriter(block).add_user_property("k0", "1");
  const Message message{.topic = "t", .payload = json, .properties = codec::Properties(block)};

  const auto check = [](const Message& large, const auto& condition) {
    // Only the last rule matches. Processor time, which other programs do not lengthen.
    const auto cost_under = [&](int count) {
      std::string rules;
      while (count-- > 0) rules += R"({"topics": "t", "kind": "event", "when": {)" + condition(count) + "}},";
      const auto policy = with_rules(rules).policy;
      const std::clock_t start = std::clock();
      CHECK(policy->match(large) == &policy->rules().back());
      return std::clock() - start;
    };
    INFO(condition(0));
    CHECK(cost_under(500) < 20 * cost_under(1));
  };
  using std::to_string;
  check(message, [](int n) { return R"("exists": true, "field": "/k)" + to_string(n) + '"'; });
  check(message, [](int n) { return R"("field": "", "contains": "kZ)" + to_string(n) + R"(.")"; });
  check(message, [](int n) {
    return R"("field": "/text", "ignore_case": true, "contains": "KKz)" + to_string(n) + '"';
  });
  check(message, [](int n) { return R"("exists": true, "user_property": "k)" + to_string(n) + '"'; });
  check({.topic = "t", .payload = protobuf},
        [](int n) { return R"("exists": true, "protobuf_field": )" + to_string(n + 1); });
}

TEST_CASE("topic levels and parameters") {
  const Message message{.topic = "a//c/?%24.exp=10%3A20&flag&empty=&twice=1&twic%65=2&odd=%zz%4"};
  CHECK(found(R"("topic_level": 0)", message) == "a");
  CHECK(found(R"("topic_level": 1)", message).empty());
  CHECK(found(R"("topic_level": -2)", message) == "c");
  CHECK(found(R"("topic_level": -4)", message) == "a");
  CHECK(found(R"("topic_level": 4)", message) == "<missing>");
  CHECK(found(R"("topic_level": -5)", message) == "<missing>");
  CHECK(found(R"("topic_param": "$.exp")", message) == "10:20");
  CHECK(found(R"("topic_param": "%24.exp")", message) == "10:20");
  CHECK(found(R"("topic_param": "exp")", message) == "<missing>");
  CHECK(found(R"("topic_param": "flag")", message) == "<missing>");
  CHECK(found(R"("topic_param": "twice")", message) == "<repeated>");
  CHECK(found(R"("topic_param": "odd")", message) == "%zz%4");
  CHECK(found(R"("topic_param": "k")", {.topic = "k=1/x"}) == "<missing>");
}

TEST_CASE("properties") {
  std::string block;
  codec::PropertyWriter(block)
      .add_user_property("twice", "1")
      .add(codec::PropertyId::correlation_data, "c-1")
      .add_user_property("time", "5")
      .add_user_property("twice", "2");
  const Message message{.properties = codec::Properties(block)};
  CHECK(found(R"("user_property": "time")", message) == "5");
  CHECK(found(R"("user_property": "Time")", message) == "<missing>");
  CHECK(found(R"("user_property": "twice")", message) == "<repeated>");
  CHECK(found(R"("correlation_data": true)", message) == "c-1");
  CHECK(found(R"("correlation_data": true)", {}) == "<missing>");
}

TEST_CASE("protobuf fields") {
  const std::pair<std::string, std::string> rows[] = {
      {"\x08\x96\x01", "150"},
      {"\x08\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01", "18446744073709551615"},
      {"\x12\x02\x08\x07\x1D\x08\x08\x08\x08\x08\x05", "5"},
      {"\x09\x01\x02\0\0\0\0\0\0"s, "513"},
      {"\x0D\x01\x02\0\0"s, "513"},
      {"\x0A\x02hi", "hi"},
      {"\x12\x02\x08\x07", "<missing>"},
      {"", "<missing>"},
      {"\x08\x01\x08\x02", "<repeated>"},
      {"\x08\x96", "<malformed>"},
      {"\x08\x01\x12\x05x", "<malformed>"},
      {"\x08\x01\x12\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01", "<malformed>"},
      {R"({"at":1})", "<malformed>"},
  };
  for (const auto& row : rows) CHECK(found(R"("protobuf_field": 1)", {.payload = row.first}) == row.second);
}

}  // namespace
}  // namespace freshgate::policy::test
