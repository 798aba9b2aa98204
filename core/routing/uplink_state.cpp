// At the broker it goes straight to the connection, since a spool would make it late or lose it.
#include "core/routing/uplink_state.hpp"

#include <utility>

namespace freshgate::core {

std::optional<Will> UplinkState::will() const {
  if (topic_.empty()) return std::nullopt;
  return Will{.topic = topic_, .payload = "0", .qos = codec::QoS::at_most_once, .retain = true};
}

void UplinkState::step(Alarm& /*alarm*/) {
  const SessionParts& session = login_.session();
  // A stop ends with a DISCONNECT, which discards the will.
  const std::string_view state = session.broker.is_connected() && !session.services.stopping ? "1" : "0";
  if (!topic_.empty() && session.broker.is_connected()) say_there(state);
  if (!local_topic_.empty() && !session.services.stopping) say_here(state);
}

void UplinkState::say_there(std::string_view state) {
  if (std::exchange(said_there_, state) == state) return;
  login_.session().broker.connection()->send(
      codec::Publish{.topic = topic_, .payload = state, .retain = true});
}

void UplinkState::say_here(std::string_view state) {
  if (std::exchange(said_here_, state) == state) return;
  Message message{.topic = local_topic_,
                  .payload = std::string(state),
                  .qos = codec::QoS::at_least_once,
                  .retain = true,
                  .origin = Origin::notice};
  login_.session().clock().stamp_arrival(message);
  login_.session().flows.queue->add(std::move(message));
}

}  // namespace freshgate::core
