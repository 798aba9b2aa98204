// Deadlines in, expiry intervals out.
#include "core/session/deadline.hpp"

#include <algorithm>

#include "policy/judge.hpp"

namespace freshgate::core {

using codec::PropertyId;

policy::Verdict judge(const Context& context, std::string_view client_id, Entry& entry) {
  if (entry.notice) return {};
  const policy::Arrival arrival{.direction = entry.key.direction,
                                .wall_time = entry.arrived_wall,
                                .clock_trusted = entry.clock_trusted,
                                .require_sync = context.settings.clock == ClockMode::require_sync,
                                .backlog = entry.backlog,
                                .stall = entry.stall};
  policy::Verdict verdict = policy::judge(context.policy(), entry.view(client_id), arrival);
  entry.matched = verdict.rule;
  entry.age_on_arrival = verdict.age;
  entry.id = verdict.id;
  entry.progress.command = entry.is_command();

  Instant limit = verdict.lifetime ? entry.arrived + verdict.lifetime->remaining : never;
  DropReason reason = verdict.lifetime ? verdict.lifetime->reason : DropReason::expired;
  if (verdict.drop) {
    limit = entry.arrived;
    reason = *verdict.drop;
  }
  if (entry.observing()) {
    entry.observed_deadline = limit;
    entry.observed_reason = reason;
    entry.deadline = verdict.own_lifetime ? entry.arrived + *verdict.own_lifetime : never;
    entry.deadline_reason = DropReason::expired;
    return verdict;
  }
  entry.observed_deadline = never;
  if (verdict.clear_retain) entry.retain = false;
  if (limit < entry.deadline) {
    entry.deadline = limit;
    entry.deadline_reason = reason;
  }
  return verdict;
}

bool correct_for_reboots(const Context& context, Message& message) {
  const std::optional<Duration> missed = context.timeline.missed_since(message.arrived);
  if (!missed) return false;
  message.arrived -= *missed;
  if (message.deadline != never) message.deadline -= *missed;
  return true;
}

codec::Properties outgoing_properties(const Message& message, Instant now, std::string& scratch) {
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

std::optional<Will> vet_will(const Context& context, std::string_view client_id,
                             const std::optional<Will>& will) {
  if (!will) return std::nullopt;
  Entry entry;
  entry.key.direction = Direction::from_device;
  entry.topic = will->topic;
  entry.payload = will->payload;
  entry.properties = will->properties;
  entry.retain = will->retain;
  entry.arrived = context.now;
  entry.arrived_wall = context.wall;
  entry.clock_trusted = context.clock_trusted;
  judge(context, client_id, entry);
  if (entry.deadline <= context.now) return std::nullopt;
  std::string scratch;
  return Will{will->topic, will->payload,
              std::string(outgoing_properties(entry, context.now, scratch).bytes()), will->qos, entry.retain};
}

std::string seconds_text(Duration duration) {
  const std::int64_t tenths = (std::max<std::int64_t>(duration.count(), 0) + 50) / 100;
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " s";
}

}  // namespace freshgate::core
