// Which commit an operator's change waits for.
#include "proxy/app/commit_watch.hpp"

#include <doctest/doctest.h>

TEST_CASE("a change is answered once, after the commit that holds it") {
  freshgate::app::CommitWatch watch;
  int answers = 0;
  watch.on_submitted();
  bool said_written = false;
  bool written = true;
  watch.await([&](bool is_written) {
    ++answers;
    said_written = is_written;
  });
  watch.on_no_batch();
  watch.on_committed();
  CHECK(answers == 0);

  SUBCASE("in the next batch") {
    watch.on_submitted();
    watch.on_no_batch();
    CHECK(answers == 0);
    watch.on_committed();
  }
  SUBCASE("or at once if it wrote nothing") {
    watch.on_no_batch();
  }
  SUBCASE("or when the disk turns out to be stuck") {
    written = false;
    watch.on_submitted();
    watch.give_up();
  }
  CHECK(answers == 1);
  CHECK(said_written == written);
  watch.on_committed();
  watch.on_no_batch();
  CHECK(answers == 1);
}
