// Verdicts, and how they are explained.
#include "policy/judge.hpp"

#include <array>
#include <stdexcept>

#include "support.hpp"
#include "util/document/reader.hpp"
#include "util/json.hpp"

namespace freshgate::policy::test {
namespace {

Explanation explained(const std::string& rule_keys, const std::string& trial_keys) {
  const auto trial = document::parse(R"({"topic": "t", )" + trial_keys + "}", "");
  return explain(*command_with(rule_keys).policy,
                 read_trial(document::Node(trial).object(policy::trial_keys())), now);
}

// The drop reason, or else the time that remains and the reason that would then be recorded.
std::string summary(const Explanation& result) {
  if (result.drop || !result.deadline) return outcome(result.drop);
  return document::format_duration(*result.deadline - now) + " " + outcome(result.deadline_reason);
}

std::string dated(std::int64_t ms_from_now) {
  return R"("payload": {"at": )" + std::to_string(now.time_since_epoch().count() + ms_from_now) + "},";
}

std::string timestamp(const std::string& keys = "") {
  return R"("timestamp": {"field": "/at", )" + keys + "},";
}

void check_rows(std::initializer_list<std::array<std::string, 3>> rows) {
  for (const auto& row : rows) {
    INFO("rule ", row[0], " message ", row[1]);
    CHECK(summary(explained(row[0], row[1])) == row[2]);
  }
}

const std::string from_device = R"("direction": "from_device",)";
const std::string untrusted = R"("clock_trusted": false,)";

TEST_CASE("a time in another notation does not pass for a fresh one") {
  const std::string deadline = timestamp(R"("means": "deadline")");
  check_rows({
      {timestamp(), R"("payload": {"at": "2026/03/03,22:20:30-12"})", "timestamp_stale"},
      {deadline, R"("payload": {"at": 2603041020})", "timestamp_invalid"},
      {deadline, R"("payload": {"at": 3981608430})", "timestamp_invalid"},
      {R"("timestamp": {"protobuf_field": 1, "means": "deadline"})",
       R"("payload_hex": "09 00 00 80 DB 01 6A DA 41")", "timestamp_invalid"},
      {deadline, R"("payload": {"at": 2147483647})", "1m ttl_exceeded"},
  });
  CHECK_FALSE(explained(deadline, R"("payload": {"at": 1772619645}, "now": 5)").drop);
}

TEST_CASE("in the hour that repeats, a command is old only if it could have waited") {
  // Berlin's clocks show 02:00 to 03:00 from 00:00 UTC, and again from 01:00 UTC.
  const std::string rows[][5] = {
      {"issued", "02:30:00", "00:30:05", "", "55s"},
      {"issued", "02:30:00", "00:50:00", "", "timestamp_stale"},
      {"issued", "02:59:58", "01:00:03", "", "55s"},
      {"issued", "02:00:02", "00:59:59", "", "1m"},
      {"issued", "02:30:00", "01:20:00", "", "timestamp_stale"},
      {"issued", "02:30:00", "01:30:05", "", "55s"},
      {"issued", "02:30:00", "01:32:00", "", "timestamp_stale"},
      {"issued", "02:59:58", "02:00:03", "", "55s"},
      {"issued", "02:30:00", "01:30:05", R"("backlog": "20m")", "55s"},
      {"issued", "02:30:00", "01:30:05", R"("backlog": "1h")", "timestamp_stale"},
      {"issued", "02:30:00", "01:30:05", R"("stall": "2h")", "timestamp_stale"},
      {"issued", "02:30:00", "01:30:05", R"("retain": true)", "timestamp_stale"},
      {"issued", "02:30:00 CET", "01:30:05", R"("backlog": "2h")", "55s"},
      {"deadline", "02:30:00", "00:29:40", "", "20s"},
      {"deadline", "02:30:00", "00:35:00", "", "timestamp_stale"},
      {"deadline", "02:00:10", "00:59:50", "", "20s"},
      {"deadline", "02:30:00", "01:29:40", "", "20s"},
      {"deadline", "02:30:00", "01:29:40", R"("backlog": "1h")", "timestamp_stale"},
      {"deadline", "02:30:00", "01:30:01", "", "timestamp_stale"},
  };
  for (const auto& row : rows) {
    INFO(row[0], " ", row[1], " at ", row[2], " ", row[3]);
    const Explanation result = explained(
        R"("retain": "allow",)" + timestamp(R"("zone": "Europe/Berlin", "means": ")" + row[0] + '"'),
        R"("payload": {"at": "2026-10-25 )" + row[1] + R"("}, "now": "2026-10-25T)" + row[2] + R"(Z",)" +
            row[3]);
    CHECK((result.drop ? outcome(result.drop) : document::format_duration(*result.deadline - result.now)) ==
          row[4]);
  }
}

TEST_CASE("the deadline is the earliest limit") {
  check_rows({
      {"", "", "1m ttl_exceeded"},
      {"", R"("expiry": 10)", "10s expired"},
      {"", R"("expiry": 60)", "1m expired"},
      {"", R"("expiry": 4294967295)", "1m ttl_exceeded"},
      {"", R"("expiry": 0)", "1ms expired"},
      {"", from_device + R"("expiry": 0)", "1m ttl_exceeded"},
      {R"("require_expiry": true)", "", "expiry_missing"},
      {R"("require_expiry": true)", R"("expiry": 5)", "5s expired"},
      {timestamp(), dated(-45'000), "15s timestamp_stale"},
      {timestamp(), dated(-45'000) + R"("expiry": 5)", "5s expired"},
      {timestamp(), dated(-59'999), "1ms timestamp_stale"},
      {timestamp(), dated(-60'000) + R"("expiry": 300)", "timestamp_stale"},
      {timestamp(), from_device + dated(-60'000), "timestamp_stale"},
      {timestamp(R"("max_age": "5m")"), dated(-120'000), "1m ttl_exceeded"},
      {timestamp(), dated(5000), "1m ttl_exceeded"},
      {timestamp(), dated(5001), "timestamp_future"},
      {timestamp(R"("max_future": 0)"), dated(1), "timestamp_future"},
      {timestamp(), R"("payload": {"at": 20260304102030})", "timestamp_future"},
      {timestamp(), R"("payload": {"at": "1e999"})", "timestamp_future"},
      {timestamp(), R"("payload": {"at": "-1e999"})", "timestamp_stale"},
      {timestamp(R"("means": "deadline")"), dated(20'000), "20s timestamp_stale"},
      {timestamp(R"("means": "deadline")"), dated(0), "timestamp_stale"},
      {timestamp(R"("means": "deadline")"), R"("payload": {"at": "9999-12-31T23:59:59Z"})",
       "1m ttl_exceeded"},
      {timestamp(R"("means": "deadline")"), R"("payload": {"at": 20260304102030})", "timestamp_invalid"},
  });
}

TEST_CASE("a missing time may be excused, but not a bad one") {
  const std::string lenient = timestamp(R"("missing": "deliver")");
  check_rows({
      {timestamp(), R"("payload": "open")", "timestamp_missing"},
      {timestamp(), R"("payload": {"at": null})", "timestamp_missing"},
      {lenient, R"("payload": "open")", "1m ttl_exceeded"},
      {lenient, R"("payload": {"at": "soon"})", "timestamp_invalid"},
      {lenient, R"("payload": {"at": ""})", "timestamp_invalid"},
      {lenient, R"("payload": {"at": [1772619630]})", "timestamp_invalid"},
      {lenient, R"("payload": "{\"at\":1772619630,\"at\":1}")", "timestamp_invalid"},
      {lenient, R"("payload": "{\"at\":1772619630")", "timestamp_invalid"},
      {lenient, R"x("payload": "{\"at\":\"\\/Date(1772619630000)\\/\"}")x", "55s timestamp_stale"},
      {lenient, R"("payload": "{\"at\":\"2026-03-04T11:20:30\\u002B01:00\"}")", "55s timestamp_stale"},
  });
}

TEST_CASE("unseen time is charged where no timestamp excuses it") {
  check_rows({
      {"", R"("backlog": "45s")", "15s ttl_exceeded"},
      {"", R"("backlog": "45s", "expiry": 10)", "10s expired"},
      {"", R"("backlog": "60s")", "unknown_age"},
      {"", R"("stall": "4s", "expiry": 10)", "6s expired"},
      {"", R"("stall": "10s", "expiry": 10)", "unknown_age"},
      {"", R"("stall": "20s", "backlog": "30s")", "30s ttl_exceeded"},
      {"", R"("stall": "40s", "backlog": "30s")", "20s ttl_exceeded"},
      {R"("unknown_age": "deliver")", R"("stall": "1h", "backlog": "1h", "expiry": 10)", "10s expired"},
      {timestamp(), dated(-1000) + R"("stall": "1h", "backlog": "1h", "expiry": 10)", "9s expired"},
      {timestamp(), dated(-1000) + R"("backlog": "1h", "expiry": 10)", "10s expired"},
      {timestamp(), dated(-12'000) + R"("stall": "12s", "expiry": 2)", "unknown_age"},
      {R"("sent_expiry": 600)", R"("backlog": "1h", "expiry": 598)", "57s ttl_exceeded"},
      {R"("sent_expiry": 600)", R"("expiry": 598)", "58s ttl_exceeded"},
      {R"("sent_expiry": 600)", R"("stall": "5s", "expiry": 598)", "53s ttl_exceeded"},
      {R"("sent_expiry": 600)", R"("backlog": "1h", "expiry": 540)", "ttl_exceeded"},
      {R"("sent_expiry": 600)", R"("backlog": "1h", "expiry": 601)", "unknown_age"},
      {R"("sent_expiry": 20)", R"("backlog": "5s")", "15s expired"},
      {timestamp(R"("missing": "deliver")"), R"("backlog": "1h")", "unknown_age"},
      {timestamp(), untrusted + dated(-1000), "59s timestamp_stale"},
      {timestamp(), untrusted + dated(-1000) + R"("backlog": "1h")", "unknown_age"},
      {timestamp(), untrusted + dated(-90'000) + R"("backlog": "1h")", "timestamp_stale"},
      {timestamp(), untrusted + dated(-1000) + R"("require_sync": true)", "clock_untrusted"},
      {timestamp(), dated(-1000) + R"("require_sync": true)", "59s timestamp_stale"},
      {"", untrusted + R"("require_sync": true)", "1m ttl_exceeded"},
  });
  const Arrival after_reboot{.wall_time = now, .backlog = Duration::max(), .stall = endless};
  CHECK(outcome(judge(*command_with("").policy, {.topic = "t"}, after_reboot).drop) == "unknown_age");
  const auto event = with_rules(R"({"topics": "t", "kind": "event", "ttl": 5})");
  CHECK(judge(*event.policy, {.topic = "t"}, after_reboot).lifetime->remaining == Duration(5000));
}

TEST_CASE("retain") {
  const std::string retained = R"("retain": true, "payload": "open",)";
  const std::string strict = timestamp() + R"("retain": "reject", "require_expiry": true)";
  check_rows({
      {"", retained, "retained_command"},
      {"", R"("retain": true)", "retained_command"},
      {R"("retain": "reject")", retained, "retained_command"},
      {R"("retain": "reject")", from_device + retained, "retained_command"},
      {R"("retain": "allow")", retained, "1m ttl_exceeded"},
      {"", from_device + retained, "1m ttl_exceeded"},
      {strict, from_device + R"("retain": true)", "deliver"},
  });
  CHECK(explained("", from_device + retained).clear_retain);
  CHECK_FALSE(explained(R"("retain": "allow")", from_device + retained).clear_retain);
  CHECK_FALSE(explained("", from_device + R"("retain": true)").clear_retain);
}

TEST_CASE("ids are printable, bounded and distinct") {
  const auto loaded = command_with(R"("id": {"field": "/id"})");
  const auto id_of = [&](const std::string& value) {
    return judge(*loaded.policy, {.topic = "t", .payload = R"({"id":)" + value + "}"}, {}).id;
  };
  CHECK(id_of(R"("c\u002d1")") == "c-1");
  CHECK(id_of("18446744073709551617") == "18446744073709551617");
  CHECK(id_of("null").empty());
  CHECK(id_of(R"("a\n")") == "0x610A");
  CHECK(id_of("\"\xFF\"") == "0xFF");
  const std::string huge(100'000, '7');
  CHECK(id_of(huge + "1").size() <= 128);
  CHECK(id_of(huge + "1") != id_of(huge + "2"));
}

TEST_CASE("observe mode keeps only the message's own expiry") {
  const Explanation result = explained(timestamp() + R"("mode": "observe", "notify": {"topic": "n"})",
                                       dated(-90'000) + R"("expiry": 300)");
  CHECK(summary(result) == "5m expired");
  CHECK(outcome(result.would_drop) == "timestamp_stale");
  CHECK(result.notices.empty());
  check_mentions(to_text(result), "deliver, in observe mode");
}

TEST_CASE("an explanation has the numbers behind the verdict") {
  const Explanation result = explained(timestamp(), dated(-90'500));
  CHECK(to_text(result) ==
        "drop: timestamp_stale\n"
        "  because   it was issued at 2026-03-04T10:19:04.500Z, 1m30.5s ago, and max_age is 1m\n"
        "  rule      r (command)\n"
        "  issued    2026-03-04T10:19:04.500Z, 1m30.5s ago\n");
  check_mentions(to_json(result).dump(), R"({"verdict":"drop","reason":"timestamp_stale","rule":"r",)"
                                         R"("issued_at_ms":1772619544500,"deadline_ms":1772619604500,)");
  check_mentions(to_json(explain(Policy(), {.topic = "t"}, now)).dump(),
                 R"({"verdict":"deliver","reason":null,"rule":null,"issued_at_ms":null,"deadline_ms":null,)");
  check_mentions(explained(timestamp(), R"("payload": {"at": "2026-03-04T10:20:30"})").detail,
                 R"(set "zone")");
}

TEST_CASE("a message that MQTT cannot carry is refused") {
  CHECK_THROWS_AS(explain(Policy(), {.topic = "a/+"}, now), std::invalid_argument);
  CHECK_THROWS_AS(explain(Policy(), {.topic = ""}, now), std::invalid_argument);
  CHECK_THROWS_AS(
      explain(Policy(), {.topic = "t", .user_properties = {{"k", std::string(70'000, 'v')}}}, now),
      std::invalid_argument);
  CHECK_THROWS_AS(read_now("2026-03-04T10:20:35"), std::invalid_argument);
  CHECK(read_now("1772619635") == now);
}

TEST_CASE("drop reasons have names both ways") {
  for (std::size_t i = 0; i < drop_reason_count; ++i) {
    CHECK(drop_reason_named(name_of(static_cast<DropReason>(i))) == static_cast<DropReason>(i));
  }
  CHECK(outcome(DropReason::queue_full) == "queue_full");
  CHECK_FALSE(drop_reason_named("stale"));
}

}  // namespace
}  // namespace freshgate::policy::test
