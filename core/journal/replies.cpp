// Pairs publishes with commands, and gives up on those that stay unanswered.
#include "core/journal/replies.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "policy/notice.hpp"

namespace freshgate::core {
namespace {

using codec::PropertyId;
using policy::ReplyStatus;

constexpr std::size_t max_early_answers = 16384;
constexpr std::size_t max_early_answers_stored = 64;

bool may_be_answered(const Entry& command) {
  if (command.key.direction != Direction::to_device || command.matched == nullptr) return false;
  return command.matched->reply ||
         (command.is_command() && codec::Properties(command.properties).text(PropertyId::response_topic));
}

ReceiptSubject subject_of(const Entry& command) {
  ReceiptSubject subject{.topic = command.topic,
                         .id = command.id,
                         .arrived = command.uncorrected(command.arrived),
                         .age_on_arrival = command.age_on_arrival,
                         .age_is_bound = command.age_is_bound()};
  for (const PropertyId id : {PropertyId::response_topic, PropertyId::correlation_data}) {
    if (const auto text = codec::Properties(command.properties).text(id))
      codec::PropertyWriter(subject.properties).add(id, *text);
  }
  return subject;
}

}  // namespace

Replies::Replies(const Clock& clock, const Settings& settings, RepeatMarks& marks, Listener& listener,
                 Snapshot& snapshot)
    : clock_(clock),
      settings_(settings),
      marks_(marks),
      listener_(listener),
      awaited_(std::move(snapshot.awaited), snapshot.meta.journal.reply_changes, clock.now()),
      answered_early_(snapshot.meta.journal.answered_early.begin(),
                      snapshot.meta.journal.answered_early.end()),
      started_(clock.now()) {}

std::string Replies::stand_in_id(const Entry& command) const {
  const policy::Rule* rule = command.matched;
  if (!command.id.empty() || rule == nullptr || !rule->reply || !rule->reply->command_id.source) return {};
  const policy::Message message = command.view({});
  policy::ScannedMessage scanned = settings_.policy->scan(message);
  return policy::command_id_in(*rule->reply, scanned);
}

void Replies::on_written(const Entry& command, std::string_view client_id) {
  if (!may_be_answered(command)) return;
  const SessionId session = command.key.session;
  if (const AwaitedReply* earlier = awaited_.find(session, command.number)) {
    if (is_late(*earlier)) awaited_.set_state(*earlier, ReplyState::in_flight, clock_.now());
    return;
  }
  const policy::Rule& rule = *command.matched;
  const policy::Message message = command.view(client_id);
  policy::ScannedMessage scanned = settings_.policy->scan(message);
  auto keys = policy::awaited_reply(rule, scanned);
  if (!keys) return;
  const bool by_order = (keys->response && !message.properties.text(PropertyId::correlation_data)) ||
                        (rule.reply && !keys->parts.empty() && !rule.reply->id.source);
  const bool gets_receipts = rule.notify && !policy::is_notice(message);
  awaited_.add({.session = session,
                .number = command.number,
                .rule = rule.name,
                .within = keys->within,
                .response = keys->response,
                .parts = std::move(keys->parts),
                .by_order = by_order,
                .written_at = clock_.now(),
                .subject = gets_receipts ? std::optional(subject_of(command)) : std::nullopt});
  keep_bounds(session);
}

void Replies::on_received(const Entry& command, std::string_view client_id) {
  // After a restart, only the end of a QoS 2 exchange may have been left to write.
  if (command.arrived < started_) on_written(command, client_id);
  if (const AwaitedReply* reply = awaited_.find(command.key.session, command.number))
    awaited_.set_state(*reply, ReplyState::awaited, clock_.now());
}

void Replies::on_unconfirmed(const Entry& command) {
  const AwaitedReply* reply = awaited_.find(command.key.session, command.number);
  if (reply == nullptr) return;
  awaited_.set_state(*reply, ReplyState::overdue, clock_.now());
  keep_bounds(command.key.session);
}

void Replies::on_refused(const Entry& command) {
  if (const AwaitedReply* reply = awaited_.find(command.key.session, command.number)) awaited_.erase(*reply);
}

bool Replies::on_publish(const Entry& publish, std::string_view client_id) {
  const SessionId session = publish.key.session;
  if (!awaited_.any_for(session) || (publish.maybe_run && marks_.has_packet(publish))) return false;
  const policy::Policy& rules = *settings_.policy;
  const policy::Message message = publish.view(client_id);
  policy::ScannedMessage scanned = rules.scan(message);
  std::optional<ReplyStatus> status;

  const policy::ReplyKey key = policy::response_key(message);
  const AwaitedReply* command = awaited_.answered_by(session, key, clock_.now(), [](auto&) { return true; });
  if (command != nullptr) status = policy::status_of_response(rules.rule_named(command->rule), scanned);
  if (status) {
    take(*command, key, *status, publish);
    return true;
  }

  bool is_answer = false;
  for (const policy::Answer& answer : policy::answers_in(rules, scanned)) {
    const auto reads_it = [&](const AwaitedReply& candidate) {
      const policy::Rule* rule = rules.rule_named(candidate.rule);
      status = rule != nullptr ? answer.status_for(*rule) : std::nullopt;
      return status.has_value();
    };
    command = awaited_.answered_by(session, answer.key, clock_.now(), std::cref(reads_it));
    if (command == nullptr || !status) continue;
    take(*command, answer.key, *status, publish);
    is_answer = true;
  }
  return is_answer;
}

void Replies::take(const AwaitedReply& command, policy::ReplyKey key, ReplyStatus status,
                   const Entry& publish) {
  // Its repeat would pass for the answer to the next command.
  if (command.by_order && publish.qos == codec::QoS::at_least_once) marks_.add(publish);
  const auto outcome = policy::Awaited{command.within, command.response, command.parts}.take(key, status);
  if (!outcome) {
    if (status != ReplyStatus::pending) awaited_.remove_part(command, key);
    return awaited_.extend(command, clock_.now());
  }
  if (command.state == ReplyState::in_flight || command.state == ReplyState::interrupted) {
    if (answered_early_.size() >= max_early_answers) answered_early_.erase(answered_early_.begin());
    answered_early_.insert(command.number);
    listener_.on_reply_step(command, {.outcome = CommandOutcome::delivered});
  }
  listener_.on_reply_step(command, {.outcome = *outcome,
                                    .text = publish.topic,
                                    .answer = {publish.payload.size(), publish.payload.bytes()}});
  awaited_.erase(command);
}

void Replies::give_up_on_overdue(Alarm& alarm) {
  for (const AwaitedReply* reply = awaited_.next_due(); reply != nullptr && alarm.reached(reply->due);
       reply = awaited_.next_due()) {
    const std::string restarted = reply->written_at < started_ ? "; freshgate was restarted meanwhile" : "";
    give_up(*reply, "no answer came within " + seconds_text(reply->within) + restarted);
    awaited_.set_state(*reply, ReplyState::overdue, clock_.now());
    keep_bounds(reply->session);
  }
}

// Before the wait has begun, the flow still has the last word.
void Replies::give_up(const AwaitedReply& command, std::string_view why) {
  if (command.state == ReplyState::awaited)
    listener_.on_reply_step(command, {.outcome = CommandOutcome::unanswered, .text = why});
}

void Replies::keep_bounds(SessionId session) {
  while (const AwaitedReply* reply = awaited_.excess(session)) {
    give_up(*reply, "too many commands awaited an answer, so this one's was no longer looked for");
    awaited_.erase(*reply);
  }
}

void Replies::write_to(JournalMeta& meta) const {
  meta.reply_changes = awaited_.changes();
  std::copy_n(answered_early_.rbegin(), std::min(answered_early_.size(), max_early_answers_stored),
              std::back_inserter(meta.answered_early));
}

}  // namespace freshgate::core
