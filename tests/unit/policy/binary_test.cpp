// Values in CBOR, MessagePack and nested protobuf payloads.
#include <nlohmann/json.hpp>

#include "policy/binary_scan.hpp"
#include "policy/judge.hpp"
#include "policy/value_text.hpp"
#include "support.hpp"
#include "util/text.hpp"

namespace freshgate::policy::test {
namespace {

std::string bytes_of(std::string digits) {
  std::erase(digits, ' ');
  return util::from_hex(digits).value();
}

std::string value_at(const std::string& source, const std::string& payload) {
  const auto policy = command_with(R"("id": {)" + source + "}").policy;
  const Message message{.payload = payload};
  ScannedMessage scanned = policy->scan(message);
  const Value value = scanned.read(policy->rules()[0].id->source);
  constexpr const char* states[] = {"<missing>", "", "<repeated>", "<malformed>"};
  return value.state == Value::State::found ? text_of(value) : states[static_cast<int>(value.state)];
}

std::string field_of(const std::string& format, const std::string& pointer, const std::string& payload) {
  return value_at(R"("field": ")" + pointer + R"(", "format": ")" + format + '"', payload);
}

TEST_CASE("CBOR") {
  const std::string rows[][3] = {
      {"a1 6174 18 2a", "/t", "42"},
      {"a1 6174 1b ffffffffffffffff", "/t", "18446744073709551615"},
      {"a1 6174 38 63", "/t", "-100"},
      {"a1 6174 f9 3e00", "/t", "1.5"},
      {"a1 6174 f5", "/t", "true"},
      {"a1 6174 42 6869", "/t", "hi"},
      {"bf 6174 7f 6168 6169 ff ff", "/t", "hi"},
      {"a2 01 6161 21 6162", "/1", "a"},
      {"a2 01 6161 21 6162", "/-2", "b"},
      {"a2 6178 9f 01 a1 6174 02 ff 6174 03", "/t", "3"},
      {"a2 6178 9f 01 a1 6174 02 ff 6174 03", "/x/1/t", "2"},
      {"d9d9f7 a1 6174 01", "/t", "1"},
      {"a1 6174 01 0000", "/t", "1"},
      {"64 6f70656e", "", "open"},
      {"a1 6174 c1 1a 69a80763", "/t", "2026-03-04T10:20:19.000Z"},
      {"a1 6174 c1 fb 41da6a01d8e00000", "/t", "2026-03-04T10:20:19.500Z"},
      {"a1 6174 c1 f9 7e00", "/t", "an impossible time"},
      {"a1 6174 f6", "/t", "<missing>"},
      {"a1 6174 f7", "/t", "<missing>"},
      {"", "/t", "<missing>"},
      {"a2 6174 01 6174 02", "/t", "<repeated>"},
      {"a2 6174 01", "/t", "<malformed>"},
      {"a1 6174 01 02", "/t", "<malformed>"},
      {"a1 6174 7f 7f ff ff", "/t", "<malformed>"},
      {"a1 6174 7b 7fffffffffffffff", "/t", "<malformed>"},
      {"bb 7fffffffffffffff 6174 01", "/t", "<malformed>"},
  };
  for (const auto& row : rows) CHECK_MESSAGE(field_of("cbor", row[1], bytes_of(row[0])) == row[2], row[0]);
}

TEST_CASE("MessagePack") {
  const std::string rows[][3] = {
      {"81 a174 2a", "/t", "42"},
      {"81 a174 d0 9c", "/t", "-100"},
      {"81 a174 c4 02 6869", "/t", "hi"},
      {"81 07 92 01 a161", "/7/1", "a"},
      {"81 a174 d6ff 69a80763", "/t", "2026-03-04T10:20:19.000Z"},
      {"81 a174 d7ff 77359400 69a80763", "/t", "2026-03-04T10:20:19.500Z"},
      {"81 a174 c70cff 1dcd6500 0000000069a80763", "/t", "2026-03-04T10:20:19.500Z"},
      {"81 a174 d7ff fffffffc 69a80763", "/t", "an impossible time"},
      {"81 a174 d5ff 0001", "/t", "an impossible time"},
      {"81 a174 c0", "/t", "<missing>"},
      {"82 a174 01 a174 01", "/t", "<repeated>"},
      {"81 a174 c1", "/t", "<malformed>"},
      {"81 a174 db ffffffff", "/t", "<malformed>"},
  };
  for (const auto& row : rows) CHECK_MESSAGE(field_of("msgpack", row[1], bytes_of(row[0])) == row[2], row[0]);
}

TEST_CASE("what an encoder writes is read back, and no part of it passes for the whole") {
  const auto tree = nlohmann::json::parse(R"({"a": [1, -2.5, null, {"id": "é-1"}], "long": ")" +
                                          std::string(300, 'x') + R"(", "z": 70000})");
  for (const std::string format : {"cbor", "msgpack"}) {
    const auto encoded = format == "cbor" ? nlohmann::json::to_cbor(tree) : nlohmann::json::to_msgpack(tree);
    const std::string payload(encoded.begin(), encoded.end());
    CHECK(field_of(format, "/a/1", payload) == "-2.5");
    CHECK(field_of(format, "/a/3/id", payload) == "é-1");
    CHECK(field_of(format, "/z", payload) == "70000");
    for (std::size_t size = 1; size < payload.size(); ++size)
      CHECK(field_of(format, "/a/0", payload.substr(0, size)) == "<malformed>");
  }
}

TEST_CASE("a binary payload is bounded in depth and size, and its drop says so") {
  const auto nested = [](std::size_t lists) {
    return bytes_of("a2 6174 01 6178") + std::string(lists, '\x81') + '\1';
  };
  CHECK(field_of("cbor", "/t", nested(max_binary_depth - 1)) == "1");
  CHECK(field_of("cbor", "/t", nested(max_binary_depth)) == "<malformed>");
  CHECK(field_of("msgpack", "/0", std::string(500'000, '\x91')) == "<malformed>");
  CHECK(field_of("cbor", "/t", std::string(500'000, '\xC1')) == "<malformed>");

  const auto policy = command_with(R"("timestamp": {"field": "/t", "format": "cbor"})").policy;
  std::string payload = bytes_of("a1 6174 c1 1a 69a80763");
  const auto verdict = [&] { return judge(*policy, {.topic = "t", .payload = payload}, {.wall_time = now}); };
  payload.resize(max_binary_bytes);
  CHECK(outcome(verdict().drop) == "deliver");
  payload += '\0';
  CHECK(outcome(verdict().drop) == "timestamp_invalid");
  check_mentions(verdict().detail, "is not cbor of at most 1MiB and 64 levels");
}

TEST_CASE("a time of the format's own type ignores the rule's unit") {
  const auto policy =
      command_with(R"("timestamp": {"field": "/t", "format": "msgpack", "unit": "ms"})").policy;
  const std::string payload = bytes_of("81 a174 d6ff 69a80763");
  const Message message{.topic = "t", .payload = payload};
  CHECK(judge(*policy, message, {.wall_time = now}).age == std::chrono::seconds(16));
  CHECK(outcome(judge(*policy, message, {.wall_time = now + std::chrono::hours(1)}).drop) ==
        "timestamp_stale");
}

TEST_CASE("nested protobuf fields") {
  const std::string rows[][3] = {
      {"0801 1204 1a02 0807", "[2, 3, 1]", "7"},
      {"1204 0a02 6869", "[2, 1]", "hi"},
      {"0801", "[1]", "1"},
      {"1202 0807", "[2, 2]", "<missing>"},
      {"1007", "[2, 1]", "<missing>"},
      {"1204 0807 0808", "[2, 1]", "<repeated>"},
      {"1202 0807 1200", "[2, 1]", "<repeated>"},
      {"1202 0a05", "[2, 1]", "<malformed>"},
      {"1202 0807 1a05", "[2, 1]", "<malformed>"},
  };
  for (const auto& row : rows)
    CHECK_MESSAGE(value_at(R"("protobuf_field": )" + row[1], bytes_of(row[0])) == row[2], row[0]);
  CHECK_THROWS_WITH(value_at(R"("protobuf_field": [])", ""), doctest::Contains("empty"));
  CHECK_THROWS_WITH(value_at(R"("topic_level": 1, "format": "cbor")", ""), doctest::Contains("beside"));
}

}  // namespace
}  // namespace freshgate::policy::test
