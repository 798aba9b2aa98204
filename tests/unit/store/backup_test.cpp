// The gateway's side of a backup.
#include <fcntl.h>
#include <sys/file.h>

#include "proxy/store/files.hpp"
#include "tests/unit/store/scratch.hpp"

namespace freshgate::store::test {
namespace {

TEST_CASE("the log does not start over while a backup holds it") {
  const Scratch scratch;
  Driver driver(scratch.path);
  driver.commit(filling(1, 1, 10));
  const std::string log = log_of(scratch.database());
  const auto header = [&log] { return read_file(log).substr(0, 32); };
  const std::string before = header();
  Sequence next = 2;
  const auto write_megabytes = [&](int count) {
    for (int i = 0; i < count; ++i) driver.commit(filling(next++, 1, 1U << 20U));
  };
  {
    const Descriptor held(log, O_RDONLY);
    REQUIRE(::flock(held.get(), LOCK_SH) == 0);
    write_megabytes(8);
    CHECK(header() == before);
  }
  write_megabytes(2);
  CHECK(header() != before);
  CHECK(file_size(log) <= 4U << 20U);
}

}  // namespace
}  // namespace freshgate::store::test
