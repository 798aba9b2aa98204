// Topics on their way across the bridge.
#include "core/routing/bridge_map.hpp"

#include <doctest/doctest.h>

namespace freshgate::core {
namespace {

using Crossing = BridgeMap::Crossing;
using Way = BridgeDirection;
using codec::QoS;

TEST_CASE("a bridged topic changes its prefix, in its own direction only") {
  const BridgeMap map({{"cmnd/#", Way::in, "", "site7/"},
                       {"tele/+", Way::out, "hall/", "site7/", QoS::at_most_once},
                       {"", Way::both, "mode", "site7/settings/mode", QoS::exactly_once}});
  CHECK(map.remote_filters() == std::vector<Crossing>{{"site7/cmnd/#", QoS::at_least_once},
                                                      {"site7/settings/mode", QoS::exactly_once}});
  CHECK(map.to_local("site7/cmnd/pump") == Crossing{"cmnd/pump", QoS::at_least_once});
  CHECK(map.to_local("site7/cmnd") == Crossing{"cmnd", QoS::at_least_once});
  CHECK(map.to_remote("hall/tele/pump") == Crossing{"site7/tele/pump", QoS::at_most_once});
  CHECK(map.to_local("site7/settings/mode") == Crossing{"mode", QoS::exactly_once});
  CHECK(map.to_remote("mode") == Crossing{"site7/settings/mode", QoS::exactly_once});
  for (const char* topic : {"site8/cmnd/pump", "cmnd/pump", "site7/tele/pump"})
    CHECK_FALSE(map.to_local(topic));
  for (const char* topic : {"cmnd/pump", "tele/pump", "mode/x"}) CHECK_FALSE(map.to_remote(topic));
}

TEST_CASE("among bridge entries that overlap, the first with a prefix names the topic, at the highest QoS") {
  const BridgeMap map({{"a/b", Way::both, "", "", QoS::exactly_once},
                       {"a/+", Way::both, "", "one/", QoS::at_most_once},
                       {"a/#", Way::both, "", "two/"}});
  CHECK(map.to_remote("a/b") == Crossing{"one/a/b", QoS::exactly_once});
  CHECK(map.to_remote("a/b/c") == Crossing{"two/a/b/c", QoS::at_least_once});
}

TEST_CASE("the bridge subscribes to no filter that another makes needless") {
  const BridgeMap map({{"a/b", Way::in},
                       {"a/#", Way::in},
                       {"a/#", Way::both},
                       {"a/c", Way::in, "", "", QoS::exactly_once},
                       {"b/**", Way::in},
                       {"b/c", Way::in}});
  CHECK(map.remote_filters() == std::vector<Crossing>{{"a/#", QoS::at_least_once},
                                                      {"a/c", QoS::exactly_once},
                                                      {"b/**", QoS::at_least_once},
                                                      {"b/c", QoS::at_least_once}});
}

TEST_CASE("a topic that would be empty, too long or the server's own does not cross the bridge") {
  const BridgeMap map({{"#", Way::both, "", "site7/"}, {"$SYS/load", Way::in, "", "other/"}});
  for (const char* topic : {"site7", "site7/", "site7/$SYS/x"}) CHECK_FALSE(map.to_local(topic));
  CHECK_FALSE(map.to_remote("$SYS/x"));
  CHECK_FALSE(map.to_remote(std::string(65'530, 'a')));
  CHECK(map.to_remote(std::string(65'529, 'a')));
  CHECK(map.to_local("other/$SYS/load") == Crossing{"$SYS/load", QoS::at_least_once});
}

}  // namespace
}  // namespace freshgate::core
