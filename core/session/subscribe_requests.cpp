// Relays subscription changes, or makes them alone and catches the broker up later.
#include "core/session/subscribe_requests.hpp"

#include <algorithm>

#include "codec/encode.hpp"
#include "codec/topic.hpp"
#include "core/runtime/fingerprint.hpp"

namespace freshgate::core {
namespace {

using codec::PropertyId;
using codec::ReasonCode;
using codec::RetainHandling;

constexpr std::size_t max_awaited = 64;
constexpr std::size_t max_pending = 256;
constexpr std::size_t max_pending_bytes = 256U << 10U;
constexpr unsigned max_subscribe_strikes = 3;

template <class Packet>
std::uint64_t fingerprint_of_request(const Packet& packet) {
  std::string bytes;
  codec::encode(packet, codec::Version::v5, bytes);
  return fingerprint(0, {bytes});
}

ReasonCode granted(codec::QoS qos) {
  return static_cast<ReasonCode>(qos);
}

}  // namespace

Ticket SubscribeRequests::table_changed() {
  refresh_table();
  return profile_.expiry_s == 0 ? 0 : session_.save();
}

SubscribeRequests::Request& SubscribeRequests::begin(codec::PacketId device_id, codec::Properties properties,
                                                     bool subscribes) {
  return requests_.emplace_back(Request{.position = services_.writes.draw_sequence(),
                                        .properties = std::string(properties.bytes()),
                                        .device_id = device_id,
                                        .subscribes = subscribes});
}

// An impatient device sends a packet again. A careless one gives different packets the same id.
bool SubscribeRequests::is_repeat(std::uint64_t print, bool subscribes) const {
  for (auto request = requests_.rbegin(); request != requests_.rend(); ++request) {
    if (request->subscribes != subscribes) return false;  // that may have undone it
    if (request->device_id != 0 && request->fingerprint == print) return true;
  }
  return false;
}

bool SubscribeRequests::any_awaited_by_device() const {
  return std::ranges::any_of(requests_, [](const Request& request) { return request.device_id != 0; });
}

// Mail must wait at the broker between two connections. A dormant subscription is new to the device.
codec::SubscriptionOptions SubscribeRequests::options_for_broker(const Item& item) const {
  codec::SubscriptionOptions options = item.subscription.options;
  if (!profile_.mailbox) return options;
  if (services_.settings.policy->names_mail(session_.client_id(), item.subscription.filter))
    options.qos = std::max(options.qos, codec::QoS::at_least_once);
  if (item.subscription.dormant) options.retain_handling = RetainHandling::do_not_send;
  if (options.retain_handling == RetainHandling::send_if_new && !item.existed)
    options.retain_handling = RetainHandling::send;
  return options;
}

void SubscribeRequests::subscribe(const codec::Subscribe& packet, bool cut_off,
                                  const std::function<bool(std::uint64_t)>& make_room) {
  const std::uint64_t print = fingerprint_of_request(packet);
  if (is_repeat(print, true)) return;
  Request& request = begin(packet.packet_id, packet.properties, true);
  request.fingerprint = print;
  const bool within_limit = table_.has_room_for(packet, services_.settings.limits);
  if (!within_limit || !make_room(table_.bytes_added_by(packet))) {
    request.local_answer.assign(packet.subscriptions.size(), ReasonCode::quota_exceeded);
    return session_.report(Severity::warning, "subscription refused",
                           within_limit
                               ? "logins and subscriptions have used up their part of limits.store_size"
                               : "it would exceed limits.max_subscriptions");
  }
  const codec::Properties limits = profile_.limits();
  const auto max_qos = static_cast<codec::QoS>(limits.number(PropertyId::maximum_qos).value_or(2));
  const bool is_served = session_.upstream().bridge.has_value();
  const bool lends_identifiers = !is_served && !profile_.speaks_5() &&
                                 limits.number(PropertyId::subscription_identifier_available) != 0U;
  bool is_news = false;
  for (const codec::Subscription& wanted : packet.subscriptions) {
    if (is_served && codec::is_too_deep(wanted.filter)) {
      request.local_answer.push_back(ReasonCode::topic_filter_invalid);
      continue;
    }
    SubscriptionRecord subscription{std::string(wanted.filter), wanted.options,
                                    packet.properties.number(PropertyId::subscription_identifier).value_or(0),
                                    Sync::subscribe};
    if (profile_.bridge && !codec::shared_filter(wanted.filter)) {
      subscription.options.no_local = subscription.options.retain_as_published = true;
    }
    SubscriptionRecord* known = table_.find(wanted.filter);
    if (lends_identifiers) {
      subscription.identifier =
          known != nullptr ? known->identifier : identifier_for(wanted.filter, table_.all());
    }
    request.bytes += sizeof(Item) + wanted.filter.size();
    const bool existed = known != nullptr && known->sync != Sync::unsubscribe && !known->dormant;
    is_news = is_news || !existed || known->options != subscription.options ||
              known->identifier != subscription.identifier;
    request.items.push_back({subscription, existed});
    if (cut_off) request.local_answer.push_back(granted(std::min(wanted.options.qos, max_qos)));
    table_.put(std::move(subscription));
  }
  request.ticket = table_changed();
  if (is_news) news_ = request.ticket;
  if (lends_identifiers && !cut_off) split_by_identifier(std::prev(requests_.end()));
}

// One SUBSCRIBE carries one identifier.
void SubscribeRequests::split_by_identifier(Requests::iterator request) {
  while (true) {
    const std::uint32_t identifier = request->items.front().subscription.identifier;
    const auto rest = std::ranges::find_if(
        request->items, [&](const Item& item) { return item.subscription.identifier != identifier; });
    if (identifier != 0)
      codec::PropertyWriter(request->properties).add(PropertyId::subscription_identifier, identifier);
    if (rest == request->items.end()) return;
    Request next{.position = request->position,
                 .fingerprint = request->fingerprint,
                 .device_id = request->device_id,
                 .subscribes = true};
    std::move(rest, request->items.end(), std::back_inserter(next.items));
    request->items.erase(rest, request->items.end());
    request->items.shrink_to_fit();  // or each part would keep room for all that follow it
    request->continued = true;
    request = requests_.insert(std::next(request), std::move(next));
  }
}

void SubscribeRequests::unsubscribe(const codec::Unsubscribe& packet, bool cut_off) {
  const std::uint64_t print = fingerprint_of_request(packet);
  if (is_repeat(print, false)) return;
  Request& request = begin(packet.packet_id, packet.properties, false);
  request.fingerprint = print;
  const std::size_t limit = services_.settings.limits.max_subscriptions;
  if (packet.filters.size() > limit) {
    request.local_answer.assign(packet.filters.size(), ReasonCode::unspecified_error);
    return session_.report(Severity::warning, "unsubscription refused",
                           "it has more filters than limits.max_subscriptions");
  }
  for (const std::string_view filter : packet.filters) {
    SubscriptionRecord* known = table_.find(filter);
    const bool existed = known != nullptr ? known->sync != Sync::unsubscribe : table_.incomplete();
    ReasonCode answer = existed ? ReasonCode::success : ReasonCode::no_subscription_existed;
    if (known != nullptr) {
      known->sync = Sync::unsubscribe;
    } else if (cut_off && existed) {
      if (table_.has_room_for({.subscriptions = {{.filter = filter}}}, services_.settings.limits)) {
        table_.put({.filter = std::string(filter), .sync = Sync::unsubscribe});
      } else {
        answer = ReasonCode::unspecified_error;
      }
    }
    request.bytes += sizeof(Item) + filter.size();
    request.items.push_back({{.filter = std::string(filter)}, existed});
    if (cut_off) request.local_answer.push_back(answer);
  }
  request.ticket = table_changed();
  if (std::ranges::any_of(request.items, &Item::existed)) news_ = request.ticket;
}

void SubscribeRequests::resync() {
  const auto first = requests_.begin();
  for (const SubscriptionRecord& known : table_.all()) {
    const bool repeated = known.sync == Sync::done;
    if (repeated && !table_.doubted()) continue;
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

SubscribeRequests::Requests::iterator SubscribeRequests::next_unsent() {
  return std::ranges::find_if(requests_, [](const Request& request) {
    return request.broker_id == 0 && request.local_answer.empty();
  });
}

Sequence SubscribeRequests::next_position() {
  const auto request = next_unsent();
  return request == requests_.end() ? no_barrier : request->position;
}

codec::PacketId SubscribeRequests::draw_id() {
  return last_id_ = last_id_ == UINT16_MAX ? max_publish_id + 1 : last_id_ + 1;
}

// The subscription that follows at once takes the mark off again. This one's answer is of no interest.
void SubscribeRequests::ask_for_marked_replays(Connection& broker, const Item& item) {
  const SubscriptionRecord& wanted = item.subscription;
  std::string properties;
  codec::PropertyWriter(properties).add(PropertyId::subscription_identifier, wanted.identifier | replay_mark);
  broker.send(codec::Subscribe{draw_id(), {{wanted.filter, wanted.options}}, codec::Properties(properties)});
}

bool SubscribeRequests::send_next(Connection& broker, std::uint32_t tag, bool marks_replays) {
  const auto awaited =
      std::ranges::count_if(requests_, [](const Request& sent) { return sent.broker_id != 0; });
  if (static_cast<std::size_t>(awaited) >= max_awaited || broker.congested()) return false;
  const auto next = next_unsent();
  if (next != requests_.begin() && std::prev(next)->continued) return false;
  Request& request = *next;
  request.broker_id = draw_id();
  request.sent_at = services_.writes.next_sequence();
  if (tag != 0 && request.subscribes &&
      !codec::Properties(request.properties).number(PropertyId::subscription_identifier) &&
      profile_.limits().number(PropertyId::subscription_identifier_available) != 0U) {
    codec::PropertyWriter(request.properties).add(PropertyId::subscription_identifier, tag);
  }
  const codec::Properties properties(request.properties);
  if (request.subscribes) {
    codec::Subscribe packet{.packet_id = request.broker_id, .properties = properties};
    for (const Item& item : request.items) {
      packet.subscriptions.push_back({item.subscription.filter, options_for_broker(item)});
      if (!marks_replays) continue;
      ask_for_marked_replays(broker, item);
      packet.subscriptions.back().options.retain_handling = RetainHandling::do_not_send;
    }
    broker.send(packet);
  } else {
    codec::Unsubscribe packet{.packet_id = request.broker_id, .properties = properties};
    for (const Item& item : request.items) packet.filters.emplace_back(item.subscription.filter);
    broker.send(packet);
  }
  return true;
}

SubscribeRequests::Requests::iterator SubscribeRequests::awaiting(codec::PacketId broker_id,
                                                                  bool subscribes) {
  return std::ranges::find_if(requests_, [&](const Request& request) {
    return request.broker_id == broker_id && request.subscribes == subscribes;
  });
}

void SubscribeRequests::visit_answered(const codec::Suback& packet,
                                       const std::function<void(std::string_view, Sequence)>& visit) {
  const auto request = awaiting(packet.packet_id, true);
  if (request == requests_.end()) return;
  for (const Item& item : request->items) {
    if (item.wants_retained()) visit(item.subscription.filter, request->sent_at);
  }
}

bool SubscribeRequests::on_suback(const codec::Suback& packet, Connection* device) {
  const auto request = awaiting(packet.packet_id, true);
  if (request == requests_.end()) return true;
  codec::Suback answer{request->device_id, packet.reasons, packet.properties};
  answer.reasons.resize(request->items.size(), ReasonCode::unspecified_error);
  bool broken_promise = false;
  for (std::size_t index = 0; index < request->items.size(); ++index) {
    const Item& item = request->items[index];
    const bool refused = is_failure(answer.reasons[index]);
    if (!refused && profile_.mailbox)
      answer.reasons[index] = std::min(answer.reasons[index], granted(item.subscription.options.qos));
    SubscriptionRecord* known = table_.find(item.subscription.filter);
    if (known == nullptr || known->sync != Sync::subscribe) continue;
    known->sync = Sync::done;
    if (refused && !item.existed) table_.erase(item.subscription.filter);
    broken_promise = broken_promise || (refused && request->promised && !item.subscription.dormant);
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

void SubscribeRequests::on_unsuback(const codec::Unsuback& packet, Connection* device) {
  const auto request = awaiting(packet.packet_id, false);
  if (request == requests_.end()) return;
  codec::Unsuback answer{request->device_id, {}, packet.properties};
  for (const Item& item : request->items) {
    const std::size_t index = answer.reasons.size();
    const ReasonCode guess = item.existed ? ReasonCode::success : ReasonCode::no_subscription_existed;
    answer.reasons.push_back(index < packet.reasons.size() ? packet.reasons[index] : guess);
    SubscriptionRecord* known = table_.find(item.subscription.filter);
    if (known == nullptr || known->sync != Sync::unsubscribe) continue;
    known->sync = Sync::done;
    if (!is_failure(answer.reasons.back())) table_.erase(item.subscription.filter);
  }
  if (device != nullptr && request->device_id != 0) device->send(answer);
  finish(request);
}

void SubscribeRequests::finish(Requests::iterator request) {
  requests_.erase(request);
  if (requests_.empty()) {
    strikes_ = 0;
    table_.set_doubted(false);
  }
  if (!table_.any_unsynced()) news_ = 0;
  table_changed();
}

// A device that is told it is subscribed does not ask again, so a crash must not undo that. One with a
// mailbox does ask at every visit, and a site that finds its disk was stuck says that the session is gone.
bool SubscribeRequests::may_answer(const Request& request) const {
  const WriteBatch& writes = services_.writes;
  if (writes.committed(request.ticket)) return true;
  return services_.quota.disk_stuck() &&
         (writes.committed(news_) || profile_.mailbox || session_.upstream().bridge);
}

void SubscribeRequests::answer_locally(Connection& device,
                                       const std::function<void(const SubscriptionRecord&)>& send_retained) {
  for (auto request = requests_.begin(); request != requests_.end();) {
    if (request->local_answer.empty()) {
      ++request;
      continue;
    }
    if (!may_answer(*request)) return session_.await_commit();
    if (request->subscribes) {
      device.send(codec::Suback{request->device_id, request->local_answer});
      for (const Item& item : request->items) {
        if (item.wants_retained()) send_retained(item.subscription);
      }
    } else {
      device.send(codec::Unsuback{request->device_id, request->local_answer});
    }
    request = requests_.erase(request);
  }
}

bool SubscribeRequests::Item::wants_retained() const {
  const RetainHandling handling = subscription.options.retain_handling;
  return handling != RetainHandling::do_not_send && !(handling == RetainHandling::send_if_new && existed) &&
         !codec::shared_filter(subscription.filter);
}

void SubscribeRequests::device_left() {
  requests_.remove_if([](const Request& request) { return !request.local_answer.empty(); });
  for (Request& request : requests_) request.device_id = 0;
}

// What was on its way is still marked in the table, and goes out with the next resync.
void SubscribeRequests::broker_left() {
  requests_.remove_if([](const Request& request) { return request.local_answer.empty(); });
}

SubscribeRequests::Blame SubscribeRequests::blame_unanswered() {
  const auto unanswered = [](const Request& request) { return request.subscribes && request.broker_id != 0; };
  const bool promised = std::ranges::any_of(
      requests_, [&](const Request& request) { return unanswered(request) && request.promised; });
  if (promised && ++strikes_ < max_subscribe_strikes) return Blame::suspected;
  // They are left to the device to repeat. They stay in the table, since the broker may have taken them.
  for (const Request& request : requests_) {
    if (!unanswered(request)) continue;
    for (const Item& item : request.items) {
      SubscriptionRecord* known = table_.find(item.subscription.filter);
      if (known != nullptr && known->sync == Sync::subscribe) known->sync = Sync::done;
    }
  }
  if (!promised) return Blame::none;
  strikes_ = 0;
  table_.set_doubted(false);
  session_.report(Severity::warning, "subscription refused",
                  "the broker closes the connection for one that freshgate sends on the device's behalf");
  return Blame::given_up;
}

void SubscribeRequests::clear() {
  requests_.clear();
  table_.clear();
  refresh_table();
}

bool SubscribeRequests::overloaded() const {
  if (requests_.size() > max_pending) return true;
  std::size_t bytes = 0;
  for (const Request& request : requests_)
    bytes += request.bytes + request.properties.size() + request.local_answer.size();
  return bytes > max_pending_bytes;
}

}  // namespace freshgate::core
