// A second filter brings the messages of each one while it is gone.
#include "core/routing/inheritance.hpp"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace freshgate::core {
namespace {

// Another name for all of a filter's topics, but for the "a" that "a/#" matches too.
std::string stand_in_for(std::string_view filter) {
  if (!filter.ends_with('#')) return std::string(filter) + "/#";
  return std::string(filter.substr(0, filter.size() - 1)) + "+/#";
}

// Its packets leave together, and their answers are of no interest.
class Requests {
 public:
  explicit Requests(Connection& broker) : broker_(broker) {}

  void subscribe(const SubscriptionRecord& wanted) {
    std::string properties;
    if (wanted.identifier != 0)
      codec::PropertyWriter(properties).add(codec::PropertyId::subscription_identifier, wanted.identifier);
    codec::SubscriptionOptions options = wanted.options;
    options.retain_handling = codec::RetainHandling::do_not_send;
    broker_.send(codec::Subscribe{id_--, {{wanted.filter, options}}, codec::Properties(properties)});
  }
  void unsubscribe(std::string_view filter) {
    broker_.send(codec::Unsubscribe{.packet_id = id_--, .filters = {filter}});
  }

 private:
  Connection& broker_;
  codec::PacketId id_ = UINT16_MAX;
};

}  // namespace

void renew_inherited_subscriptions(SessionParts& session) {
  const UpstreamSettings& upstream = session.handle.upstream();
  // A broker without identifiers is no Mosquitto, and its copies could not be told from further messages.
  if (!upstream.bridge ||
      session.profile.limits().number(codec::PropertyId::subscription_identifier_available) == 0U)
    return;
  Subscriptions& table = session.subscriptions;
  Requests requests(*session.broker.connection());
  const auto is_bridged = [&](std::string_view filter) {
    return std::ranges::count(*upstream.bridge, filter, &BridgedTopic::remote_filter) > 0;
  };
  for (const SubscriptionRecord& wanted : std::vector(table.all())) {
    SubscriptionRecord stand_in{stand_in_for(wanted.filter), wanted.options};
    if (!is_bridged(wanted.filter) || table.find(stand_in.filter) != nullptr) continue;
    stand_in.identifier = identifier_for(stand_in.filter, table.all());
    requests.subscribe(stand_in);
    requests.unsubscribe(wanted.filter);
    requests.subscribe(wanted);
    requests.unsubscribe(stand_in.filter);
    // Before MQTT 5 a Mosquitto makes no copies, and a hosted broker may close on each such UNSUBSCRIBE.
    if (!session.broker.connection()->speaks_5()) continue;
    // It stays in the table until the backlog is over, which may have its copies. It is then ended again.
    stand_in.sync = Sync::done;
    table.put(std::move(stand_in));
  }
  for (const BridgedTopic& topic : *upstream.bridge) {
    const std::string filter = topic.remote_filter();
    if (topic.direction != BridgeDirection::out && table.find(filter) == nullptr)
      requests.unsubscribe(filter);
  }
  session.requests.refresh_table();
}

}  // namespace freshgate::core
