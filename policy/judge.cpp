// Applies one rule to one message.
#include "policy/judge.hpp"

#include <algorithm>
#include <array>

#include "policy/lives.hpp"
#include "policy/text.hpp"
#include "policy/time_reader.hpp"
#include "policy/value_text.hpp"
#include "util/document/units.hpp"
#include "util/document/utf8.hpp"
#include "util/hash.hpp"
#include "util/text.hpp"

namespace freshgate::policy {
namespace {

using document::format_duration;

constexpr std::size_t longest_id = 128;

// Ids are stored, logged and put into notices, so they are kept printable and short, and still distinct.
std::string storable_id(std::string id) {
  if (!is_printable(id)) id = "0x" + util::to_hex(id);
  if (id.size() <= longest_id) return id;
  const std::uint64_t hash = util::Hash64().add(id).value();
  return std::string(document::utf8_prefix(id, longest_id - 21)) + "~" + std::to_string(hash);
}

// Packed digits such as 2603041020, NTP's seconds and the bits of a double all read as deadlines that never
// come. The gateway's own clock may still be in 1970.
bool is_improbably_far(UnixTime deadline, UnixTime now) {
  constexpr std::chrono::sys_days earliest_now{std::chrono::year{2026} / 1 / 1};
  return deadline - std::max<UnixTime>(now, earliest_now) > std::chrono::years(20);
}

class Judge {
 public:
  Judge(ScannedMessage& scanned, const Arrival& arrival, Verdict& verdict)
      : scanned_(scanned), message_(scanned.message()), arrival_(arrival), verdict_(verdict) {}

  void run() {
    const bool has_expiry = apply_own_expiry();
    const Rule* rule = verdict_.rule;
    if (rule == nullptr || (from_device() && message_.retain && message_.payload.empty())) return;

    if (message_.retain) apply_retain(rule->retain);
    if (rule->require_expiry && !has_expiry && !clears_state() && drop(DropReason::expiry_missing)) {
      verdict_.detail = "it has no Message Expiry Interval, and the rule requires one";
    }
    if (rule->ttl) limit(*rule->ttl, DropReason::ttl_exceeded);
    const bool dated = rule->timestamp && apply_timestamp(*rule);
    charge_waiting(*rule, dated && arrival_.clock_trusted);
    if (rule->id) read_id(rule->id->source);
  }

 private:
  bool from_device() const { return arrival_.direction == Direction::from_device; }
  // It has no room for a time, and dropping it would leave the old value in force.
  bool clears_state() const { return verdict_.rule->kind == Kind::state && message_.payload.empty(); }

  // The first reason stands. Returns whether this is it, and so needs its detail written.
  bool drop(DropReason reason) {
    if (verdict_.drop) return false;
    verdict_.drop = reason;
    return true;
  }

  void limit(Duration remaining, DropReason reason) {
    if (!verdict_.lifetime || remaining < verdict_.lifetime->remaining)
      verdict_.lifetime = {remaining, reason};
  }

  bool apply_own_expiry() {
    if (message_.properties.empty()) return false;
    const auto seconds = message_.properties.number(codec::PropertyId::message_expiry_interval);
    if (!seconds) return false;
    if (*seconds == 0 && from_device()) return true;
    verdict_.own_lifetime = std::max<Duration>(std::chrono::seconds(*seconds), Duration(1));
    limit(*verdict_.own_lifetime, DropReason::expired);
    return true;
  }

  void apply_retain(RetainMode mode) {
    if (mode == RetainMode::allow) return;
    if (from_device() && mode == RetainMode::block) {
      verdict_.clear_retain = true;
    } else if (drop(DropReason::retained_command)) {
      verdict_.detail = from_device() ? "the rule refuses a publish with the retain flag"
                                      : "it has the retain flag, so it may be a replay of any age";
    }
  }

  // Returns whether the message has a time that can be used.
  bool apply_timestamp(const Rule& rule) {
    const TimestampRule& timestamp = *rule.timestamp;
    if (arrival_.require_sync && !arrival_.clock_trusted && rule.kind == Kind::command &&
        drop(DropReason::clock_untrusted)) {
      verdict_.detail = R"(the gateway's clock is not synchronised, and "clock" is "require_sync")";
    }
    const Value value = scanned_.read(timestamp.source);
    if (value.state != Value::State::found) {
      explain_absence(timestamp, value.state);
      return false;
    }
    std::array<char, 160> buffer;
    TimeReading reading = read_time(text_in(value, buffer).value_or(""), timestamp);
    if (value.form == Value::Form::structure) {
      reading = {.remark = R"(it is an object or a list; point "field" at the time inside it)"};
    }
    const bool is_deadline = timestamp.means == TimestampRule::Means::deadline;
    if (is_deadline && reading.unit_guessed && is_improbably_far(*reading.time, arrival_.wall_time)) {
      reading = {.remark = R"(as an epoch number it is over 20 years ahead; set "unit" if that is meant)"};
    }
    if (!reading.time) {
      if (drop(DropReason::timestamp_invalid)) {
        verdict_.detail = describe(timestamp.source) + " cannot be used: " + std::string(reading.remark);
      }
      return false;
    }
    if (reading.again && means_second_showing(timestamp, reading)) reading = {.time = reading.again};
    is_deadline ? apply_deadline(reading) : apply_issue_time(timestamp, reading);
    return true;
  }

  // In the hour that repeats, a fresh message and an hour-old one carry the same text. Only the way by which
  // it came tells them apart: it is fresh unless it could have been waiting since the first showing.
  bool means_second_showing(const TimestampRule& timestamp, const TimeReading& reading) const {
    constexpr Duration allowance_for_the_sender = std::chrono::minutes(1);
    const Duration since_first = arrival_.wall_time - *reading.time;
    const Duration until_second = *reading.again - arrival_.wall_time;
    const bool is_deadline = timestamp.means == TimestampRule::Means::deadline;
    if (until_second > (is_deadline ? since_first : std::min(since_first, timestamp.max_future)))
      return false;
    const bool may_be_a_replay = message_.retain && !from_device();
    return !may_be_a_replay && std::max({arrival_.backlog, arrival_.stall, arrival_.silence}) <
                                   since_first - allowance_for_the_sender;
  }

  void explain_absence(const TimestampRule& timestamp, Value::State state) {
    if (state == Value::State::missing) {
      if (timestamp.missing == Action::drop && !clears_state() && drop(DropReason::timestamp_missing)) {
        verdict_.detail = "there is no time in " + describe(timestamp.source);
      }
    } else if (drop(DropReason::timestamp_invalid)) {
      verdict_.detail =
          describe(timestamp.source) + (state == Value::State::repeated
                                            ? " occurs more than once"
                                            : " cannot be read: " + describe_damage(timestamp.source));
    }
  }

  void apply_deadline(const TimeReading& reading) {
    const Duration remaining = *reading.time - arrival_.wall_time;
    limit(remaining, DropReason::timestamp_stale);
    if (remaining <= Duration::zero() && drop(DropReason::timestamp_stale)) {
      tell_time("its deadline was ", reading, format_duration(-remaining) + " ago");
    }
  }

  void apply_issue_time(const TimestampRule& timestamp, const TimeReading& reading) {
    const Duration age = arrival_.wall_time - *reading.time;
    verdict_.issued_at = reading.time;
    verdict_.age = std::clamp(age, Duration::zero(), endless);
    limit(timestamp.max_age - age, DropReason::timestamp_stale);
    if (age >= timestamp.max_age && drop(DropReason::timestamp_stale)) {
      tell_time("it was issued at ", reading,
                format_duration(age) + " ago, and max_age is " + format_duration(timestamp.max_age));
    } else if (-age > timestamp.max_future && drop(DropReason::timestamp_future)) {
      tell_time("it is dated ", reading,
                format_duration(-age) + " ahead, and max_future is " + format_duration(timestamp.max_future));
    }
  }

  void tell_time(std::string_view opening, const TimeReading& reading, const std::string& comparison) {
    std::string& detail = verdict_.detail;
    detail = std::string(opening) + time_text(*reading.time) + ", " + comparison;
    if (!reading.remark.empty()) detail.append("; ").append(reading.remark);
    if (!arrival_.clock_trusted) detail += "; the gateway's clock is not synchronised";
  }

  // By how much the broker has counted down the expiry that the rule's senders set.
  std::optional<Duration> counted_down(const Rule& rule) const {
    if (!rule.sent_expiry || !verdict_.own_lifetime || *verdict_.own_lifetime > *rule.sent_expiry) return {};
    return *rule.sent_expiry - std::chrono::floor<std::chrono::seconds>(*verdict_.own_lifetime);
  }

  Duration stall_against(Duration life) const {
    return std::min(std::max(arrival_.stall, charged_silence(arrival_.silence, life)), endless);
  }

  void charge_waiting(const Rule& rule, bool dated) {
    const std::optional<Duration> counted = counted_down(rule);
    if (counted) charge_counted(*counted, rule);
    // A hop before MQTT 5 has stripped the expiry.
    const std::optional<Duration> stripped = verdict_.own_lifetime ? std::nullopt : rule.sent_expiry;
    if (stripped) limit(*stripped - verdict_.age, DropReason::expired);
    if (rule.unknown_age == Action::deliver) return;
    if (dated) return charge_dated_expiry(rule);

    if (const auto& expiry = verdict_.own_lifetime) {
      if (rule.kind == Kind::command) verdict_.life_to_protect = expiry;
      charge(stall_against(*expiry), *expiry, DropReason::expired);
    }
    const auto unseen_against = [&](Duration life) {
      const Duration stall = stall_against(life);
      const Duration backlog = std::clamp(arrival_.backlog, stall, endless);
      if (!counted) return backlog;
      // Brokers count in whole seconds.
      const Duration rounding = backlog > stall ? std::chrono::seconds(1) : Duration::zero();
      return std::clamp(backlog, *counted + stall, *counted + stall + rounding);
    };
    if (stripped) charge(unseen_against(*stripped), *stripped, DropReason::expired);
    rule.ttl ? charge(unseen_against(*rule.ttl), *rule.ttl, DropReason::ttl_exceeded)
             : assume_age(unseen_against(endless));
  }

  void charge_counted(Duration counted, const Rule& rule) {
    verdict_.age = std::max(verdict_.age, counted);
    if (!rule.ttl) return;
    limit(*rule.ttl - counted, DropReason::ttl_exceeded);
    if (counted < *rule.ttl || !drop(DropReason::ttl_exceeded)) return;
    verdict_.detail = "its expiry has been counted down by " + format_duration(counted) +
                      " from sent_expiry, and ttl is " + format_duration(*rule.ttl);
  }

  // A timestamp shows how much time has passed, but not how much of it the broker took off the expiry.
  void charge_dated_expiry(const Rule& rule) {
    if (!verdict_.own_lifetime) return;
    const Duration expiry = *verdict_.own_lifetime;
    const Duration at_most = verdict_.issued_at ? verdict_.age : endless;
    if (rule.kind == Kind::command && at_most >= expiry && verdict_.lifetime->reason == DropReason::expired)
      verdict_.life_to_protect = expiry;
    if (verdict_.life_to_protect || verdict_.issued_at)
      charge(std::min(stall_against(expiry), at_most), expiry, DropReason::expired);
  }

  void assume_age(Duration age) {
    if (age <= verdict_.age) return;
    verdict_.age = age;
    verdict_.age_is_bound = true;
  }

  void charge(Duration unseen, Duration allowed, DropReason reason) {
    if (unseen == Duration::zero()) return;
    assume_age(unseen);
    limit(allowed - unseen, unseen < allowed ? reason : DropReason::unknown_age);
    if (unseen < allowed || !drop(DropReason::unknown_age)) return;
    verdict_.detail =
        "it may have waited unseen for " + (unseen >= endless ? "any time" : format_duration(unseen)) +
        (reason == DropReason::expired ? ", and its expiry is " : ", and ttl is ") + format_duration(allowed);
  }

  void read_id(const Source& source) {
    const Value value = scanned_.read(source);
    if (value.state == Value::State::found || value.state == Value::State::repeated) {
      verdict_.id = storable_id(text_of(value));
    }
  }

  ScannedMessage& scanned_;
  const Message& message_;
  const Arrival& arrival_;
  Verdict& verdict_;
};

}  // namespace

Verdict judge(const Policy& policy, const Message& message, const Arrival& arrival) {
  ScannedMessage scanned = policy.scan(message);
  return judge(policy, scanned, arrival);
}

Verdict judge(const Policy& policy, ScannedMessage& scanned, const Arrival& arrival) {
  Verdict verdict;
  verdict.rule = policy.match(scanned, arrival.direction);
  Judge(scanned, arrival, verdict).run();
  return verdict;
}

}  // namespace freshgate::policy
