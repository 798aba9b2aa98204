// One rule of a policy, with every default already resolved.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/source.hpp"
#include "policy/template.hpp"
#include "policy/verdict.hpp"

namespace freshgate::policy {

class Zone;

enum class Kind : std::uint8_t { command, state, event };
enum class QueueMode : std::uint8_t { all, latest, none };
enum class Mode : std::uint8_t { enforce, observe };
enum class RetainMode : std::uint8_t { block, reject, allow };
enum class Action : std::uint8_t { drop, deliver };
enum class TimeUnit : std::uint8_t { automatic, s, ms, us, ns };
enum class DateOrder : std::uint8_t { dmy, mdy };

// The words that a policy uses for them.
std::string_view name_of(Kind kind);
std::string_view name_of(Mode mode);

struct Condition {
  enum class Test : std::uint8_t { one_of, contains, exists, absent };

  Source source;
  Test test = Test::one_of;
  std::vector<std::string> values;
  bool ignore_case = false;  // of ASCII letters
  bool operator==(const Condition&) const = default;
};

struct TimestampRule {
  enum class Means : std::uint8_t { issued, deadline };

  Source source;
  Means means = Means::issued;
  Duration max_age{0};
  Duration max_future = std::chrono::seconds(5);
  TimeUnit unit = TimeUnit::automatic;
  std::shared_ptr<const Zone> zone;
  std::optional<DateOrder> date_order;
  Action missing = Action::drop;
};

struct IdRule {
  Source source;
  Duration window = std::chrono::minutes(10);
};

struct Notify {
  std::vector<std::string> response_topics;
  std::optional<Template> topic;
  std::optional<Template> payload;
};

struct Rule {
  std::string name;  // unique in its policy
  std::vector<std::string> topics;
  std::vector<std::string> clients;  // globs; none means every client
  std::vector<Condition> when;       // all must hold
  Kind kind = Kind::event;
  Mode mode = Mode::enforce;
  std::optional<Duration> ttl;
  std::optional<Duration> sent_expiry;  // the Message Expiry Interval that senders set, in whole seconds
  bool require_expiry = false;
  RetainMode retain = RetainMode::allow;
  QueueMode queue = QueueMode::all;
  bool resend = true;
  Action unknown_age = Action::deliver;
  std::optional<TimestampRule> timestamp;
  std::optional<IdRule> id;
  std::optional<Notify> notify;
};

}  // namespace freshgate::policy
