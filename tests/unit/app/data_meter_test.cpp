// The month's projection.
#include "proxy/app/data_meter.hpp"

#include <doctest/doctest.h>

using namespace freshgate;
using namespace std::chrono_literals;

namespace {

struct Link {
  // So many bytes a second each way.
  core::DataUse carry(std::uint64_t rate, net::Millis span) {
    core::DataUse use;
    for (const net::Millis end = now + span; now < end; now += 5s) {
      use = projection.note(now, bytes);
      bytes.sent += 5 * rate;
      bytes.received += 5 * rate;
    }
    return use;
  }

  app::MonthProjection projection;
  net::Millis now = 1000h;
  net::WireBytes bytes;
};

constexpr double seconds_a_month = 30 * 86'400;

}  // namespace

TEST_CASE("a month is projected after a minute, without what the start cost") {
  Link link;
  link.carry(2000, 10s);
  const core::DataUse early = link.carry(10, 60s);
  CHECK(early.sent > 20'000);
  CHECK_FALSE(early.a_month);
  CHECK(static_cast<double>(link.carry(10, 10s).a_month.value_or(0)) ==
        doctest::Approx(20 * seconds_a_month));
}

TEST_CASE("a busy day counts for a week") {
  Link link;
  link.carry(80, 24h);
  const core::DataUse week = link.carry(10, 6 * 24h);
  CHECK(static_cast<double>(week.a_month.value_or(0)) ==
        doctest::Approx(40 * seconds_a_month).epsilon(0.001));
  const core::DataUse later = link.carry(10, 26h);
  CHECK(static_cast<double>(later.a_month.value_or(0)) == doctest::Approx(20 * seconds_a_month));
  CHECK(later.measured_for <= 7 * 24h + 1h);
}
