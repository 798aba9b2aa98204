// Connects, subscribes, and deals what arrives to the endpoints.
#include "core/routing/own_login.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/link/topic_aliases.hpp"
#include "core/routing/inheritance.hpp"
#include "core/session/broker_events.hpp"

namespace freshgate::core {

OwnLogin::OwnLogin(SessionParts& session) : session_(session) {
  // Like an older device, it gets a message once, however many of its filters overlap.
  session.profile.version = codec::Version::v3_1_1;
  session.profile.expiry_s = settings().session_expiry_s;
  session.lifetime.on_device_accepted();
  session.flows.recorder.tell_of_writes(*this);
}

std::vector<SubscriptionRecord> OwnLogin::endpoints_subscriptions() const {
  std::vector<SubscriptionRecord> all;
  for (const auto& endpoint : endpoints_) endpoint->add_subscriptions(all);
  return all;
}

bool OwnLogin::lacks_no_local() const {
  return std::ranges::any_of(endpoints_subscriptions(), [this](const SubscriptionRecord& wanted) {
    const SubscriptionRecord* known = session_.subscriptions.find(wanted.filter);
    return known != nullptr && wanted.options.no_local && !known->options.no_local;
  });
}

void OwnLogin::change_subscriptions(const std::vector<SubscriptionRecord>& kept,
                                    const std::vector<SubscriptionRecord>& sent, const Connection& broker) {
  Subscriptions& table = session_.subscriptions;
  for (const SubscriptionRecord& known : table.all()) {
    if (std::ranges::count(kept, known.filter, &SubscriptionRecord::filter) == 0)
      table.find(known.filter)->sync = Sync::unsubscribe;
  }
  const bool has_identifiers =
      session_.profile.limits().number(codec::PropertyId::subscription_identifier_available) != 0U;
  for (SubscriptionRecord subscription : sent) {
    const SubscriptionRecord* known = table.find(subscription.filter);
    if (has_identifiers) {
      subscription.identifier =
          known != nullptr ? known->identifier : identifier_for(subscription.filter, table.all());
    }
    subscription.sync = Sync::subscribe;
    table.put(std::move(subscription));
  }
  // Any of them may be repeated without No Local, and must be made again once the broker speaks MQTT 5.
  if (!broker.speaks_5()) {
    for (const SubscriptionRecord& known : table.all()) table.find(known.filter)->options.no_local = false;
  }
  // Rules name local topics, so these filters do not tell whether they bring commands.
  if (std::ranges::any_of(endpoints_, &Endpoint::brings_commands)) table.mark_incomplete();
  session_.requests.refresh_table();
  session_.handle.save();
}

void OwnLogin::subscribe_also(const std::vector<std::string>& wanted) {
  const std::vector<SubscriptionRecord> kept = endpoints_subscriptions();
  std::vector<SubscriptionRecord> sent;
  for (const std::string& filter : wanted) {
    const auto own = std::ranges::find(kept, filter, &SubscriptionRecord::filter);
    const codec::SubscriptionOptions options{
        .qos = codec::QoS::at_least_once, .no_local = true, .retain_as_published = true};
    sent.push_back(own != kept.end() ? *own : SubscriptionRecord{filter, options});
  }
  change_subscriptions(kept, sent, *session_.broker.connection());
  session_.requests.resync();
  session_.handle.touch();
}

Ticket OwnLogin::before_writing(const Entry& entry) {
  Ticket ticket = 0;
  for (const auto& endpoint : endpoints_) ticket = std::max(ticket, endpoint->before_writing(entry));
  return ticket;
}

void OwnLogin::on_written(const Entry& entry) {
  for (const auto& endpoint : endpoints_) endpoint->on_written(entry);
}

void OwnLogin::on_publish(const codec::Publish& publish) {
  for (const auto& endpoint : endpoints_) {
    if (endpoint->on_publish(publish)) return;
  }
  // By a subscription from an earlier use of this client id.
  session_.handle.report(Severity::debug, "message on a topic that is not bridged", publish.topic);
  if (const auto entry = receive(publish)) session_.flows.queue->inlet().pass_on(*entry);
}

std::optional<Position> OwnLogin::receive(const codec::Publish& publish) {
  if (session_.broker.receive(publish).result != Screening::Result::passed) return std::nullopt;
  return session_.flows.queue->inlet().last();
}

void OwnLogin::step(Alarm& alarm) {
  session_.device.restart_absence();
  // No device can have moved away with this session, so a takeover is only a lost connection.
  session_.ownership.reclaim();
  for (const auto& endpoint : endpoints_) endpoint->step(alarm);
  while (const auto unclaimed = session_.flows.queue->inlet().next())
    session_.flows.queue->inlet().pass_on(*unclaimed);
  session_.flows.ids.forget_expired(alarm);
  steer(alarm);
}

void OwnLogin::steer(Alarm& alarm) {
  BrokerLink& broker = session_.broker;
  if (!session_.services.stopping) return broker.request_turn(alarm, long_ago);
  broker.cancel_attempt();
  // First the wills of the devices that are being disconnected must reach the spool.
  leave_at_ = std::min(leave_at_, session_.clock().now() + Duration{1});
  if (broker.is_connected() && alarm.reached(leave_at_)) broker.begin_draining({});
}

bool OwnLogin::overloaded() const {
  return std::ranges::any_of(endpoints_, [](const auto& endpoint) { return endpoint->overloaded(); });
}

bool OwnLogin::take_turn() {
  session_.handle.touch();
  if (!session_.broker.take_turn() || session_.services.stopping) return false;
  const LoginSettings& login = settings();
  ConnectRequest request{.client_id = login.client_id,
                         .user_name = login.user_name,
                         .password = login.password,
                         .keep_alive_s = login.keep_alive_s,
                         .expiry_s = login.session_expiry_s,
                         .clean_start = login.session_expiry_s == 0};
  codec::PropertyWriter(request.properties)
      .add(codec::PropertyId::topic_alias_maximum, TopicAliases::maximum);
  for (const auto& endpoint : endpoints_) {
    if (!request.will) request.will = endpoint->will();
  }
  session_.broker.connect(std::make_unique<ConnectAttempt>(session_.services.links,
                                                           session_.broker.upstream(), std::move(request),
                                                           static_cast<ConnectAttempt::Caller&>(*this)));
  return true;
}

void OwnLogin::on_accepted(const codec::Connack& connack, AcceptedLink link) {
  session_.broker.cancel_attempt();
  session_.broker.upstream().set_own_refusal(std::nullopt);
  session_.profile.remember_limits(connack.properties);
  if (const auto offered = connack.properties.number(codec::PropertyId::topic_alias_maximum))
    link.connection->use_topic_aliases(*offered);
  session_.profile.expiry_s = connack.properties.number(codec::PropertyId::session_expiry_interval)
                                  .value_or(settings().session_expiry_s);
  if (!connack.session_present) {
    if (!link.clean_start && !session_.subscriptions.all().empty()) {
      session_.handle.report(Severity::warning, "session lost",
                             "the broker no longer has it, so what was sent to this site meanwhile is gone");
    }
    session_.requests.clear();
  }
  const bool inherits = connack.session_present && (session_.subscriptions.all().empty() ||
                                                    (link.connection->speaks_5() && lacks_no_local()));
  resumed_ = connack.session_present;
  std::vector<SubscriptionRecord> sent;
  for (const auto& endpoint : endpoints_) {
    std::vector<SubscriptionRecord> own;
    endpoint->add_subscriptions(own);
    std::ranges::copy_if(own, std::back_inserter(sent), [&](SubscriptionRecord wanted) {
      const SubscriptionRecord* known = session_.subscriptions.find(wanted.filter);
      if (known != nullptr && !link.connection->speaks_5()) wanted.options.no_local = known->options.no_local;
      return !endpoint->repeats_subscriptions_itself() || known == nullptr || known->sync != Sync::done ||
             known->options != wanted.options;
    });
  }
  change_subscriptions(endpoints_subscriptions(), sent, *link.connection);
  BrokerEvents(session_).attach(std::move(link), connack.session_present);
  if (inherits) renew_inherited_subscriptions(session_);
  session_.handle.report(Severity::info, "uplink connected");
  for (const auto& endpoint : endpoints_) endpoint->on_connected();
}

// Unlike a device's login, it is tried again and again: nobody else is going to.
void OwnLogin::on_refused(const codec::Connack& connack) {
  session_.broker.cancel_attempt();
  session_.handle.touch();
  session_.broker.upstream().set_own_refusal(connack.reason);
  session_.handle.report(Severity::error, "broker refuses the gateway's own login",
                         codec::describe(connack.reason));
  session_.broker.back_off();
}

void OwnLogin::on_unreachable() {
  session_.broker.cancel_attempt();
  session_.handle.touch();
  session_.broker.retry_after(std::chrono::seconds(1));  // the upstream backs off
}

void OwnLogin::on_reconfigured() {
  if (!session_.broker.upstream().own_refusal()) return;
  // The password may have been mended.
  session_.broker.reset_backoff();
  session_.broker.retry_after(Duration{0});
}

void OwnLogin::describe(DeviceView& view) const {
  view.identity.user_name = settings().user_name;
  view.version = view.upstream_version.value_or(codec::Version::v5);
  view.away_for.reset();
  view.note = "the gateway's own login";
  if (const auto refusal = session_.broker.upstream().own_refusal())
    view.note.append(", which the broker refuses: ").append(codec::describe(*refusal));
}

}  // namespace freshgate::core
