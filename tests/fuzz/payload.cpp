// Judges arbitrary payloads under every kind of source, and compares the JSON scanner with a real parser.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include <nlohmann/json.hpp>

#include "policy/binary_scan.hpp"
#include "policy/json_scan.hpp"
#include "policy/judge.hpp"
#include "policy/load.hpp"
#include "policy/text.hpp"
#include "policy/value_text.hpp"

namespace {

using namespace freshgate::policy;

constexpr std::string_view policy_text = R"({"rules": [
  {"topics": "json", "when": {"field": "/do", "contains": "stop", "ignore_case": true}, "kind": "event"},
  {"topics": "json", "kind": "command", "ttl": 60, "timestamp": {"field": "/a/1/at", "zone": "Europe/Berlin"},
   "id": {"field": "/id"}, "notify": {"topic": "n/{client_id}/{id}"}},
  {"topics": "whole", "kind": "command", "ttl": 60, "timestamp": {"field": "", "means": "deadline"},
   "id": {"field": ""}, "notify": {"topic": "n/{client_id}/{id}", "payload": {"id": "{id}", "by": "{client_id}"}}},
  {"topics": "protobuf", "kind": "command", "ttl": 60, "timestamp": {"protobuf_field": 1},
   "id": {"protobuf_field": 2}},
  {"topics": "nested", "kind": "command", "ttl": 60, "timestamp": {"protobuf_field": [2, 3, 1]},
   "id": {"protobuf_field": [2, 1]}},
  {"topics": "cbor", "kind": "command", "ttl": 60, "timestamp": {"field": "/a/1/at", "format": "cbor"},
   "id": {"field": "/id", "format": "cbor"}},
  {"topics": "msgpack", "kind": "command", "ttl": 60, "timestamp": {"field": "/a/1/at", "format": "msgpack"},
   "id": {"field": "/id", "format": "msgpack"}},
  {"topics": "**/a/**/+/b/#", "kind": "command", "ttl": 60, "timestamp": {"user_property": "t"},
   "id": {"correlation_data": true}},
  {"topics": "#", "kind": "command", "ttl": 60, "timestamp": {"topic_param": "$.exp"}, "id": {"topic_level": -2}}
]})";

void require(bool condition) {
  if (!condition) std::abort();
}

void check_verdict(const Policy& policy, const Message& message) {
  const Verdict verdict = judge(policy, message, {.wall_time = UnixTime(Duration(1772619635000))});
  require(verdict.id.size() <= 128 && is_printable(verdict.id));
  require(verdict.drop.has_value() != verdict.detail.empty());
  require(verdict.drop || !verdict.lifetime || verdict.lifetime->remaining.count() > 0);
  for (const Notice& notice :
       notices_for({message, verdict.rule, DropReason::expired, verdict.id, verdict.age})) {
    require(std::count(notice.topic.begin(), notice.topic.end(), '/') == 2);
    require(notice.topic.find_first_of("+#") == std::string::npos);
    require(nlohmann::json::accept(notice.payload));
  }
}

void compare_with_parser(std::string_view payload) {
  const auto tree = nlohmann::json::parse(payload, nullptr, false);
  if (!tree.is_structured()) return;
  const auto pointers = {"/id", "/a/1/at", "/a/1", "/0/0"};
  ScanPlan plan;
  for (const char* pointer : pointers) plan.sources.add({.path = *parse_pointer(pointer)});
  const Message message{.payload = payload};
  ScannedMessage scanned(plan, message);
  for (const char* pointer : pointers) {
    const Value value = scanned.read({.path = *parse_pointer(pointer)});
    require(value.state != Value::State::malformed);
    if (value.state == Value::State::repeated) continue;
    const nlohmann::json::json_pointer place(pointer);
    const bool present = tree.contains(place) && !tree.at(place).is_null();
    require(present == (value.state == Value::State::found));
    if (present && tree.at(place).is_string()) require(tree.at(place).get<std::string>() == text_of(value));
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto policy = load_policy(policy_text, "").policy;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const freshgate::codec::Properties properties(input);
  for (const std::string_view topic :
       {std::string_view("json"), {"whole"}, {"protobuf"}, {"nested"}, {"cbor"}, {"msgpack"}, input}) {
    check_verdict(*policy, {.client_id = input, .topic = topic, .payload = input, .properties = properties});
  }
  compare_with_parser(input);
  for (const Format format : {Format::cbor, Format::msgpack}) {
    for (const std::string_view element : binary_elements(input, format)) require(!element.empty());
  }
  return 0;
}
