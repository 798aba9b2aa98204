// A topic loses one side's prefix and gains the other's.
#include "core/routing/bridge_map.hpp"

#include <algorithm>

#include "codec/topic.hpp"
#include "policy/filter.hpp"

namespace freshgate::core {
namespace {

bool makes_needless(const BridgeMap::Crossing& wide, const BridgeMap::Crossing& narrow) {
  // To a broker, ** is a name like any other.
  const bool is_plain = wide.topic.find("**") == std::string::npos && !policy::filter_problem(wide.topic);
  return wide.qos >= narrow.qos &&
         (wide.topic == narrow.topic || (is_plain && policy::filter_covers(wide.topic, narrow.topic)));
}

}  // namespace

BridgeMap::BridgeMap(const std::vector<BridgedTopic>& topics) {
  // As in Mosquitto, an entry with a prefix wins over one without, wherever it stands.
  const auto renames = [](const BridgedTopic& topic) {
    return !topic.local_prefix.empty() || !topic.remote_prefix.empty();
  };
  for (const bool with_prefix : {true, false}) {
    for (const BridgedTopic& topic : topics) {
      if (renames(topic) == with_prefix) add(topic);
    }
  }
}

void BridgeMap::add(const BridgedTopic& topic) {
  if (topic.direction != BridgeDirection::out) {
    in_.push_back({topic.remote_filter(), topic.remote_prefix, topic.local_prefix, topic.qos});
    subscribe_to({topic.remote_filter(), topic.qos});
  }
  if (topic.direction != BridgeDirection::in) {
    out_.push_back({topic.local_filter(), topic.local_prefix, topic.remote_prefix, topic.qos});
  }
}

void BridgeMap::subscribe_to(const Crossing& wanted) {
  if (std::ranges::any_of(remote_filters_, [&](const Crossing& had) { return makes_needless(had, wanted); }))
    return;
  std::erase_if(remote_filters_, [&](const Crossing& had) { return makes_needless(wanted, had); });
  remote_filters_.push_back(wanted);
}

std::vector<std::string> BridgeMap::sources(const std::vector<Route>& routes, std::string_view topic) {
  std::vector<std::string> names;
  for (const Route& route : routes) {
    if (!topic.starts_with(route.add)) continue;
    std::string name = std::string(route.strip).append(topic.substr(route.add.size()));
    const std::optional<Crossing> back = cross(routes, name);
    if (back && back->topic == topic && name.size() <= codec::max_string_size &&
        std::ranges::count(names, name) == 0)
      names.push_back(std::move(name));
  }
  return names;
}

bool BridgeMap::Route::takes(std::string_view topic) const {
  // "site/#" also matches "site", which has no "site/" to lose.
  if (!topic.starts_with(strip) || !codec::topic_matches(filter, topic)) return false;
  const std::string_view rest = topic.substr(strip.size());
  // Nor may a wildcard reach the other side's $ topics, only because a prefix hid the $.
  if (add.empty() && rest.starts_with('$') && filter[strip.size()] != '$') return false;
  const std::size_t size = add.size() + rest.size();
  return size > 0 && size <= codec::max_string_size;
}

std::optional<BridgeMap::Crossing> BridgeMap::cross(const std::vector<Route>& routes,
                                                    std::string_view topic) {
  std::optional<Crossing> crossing;
  for (const Route& route : routes) {
    if (!route.takes(topic)) continue;
    if (!crossing) crossing = Crossing{std::string(route.add).append(topic.substr(route.strip.size()))};
    crossing->qos = std::max(crossing->qos, route.qos);
  }
  return crossing;
}

}  // namespace freshgate::core
