// One rule of a policy, with every default already resolved.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/command_outcome.hpp"
#include "policy/reply_topic.hpp"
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
  enum class Test : std::uint8_t { one_of, none_of, contains, exists, absent };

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

// Where a command or a reply has its id, or one in each entry of some lists.
struct IdPlace {
  std::optional<Source> source;  // none: replies come in the order of their commands
  std::vector<Source> lists;     // with any, fields are read from each entry instead of the payload
  bool operator==(const IdPlace&) const = default;
};

struct Reply {
  static constexpr Duration default_within = std::chrono::seconds(30);

  std::vector<std::string> topics;      // filters; with none, only a Response Topic brings an answer
  std::optional<ReplyTopic> own_topic;  // narrows them to one topic for each command
  IdPlace id;
  IdPlace command_id;
  std::vector<Condition> when;
  std::vector<Condition> rejected_when;  // never, if empty
  std::vector<Condition> pending_when;   // likewise
  Duration within = default_within;
  bool operator==(const Reply&) const = default;
};

struct Notify {
  std::vector<CommandOutcome> on{CommandOutcome::dropped};
  std::vector<std::string> response_topics;
  std::optional<Template> topic;
  std::optional<Template> payload;
};

struct Rule {
  std::string name;  // unique in its policy
  std::vector<std::string> topics;
  std::vector<std::string> clients;    // globs; none means every client
  std::vector<Condition> when;         // all must hold
  std::optional<Direction> direction;  // none means both
  Kind kind = Kind::event;
  Mode mode = Mode::enforce;
  std::optional<Duration> ttl;
  std::optional<Duration> sent_expiry;  // the Message Expiry Interval that senders set, in whole seconds
  bool require_expiry = false;
  RetainMode retain = RetainMode::allow;
  QueueMode queue = QueueMode::all;
  bool resend = true;
  bool mailbox = false;   // kept for a device with a clean session, until it subscribes again
  bool overtake = false;  // goes ahead of waiting messages on other topics
  Action unknown_age = Action::deliver;
  std::optional<TimestampRule> timestamp;
  std::optional<IdRule> id;
  std::optional<Reply> reply;
  std::optional<Notify> notify;
};

}  // namespace freshgate::policy
