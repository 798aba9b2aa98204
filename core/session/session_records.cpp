// What a session writes down: its record, drops and their notices, command ids, state values.
#include "core/session/deadline.hpp"
#include "core/session/seen_ids.hpp"
#include "core/session/session.hpp"
#include "core/session/state_values.hpp"
#include "policy/notice.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::core {

using namespace std::chrono_literals;

// Drop records are bounded by their number, both on their way to the disk and there.
constexpr std::size_t max_recorded_topic = 1024;

Ticket Session::save() {
  if (!std::exchange(save_requested_, true)) save_ticket_ = context_.journal.save(id());
  return save_ticket_;
}

SessionRecord Session::snapshot() {
  save_requested_ = false;
  on_disk_ = true;
  saved_caught_up_ = record_.caught_up;
  return record_;
}

void Session::await_commit() {
  if (!std::exchange(awaiting_commit_, true)) context_.journal.wake_later(id());
}

void Session::report(Severity severity, std::string_view message, std::string_view detail) const {
  context_.host.report({severity, message, record_.upstream, client_id(), detail});
}

void Session::note_stored(Ticket ticket) {
  if (stored_ticket_ == 0 || !context_.journal.committed(stored_ticket_)) stored_ticket_ = ticket;
  // Pings alone never write, but a commit that is due anyway narrows the gap that a crash would leave.
  if (!on_disk_ || record_.caught_up > saved_caught_up_ + 1s) save();
}

void Session::deny_session() {
  record_.lost = true;
  save();
}

Ticket Session::record_drop(const Entry& entry, DropReason reason, std::string detail, bool observed) {
  const Duration age = entry.age_on_arrival + (context_.now - entry.arrived);
  Drop drop{.time = context_.wall,
            .upstream = record_.upstream,
            .device = client_id(),
            .direction = entry.key.direction,
            .topic = std::string(document::utf8_prefix(entry.topic, max_recorded_topic)),
            .rule = entry.matched != nullptr ? entry.matched->name : entry.rule,
            .reason = reason,
            .observed = observed,
            .age = age,
            .id = entry.id,
            .detail = std::move(detail)};
  context_.host.report_drop(drop, entry.payload);
  // A flood that the disk cannot follow, or a full disk, leaves the log and the counters as the record.
  const bool optional = !entry.stored && (entry.receipt == nullptr || observed || context_.disk_full);
  const Ticket ticket = optional && context_.journal.congested() ? 0 : context_.journal.note(std::move(drop));

  // A new identity must not speak for the old one.
  if (observed || entry.notice || reason == DropReason::identity_changed) return ticket;
  // Its notice would push the next message out of the spool, and so on to the last.
  if (reason == DropReason::queue_full && entry.key.direction == Direction::from_device) return ticket;
  for (policy::Notice& notice :
       policy::notices_for({entry.view(client_id()), entry.matched, reason, entry.id, age})) {
    spool_.add({.topic = std::move(notice.topic),
                .payload = std::move(notice.payload),
                .properties = std::move(notice.properties),
                .qos = codec::QoS::at_least_once,
                .notice = true,
                .arrived = context_.now,
                .arrived_wall = context_.wall});
    context_.scheduler.touch(*this);
  }
  return ticket;
}

void Session::restore_id(const SeenId& id) {
  if (!ids_) ids_ = std::make_unique<SeenIds>();
  ids_->remember(id.fingerprint, id.until);
}

bool Session::has_id(std::uint64_t id) const {
  return ids_ && ids_->contains(id, context_.now);
}

void Session::remember_id(std::uint64_t fingerprint, Duration window, bool on_disk) {
  const SeenId seen{id(), fingerprint, context_.now + window};
  restore_id(seen);
  if (on_disk) context_.journal.note(seen);
  while (ids_ && (ids_->first().first <= context_.now || ids_->size() > context_.limits().max_ids)) {
    const bool early = ids_->first().first > context_.now;
    if (early) report(Severity::warning, "command id forgotten early", "limits.max_ids is reached");
    forget_id(ids_->first().second, early);
  }
}

void Session::forget_id(std::uint64_t fingerprint, bool on_disk) {
  if (on_disk) context_.journal.note(SeenId{id(), fingerprint, long_ago});
  if (!ids_) return;
  ids_->forget(fingerprint);
  if (ids_->size() == 0) ids_.reset();
}

void Session::update_state(const Entry& entry, bool dropped) {
  const bool is_state = entry.matched != nullptr && entry.matched->kind == policy::Kind::state;
  // A state rule with a condition on the payload does not match the message that clears its value.
  if (!dropped && (is_state || entry.payload.empty())) {
    return context_.state_values->keep(record_.upstream, record_.identity_tag, entry);
  }
  // Commands and events may share a topic with a value. Retained, they have replaced it at the broker.
  if (entry.matched != nullptr && !is_state && !entry.retain) return;
  outdate_state(entry.topic);
}

void Session::outdate_state(std::string_view topic) {
  context_.state_values->outdate(record_.upstream, record_.identity_tag, topic);
}

void Session::serve_state(const SubscriptionRecord& subscription) {
  if (queue_.overloaded(false)) return;  // it has not even read the last lot
  std::vector<Message> messages;
  context_.state_values->visit_readable(
      record_.upstream, record_.identity_tag, subscription.filter, [&](const StateValue& value) {
        Message message{.topic = value.topic,
                        .payload = value.payload,
                        .properties = value.properties,
                        .qos = std::min(value.qos, subscription.options.qos),
                        .retain = true,
                        .arrived = value.arrived,
                        .arrived_wall = value.arrived_wall,
                        .clock_trusted = true,
                        .deadline = value.deadline};
        const policy::Rule* rule = context_.policy().match(
            {client_id(), value.topic, value.payload, codec::Properties(value.properties), true});
        if (rule == nullptr || rule->kind != policy::Kind::state) return;
        correct_for_reboots(context_, message);
        if (subscription.identifier != 0) {
          codec::PropertyWriter(message.properties)
              .add(codec::PropertyId::subscription_identifier, subscription.identifier);
        }
        messages.push_back(std::move(message));
      });
  for (Message& message : messages) queue_.add(std::move(message));
}

}  // namespace freshgate::core
