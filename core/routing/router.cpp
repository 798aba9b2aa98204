// Finds the receivers, retains, and ties the sender's acknowledgement to the copies.
#include "core/routing/router.hpp"

#include <algorithm>

#include "core/flow/fanout.hpp"

namespace freshgate::core {

namespace {

// Subscription Identifiers belong to one hop. From a device, an expiry of 0 means none, as it does to
// Mosquitto.
std::optional<Message> without_hop_properties(const Message& message) {
  using codec::PropertyId;
  const codec::Properties properties(message.properties);
  if (properties.empty()) return std::nullopt;
  const PropertyId unwanted = message.key.direction == Direction::to_device
                                  ? PropertyId::subscription_identifier
                                  : PropertyId::message_expiry_interval;
  const std::optional<std::uint32_t> value = properties.number(unwanted);
  if (!value || (unwanted == PropertyId::message_expiry_interval && *value != 0)) return std::nullopt;
  Message cleaned = message;
  cleaned.properties.clear();
  codec::PropertyWriter(cleaned.properties).copy(properties, {unwanted});
  return cleaned;
}

}  // namespace

// One message on its way through.
struct Router::Dispatch {
  const Message& message;
  const codec::Publish* packet;
  std::shared_ptr<Fanout> fanout;
  bool strains_disk = false;
};

bool Router::route(Position entry, const Sender& sender) {
  const bool from_site = sender.source == Source::site;
  // Its sender's rule may be another than its receivers'. A clear is no command.
  if (from_site && entry->retain && !entry->payload.empty() && is_never_retained(*entry))
    entry->retain = false;
  const auto& matches = index_.match(entry->topic, sender.device);
  Copy outward;
  const bool crosses = from_site && uplink_ != nullptr && uplink_->crosses(*entry, outward);
  const bool unheard = matches.empty() && !crosses;
  const std::optional<Message> cleaned = without_hop_properties(*entry);
  const Message& message = cleaned ? *cleaned : *entry;
  const std::string_view sender_id =
      sender.device != nullptr ? sender.device->session.handle.client_id() : std::string_view();
  const codec::ReasonCode reason = unheard && entry->qos == codec::QoS::at_least_once
                                       ? codec::ReasonCode::no_matching_subscribers
                                       : codec::ReasonCode::success;
  Dispatch dispatch{message, sender.packet, sender.inlet.fan_out(*entry, reason)};
  if (entry->retain) {
    const Ticket ticket =
        from_site ? retained_.put(message, Retainer::device, sender_id) : retain_from_broker(message);
    if (dispatch.fanout) dispatch.fanout->await(ticket, true);
    dispatch.strains_disk = flows_.writes.congested();
  }
  SharedVerdict verdict;
  for (const SubscriptionIndex::Match& match : matches) {
    SessionParts& receiver = match.subscriber->session;
    const Copy copy{.qos = std::min(entry->qos, match.qos),
                    .retain = entry->retain && retain_flag_for(match, *entry, sender.source),
                    .sender = sender_id,
                    .more_properties = match.identifiers,
                    .verdict = matches.size() > 1 && !entry->retain ? &verdict : nullptr};
    copy_to(receiver, receiver.flows.queue, copy, dispatch);
  }
  outward.sender = sender_id;
  if (crosses) copy_to(uplink_->session(), uplink_->session().flows.spool, outward, dispatch);
  const bool is_recorded = record_refusals(*entry, sender_id);
  if (dispatch.fanout) dispatch.fanout->close();
  // The broker's messages are otherwise judged only for each receiver.
  if (unheard && !from_site && !entry->retain)
    judge(flows_.settings, uplink_->session().handle.client_id(), *entry);
  if (unheard && entry->guarded() && !entry->retain && !is_recorded) {
    sender.inlet.drop(
        entry, DropReason::not_queued,
        "nobody who may read its topic is subscribed to it; a device with a clean session stays subscribed "
        "while it is away only under a rule with \"mailbox\": true");
  } else {
    sender.inlet.pass_on(entry);
  }
  return dispatch.strains_disk;
}

// Returns whether there were any.
bool Router::record_refusals(const Entry& entry, std::string_view sender_id) {
  bool any = false;
  for (const Subscriber* refused : index_.refused()) {
    SessionParts& session = refused->session;
    if (!is_command(entry.view(session.handle.client_id()), Direction::to_device)) continue;
    session.flows.queue->refuse_copy(entry, {.qos = entry.qos, .sender = sender_id},
                                     DropReason::not_authorized,
                                     "the ACL does not let this device read its topic");
    session.handle.touch();
    any = true;
  }
  return any;
}

std::vector<std::string_view> Router::audience_of(std::string_view topic, const Subscriber& sender) const {
  std::vector<std::string_view> audience = index_.client_ids_for(topic, sender);
  if (uplink_ != nullptr && uplink_->would_cross(topic)) audience.emplace_back();
  return audience;
}

void Router::copy_to(SessionParts& session, FlowSlot& flow, const Copy& copy, Dispatch& dispatch) {
  if (dispatch.fanout && dispatch.fanout->has_served(session.handle.id())) return;
  const Message& message = dispatch.message;
  const Screening screening = flow->receive_copy(message, copy, dispatch.packet, dispatch.fanout);
  session.handle.touch();
  // The uplink is probed as often as the commands that it brings need it.
  const bool is_live_from_broker =
      message.key.direction == Direction::to_device && message.backlog == Duration{0} && !copy.retain;
  if (screening.life_to_protect && is_live_from_broker)
    session.services.age.note_life(*screening.life_to_protect);
  if (!flow.overloaded(false)) return;
  strained_.insert(&flow);
  dispatch.strains_disk = true;
}

bool Router::disk_is_behind() {
  std::erase_if(strained_, [](const FlowSlot* flow) {
    return flow->empty() || !flow->if_awake()->messages().any_arriving();
  });
  const WriteBatch& writes = flows_.writes;
  return !flows_.quota.disk_full() &&
         (writes.congested() || (!strained_.empty() && (writes.in_flight() || writes.has_work())));
}

// The flag makes a receiver's rule drop a command. So a replay must have it, and a live command must not.
bool Router::retain_flag_for(const SubscriptionIndex::Match& match, const Entry& entry, Source source) const {
  const bool is_replay = source == Source::broker_replay;
  if (is_replay == match.retain_as_published) return is_replay;
  const policy::Rule* rule =
      flows_.settings.policy->match(entry.view(match.subscriber->session.handle.client_id()));
  const bool objects = rule != nullptr && rule->retain != policy::RetainMode::allow;
  return objects ? is_replay : match.retain_as_published;
}

void Router::renew_retained(const Entry& entry) {
  const StateValue* known = retained_.find(entry.topic);
  if (known == nullptr || known->retainer != Retainer::broker || !same_content(*known, entry)) return;
  if (known->deadline != never || !entry.properties.empty())
    retain_from_broker(without_hop_properties(entry).value_or(entry));
}

// Unlike a device's message, it has not been judged on arrival.
Ticket Router::retain_from_broker(const Message& message) {
  Judged judged{message};
  judge(flows_.settings, {}, judged);
  // At the broker it has replaced the old value all the same.
  if (judged.deadline <= flows_.clock.now() || flows_.settings.policy->forbids_retaining(judged.view({})))
    judged.payload = {};
  return retained_.put(judged, Retainer::broker, {});
}

}  // namespace freshgate::core
