// The keys of a rule, their defaults, and what makes one wrong on its own.
#include "policy/read_rule.hpp"

#include <algorithm>

#include "policy/read_choice.hpp"
#include "policy/read_feedback.hpp"
#include "policy/read_source.hpp"
#include "policy/text.hpp"
#include "policy/zone.hpp"

namespace freshgate::policy {
namespace {

using document::Node;
using document::Object;
using document::quote;

constexpr Duration shortest{1};
constexpr Duration shortest_safe_ttl = std::chrono::seconds(3);
constexpr std::string_view too_short_to_be_safe =
    "under 3s, a slow link or a reconnect can expire fresh commands";
constexpr std::size_t longest_name = 128;

TimestampRule read_timestamp(const Node& node, std::optional<Duration> ttl, Warnings& warnings) {
  const Object object =
      object_with_source(node, {"means", "max_age", "max_future", "unit", "zone", "date_order", "missing"});
  TimestampRule timestamp{.source = read_source_keys(object)};
  read_choice(object, "means", means_names, timestamp.means);
  read_choice(object, "unit", unit_names, timestamp.unit);
  read_choice(object, "missing", action_names, timestamp.missing);
  if (const auto order = object.find("date_order"))
    timestamp.date_order = choice_of<DateOrder>(*order, date_order_names);
  if (const auto zone = object.find("zone")) {
    timestamp.zone = Zone::named(zone->string());
    if (!timestamp.zone) {
      zone->fail(quote(zone->string()) +
                 R"( is not in this system's time zone database (package tzdata); write a name )"
                 R"(such as "Europe/Berlin", "UTC", or an offset such as "+01:00")");
    }
  }
  if (const auto max_future = object.find("max_future")) timestamp.max_future = max_future->duration();
  const auto max_age = object.find("max_age");
  timestamp.max_age = max_age ? read_life(*max_age, warnings) : ttl.value_or(Duration::zero());
  if (timestamp.means == TimestampRule::Means::deadline) {
    for (const std::string_view key : {"max_age", "max_future"}) {
      if (const auto unused = object.find(key))
        warnings.push_back(unused->describe("has no effect on a deadline"));
    }
  } else if (!max_age && !ttl) {
    node.fail(R"(needs "max_age", since the rule has no "ttl")");
  }
  return timestamp;
}

IdRule read_id(const Node& node, Duration ttl, Warnings& warnings) {
  const Object object = object_with_source(node, {"window"});
  IdRule id{.source = read_source_keys(object)};
  id.window = std::max(id.window, ttl);
  if (const auto window = object.find("window")) {
    id.window = window->duration(shortest);
    if (id.window < ttl)
      warnings.push_back(window->describe("is shorter than ttl, so a late repeat can pass"));
  }
  return id;
}

void read_scope(const RuleKeys& object, Rule& rule, Warnings& warnings) {
  if (const auto name = object.find("name")) {
    rule.name = name->nonempty_string();
    if (rule.name.size() > longest_name || !is_printable(rule.name)) {
      name->fail("a name is at most 128 bytes, without control characters");
    }
  }
  if (const auto description = object.find("description")) description->string();
  rule.topics = read_filters(object.own().require("topics"), warnings);
  if (const auto clients = object.find("clients")) {
    for (const Node& glob : clients->one_or_more()) rule.clients.push_back(read_glob(glob, warnings));
  }
  if (const auto when = object.find("when")) rule.when = read_conditions(*when);
  if (const auto direction = object.find("direction"))
    rule.direction = choice_of<Direction>(*direction, direction_names);
}

Duration read_sent_expiry(const Node& node, const Rule& rule, Warnings& warnings) {
  const Duration expiry = node.duration(std::chrono::seconds(1), std::chrono::seconds(UINT32_MAX));
  if (expiry % std::chrono::seconds(1) != Duration::zero())
    node.fail("a Message Expiry Interval is a whole number of seconds");
  if (!rule.ttl) {
    warnings.push_back(node.describe(R"(has no effect without a "ttl" to hold the age against)"));
  } else if (rule.kind == Kind::command && expiry < shortest_safe_ttl) {
    warnings.push_back(node.describe(std::string(too_short_to_be_safe)));
  }
  return expiry;
}

void read_handling(const RuleKeys& object, Rule& rule, Warnings& warnings) {
  const Object& own = object.own();
  if (!own.has("kind")) {
    own.node().fail(R"(the key "kind" is missing: "command" for what must not run late, "state" for a )"
                    R"(value that holds until the next, or "event" for anything else)");
  }
  rule.kind = choice_of<Kind>(own.require("kind"), kind_names);
  if (rule.kind == Kind::state) rule.queue = QueueMode::latest;
  if (rule.kind == Kind::command) {
    rule.retain = RetainMode::block;
    rule.unknown_age = Action::drop;
  }
  if (const auto ttl = object.find("ttl")) {
    rule.ttl = read_life(*ttl, warnings);
    if (rule.kind == Kind::command && *rule.ttl < shortest_safe_ttl) {
      warnings.push_back(ttl->describe(std::string(too_short_to_be_safe)));
    }
  } else if (rule.kind == Kind::command) {
    own.node().fail(R"(a command needs a "ttl", such as "30s")");
  }
  if (const auto expiry = object.find("sent_expiry"))
    rule.sent_expiry = read_sent_expiry(*expiry, rule, warnings);
  read_choice(object, "mode", mode_names, rule.mode);
  read_choice(object, "retain", retain_names, rule.retain);
  read_choice(object, "queue", queue_names, rule.queue);
  read_choice(object, "unknown_age", action_names, rule.unknown_age);
  if (const auto required = object.find("require_expiry")) rule.require_expiry = required->boolean();
  if (const auto resend = object.find("resend")) rule.resend = resend->boolean();
  if (const auto overtake = object.find("overtake")) rule.overtake = overtake->boolean();
  if (const auto mailbox = object.find("mailbox")) {
    rule.mailbox = mailbox->boolean() && rule.queue != QueueMode::none;
    if (mailbox->boolean() && !rule.mailbox && own.has("mailbox") && own.has("queue"))
      mailbox->fail(R"(keeps messages for an absent device, which "queue": "none" forbids)");
  }
}

void read_feedback(const RuleKeys& object, Rule& rule, Warnings& warnings) {
  const bool is_command = rule.kind == Kind::command;
  if (const auto reply = object.find("reply")) {
    rule.reply = read_reply(*reply, rule, warnings);
    if (!is_command) warnings.push_back(reply->describe("has no effect: only a command awaits a reply"));
  }
  if (const auto notify = object.find("notify")) {
    rule.notify = read_notify(*notify, warnings);
    if (!is_command && rule.notify->on != Notify().on)
      warnings.push_back(notify->describe(R"(only a command has outcomes other than "dropped")"));
  }
}

}  // namespace

Rule read_rule(const RuleKeys& object, Mode policy_mode, Warnings& warnings) {
  Rule rule{.mode = policy_mode};
  read_scope(object, rule, warnings);
  read_handling(object, rule, warnings);
  if (const auto timestamp = object.find("timestamp"))
    rule.timestamp = read_timestamp(*timestamp, rule.ttl, warnings);
  if (const auto id = object.find("id"))
    rule.id = read_id(*id, rule.ttl.value_or(Duration::zero()), warnings);
  if (rule.kind == Kind::command && rule.retain == RetainMode::allow && !rule.timestamp) {
    warnings.push_back(object.find("retain").value().describe(
        R"(without a "timestamp", a retained command of any age passes)"));
  }
  read_feedback(object, rule, warnings);
  return rule;
}

}  // namespace freshgate::policy
