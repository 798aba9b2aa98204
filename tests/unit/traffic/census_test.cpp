// Counting and folding topics, within bounds.
#include <random>
#include <sstream>

#include "support.hpp"

namespace freshgate::traffic::test {
namespace {

using namespace std::chrono_literals;

std::string filters_of(const Wire& wire) {
  std::string text;
  for (const Tally& tally : wire.listed())
    text += (text.empty() ? "" : " ") + tally.filter + (tally.label.empty() ? "" : "=" + tally.label);
  return text;
}

TEST_CASE("names of things are folded, and words that say what a message is are not") {
  const std::pair<std::string, std::string> rows[] = {
      {"plant/pump/set", "plant/pump/set"},
      {"plant/pump/set plant/valve/set plant/pump/state", "plant/+/set plant/pump/state"},
      {"site/7/cmd site/7/config site/7/news site/7/temp",
       "site/7/cmd site/7/config site/7/news site/7/temp"},
      {"a/1/x/b a/2/x/b a/1/y/b a/2/y/b", "a/+/+/b"},
      {"gate-7/cmd gate-8/cmd", "+/cmd"},
      {"barn/cmd office/cmd", "barn/cmd office/cmd"},
      {"rpc/1 rpc/2", "rpc/+"},
      {"z/a z/b z/c z/d z/e z/f z/g z/h z/set", "z/+ z/set"},
      {"dev/cmd/7 dev/ack/7", "dev/ack/7 dev/cmd/7"},
      {"v1/a v2/a", "v1/a v2/a"},
      {"$1/a $2/a", "$1/a $2/a"},
      {"/a/ /b/", "/+/"},
      {"a/b/c/d/e/f/g/h/i/j/k/l/m/n/o/p/q", "a/b/c/d/e/f/g/h/i/j/k/l/m/n/o/#"},
      {"a/" + std::string(60'000, 'x') + "/b", "a/#"},
  };
  for (const auto& row : rows) {
    Wire wire;
    std::istringstream topics(row.first);
    for (std::string topic; topics >> topic;) wire.to("d", topic);
    CHECK(filters_of(wire) == row.second);
  }
}

TEST_CASE("a filter has one direction and one rule, which is that of the policy now in force") {
  Wire wire;
  for (const char* topic : {"s/1/go", "s/2/go", "s/3/go"}) wire.to("d", topic);
  wire.from("d", "s/4/go");
  CHECK(filters_of(wire) == "s/+/go s/4/go");
  wire.rules = policy::load_policy(R"({"rules": [{"name": "one", "topics": "s/1/go", "kind": "event"},
      {"name": "big", "topics": "big", "when": {"field": "/z", "exists": true}, "kind": "event"}]})",
                                   "")
                   .policy;
  wire.to("d", "s/1/go");
  wire.to("d", "big", R"({"a": ")" + std::string(5000, 'x') + R"(", "z": 1})");
  CHECK(filters_of(wire) == "big=big s/+/go s/1/go=one s/4/go");
  CHECK(wire.listed().at(2).count == 2);
}

TEST_CASE("a tally has the rate, the retain flags as they were sent, and the expiries") {
  Wire wire;
  wire.rules =
      policy::load_policy(R"({"rules": [{"topics": "#", "kind": "command", "ttl": 30}]})", "").policy;
  wire.from("d", "s/1/go", "1", {.retain = true, .expiry = 60});
  wire.from("d", "s/2/go", "1", {.expiry = 5});
  for (int second = 0; second < 200; ++second, wire.now += 1s)
    wire.from("d", second % 2 == 0 ? "s/1/go" : "s/2/go");
  const Tally tally = wire.listed().at(0);
  CHECK((tally.count == 202 && tally.retained == 1 && tally.last == wire.now - 1s));
  CHECK((tally.expiries.count == 2 && tally.expiries.least == 5 && tally.expiries.most == 60));
  CHECK(tally.rate.in_last_minute(wire.now) == 60);
  CHECK(tally.rate.in_last_minute(wire.now + 30s) == 30);
  CHECK(tally.rate.in_last_minute(wire.now + 2min) == 0);
}

TEST_CASE("a fleet larger than the table is counted exactly, and a new kind of message still shows") {
  Wire wire;
  for (int device = 0; device < 5000; ++device) wire.to("d", "fleet/dev" + std::to_string(device));
  wire.to("d", "fleet/cmd");
  CHECK(filters_of(wire) == "fleet/+ fleet/cmd");
  CHECK(wire.listed().at(0).count == 5000);
  CHECK(wire.census.tallies().size() == 2);
  CHECK(wire.census.forgotten() == 0);
}

TEST_CASE("endless topics that are nothing alike stay within bounds, and do not push a command out") {
  Wire wire;
  wire.to("d", "plant/pump/set");
  std::mt19937 random(1);
  constexpr std::uint64_t flood = 4000;
  for (std::uint64_t i = 0; i < flood; ++i, wire.now += 1ms) {
    const std::string topic = std::to_string(random()) + "/" + std::to_string(random());
    for (int copy = 0; copy < (i % 10 == 0 ? 5 : 1); ++copy)
      wire.to(std::string(500, 'd'), topic, std::string(3000, 'x'));
  }
  std::uint64_t counted = wire.census.forgotten();
  std::size_t bytes = 0;
  for (const Tally& tally : wire.census.tallies()) {
    counted += tally.count;
    for (const Sample& sample : tally.samples) bytes += sample.bytes();
  }
  CHECK(counted == 1 + flood + flood / 10 * 4);
  CHECK(wire.census.tallies().size() <= Census::max_tallies);
  CHECK(bytes < Census::sample_budget + Census::max_tallies * 1200);
  CHECK(wire.listed().back().filter == "plant/pump/set");
}

}  // namespace
}  // namespace freshgate::traffic::test
