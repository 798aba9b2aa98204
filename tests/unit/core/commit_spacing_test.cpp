// Commits that hold only messages for absent devices are spaced out, and nobody is slowed by that.
#include <doctest/doctest.h>

#include "proxy/store/sqlite.hpp"
#include "tests/unit/core/site_rig.hpp"

namespace freshgate::sim {
namespace {

struct AbsentReceiver : SiteRig {
  AbsentReceiver() {
    rig.leave(device("away", "x"));
    sender = &device("sender");
    rig.wait(2s);
  }
  std::int64_t commits() { return rig.machine.database.connection().integer("SELECT commits FROM meta"); }
  // For a second, each as soon as the window allows. Returns how many were acknowledged.
  std::size_t flood(std::size_t window, const std::function<std::string(std::size_t)>& topic_of) {
    rig.machine.options.fastest_commit = rig.machine.options.slowest_commit = 1ms;
    std::size_t sent = 0;
    for (int step = 0; step < 1000; ++step) {
      for (; sent < acks(*sender) + window; ++sent) sender->send(Letter{topic_of(sent), "m"}, ++last_id);
      rig.wait(1ms);
    }
    return acks(*sender);
  }

  Puppet* sender;
};

TEST_CASE_FIXTURE(AbsentReceiver,
                  "steady messages for an absent device share commits, and are safe when acknowledged") {
  const std::int64_t before = commits();
  for (std::size_t sent = 1; sent <= 108; ++sent) {
    rig.wait(10ms);
    const bool at_once = publish(*sender, {"x", "m"});
    if (sent <= 8) CHECK(at_once);
    CHECK(acks(*sender) == rig.stored());
    CHECK(acks(*sender) + 5 >= sent);
  }
  rig.wait(50ms);
  CHECK(rig.stored() == 108);
  CHECK(commits() - before == 8 + 20 + 1);  // the last is the journal's
}

TEST_CASE_FIXTURE(AbsentReceiver, "a device that returns does not wait for a commit that is being put off") {
  for (int sent = 0; sent < 8; ++sent) publish(*sender, {"x", "m"});
  CHECK_FALSE(publish(*sender, {"x", "m"}));
  const Time asked = rig.engine.now();
  CHECK(device("away").letters.size() == 9);
  CHECK(rig.engine.now() - asked < 50ms);
}

TEST_CASE_FIXTURE(AbsentReceiver, "a sender that waits for each acknowledgement is soon served at once") {
  CHECK(flood(1, [](std::size_t) { return "x"; }) > 800);
}

TEST_CASE_FIXTURE(AbsentReceiver,
                  "a few messages for an absent device do not use up the window of live ones") {
  device("here", "y");
  CHECK(flood(20, [](std::size_t count) { return count % 5 == 0 ? "x" : "y"; }) > 9000);
}

}  // namespace
}  // namespace freshgate::sim
