// Renames what crosses, and keeps echoes and old replays out.
#include "core/routing/bridge.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::core {
namespace {

// On a connection that is neither behind nor stalled.
constexpr Duration longest_echo = std::chrono::seconds(30);
// Across a restart.
constexpr Duration echo_memory = std::chrono::hours(24);

std::uint64_t echo_id(std::string_view remote_topic, std::string_view payload) {
  return fingerprint(0, {"echo", remote_topic, payload});
}

// Somebody at the other end is waiting for it: a command, a receipt, a reply, or the response to a request.
bool is_awaited(const Entry& message) {
  return message.is_command() || message.urgent || message.origin == Origin::notice ||
         codec::Properties(message.properties).text(codec::PropertyId::correlation_data).has_value();
}

bool has_replay_mark(const codec::Publish& packet) {
  return (packet.properties.number(codec::PropertyId::subscription_identifier).value_or(0) & replay_mark) !=
         0;
}

using Names = std::vector<std::string> (BridgeMap::*)(std::string_view) const;

// A Response Topic gets the name under which an answer crosses back to it. If none would, it stays as it is.
codec::Properties with_response_topic(codec::Properties properties, const BridgeMap& map, Names names_of,
                                      std::string& block) {
  const auto id = codec::PropertyId::response_topic;
  const std::optional<std::string_view> topic = properties.text(id);
  const std::vector<std::string> names = topic ? (map.*names_of)(*topic) : std::vector<std::string>();
  if (names.empty()) return properties;
  block.clear();
  for (const codec::Property& property : properties) {
    if (property.id == id) {
      codec::PropertyWriter(block).add(id, names.front());
    } else {
      block.append(property.encoded);
    }
  }
  return codec::Properties(block);
}

}  // namespace

Bridge::Bridge(OwnLogin& login, Router& router, const std::vector<BridgedTopic>& topics)
    : login_(login), router_(router), map_(topics), sync_(login, map_, router.retained()) {
  router.set_uplink(this);
}

void Bridge::add_subscriptions(std::vector<SubscriptionRecord>& all) const {
  for (const BridgeMap::Crossing& filter : map_.remote_filters())
    all.push_back({filter.topic, {.qos = filter.qos, .no_local = true, .retain_as_published = true}});
}

void Bridge::on_connected() {
  session().broker.connection()->rename_with(*this);
  last_behind_ = session().clock().now();
  sync_.on_connected(login_.has_resumed());
  if (login_.has_resumed()) return;
  // A broker without the session may be without its retained messages too. Where a topic crosses both ways,
  // it may as well have a newer one.
  router_.retained().visit_all([&](const StateValue& value) {
    const std::optional<BridgeMap::Crossing> crossing = map_.to_remote(value.topic);
    if (value.retainer == Retainer::device && crossing && !map_.to_local(crossing->topic))
      own_values_.insert(value.topic);
  });
}

// A few at a time, and after the spool, which may have them too.
void Bridge::send_own_values() {
  constexpr int at_a_time = 32;
  if (!session().broker.is_connected() || sync_.spool_has_backlog()) return;
  for (int count = 0; count < at_a_time && !own_values_.empty(); ++count) {
    const StateValue* value = router_.retained().find(own_values_.extract(own_values_.begin()).value());
    const std::optional<Message> message =
        value != nullptr ? router_.retained().as_message(*value) : std::nullopt;
    Copy copy;
    if (!message || !crosses(Entry{{*message}}, copy)) continue;
    copy.sender = message->sender;
    session().flows.spool->receive_copy(*message, copy, nullptr, nullptr);
  }
  session().handle.touch();
}

// No device may speak for it.
bool Bridge::is_the_gateways(std::string_view remote_topic) {
  const UpstreamSettings& upstream = session().handle.upstream();
  return (upstream.control && upstream.control->has(remote_topic)) ||
         remote_topic == upstream.login->state_topic;
}

bool Bridge::crosses(const Entry& message, Copy& copy) {
  std::optional<BridgeMap::Crossing> crossing = map_.to_remote(message.topic);
  if (!crossing || is_the_gateways(crossing->topic)) return false;
  remote_topic_ = std::move(crossing->topic);
  copy = {
      .qos = std::min(message.qos, crossing->qos), .retain = message.retain, .urgent = is_awaited(message)};
  if (remote_topic_ != message.topic) copy.remote_topic = remote_topic_;
  if (message.retain) sync_.on_retained_here(message.topic);
  return true;
}

// Only now, since a notice of its drop would go to the local name.
codec::Properties Bridge::renamed(codec::Properties properties) {
  return with_response_topic(properties, map_, &BridgeMap::remote_names, renamed_);
}

// A command's echo would run it again, with a new life, so that must be known after a crash too.
Ticket Bridge::before_writing(const Entry& entry) {
  if (!entry.is_command() || !will_echo(entry)) return 0;
  session().flows.ids.remember(echo_id(entry.wire_topic(), entry.payload), echo_memory, true);
  return session().services.flows.writes.latest();
}

void Bridge::on_written(const Entry& entry) {
  if (entry.retain && !own_values_.empty()) own_values_.erase(entry.topic);
  if (entry.retain) sync_.on_written(entry);
  if (will_echo(entry)) echoes_.expect(entry.wire_topic(), entry.payload, session().clock().now());
}

bool Bridge::on_publish(const codec::Publish& publish) {
  const std::optional<BridgeMap::Crossing> crossing = map_.to_local(publish.topic);
  if (!crossing) return false;
  codec::Publish local = publish;
  local.topic = crossing->topic;
  std::string properties;
  local.properties = with_response_topic(publish.properties, map_, &BridgeMap::local_names, properties);
  const bool is_retained_copy = publish.retain && session().subscriptions.follows_its_copy(publish);
  const std::optional<Position> entry = login_.receive(local);
  if (!entry) return true;
  if (is_retained_copy) {
    sync_.on_retained_there(**entry);  // it may be the answer to a question by name
    inlet().pass_on(*entry);
  } else if (!publish.retain && echoes_.take(publish)) {
    inlet().pass_on(*entry);
  } else if (!has_caught_up_ && !publish.retain &&
             session().flows.ids.contains(echo_id(publish.topic, publish.payload))) {
    inlet().drop(*entry, DropReason::duplicate, "this site sent the same command before it was restarted");
  } else {
    route_from_broker(*entry, local);
  }
  return true;
}

// Before MQTT 5 a live message does not say whether it was retained. The next replay corrects a wrong guess.
bool Bridge::replaces_a_value(const Entry& entry) const {
  const policy::Rule* rule = login_.session().services.flows.settings.policy->match(entry.view({}));
  if (rule != nullptr && rule->kind != policy::Kind::event) return rule->kind == policy::Kind::state;
  const StateValue* known = router_.retained().find(entry.topic);
  return known != nullptr && known->retainer == Retainer::broker;
}

void Bridge::route_from_broker(Position entry, const codec::Publish& packet) {
  Router::Source source = Router::Source::broker;
  if (entry->retain) {
    using enum RetainedSync::Finding;
    const RetainedSync::Finding finding = sync_.on_retained_there(*entry);
    // A command is no value that could be known already: it is delivered, or has a record.
    if (finding == nothing_new && !router_.is_never_retained(*entry)) {
      router_.renew_retained(*entry);
      return inlet().pass_on(entry);
    }
    const bool is_surely_live = session().broker.marks_replays() && !has_replay_mark(packet);
    if (finding != live && !is_surely_live) source = Router::Source::broker_replay;
  } else if (!speaks_5() && replaces_a_value(*entry)) {
    entry->retain = true;
    sync_.on_replaced_there(*entry);
  }
  throttle_.route(router_, entry, {.inlet = inlet(), .source = source, .packet = &packet});
}

// The notices of messages that could not leave, and the uplink's state.
void Bridge::route_waiting() {
  while (const std::optional<Position> entry = inlet().next()) {
    const bool is_notice = (*entry)->origin == Origin::notice;
    throttle_.route(router_, *entry,
                    {.inlet = inlet(), .source = is_notice ? Router::Source::site : Router::Source::broker});
  }
}

// Subscribers hear of it as they would have without the outage.
void Bridge::clear_retained(std::string topic) {
  Message message{.topic = std::move(topic), .qos = codec::QoS::at_least_once, .retain = true};
  session().clock().stamp_arrival(message);
  session().flows.queue->add(std::move(message));
  throttle_.route(router_, inlet().last(), {.inlet = inlet(), .source = Router::Source::broker_replay});
}

void Bridge::step(Alarm& alarm) {
  for (std::string& topic : sync_.step(alarm)) clear_retained(std::move(topic));
  route_waiting();
  if (!own_values_.empty()) send_own_values();
  throttle_.step(router_, session().handle);

  const BrokerLink& broker = session().broker;
  const Instant now = session().clock().now();
  const bool is_flowing = broker.is_connected() && !broker.is_behind() && !broker.is_stalled();
  has_caught_up_ = has_caught_up_ || (is_flowing && last_behind_ != now);
  if (!is_flowing || broker.may_be_behind()) last_behind_ = now;
  if (now - last_behind_ >= longest_echo) echoes_.forget_before(now - longest_echo);
}

}  // namespace freshgate::core
