// Times as publishers write them.
#include <limits>

#include "policy/text.hpp"
#include "policy/time_reader.hpp"
#include "policy/zone.hpp"
#include "support.hpp"

namespace freshgate::policy::test {
namespace {

constexpr std::int64_t at_10_20_30 = 1772619630000;

TimestampRule settings(const std::string& keys) {
  return *command_with(R"("timestamp": {"field": "", )" + keys + "}").policy->rules()[0].timestamp;
}

std::int64_t ms_of(std::string_view text, const TimestampRule& rule = {}) {
  const TimeReading reading = read_time(text, rule);
  return reading.time ? reading.time->time_since_epoch().count() : std::numeric_limits<std::int64_t>::min();
}

TEST_CASE("a time with its own offset needs no setting") {
  const std::pair<std::string, std::int64_t> rows[] = {
      {"2026-03-04T10:20:30Z", 0},
      {"2026-03-04t10:20:30.5z", 500},
      {"2026-03-04T10:20:30.999999999999Z", 999},
      {"2026-03-04T10:20:30.0400000+00:00", 40},
      {"2026-03-04 10:20:30-00:00", 0},
      {"2026-03-04 11:20:30.25+01", 250},
      {"2026-03-04T15:50:30+0530", 0},
      {"2026-03-04T06:50:30-03:30", 0},
      {"2026-03-03T23:20:30-11:00", 0},
      {"2026-03-04T11:20:45+01:00:15", 0},
      {"2026-03-04T11:20:30,75+01:00", 750},
      {"2026-03-04T10:21Z", 30'000},
      {"2026-03-04T10:20:60Z", 30'000},
      {"2026-03-03T24:00:00Z", -37'230'000},
      {"20260304T102030Z", 0},
      {"20260304T112030.5+0100", 500},
      {"2026/03/04 10:20:30 UTC", 0},
      {"2026-03-04 10:20:30 +00:00 UTC", 0},
      {"2026-03-04T19:20:30+09:00[Asia/Tokyo]", 0},
      {"2026-03-04T19:20:30+09:00[Asia/Tokyo][u-ca=japanese]", 0},
      {"2026-03-04T10:20:30Z[UTC]", 0},
      {"2026-03-04 05:20:30.007 -0500 EST", 7},
      {"2026-03-04 13:20:30 +0300 +03", 0},
      {"2026-03-04 10:20:30.1 +0000 UTC m=+12.000345", 100},
      {"2026-03-04 07:20:30 -0300 -03 m=-0.5", 0},
      {"Wed, 04 Mar 2026 10:20:30 GMT", 0},
      {"Wed, 4 Mar 2026 11:20:30 +0100 (CET)", 0},
      {"Wednesday, 04-Mar-26 10:20:30 GMT", 0},
      {"Wed Mar 04 2026 11:20:30 GMT+0100 (Mitteleuropäische Normalzeit)", 0},
      {"Wed Mar  4 10:20:30 UTC 2026", 0},
      {"Wed Mar  4 01:20:30 PM +03 2026", 0},
      {"Wed Mar 04 11:20:30 GMT+01:00 2026", 0},
      {"04/Mar/2026:10:20:30 +0000", 0},
      {"March 4, 2026 12:20:30 AM -10:00", 0},
      {"/Date(1772619630042)/", 42},
      {"/Date(1772619630042-0800)/", 42},
      {R"(\/Date(1772619630042)\/)", 42},
      {"1772619630", 0},
      {" 1772619630\r\n", 0},
      {"1772619630.0019", 1},
      {"1772619630042", 42},
      {"1772619630042.9", 42},
      {"1772619630042999", 42},
      {"1772619630042999999", 42},
      {"1.772619630042E9", 42},
      {"1.772619630042e+12", 42},
      {"0.001772619630042e15", 42},
      {"17726196300e-1", 0},
      {"0001772619630", 0},
  };
  for (const auto& row : rows) {
    CAPTURE(row.first);
    CHECK(ms_of(row.first) == at_10_20_30 + row.second);
  }
}

TEST_CASE("a local time is refused until a zone is set") {
  const TimestampRule berlin = settings(R"("zone": "Europe/Berlin")");
  for (const std::string text :
       {"2026-03-04T11:20:30", "2026-03-04 11:20:30.000", "DT#2026-03-04-11:20:30", "dt#2026-3-4-11:20:30",
        "DATE_AND_TIME#2026-03-04-11:20:30", "LDT#2026-03-04-11:20:30.000000000", "DTL#2026-03-04-11:20:30.0",
        "2026-03-04 11:20:30 CET", "Wed Mar  4 11:20:30 2026", "Wed Mar 04 11:20:30 CET 2026",
        "Mar 4, 2026, 11:20:30\u202FAM", "2026-03-04T11:20:30[Europe/Berlin]", "20260304T112030"}) {
    CAPTURE(text);
    CHECK(ms_of(text, berlin) == at_10_20_30);
    CHECK_FALSE(read_time(text, {}).time);
    check_mentions(std::string(read_time(text, {}).remark), R"("zone")");
  }
  CHECK(ms_of("2026-03-04T10:20:30Z", berlin) == at_10_20_30);
  CHECK(ms_of("2026-03-04T10:20:30", settings(R"("zone": "UTC")")) == at_10_20_30);
  CHECK(ms_of("2026-03-04T16:05:30", settings(R"("zone": "+05:45")")) == at_10_20_30);
  CHECK(ms_of("2026-03-04T21:20:30", settings(R"("zone": "Australia/Sydney")")) == at_10_20_30);
  CHECK_FALSE(read_time("2026-03-04 11:20:30 EST", berlin).time);
  CHECK_FALSE(read_time("2026-03-04T11:20:30[Asia/Tokyo]", berlin).time);
}

TEST_CASE("a change of the clocks never makes a message look younger") {
  const TimestampRule berlin = settings(R"("zone": "Europe/Berlin")");
  const std::pair<std::string, std::string> rows[] = {
      {"2026-03-29T01:59:59", "2026-03-29T00:59:59Z"},
      {"2026-03-29T03:00:00", "2026-03-29T01:00:00Z"},
      {"2026-10-25T02:00:00", "2026-10-25T00:00:00Z"},
      {"2026-10-25T02:59:59", "2026-10-25T00:59:59Z"},
      {"2026-10-25T03:00:00", "2026-10-25T02:00:00Z"},
      {"2026-10-25 02:30:00 CET", "2026-10-25T01:30:00Z"},
      {"2026-10-25 02:30:00 CEST", "2026-10-25T00:30:00Z"},
      {"2036-07-01T12:00:00", "2036-07-01T10:00:00Z"},
      {"2045-07-01T12:00:00", "2045-07-01T10:00:00Z"},
      {"2045-12-01T12:00:00", "2045-12-01T11:00:00Z"},
      {"1970-01-01T01:00:05", "1970-01-01T00:00:05Z"},
  };
  for (const auto& row : rows) {
    CAPTURE(row.first);
    CHECK(ms_of(row.first, berlin) == ms_of(row.second));
  }
  CHECK(ms_of("2045-01-01T12:00:00", settings(R"("zone": "Australia/Sydney")")) ==
        ms_of("2045-01-01T01:00:00Z"));
  CHECK(ms_of("2045-01-01T12:00:00", settings(R"("zone": "Asia/Kolkata")")) == ms_of("2045-01-01T06:30:00Z"));
  check_mentions(std::string(read_time("2026-10-25T02:30:00", berlin).remark), "twice");
  CHECK_FALSE(read_time("2026-03-29T02:00:00", berlin).time);
  CHECK_FALSE(read_time("2026-03-29T02:59:59", berlin).time);
}

TEST_CASE("day and month need an order, even where only one is possible") {
  for (const std::string text : {"04/03/2026, 10:20:30", "25/03/2026 10:20:30Z", "4.3.2026 10:20:30"}) {
    CHECK_FALSE(read_time(text, settings(R"("zone": "UTC")")).time);
    check_mentions(std::string(read_time(text, {}).remark), "date_order");
  }
  CHECK(ms_of("04.03.2026, 10:20:30", settings(R"("zone": "UTC", "date_order": "dmy")")) == at_10_20_30);
  CHECK(ms_of("3/4/2026, 10:20:30 AM", settings(R"("zone": "UTC", "date_order": "mdy")")) == at_10_20_30);
}

TEST_CASE("a modem's offset counts quarters of an hour") {
  for (const std::string text :
       {"26/03/04,11:20:30+04", "2026/03/04,11:20:30+04", "26/03/04,10:20:30+00", "26/03/04,11:20:30+4",
        "26/03/04,16:05:30+23", "2026/03/04,07:20:30-12", "26/03/03,23:20:30-44", "26/03/05,00:20:30+56",
        R"(+CCLK: "26/03/04,18:20:30+32")", R"("26/03/04,18:20:30+32")", "2026/03/04,10:20:30+00,0",
        "2026/03/04,11:20:30+01:00", "2026/03/04,11:20:30+0100", "2026/03/04 13:20:30 +03",
        "2026/03/04 10:20:30+00"}) {
    CAPTURE(text);
    CHECK(ms_of(text) == at_10_20_30);
  }
  CHECK(ms_of("2026/03/03,22:20:30-12") == ms_of("2026-03-04T01:20:30Z"));
  CHECK(ms_of("80/01/06,00:00:42+00") == ms_of("1980-01-06T00:00:42Z"));
}

TEST_CASE("what can be read in two ways is refused with the reason") {
  const std::pair<std::string, std::string> rows[] = {
      {"2026/03/04 11:20:30+04", "quarters"},
      {"2026/03/04T11:20:30-04", "quarters"},
      {"2026-03-04,11:20:30+04", "quarters"},
      {"2026/3/4,11:20:30+04", "quarters"},
      {"2026/03/04,11:20:30.5+04", "quarters"},
      {"2026/03/04,11:20:30 +04", "quarters"},
      {"04/03/2026,11:20:30+04", "quarters"},
      {"26/03/04,11:20:30+97", "at most 96"},
      {"2026/03/04,10:20:30+32,0", "local time or UTC"},
      {"26/03/04,11:20:30+04", "date_order"},
      {"26/03/04,11:20:30", "neither"},
      {"2026-03-04-05:00", "no time of day"},
      {"2026-03-04 10:20:30 +0000 PM", "contradicts"},
      {"2026-03-04T11:20:30Z CET", "contradicts"},
      {"Wed, 04 Mar 2026 11:20:30 GMT BST", "contradicts"},
  };
  const TimestampRule lenient = settings(R"("zone": "UTC", "date_order": "dmy")");
  for (const auto& row : rows) {
    CAPTURE(row.first);
    CHECK_FALSE(read_time(row.first, lenient).time);
    check_mentions(std::string(read_time(row.first, lenient).remark), row.second);
  }
}

TEST_CASE("a unit overrides the guess, and no number overflows") {
  CHECK(ms_of("1500", settings(R"("unit": "s")")) == 1'500'000);
  CHECK(ms_of("1500", settings(R"("unit": "ms")")) == 1500);
  CHECK(ms_of("1500", settings(R"("unit": "us")")) == 1);
  CHECK(ms_of("1500", settings(R"("unit": "ns")")) == 0);
  CHECK(ms_of("/Date(1500)/", settings(R"("unit": "s")")) == 1500);
  CHECK(ms_of("0") == 0);
  CHECK(ms_of("-5") == -5000);
  CHECK(ms_of("1e999") == farthest_time.count());
  CHECK(ms_of("-" + std::string(100, '9')) == -farthest_time.count());
  CHECK(ms_of("1e-999") == 0);
}

TEST_CASE("what is not a time is refused") {
  const TimestampRule lenient = settings(R"("zone": "UTC", "date_order": "dmy")");
  for (const std::string text : {"",
                                 "now",
                                 "true",
                                 "NaN",
                                 "Invalid Date",
                                 "1e",
                                 "1e1000",
                                 "0x69A8076E",
                                 "1772619630 s",
                                 "2026-03-04",
                                 "10:20:30",
                                 "2026-03-04T10",
                                 "2026-03-04T10:20:30.Z",
                                 "2026-02-29T10:20:30Z",
                                 "2026-13-01T10:20:30Z",
                                 "2026-03-00T10:20:30Z",
                                 "2026-03-04T24:00:01Z",
                                 "2026-03-04T10:60:00Z",
                                 "2026-03-04T10:20:61Z",
                                 "2026-03-04T10:20:30+24:00",
                                 "2026-03-04T10:20:30+01:60",
                                 "2026-03-04T10:20:30+100",
                                 "2026-03-04T10:20:30+01:0",
                                 "2026-03-04T10:20:30ZZ",
                                 "2026-03-04T10:20:30Z+01:00",
                                 "2026-03-04 10:20:30 UTC +01:00",
                                 "2026-03-04T13:20:30 PM",
                                 "2026-03/04T10:20:30Z",
                                 "26-03-04T10:20:30Z",
                                 "04-Mar-26 10:20:30 GMT",
                                 "Thu, 04 Mar 2026 10:20:30 GMT",
                                 "Mar  4 10:20:30",
                                 "/Date()/",
                                 "/Date(1772619630042",
                                 "2026-03-04T10:20:30Z[UTC",
                                 "2026-03-041020"}) {
    CAPTURE(text);
    const TimeReading reading = read_time(text, lenient);
    CHECK_FALSE(reading.time);
    CHECK_FALSE(reading.remark.empty());
  }
}

TEST_CASE("every time that is written can be read back") {
  for (std::int64_t ms = -1'000'000'000'000; ms < 9'000'000'000'000; ms += 7'654'321'987) {
    CHECK(ms_of(time_text(UnixTime(Duration(ms)))) == ms);
  }
  CHECK(time_text(now) == "2026-03-04T10:20:35.000Z");
}

}  // namespace
}  // namespace freshgate::policy::test
