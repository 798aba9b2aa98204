// Relays subscription changes, or makes them alone and catches the broker up later.
#include "core/session/subscriptions.hpp"

#include <algorithm>

#include "codec/topic.hpp"
#include "core/session/session.hpp"

namespace freshgate::core {
namespace {

using codec::PropertyId;
using codec::ReasonCode;
using codec::RetainHandling;

constexpr std::size_t max_awaited = 64;
constexpr std::size_t max_pending = 256;
constexpr std::size_t max_pending_bytes = 256U << 10U;
constexpr unsigned max_subscribe_strikes = 3;
// Filters can be 64 KiB each, so their number alone is no bound.
constexpr std::size_t bytes_per_subscription = 256;

ReasonCode granted(codec::QoS qos) {
  return static_cast<ReasonCode>(qos);
}

}  // namespace

SubscriptionRecord* Subscriptions::find(std::string_view filter) {
  const auto found = std::ranges::find(record_.subscriptions, filter, &SubscriptionRecord::filter);
  return found == record_.subscriptions.end() ? nullptr : &*found;
}

void Subscriptions::erase(std::string_view filter) {
  std::erase_if(record_.subscriptions,
                [&](const SubscriptionRecord& known) { return known.filter == filter; });
}

Ticket Subscriptions::changed() {
  session_.on_subscriptions_changed();
  return record_.expiry_s == 0 ? 0 : session_.save();
}

bool Subscriptions::is_pending(codec::PacketId device_id, bool subscribes) const {
  return std::ranges::any_of(requests_, [&](const Request& request) {
    return request.device_id == device_id && request.subscribes == subscribes;
  });
}

bool Subscriptions::fits(const codec::Subscribe& packet) {
  const std::size_t limit = context_.limits().max_subscriptions;
  if (packet.subscriptions.size() > limit) return false;
  std::size_t count = record_.subscriptions.size();
  std::size_t bytes = 0;
  for (const SubscriptionRecord& known : record_.subscriptions) bytes += known.filter.size();
  bool grows = false;
  for (const codec::Subscription& wanted : packet.subscriptions) {
    if (find(wanted.filter) != nullptr) continue;
    grows = true;
    ++count;
    bytes += wanted.filter.size();
  }
  return !grows || (count <= limit && bytes <= limit * bytes_per_subscription + codec::max_string_size);
}

void Subscriptions::subscribe(const codec::Subscribe& packet, bool cut_off) {
  if (is_pending(packet.packet_id, true)) return;  // an impatient device
  Request& request = requests_.emplace_back(Request{.position = context_.next_sequence++,
                                                    .properties = std::string(packet.properties.bytes()),
                                                    .device_id = packet.packet_id,
                                                    .subscribes = true});
  if (!fits(packet)) {
    request.local_answer.assign(packet.subscriptions.size(), ReasonCode::quota_exceeded);
    return session_.report(Severity::warning, "subscription refused",
                           "it would exceed limits.max_subscriptions");
  }
  const codec::Properties limits(record_.connack_properties);
  const auto max_qos = static_cast<codec::QoS>(limits.number(PropertyId::maximum_qos).value_or(2));
  const bool lends_identifiers = record_.version != codec::Version::v5 &&
                                 limits.number(PropertyId::subscription_identifier_available) != 0U;
  for (const codec::Subscription& wanted : packet.subscriptions) {
    SubscriptionRecord subscription{std::string(wanted.filter), wanted.options,
                                    packet.properties.number(PropertyId::subscription_identifier).value_or(0),
                                    Sync::subscribe};
    if (record_.bridge && !codec::shared_filter(wanted.filter)) {
      subscription.options.no_local = subscription.options.retain_as_published = true;
    }
    SubscriptionRecord* known = find(wanted.filter);
    if (lends_identifiers) {
      subscription.identifier =
          known != nullptr ? known->identifier : identifier_for(wanted.filter, record_.subscriptions);
    }
    request.bytes += sizeof(Item) + wanted.filter.size();
    request.items.push_back({subscription, known != nullptr && known->sync != Sync::unsubscribe});
    if (cut_off) request.local_answer.push_back(granted(std::min(wanted.options.qos, max_qos)));
    (known != nullptr ? *known : record_.subscriptions.emplace_back()) = std::move(subscription);
  }
  request.ticket = changed();
  if (lends_identifiers && !cut_off) split_by_identifier(std::prev(requests_.end()));
}

// One SUBSCRIBE carries one identifier.
void Subscriptions::split_by_identifier(Requests::iterator request) {
  while (true) {
    const std::uint32_t identifier = request->items.front().subscription.identifier;
    const auto rest = std::ranges::find_if(
        request->items, [&](const Item& item) { return item.subscription.identifier != identifier; });
    if (identifier != 0)
      codec::PropertyWriter(request->properties).add(PropertyId::subscription_identifier, identifier);
    if (rest == request->items.end()) return;
    Request next{.position = request->position, .device_id = request->device_id, .subscribes = true};
    std::move(rest, request->items.end(), std::back_inserter(next.items));
    request->items.erase(rest, request->items.end());
    request->items.shrink_to_fit();  // or each part would keep room for all that follow it
    request->continued = true;
    request = requests_.insert(std::next(request), std::move(next));
  }
}

void Subscriptions::watch_for_copies() {
  const bool needed =
      record_.version != codec::Version::v5 &&
      std::ranges::any_of(record_.subscriptions, [](const auto& known) { return known.identifier != 0; });
  copies_ = needed ? std::make_unique<CopyDetector>() : nullptr;
}

void Subscriptions::unsubscribe(const codec::Unsubscribe& packet, bool cut_off) {
  if (is_pending(packet.packet_id, false)) return;
  Request& request = requests_.emplace_back(Request{.position = context_.next_sequence++,
                                                    .properties = std::string(packet.properties.bytes()),
                                                    .device_id = packet.packet_id});
  const std::size_t limit = context_.limits().max_subscriptions;
  if (packet.filters.size() > limit) {
    request.local_answer.assign(packet.filters.size(), ReasonCode::unspecified_error);
    return session_.report(Severity::warning, "unsubscription refused",
                           "it has more filters than limits.max_subscriptions");
  }
  for (const std::string_view filter : packet.filters) {
    SubscriptionRecord* known = find(filter);
    const bool existed = known != nullptr ? known->sync != Sync::unsubscribe : record_.subscriptions_unknown;
    ReasonCode answer = existed ? ReasonCode::success : ReasonCode::no_subscription_existed;
    if (known != nullptr) {
      known->sync = Sync::unsubscribe;
    } else if (cut_off && existed) {
      if (fits({.subscriptions = {{.filter = filter}}})) {
        record_.subscriptions.push_back({.filter = std::string(filter), .sync = Sync::unsubscribe});
      } else {
        answer = ReasonCode::unspecified_error;
      }
    }
    request.bytes += sizeof(Item) + filter.size();
    request.items.push_back({{.filter = std::string(filter)}, existed});
    if (cut_off) request.local_answer.push_back(answer);
  }
  request.ticket = changed();
}

void Subscriptions::resync() {
  const auto first = requests_.begin();
  for (const SubscriptionRecord& known : record_.subscriptions) {
    const bool repeated = known.sync == Sync::done;
    if (repeated && !record_.subscriptions_doubted) continue;
    Request request{
        .items = {{known, repeated}}, .subscribes = known.sync != Sync::unsubscribe, .promised = true};
    RetainHandling& handling = request.items.front().subscription.options.retain_handling;
    if (repeated && handling != RetainHandling::do_not_send) handling = RetainHandling::send_if_new;
    if (request.subscribes && known.identifier != 0) {
      codec::PropertyWriter(request.properties).add(PropertyId::subscription_identifier, known.identifier);
    }
    requests_.insert(first, std::move(request));
  }
}

Subscriptions::Requests::iterator Subscriptions::next_unsent() {
  return std::ranges::find_if(requests_, [](const Request& request) {
    return request.broker_id == 0 && request.local_answer.empty();
  });
}

Sequence Subscriptions::next_position() {
  const auto request = next_unsent();
  return request == requests_.end() ? no_barrier : request->position;
}

bool Subscriptions::send_next(Connection& broker) {
  const auto awaited =
      std::ranges::count_if(requests_, [](const Request& sent) { return sent.broker_id != 0; });
  if (static_cast<std::size_t>(awaited) >= max_awaited || broker.congested()) return false;
  const auto next = next_unsent();
  if (next != requests_.begin() && std::prev(next)->continued) return false;
  Request& request = *next;
  last_id_ = last_id_ == UINT16_MAX ? max_publish_id + 1 : last_id_ + 1;
  request.broker_id = last_id_;
  const codec::Properties properties(request.properties);
  if (request.subscribes) {
    codec::Subscribe packet{.packet_id = last_id_, .properties = properties};
    for (const Item& item : request.items) {
      packet.subscriptions.push_back({item.subscription.filter, item.subscription.options});
    }
    broker.send(packet);
  } else {
    codec::Unsubscribe packet{.packet_id = last_id_, .properties = properties};
    for (const Item& item : request.items) packet.filters.emplace_back(item.subscription.filter);
    broker.send(packet);
  }
  return true;
}

Subscriptions::Requests::iterator Subscriptions::awaiting(codec::PacketId broker_id, bool subscribes) {
  return std::ranges::find_if(requests_, [&](const Request& request) {
    return request.broker_id == broker_id && request.subscribes == subscribes;
  });
}

bool Subscriptions::on_suback(const codec::Suback& packet, Connection* device) {
  const auto request = awaiting(packet.packet_id, true);
  if (request == requests_.end()) return true;
  codec::Suback answer{request->device_id, packet.reasons, packet.properties};
  answer.reasons.resize(request->items.size(), ReasonCode::unspecified_error);
  bool broken_promise = false;
  for (std::size_t index = 0; index < request->items.size(); ++index) {
    const Item& item = request->items[index];
    const bool refused = is_failure(answer.reasons[index]);
    SubscriptionRecord* known = find(item.subscription.filter);
    if (known == nullptr || known->sync != Sync::subscribe) continue;
    known->sync = Sync::done;
    if (refused && !item.existed) erase(item.subscription.filter);
    broken_promise = broken_promise || (refused && request->promised);
  }
  answer.reasons.insert(answer.reasons.begin(), request->earlier_answers.begin(),
                        request->earlier_answers.end());
  if (request->continued) {
    std::next(request)->earlier_answers = std::move(answer.reasons);
  } else if (device != nullptr && request->device_id != 0) {
    device->send(answer);
  }
  finish(request);
  return !broken_promise;
}

void Subscriptions::on_unsuback(const codec::Unsuback& packet, Connection* device) {
  const auto request = awaiting(packet.packet_id, false);
  if (request == requests_.end()) return;
  codec::Unsuback answer{request->device_id, {}, packet.properties};
  for (const Item& item : request->items) {
    const std::size_t index = answer.reasons.size();
    const ReasonCode guess = item.existed ? ReasonCode::success : ReasonCode::no_subscription_existed;
    answer.reasons.push_back(index < packet.reasons.size() ? packet.reasons[index] : guess);
    SubscriptionRecord* known = find(item.subscription.filter);
    if (known == nullptr || known->sync != Sync::unsubscribe) continue;
    known->sync = Sync::done;
    if (!is_failure(answer.reasons.back())) erase(item.subscription.filter);
  }
  if (device != nullptr && request->device_id != 0) device->send(answer);
  finish(request);
}

void Subscriptions::finish(Requests::iterator request) {
  requests_.erase(request);
  if (requests_.empty()) {
    strikes_ = 0;
    record_.subscriptions_doubted = false;
  }
  changed();
}

void Subscriptions::answer_locally(Connection& device) {
  for (auto request = requests_.begin(); request != requests_.end();) {
    if (request->local_answer.empty()) {
      ++request;
      continue;
    }
    if (!context_.journal.committed(request->ticket) && !context_.disk_full) return session_.await_commit();
    if (request->subscribes) {
      device.send(codec::Suback{request->device_id, request->local_answer});
      for (const Item& item : request->items) send_retained(item);
    } else {
      device.send(codec::Unsuback{request->device_id, request->local_answer});
    }
    request = requests_.erase(request);
  }
}

void Subscriptions::send_retained(const Item& item) {
  const SubscriptionRecord& subscription = item.subscription;
  const RetainHandling handling = subscription.options.retain_handling;
  if (handling == RetainHandling::do_not_send || (handling == RetainHandling::send_if_new && item.existed) ||
      codec::shared_filter(subscription.filter)) {
    return;
  }
  session_.serve_state(subscription);
}

void Subscriptions::device_left() {
  requests_.remove_if([](const Request& request) { return !request.local_answer.empty(); });
  for (Request& request : requests_) request.device_id = 0;
}

// What was on its way is still marked in the table, and goes out with the next resync.
void Subscriptions::broker_left() {
  requests_.remove_if([](const Request& request) { return request.local_answer.empty(); });
}

bool Subscriptions::suspect_unanswered() {
  const auto unanswered = [](const Request& request) { return request.subscribes && request.broker_id != 0; };
  const bool promised = std::ranges::any_of(
      requests_, [&](const Request& request) { return unanswered(request) && request.promised; });
  if (promised && ++strikes_ < max_subscribe_strikes) return true;
  // They are left to the device to repeat. They stay in the table, since the broker may have taken them.
  for (const Request& request : requests_) {
    if (!unanswered(request)) continue;
    for (const Item& item : request.items) {
      SubscriptionRecord* known = find(item.subscription.filter);
      if (known != nullptr && known->sync == Sync::subscribe) known->sync = Sync::done;
    }
  }
  if (!promised) return false;
  strikes_ = 0;
  record_.subscriptions_doubted = false;
  session_.report(Severity::warning, "subscription refused",
                  "the broker closes the connection for one that freshgate sends on the device's behalf");
  session_.deny_session();
  return true;
}

bool Subscriptions::any_unsynced() const {
  return std::ranges::any_of(record_.subscriptions,
                             [](const SubscriptionRecord& known) { return known.sync != Sync::done; });
}

void Subscriptions::clear() {
  requests_.clear();
  record_.subscriptions = {};
  record_.subscriptions_unknown = record_.subscriptions_doubted = false;
  session_.on_subscriptions_changed();
}

bool Subscriptions::overloaded() const {
  if (requests_.size() > max_pending) return true;
  std::size_t bytes = 0;
  for (const Request& request : requests_)
    bytes += request.bytes + request.properties.size() + request.local_answer.size();
  return bytes > max_pending_bytes;
}

bool Subscriptions::any_shared() const {
  return std::ranges::any_of(record_.subscriptions, [](const SubscriptionRecord& known) {
    return known.sync != Sync::unsubscribe && codec::shared_filter(known.filter);
  });
}

bool Subscriptions::may_bring_commands() const {
  if (!context_.policy().shortest_command_ttl()) return false;
  return record_.subscriptions_unknown ||
         std::ranges::any_of(record_.subscriptions, [&](const SubscriptionRecord& known) {
           return context_.policy().names_commands(record_.client_id, known.filter);
         });
}

bool Subscriptions::emulate_options(const codec::Publish& publish, std::string& properties) const {
  bool matched = false;
  bool wants_retained = false;
  for (const SubscriptionRecord& known : record_.subscriptions) {
    if (!codec::topic_matches(codec::shared_filter(known.filter).value_or(known.filter), publish.topic))
      continue;
    matched = true;
    wants_retained = wants_retained || known.options.retain_handling != RetainHandling::do_not_send;
    if (known.identifier != 0) {
      codec::PropertyWriter(properties).add(PropertyId::subscription_identifier, known.identifier);
    }
  }
  return !publish.retain || !matched || wants_retained;
}

}  // namespace freshgate::core
