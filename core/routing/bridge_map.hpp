// Which topics cross the bridge, and what they are called on the other side.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/runtime/settings.hpp"

namespace freshgate::core {

class BridgeMap {
 public:
  // A topic or a filter, with the highest QoS at which it crosses.
  struct Crossing {
    std::string topic;
    codec::QoS qos = codec::QoS::at_most_once;

    bool operator==(const Crossing&) const = default;
  };

  BridgeMap() = default;
  explicit BridgeMap(const std::vector<BridgedTopic>& topics);

  // To subscribe to at the broker. One that another makes needless is left out, since it could double
  // messages.
  const std::vector<Crossing>& remote_filters() const { return remote_filters_; }

  // Nothing, and no allocation, for a topic that does not cross in that direction.
  std::optional<Crossing> to_local(std::string_view remote_topic) const { return cross(in_, remote_topic); }
  std::optional<Crossing> to_remote(std::string_view local_topic) const { return cross(out_, local_topic); }

  // The topics at the broker that become this one here.
  std::vector<std::string> remote_names(std::string_view local_topic) const {
    return sources(in_, local_topic);
  }
  // And the other way round.
  std::vector<std::string> local_names(std::string_view remote_topic) const {
    return sources(out_, remote_topic);
  }

 private:
  struct Route {
    std::string filter;  // with `strip` before it
    std::string strip;
    std::string add;
    codec::QoS qos = codec::QoS::at_most_once;

    bool takes(std::string_view topic) const;
  };

  static std::optional<Crossing> cross(const std::vector<Route>& routes, std::string_view topic);
  static std::vector<std::string> sources(const std::vector<Route>& routes, std::string_view topic);
  void add(const BridgedTopic& topic);
  void subscribe_to(const Crossing& wanted);

  std::vector<Route> in_;  // the first that takes a topic names it
  std::vector<Route> out_;
  std::vector<Crossing> remote_filters_;
};

}  // namespace freshgate::core
