// The default limits on machines of several sizes.
#include "proxy/app/machine_limits.hpp"

#include <utility>

#include <doctest/doctest.h>

namespace freshgate::app {
namespace {

using config::Limits;
using config::mebibyte;

TEST_CASE("connections follow the memory, unless their limits were given") {
  using Counts = std::pair<std::size_t, std::size_t>;
  const auto fitted = [](Limits limits, std::uint64_t memory) {
    fit_connections(limits, memory);
    return Counts(limits.max_connections, limits.max_connections_per_address);
  };
  CHECK((fitted({}, 256 * mebibyte) == Counts(2048, 1024)));
  CHECK((fitted({}, 8192 * mebibyte) == Counts(20'000, 10'000)));
  CHECK((fitted({}, 0) == Counts(20'000, 10'000)));
  CHECK((fitted({.max_connections_given = true}, 256 * mebibyte) == Counts(20'000, 10'000)));
  CHECK((fitted({.max_connections_per_address_given = true}, 256 * mebibyte) == Counts(2048, 10'000)));
}

TEST_CASE("the store takes half of its disk, grows with that, and never shrinks") {
  Limits limits;
  StoreLimit limit(0);
  const auto fitted = [&](std::uint64_t mebibytes) {
    REQUIRE(limit.follows_disk(limits));
    limit.fit(limits, mebibytes * mebibyte);
    return limits.store_size / mebibyte;
  };
  CHECK(fitted(0) == 32);
  CHECK(fitted(400) == 200);
  CHECK(fitted(420) == 200);
  CHECK(fitted(10) == 200);
  limits = {};  // a reload
  CHECK(fitted(10) == 200);
  CHECK(fitted(1900) == 950);
  CHECK(fitted(100'000) == 1024);
  CHECK_FALSE(limit.follows_disk(limits));
}

TEST_CASE("a small disk gives no cause to drop a message") {
  Limits limits;
  StoreLimit(400 * mebibyte).fit(limits, 410 * mebibyte);
  CHECK(limits.store_size == 450 * mebibyte);

  limits = {.max_packet_size = 100 * mebibyte};
  StoreLimit(0).fit(limits, 0);
  CHECK(limits.store_size == 200 * mebibyte);

  CHECK_FALSE(StoreLimit(0).follows_disk({.when_full = config::WhenFull::drop_oldest}));
  CHECK_FALSE(StoreLimit(0).follows_disk({.store_size_given = true}));
}

}  // namespace
}  // namespace freshgate::app
