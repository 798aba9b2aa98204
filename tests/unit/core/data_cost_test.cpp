// What a site sends over its uplink.
#include "codec/encode.hpp"
#include "core/link/outgoing_aliases.hpp"
#include "tests/unit/core/site_rig.hpp"

namespace freshgate::sim {
namespace {

// As "topic@alias" for each, separated by spaces.
std::string shortened(core::OutgoingAliases& aliases, std::initializer_list<std::string_view> topics,
                      std::string_view payload = "") {
  std::string text;
  for (const std::string_view topic : topics) {
    const codec::Publish sent = aliases.shorten({.topic = topic, .payload = payload});
    const auto alias = sent.properties.number(PropertyId::topic_alias);
    text.append(text.empty() ? "" : " ").append(sent.topic).append(alias ? "@" + std::to_string(*alias) : "");
  }
  return text;
}

TEST_CASE("a topic that repeats gets an alias, and keeps it") {
  core::OutgoingAliases aliases(1, 1000);
  CHECK(shortened(aliases, {"tele/a", "tele/b", "tele/b", "tele/b", "tele/b"}) ==
        "tele/a tele/b tele/b tele/b@1 @1");
  CHECK(shortened(aliases, {"tele/a", "tele/a", "tele/a", "tele/b"}) == "tele/a tele/a tele/a @1");
}

TEST_CASE("no alias is set where none is offered, nothing is saved, or the packet would be too large") {
  core::OutgoingAliases none(0, 1000);
  CHECK(shortened(none, {"tele/a", "tele/a", "tele/a"}) == "tele/a tele/a tele/a");
  core::OutgoingAliases few(8, codec::encoded_size({.topic = "tele/a", .payload = "12345"}, Version::v5));
  CHECK(shortened(few, {"a/b", "a/b", "a/b"}) == "a/b a/b a/b");
  CHECK(shortened(few, {"tele/a", "tele/a", "tele/a"}, "12345") == "tele/a tele/a tele/a");
  CHECK(shortened(few, {"tele/a", "tele/a"}) == "tele/a@1 @1");
}

TEST_CASE("aliases begin again on each connection, also for what is resent") {
  SiteRig site;
  site.rig.broker.options.make = BrokerOptions::Make::mosquitto;
  site.start();
  Puppet& device = site.device("d0");
  for (int round = 0; round < 8; ++round) {
    for (int sensor = 0; sensor < 15; ++sensor) {
      const std::string name = std::to_string(sensor);
      device.send(Letter{"from/sensor-" + name, name}, ++site.last_id);
    }
    if (round == 4) site.outage(5s);
    site.rig.wait(1s);
  }
  site.rig.wait(60s);
  CHECK(site.rig.received.size() >= 8 * 15);
  for (const Letter& letter : site.rig.received) CHECK(letter.topic == "site/from/sensor-" + letter.payload);
}

TEST_CASE("in six hours an idle site sends one ping for two fifths of a command's life, and nothing else") {
  SiteRig site;
  site.start();
  for (int count = 0; count < 40; ++count) site.device("d" + std::to_string(count), "to/#");
  const std::size_t before = site.rig.pings.size();
  site.rig.wait(6h);
  CHECK(static_cast<double>(site.rig.pings.size() - before) == doctest::Approx(6h / 4s).epsilon(0.001));
  CHECK(site.rig.logins.size() == 1);
  CHECK(site.rig.received.empty());
}

}  // namespace
}  // namespace freshgate::sim
