// Subscribes to the orders, and writes the status straight to the connection.
#include "core/routing/control_endpoint.hpp"

#include <utility>

namespace freshgate::core {

void ControlEndpoint::publish_status(std::string status) {
  if (has_said_goodbye_) return;
  unsent_ = std::move(status);
  login_.session().handle.touch();
}

// By name, since some brokers replay nothing for a wildcard. At QoS 0 a broker queues no policies, so after
// an absence only the retained one comes, which is the newest.
void ControlEndpoint::add_subscriptions(std::vector<SubscriptionRecord>& all) const {
  all.push_back({topics_.ask, {.qos = codec::QoS::at_most_once}});
  all.push_back({topics_.policy, {.qos = codec::QoS::at_most_once}});
  all.push_back({topics_.cancel, {.qos = codec::QoS::at_least_once}});
}

std::optional<Will> ControlEndpoint::will() const {
  return Will{.topic = topics_.status,
              .payload = std::string(offline_status),
              .qos = codec::QoS::at_most_once,
              .retain = true};
}

void ControlEndpoint::on_connected() {
  unsent_.reset();
  tell_host({ControlEvent::Kind::connected});
}

bool ControlEndpoint::on_publish(const codec::Publish& publish) {
  if (!topics_.has(publish.topic)) return false;
  const std::optional<Position> entry = login_.receive(publish);
  if (!entry) return true;
  login_.session().flows.queue->inlet().pass_on(*entry);
  if (publish.topic == topics_.ask) {
    tell_host({ControlEvent::Kind::asked});
  } else if (publish.topic != topics_.status && !publish.payload.empty()) {
    tell_host({ControlEvent::Kind::order, publish.payload, publish.retain || publish.dup});
  }
  return true;
}

void ControlEndpoint::step(Alarm& /*alarm*/) {
  SessionParts& session = login_.session();
  if (!session.broker.is_connected()) return;
  Connection& connection = *session.broker.connection();
  // A DISCONNECT discards the will.
  if (session.services.stopping && !std::exchange(has_said_goodbye_, true)) unsent_ = offline_status;
  if (!unsent_ || (connection.congested() && !has_said_goodbye_)) return;
  const codec::Publish status{.topic = topics_.status, .payload = *unsent_, .retain = true};
  if (codec::encoded_size(status, connection.version()) <= connection.limits().max_packet_size) {
    connection.send(status);
  } else {
    session.handle.report(Severity::warning, "status not sent",
                          "it is larger than the broker's Maximum Packet Size");
  }
  unsent_.reset();
}

}  // namespace freshgate::core
