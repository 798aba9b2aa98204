// Checks what a served device publishes, and hands it to the router.
#include "core/routing/served_device.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/session/device_events.hpp"

namespace freshgate::core {

ServedDevice::ServedDevice(SessionParts& session, Router& router) : router_(router), subscriber_{session} {
  read_permissions();
  update_index();
}

void ServedDevice::read_permissions() {
  subscriber_.permissions = access().for_client(session().credentials.identity().user_name.value_or(""),
                                                session().handle.client_id());
  for (const SubscriptionRecord& subscription : indexed_) router_.index().add(subscriber_, subscription);
}

void ServedDevice::on_login(Admittance admittance) {
  admittance_ = std::make_unique<const Admittance>(std::move(admittance));
  read_permissions();
  // What was in flight at a reload is about to be sent again.
  if (access().acl) may_hold_unreadable_ = true;
  update_index();
}

void ServedDevice::on_reconfigured() {
  read_permissions();
  may_hold_unreadable_ = true;
  if (!session().device.is_connected() || !admittance_) return;
  if (access().identify(admittance_->user_name, admittance_->certified) == admittance_->identity) return;
  session().handle.report(Severity::warning, "login revoked", "its user or password has changed");
  DeviceEvents(session()).dismiss(codec::ReasonCode::not_authorized, "its login is no longer valid");
}

void ServedDevice::on_retired() {
  for (const SubscriptionRecord& subscription : indexed_)
    router_.index().remove(subscriber_, subscription.filter);
  router_.forget(session().flows.queue);
}

void ServedDevice::update_index() {
  Subscriptions& table = session().subscriptions;
  std::vector<SubscriptionRecord> wanted;
  std::vector<std::string> ended;
  for (const SubscriptionRecord& subscription : table.all()) {
    if (subscription.sync == Sync::unsubscribe) {
      ended.push_back(subscription.filter);
      continue;
    }
    wanted.push_back(subscription);
    if (!session().profile.speaks_5()) wanted.back().identifier = 0;
  }
  // There is no broker to tell.
  for (const std::string& filter : ended) table.erase(filter);
  indexed_revision_ = table.revision();

  const auto filter = &SubscriptionRecord::filter;
  std::ranges::sort(wanted, {}, filter);
  for (const SubscriptionRecord& old : indexed_) {
    if (std::ranges::binary_search(wanted, old.filter, {}, filter)) continue;
    router_.index().remove(subscriber_, old.filter);
    std::erase_if(replays_, [&](const Replay& replay) { return replay.filter == old.filter; });
  }
  for (const SubscriptionRecord& subscription : wanted) {
    const auto old = std::ranges::lower_bound(indexed_, subscription.filter, {}, filter);
    if (old == indexed_.end() || *old != subscription) router_.index().add(subscriber_, subscription);
  }
  indexed_ = std::move(wanted);
}

void ServedDevice::on_publish(const codec::Publish& publish) {
  if (codec::is_too_deep(publish.topic)) {
    return DeviceEvents(session()).reject(
        {codec::ReasonCode::topic_name_invalid, "a topic has more than 201 levels"});
  }
  if (!subscriber_.permissions.may_publish(publish.topic)) return refuse(publish);
  route_waiting(nullptr);
  const Screening screening = session().device.receive(publish);
  if (screening.result == Screening::Result::passed) route_waiting(&publish);
}

void ServedDevice::refuse(const codec::Publish& publish) {
  session().handle.report(Severity::warning, "publish not authorized", publish.topic);
  // Other QoS 0 is promised nothing, and a sensor that repeats it all day must not wear the flash.
  const policy::Message message{session().handle.client_id(), publish.topic, publish.payload,
                                publish.properties, publish.retain};
  if (publish.qos == codec::QoS::at_most_once && !router_.is_command(message, Direction::from_device)) return;
  session().flows.spool->refuse(publish, DropReason::not_authorized,
                                "the ACL does not let this device write its topic");
}

// Empty if nothing does. A will speaks long after its login, when its user may be gone.
std::string_view ServedDevice::what_forbids_will(std::string_view topic) const {
  if (!access().knows(session().credentials.identity().user_name.value_or("")))
    return "it is the will of a user who may no longer log in";
  if (!subscriber_.permissions.may_publish(topic))
    return "it is a will on a topic that the ACL does not let this device write";
  return {};
}

// `packet` brought the first of them.
void ServedDevice::route_waiting(const codec::Publish* packet) {
  if (indexed_revision_ != session().subscriptions.revision()) update_index();
  if (session().flows.spool.empty()) return;
  const Inlet inlet = session().flows.spool->inlet();
  while (const std::optional<Position> next = inlet.next()) {
    const auto entry = *next;
    const std::string_view objection = entry->origin == Origin::will ? what_forbids_will(entry->topic) : "";
    if (!objection.empty()) {
      session().handle.report(Severity::warning, "will not authorized", entry->topic);
      inlet.drop(entry, DropReason::not_authorized, std::string(objection));
      continue;
    }
    const Subscriber* sender = entry->origin == Origin::notice ? nullptr : &subscriber_;
    throttle_.route(router_, entry,
                    {.inlet = inlet, .device = sender, .packet = std::exchange(packet, nullptr)});
  }
}

void ServedDevice::on_subscribed(const SubscriptionRecord& subscription) {
  if (!subscriber_.permissions.may_subscribe(subscription.filter)) {
    session().handle.report(Severity::warning, "subscription will bring nothing",
                            "the ACL lets it read no topic under " + subscription.filter);
    return;
  }
  std::erase_if(replays_, [&](const Replay& replay) { return replay.filter == subscription.filter; });
  replays_.push_back({subscription.filter});
  replay_retained();
}

// A few at a time, as the device takes them, so that thousands need neither memory nor the disk.
void ServedDevice::replay_retained() {
  Flow& queue = *session().flows.queue;
  const auto has_room = [&] {
    return session().device.is_connected() && !queue.overloaded(true) && !queue.any_only_on_disk();
  };
  while (!replays_.empty() && has_room()) {
    Replay& replay = replays_.front();
    const SubscriptionRecord* subscription = session().subscriptions.find(replay.filter);
    if (!replay.selection) replay.selection = router_.retained().select(replay.filter);
    auto& values = replay.selection->values;
    for (; subscription != nullptr && !values.empty() && has_room(); values.pop_back()) {
      // One that has changed meanwhile has been routed to it.
      const auto value = values.back().lock();
      if (!value || !subscriber_.permissions.may_receive(value->topic)) continue;
      std::optional<Message> message = router_.retained().as_message(*value);
      if (!message) continue;
      message->qos = std::min(message->qos, subscription->options.qos);
      if (subscription->identifier != 0) {
        codec::PropertyWriter(message->properties)
            .add(codec::PropertyId::subscription_identifier, subscription->identifier);
      }
      queue.add(std::move(*message));
      session().handle.touch();
    }
    if (subscription == nullptr || values.empty()) replays_.erase(replays_.begin());
  }
  if (replays_.empty()) replays_.shrink_to_fit();
}

void ServedDevice::drop_unreadable() {
  Flow& queue = *session().flows.queue;
  queue.drop_queued_if([&](const Entry& entry) { return !subscriber_.permissions.may_receive(entry.topic); },
                       DropReason::not_authorized, "the ACL no longer lets this device read its topic");
  may_hold_unreadable_ = queue.empty() ? false : !session().device.is_connected() || queue.any_only_on_disk();
}

void ServedDevice::step(Alarm& /*alarm*/) {
  if (!session().device.is_connected()) admittance_.reset();
  if (may_hold_unreadable_) drop_unreadable();
  route_waiting(nullptr);
  if (!replays_.empty()) replay_retained();
  throttle_.step(router_, session().handle);
}

}  // namespace freshgate::core
