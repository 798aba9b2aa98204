// Judges a trial as the proxy would, and words the result.
#include "policy/explain.hpp"

#include "codec/topic.hpp"
#include "policy/judge.hpp"
#include "policy/text.hpp"
#include "util/document/reader.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

namespace freshgate::policy {
namespace {

using document::format_duration;
using document::quote;

constexpr std::size_t longest_string = 65535;

void require_topic(std::string_view key, std::string_view topic) {
  if (topic.size() <= longest_string && codec::is_valid_topic_name(topic)) return;
  throw ImpossibleMessage(key,
                          quote(topic) + " is not a topic: that is 1 to 65535 bytes of UTF-8 without + or #");
}

std::string properties_of(const Trial& trial) {
  std::string block;
  codec::PropertyWriter writer(block);
  if (trial.expiry_s) writer.add(codec::PropertyId::message_expiry_interval, *trial.expiry_s);
  if (trial.response_topic) {
    require_topic("response_topic", *trial.response_topic);
    writer.add(codec::PropertyId::response_topic, *trial.response_topic);
  }
  if (trial.correlation_data) {
    if (trial.correlation_data->size() > longest_string) {
      throw ImpossibleMessage("correlation_data", "correlation data can be at most 65535 bytes");
    }
    writer.add(codec::PropertyId::correlation_data, *trial.correlation_data);
  }
  const auto fits = [](std::string_view text) {
    return text.size() <= longest_string && codec::is_valid_string(text);
  };
  for (const auto& [name, value] : trial.user_properties) {
    if (!fits(name) || !fits(value)) {
      throw ImpossibleMessage("user_properties",
                              "user property " + quote(name) + " must be at most 65535 bytes of UTF-8");
    }
    writer.add_user_property(name, value);
  }
  return block;
}

// What becomes of a message whose receiver is away for `trial.waited`.
void let_wait(Verdict& verdict, const Trial& trial) {
  if (verdict.drop) return;
  if (trial.direction == Direction::to_device && verdict.rule != nullptr &&
      verdict.rule->queue == QueueMode::none) {
    verdict.drop = DropReason::not_queued;
    return;
  }
  verdict.age += trial.waited;
  if (!verdict.lifetime || trial.waited < verdict.lifetime->remaining) return;
  verdict.drop = verdict.lifetime->reason;
  verdict.detail = "it had " + format_duration(verdict.lifetime->remaining) +
                   " to live on arrival, and waited " + format_duration(trial.waited);
}

template <typename Enum>
std::optional<std::string_view> name_if(std::optional<Enum> value) {
  return value ? std::optional(name_of(*value)) : std::nullopt;
}

std::optional<std::int64_t> unix_ms(std::optional<UnixTime> time) {
  return time ? std::optional(time->time_since_epoch().count()) : std::nullopt;
}

std::string relative_text(UnixTime time, UnixTime now) {
  if (time == now) return time_text(time) + ", now";
  return time_text(time) +
         (time > now ? ", in " + format_duration(time - now) : ", " + format_duration(now - time) + " ago");
}

std::string headline(const Explanation& explanation) {
  if (explanation.drop) return "drop: " + std::string(name_of(*explanation.drop));
  if (!explanation.would_drop) return "deliver";
  return "deliver, in observe mode; enforcing would drop it: " +
         std::string(name_of(*explanation.would_drop));
}

}  // namespace

Explanation explain(const Policy& policy, const Trial& trial, UnixTime now) {
  require_topic("topic", trial.topic);
  const std::string properties = properties_of(trial);
  const Message message{trial.client_id, trial.topic, trial.payload, codec::Properties(properties),
                        trial.retain};
  const Arrival arrival{.direction = trial.direction,
                        .wall_time = trial.now.value_or(now),
                        .clock_trusted = trial.clock_trusted,
                        .require_sync = trial.require_sync,
                        .backlog = trial.backlog,
                        .stall = trial.stall};
  Verdict verdict = judge(policy, message, arrival);
  if (trial.waited > Duration::zero()) let_wait(verdict, trial);

  Explanation result{.now = arrival.wall_time,
                     .issued_at = verdict.issued_at,
                     .age = verdict.age,
                     .id = verdict.id,
                     .detail = verdict.detail};
  if (verdict.rule != nullptr) {
    result.rule = verdict.rule->name;
    result.kind = verdict.rule->kind;
    result.mode = verdict.rule->mode;
  }
  std::optional<Lifetime> lifetime;
  if (result.mode == Mode::observe) {
    result.would_drop = verdict.drop;
    if (verdict.own_lifetime) lifetime = {*verdict.own_lifetime, DropReason::expired};
    if (lifetime && trial.waited >= lifetime->remaining) result.drop = DropReason::expired;
  } else {
    result.drop = verdict.drop;
    result.clear_retain = verdict.clear_retain;
    lifetime = verdict.lifetime;
  }
  if (verdict.lifetime) result.enforced_deadline = result.now + verdict.lifetime->remaining;
  if (lifetime) {
    result.deadline = result.now + lifetime->remaining;
    result.deadline_reason = lifetime->reason;
  }
  if (result.drop)
    result.notices = notices_for({message, verdict.rule, *result.drop, verdict.id, verdict.age});
  return result;
}

util::Json to_json(const Explanation& explanation) {
  util::Json notices = util::Json::array();
  for (const Notice& notice : explanation.notices)
    notices.push_back({{"topic", notice.topic}, {"payload", notice.payload}});
  return {{"verdict", explanation.drop ? "drop" : "deliver"},
          {"reason", name_if(explanation.drop)},
          {"rule", explanation.rule},
          {"issued_at_ms", unix_ms(explanation.issued_at)},
          {"deadline_ms", unix_ms(explanation.deadline)},
          {"deadline_reason", name_if(explanation.deadline_reason)},
          {"enforced_deadline_ms", unix_ms(explanation.enforced_deadline)},
          {"now_ms", unix_ms(explanation.now)},
          {"age_ms", known_age_ms(explanation.age)},
          {"kind", name_if(explanation.kind)},
          {"mode", name_of(explanation.mode)},
          {"would_drop", name_if(explanation.would_drop)},
          {"clear_retain", explanation.clear_retain},
          {"id", util::unless_empty(explanation.id)},
          {"detail", util::unless_empty(explanation.detail)},
          {"notices", notices}};
}

std::string to_text(const Explanation& explanation) {
  std::string text = headline(explanation) + '\n';
  const auto add = [&](std::string_view label, std::string_view value) {
    text.append("  ").append(label).append(10 - label.size(), ' ');
    append_percent_escaped(text, value, {});
    text += '\n';
  };
  if (!explanation.detail.empty()) add("because", explanation.detail);
  add("rule", explanation.rule ? *explanation.rule + " (" + std::string(name_of(*explanation.kind)) + ")"
                               : "none matches, so only the message's own expiry applies");
  if (explanation.issued_at) add("issued", relative_text(*explanation.issued_at, explanation.now));
  if (!explanation.id.empty()) add("id", explanation.id);
  if (!explanation.drop) {
    add("deadline", explanation.deadline ? relative_text(*explanation.deadline, explanation.now) + " (" +
                                               std::string(name_of(*explanation.deadline_reason)) + ")"
                                         : "none");
    if (explanation.clear_retain) add("retain", "the flag is removed");
  }
  for (const Notice& notice : explanation.notices) add("notice", notice.topic + " " + notice.payload);
  return text;
}

}  // namespace freshgate::policy
