// Hides a lasting session from a device, and sorts what it brings.
#include "core/session/mailbox.hpp"

#include <algorithm>
#include <utility>

#include "codec/topic.hpp"

namespace freshgate::core {
namespace {

using codec::QoS;

// After a device's last SUBSCRIBE. Mail for another topic holds up later messages no longer than this.
constexpr Duration time_to_subscribe = std::chrono::seconds(5);

bool covers(const SubscriptionRecord& subscription, const Entry& entry) {
  const std::string_view filter = subscription.filter;
  return codec::topic_matches(codec::shared_filter(filter).value_or(filter), entry.topic);
}

}  // namespace

void Mailbox::adapt(Login& login, const policy::Policy& policy, const UpstreamSettings& upstream,
                    const SessionParts* known) {
  const bool had_one = known != nullptr && known->profile.mailbox;
  login.mailbox = login.clean_start && login.expiry_s == 0 && !login.id_assigned && !login.enhanced_auth &&
                  upstream.hold_for > Duration{0} && policy.names_mail(login.client_id);
  if (!login.mailbox) {
    // A device that now asks for its session never had one.
    login.clean_start = login.clean_start || had_one;
    return;
  }
  const auto is_in_use = [&](const SubscriptionRecord& subscription) {
    return subscription.sync != Sync::unsubscribe && policy.names_mail(login.client_id, subscription.filter);
  };
  login.clean_start = !had_one || !known->lifetime.present() || known->lifetime.lost() ||
                      !known->ownership.is_ours() ||
                      std::ranges::none_of(known->subscriptions.all(), is_in_use);
  login.expiry_s = static_cast<std::uint32_t>(std::min<std::int64_t>(
      std::chrono::ceil<std::chrono::seconds>(upstream.hold_for).count(), session_never_expires - 1));
  if (!login.will) return;
  // The end of a clean session would cut a Will Delay short.
  const std::string properties = std::exchange(login.will->properties, {});
  codec::PropertyWriter(login.will->properties)
      .copy(codec::Properties(properties), {codec::PropertyId::will_delay_interval});
}

void Mailbox::on_device_arrived() {
  session_.visit = {.first_message = session_.services.flows.writes.next_sequence()};
}

bool Mailbox::brings_mail(const SubscriptionRecord& subscription) const {
  return subscription.sync != Sync::unsubscribe && !codec::shared_filter(subscription.filter) &&
         session_.services.flows.settings.policy->names_mail(session_.handle.client_id(),
                                                             subscription.filter);
}

bool Mailbox::any_brings_mail() const {
  return std::ranges::any_of(session_.subscriptions.all(),
                             [this](const SubscriptionRecord& known) { return brings_mail(known); });
}

// Returns whether the broker has to be told of any.
bool Mailbox::end_others() {
  bool any = false;
  session_.subscriptions.change_each([&](SubscriptionRecord& known) {
    if (!brings_mail(known)) any = std::exchange(known.sync, Sync::unsubscribe) != Sync::unsubscribe || any;
  });
  if (!any_brings_mail()) session_.profile.expiry_s = 0;
  session_.requests.refresh_table();
  session_.handle.save();
  return any;
}

void Mailbox::close_visit() {
  // A device that woke only to publish has said nothing about its subscriptions.
  const bool subscribed = session_.visit.last_subscribed != never;
  session_.subscriptions.change_each([&](SubscriptionRecord& known) {
    if (std::exchange(known.dormant, true) && subscribed) known.sync = Sync::unsubscribe;
  });
  end_others();
  if (session_.profile.expiry_s == 0) return;
  session_.flows.queue->messages().each([this](Position entry) {
    if (!entry->is_mail()) discard(entry);
  });
}

void Mailbox::on_policy_changed() {
  if (session_.device.is_connected() || !session_.lifetime.present()) return;
  if (end_others() && session_.broker.is_connected()) session_.requests.resync();
}

void Mailbox::subscribe_again() {
  session_.subscriptions.change_each([](SubscriptionRecord& known) {
    if (known.sync == Sync::done) known.sync = Sync::subscribe;
  });
}

Mailbox::Fit Mailbox::fit(Position entry) const {
  bool awake = false;
  bool dormant = false;
  for (const SubscriptionRecord& known : session_.subscriptions.all()) {
    if (covers(known, *entry)) (known.dormant ? dormant : awake) = true;
  }
  const bool of_this_visit = session_.device.is_connected() && entry->number >= session_.visit.first_message;
  // Some brokers subscribe for a client by themselves.
  if (of_this_visit && (awake || !dormant)) return Fit::deliver;
  if (!entry->is_mail()) return Fit::not_wanted;
  return awake && !session_.requests.any_awaited_by_device() ? Fit::deliver : Fit::wait;
}

// Without the gateway it would have ended with the session, or never have been sent.
void Mailbox::discard(Position entry) {
  MessageQueue& queue = session_.flows.queue->messages();
  if (entry->stored() || (entry->written && entry->is_command())) {
    queue.drop(entry, DropReason::session_ended,
               "the device's session is clean, and its rule has no mailbox");
  } else if (entry->is_command()) {
    queue.drop(entry, DropReason::not_queued,
               "the device has a clean session and was not subscribed, and its rule has no mailbox");
  } else {
    if (OwedAck* ack = std::exchange(entry->ack, nullptr)) queue.acks().settle(*ack, 0);
    queue.finish(entry, {Outcome::Kind::discarded});
  }
}

// The broker is asked for QoS 1, so that it keeps mail between two connections. Returns whether the entry is
// still there.
bool Mailbox::lower_qos(Position entry) {
  if (entry->qos != QoS::at_least_once) return true;
  bool subscribed = false;
  for (const SubscriptionRecord& known : session_.subscriptions.all()) {
    if (known.dormant || !covers(known, *entry)) continue;
    if (known.options.qos != QoS::at_most_once) return true;
    subscribed = true;
  }
  if (subscribed && entry->written) {
    session_.flows.queue->messages().drop(entry, DropReason::unconfirmed,
                                          "it was written before, and QoS 0 is never resent");
    return false;
  }
  if (subscribed) entry->qos = QoS::at_most_once;
  return true;
}

Sequence Mailbox::sort(Alarm& alarm) {
  MessageQueue& queue = session_.flows.queue->messages();
  std::vector<Position> waiting;
  bool holds_up_others = queue.only_on_disk() > 0;
  for (Entries* list : {&queue.queued(), &queue.arriving()}) {
    for (auto position = list->begin(); position != list->end();) {
      const auto entry = position++;
      const Fit found = fit(entry);
      if (found == Fit::not_wanted) discard(entry);
      if (found == Fit::wait) waiting.push_back(entry);
      if (found == Fit::deliver && lower_qos(entry) && !waiting.empty()) holds_up_others = true;
    }
  }
  if (waiting.empty()) return no_barrier;
  if (!holds_up_others || !session_.device.is_connected() || session_.requests.any_awaited_by_device() ||
      !alarm.reached(session_.visit.last_subscribed + time_to_subscribe)) {
    return waiting.front()->key.sequence;
  }
  for (const auto entry : waiting)
    queue.drop(entry, DropReason::not_queued, "the device came back, and subscribed only to other topics");
  return no_barrier;
}

}  // namespace freshgate::core
