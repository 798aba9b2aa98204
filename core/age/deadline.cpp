// Deadlines in, expiry intervals out.
#include "core/age/deadline.hpp"

#include <algorithm>

#include "policy/judge.hpp"

namespace freshgate::core {
namespace {

policy::Verdict verdict_on(const Settings& settings, std::string_view client_id, const Judged& message,
                           SharedVerdict* shared) {
  const policy::Policy& rules = *settings.policy;
  const policy::Message view = message.view(client_id);
  const policy::Arrival arrival = message.arrival(settings.clock == ClockMode::require_sync);
  if (shared == nullptr) return policy::judge(rules, view, arrival);
  SharedVerdict& known = *shared;
  if (known && (!rules.tells_clients_apart() || rules.match(view, arrival.direction) == known->rule))
    return *known;
  return known.emplace(policy::judge(rules, view, arrival));
}

}  // namespace

policy::Verdict judge(const Settings& settings, std::string_view client_id, Judged& message,
                      SharedVerdict* shared) {
  if (message.origin == Origin::notice) return {};
  policy::Verdict verdict = verdict_on(settings, client_id, message, shared);
  message.matched = verdict.rule;
  message.age_on_arrival = verdict.age;
  if (message.age_is != Judged::Age::unknown)
    message.age_is = verdict.age_is_bound ? Judged::Age::bounded : Judged::Age::measured;
  message.id = verdict.id;
  message.progress.command = message.is_command();

  Instant limit = verdict.lifetime ? message.arrived + verdict.lifetime->remaining : never;
  DropReason reason = verdict.lifetime ? verdict.lifetime->reason : DropReason::expired;
  if (verdict.drop) {
    limit = message.arrived;
    reason = *verdict.drop;
  }
  if (message.observing()) {
    message.observed_deadline = limit;
    message.observed_reason = reason;
    message.deadline = verdict.own_lifetime ? message.arrived + *verdict.own_lifetime : never;
    message.deadline_reason = DropReason::expired;
    return verdict;
  }
  message.observed_deadline = never;
  if (verdict.clear_retain) message.retain = false;
  if (limit < message.deadline) {
    message.deadline = limit;
    message.deadline_reason = reason;
  }
  return verdict;
}

bool correct_for_reboots(const Clock& clock, Message& message) {
  const std::optional<Duration> missed = clock.timeline().missed_since(message.arrived);
  if (missed) message.set_correction(*missed);
  return missed.has_value();
}

codec::Properties outgoing_properties(const Message& message, Instant now, std::string& scratch) {
  using codec::PropertyId;
  const codec::Properties original(message.properties);
  if (message.deadline == never) return original;
  // Never 0, which Mosquitto reads as "never".
  const std::int64_t seconds = std::clamp<std::int64_t>(
      std::chrono::ceil<std::chrono::seconds>(message.deadline - now).count(), 1, UINT32_MAX);
  scratch.clear();
  codec::PropertyWriter(scratch)
      .add(PropertyId::message_expiry_interval, static_cast<std::uint32_t>(seconds))
      .copy(original, {PropertyId::message_expiry_interval});
  return codec::Properties(scratch);
}

std::string seconds_text(Duration duration) {
  const std::int64_t tenths = (std::max<std::int64_t>(duration.count(), 0) + 50) / 100;
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " s";
}

}  // namespace freshgate::core
