// The keys of a rule, their defaults, and what makes one wrong on its own.
#include "policy/read_rule.hpp"

#include <algorithm>
#include <stdexcept>

#include "policy/filter.hpp"
#include "policy/json_scan.hpp"
#include "policy/read_choice.hpp"
#include "policy/text.hpp"
#include "policy/value_text.hpp"
#include "policy/zone.hpp"
#include "util/document/units.hpp"

namespace freshgate::policy {
namespace {

using document::Node;
using document::Object;
using document::quote;
using document::Type;
using Warnings = std::vector<std::string>;

constexpr Duration shortest{1};
constexpr Duration shortest_safe_ttl = std::chrono::seconds(3);
constexpr std::string_view too_short_to_be_safe =
    "under 3s, a slow link or a reconnect can expire fresh commands";
constexpr std::size_t longest_name = 128;
constexpr std::size_t longest_template = 16384;
constexpr std::int64_t most_topic_levels = 65536;
constexpr std::int64_t highest_protobuf_field = (1 << 29) - 1;

// The one key among `keys` that the object has.
template <typename Names>
std::size_t exactly_one(const Object& object, const Names& keys) {
  std::optional<std::size_t> found;
  std::string all;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    all += (i == 0 ? "" : ", ") + quote(keys[i]);
    if (!object.has(keys[i])) continue;
    if (found) object.require(keys[i]).fail("give either " + quote(keys[*found]) + " or " + quote(keys[i]));
    found = i;
  }
  if (!found) object.node().fail("needs one of " + all);
  return *found;
}

Object object_with_source(const Node& node, std::vector<std::string_view> keys) {
  keys.insert(keys.begin(), source_names.begin(), source_names.end());
  return node.object(keys);
}

std::vector<PointerStep> read_pointer(const Node& node) {
  const std::string& text = node.string();
  if (auto path = parse_pointer(text)) return std::move(*path);
  if (text.starts_with('/')) node.fail("a JSON Pointer has at most 64 steps, and writes ~ as ~0 and / as ~1");
  std::string suggestion = "/" + text.substr(text.starts_with("$.") ? 2 : 0);
  std::replace(suggestion.begin(), suggestion.end(), '.', '/');
  node.fail("a JSON Pointer begins with a slash; did you mean " + quote(suggestion) + "?");
}

Source read_source_keys(const Object& object) {
  const std::size_t which = exactly_one(object, source_names);
  const Node node = object.require(source_names[which]);
  Source source{.type = static_cast<Source::Type>(which)};
  switch (source.type) {
    case Source::Type::field:
      source.path = read_pointer(node);
      source.name = node.string();
      break;
    case Source::Type::user_property:
      source.name = node.nonempty_string();
      source.path = {{source.name}};
      break;
    case Source::Type::topic_level:
      source.number = static_cast<std::int32_t>(node.integer(-most_topic_levels, most_topic_levels));
      break;
    case Source::Type::topic_param:
      source.name = text_of({.form = Value::Form::percent_escaped, .raw = node.nonempty_string()});
      source.path = {{source.name}};
      break;
    case Source::Type::protobuf_field:
      source.number = static_cast<std::int32_t>(node.integer(1, highest_protobuf_field));
      source.path = {{std::to_string(source.number), source.number}};
      break;
    case Source::Type::correlation_data:
      if (!node.boolean()) node.fail("can only be true; name another source instead");
      break;
  }
  return source;
}

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](auto part) { return text.find(part) != text.npos; });
}

// Valid filters that are almost surely slips, and would leave their commands unchecked.
std::optional<std::string_view> doubt_about_filter(std::string_view filter) {
  if (filter.starts_with("$share/"))
    return "can never match: messages arrive without $share/GROUP/ in their topic";
  if (filter.starts_with("$queue/"))
    return "matches nothing of a shared subscription: its messages arrive without $queue/";
  for (const std::string_view level : split_levels(filter)) {
    if (level != "**" && has_any(level, {"*"}))
      return "a single * is an ordinary character in a topic; + matches any one level";
    if (has_any(level, {"{", "<"}) || level == "%c" || level == "%u")
      return "a filter has no placeholders, so this is ordinary text; + matches any one level";
  }
  if (filter.front() == ' ' || filter.back() == ' ')
    return "matches only topics with the same space at their start or end";
  if (has_any(filter, {"\t", "\r", "\n", "\u00A0", "\u200B", "\uFEFF"}))
    return "has an invisible character, and matches only topics with the same";
  if (has_any(filter, {", "})) return R"(is one filter with a comma in it; write several as ["a", "b"])";
  return std::nullopt;
}

std::vector<std::string> read_filters(const Node& node, Warnings& warnings) {
  std::vector<std::string> filters;
  for (const Node& entry : node.one_or_more()) {
    const std::string& filter = filters.emplace_back(entry.string());
    if (const auto problem = filter_problem(filter)) entry.fail(std::string(*problem));
    if (const auto doubt = doubt_about_filter(filter))
      warnings.push_back(entry.describe(std::string(*doubt)));
  }
  return filters;
}

std::string read_glob(const Node& node, Warnings& warnings) {
  const std::string& glob = node.nonempty_string();
  if (has_any(glob, {"[", "{", "|", "^"}) || glob == ".*" || glob.ends_with('#') || glob.ends_with('+')) {
    warnings.push_back(node.describe("only * and ? are wildcards in a client id; the rest is ordinary text"));
  }
  return glob;
}

// 30000 is far more often meant as milliseconds than as 8h20m.
Duration read_life(const Node& node, Warnings& warnings) {
  const Duration life = node.duration(shortest);
  if (node.type() == Type::number && life % std::chrono::seconds(1000) == Duration::zero()) {
    warnings.push_back(node.describe("a number counts seconds, so this is " +
                                     document::format_duration(life) +
                                     R"(; write it with a unit, as in "30s")"));
  }
  return life;
}

Condition read_condition(const Node& node) {
  constexpr auto tests = words("in", "equals", "contains", "exists");
  const Object object = object_with_source(node, {"in", "equals", "contains", "exists", "ignore_case"});
  Condition condition{.source = read_source_keys(object)};
  const Node test = object.require(tests[exactly_one(object, tests)]);
  if (const auto ignore_case = object.find("ignore_case")) condition.ignore_case = ignore_case->boolean();
  if (test.key() == "exists") {
    condition.test = test.boolean() ? Condition::Test::exists : Condition::Test::absent;
  } else if (test.key() == "contains") {
    condition.test = Condition::Test::contains;
    for (const Node& entry : test.one_or_more()) condition.values.push_back(entry.nonempty_string());
  } else {
    for (const Node& entry : test.key() == "in" ? test.one_or_more() : std::vector{test}) {
      if (entry.type() == Type::null) entry.fail(R"(a null counts as missing; write "exists": false)");
      if (entry.type() == Type::array || entry.type() == Type::object) {
        entry.fail("expected text, a number, true or false");
      }
      condition.values.push_back(entry.value().text);
    }
  }
  return condition;
}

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

Template read_template(const Node& node, const std::string& text, Template (*parse)(std::string_view)) {
  if (text.size() > longest_template) node.fail("a template can be at most 16 KiB");
  try {
    return parse(text);
  } catch (const std::invalid_argument& error) {
    node.fail(error.what());
  }
}

// In a payload written as JSON, "{age_ms}" alone stands for the number.
std::string payload_template_text(const Node& node) {
  if (node.type() == Type::string) return node.string();
  if (node.type() != Type::object && node.type() != Type::array)
    node.fail("expected text, an object or a list");
  std::string text = node.json();
  constexpr std::string_view quoted = R"("{age_ms}")";
  for (std::size_t at = text.find(quoted); at != std::string::npos; at = text.find(quoted, at + 1)) {
    if (text[at - 1] != '\\' && text[at + quoted.size()] != ':') text.replace(at, quoted.size(), "{age_ms}");
  }
  return text;
}

Notify read_notify(const Node& node, Warnings& warnings) {
  const Object object = node.object({"response_topics", "topic", "payload"});
  Notify notify;
  if (const auto filters = object.find("response_topics"))
    notify.response_topics = read_filters(*filters, warnings);
  if (const auto topic = object.find("topic"))
    notify.topic = read_template(*topic, topic->string(), Template::for_topic);
  if (const auto payload = object.find("payload")) {
    notify.payload = read_template(*payload, payload_template_text(*payload), Template::for_payload);
  }
  if (!notify.topic && notify.response_topics.empty())
    node.fail(R"(needs "topic", "response_topics" or both)");
  return notify;
}

void read_scope(const Object& object, Rule& rule, Warnings& warnings) {
  if (const auto name = object.find("name")) {
    rule.name = name->nonempty_string();
    if (rule.name.size() > longest_name || !is_printable(rule.name)) {
      name->fail("a name is at most 128 bytes, without control characters");
    }
  }
  if (const auto description = object.find("description")) description->string();
  rule.topics = read_filters(object.require("topics"), warnings);
  if (const auto clients = object.find("clients")) {
    for (const Node& glob : clients->one_or_more()) rule.clients.push_back(read_glob(glob, warnings));
  }
  if (const auto when = object.find("when")) {
    for (const Node& condition : when->one_or_more()) rule.when.push_back(read_condition(condition));
  }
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

void read_handling(const Object& object, Rule& rule, Warnings& warnings) {
  if (!object.has("kind")) {
    object.node().fail(R"(the key "kind" is missing: "command" for what must not run late, "state" for a )"
                       R"(value that holds until the next, or "event" for anything else)");
  }
  rule.kind = choice_of<Kind>(object.require("kind"), kind_names);
  if (rule.kind == Kind::state) rule.queue = QueueMode::latest;
  if (rule.kind == Kind::command) {
    rule.retain = RetainMode::block;
    rule.unknown_age = Action::drop;
    if (!object.has("ttl")) object.node().fail(R"(a command needs a "ttl", such as "30s")");
  }
  if (const auto ttl = object.find("ttl")) {
    rule.ttl = read_life(*ttl, warnings);
    if (rule.kind == Kind::command && *rule.ttl < shortest_safe_ttl) {
      warnings.push_back(ttl->describe(std::string(too_short_to_be_safe)));
    }
  }
  if (const auto expiry = object.find("sent_expiry"))
    rule.sent_expiry = read_sent_expiry(*expiry, rule, warnings);
  read_choice(object, "mode", mode_names, rule.mode);
  read_choice(object, "retain", retain_names, rule.retain);
  read_choice(object, "queue", queue_names, rule.queue);
  read_choice(object, "unknown_age", action_names, rule.unknown_age);
  if (const auto required = object.find("require_expiry")) rule.require_expiry = required->boolean();
  if (const auto resend = object.find("resend")) rule.resend = resend->boolean();
}

}  // namespace

Rule read_rule(const Node& node, Mode policy_mode, Warnings& warnings) {
  const Object object = node.object({"name", "description", "topics", "clients", "when", "kind", "ttl",
                                     "sent_expiry", "require_expiry", "retain", "queue", "resend",
                                     "unknown_age", "timestamp", "id", "notify", "mode"});
  Rule rule{.mode = policy_mode};
  read_scope(object, rule, warnings);
  read_handling(object, rule, warnings);
  if (const auto timestamp = object.find("timestamp"))
    rule.timestamp = read_timestamp(*timestamp, rule.ttl, warnings);
  if (const auto id = object.find("id"))
    rule.id = read_id(*id, rule.ttl.value_or(Duration::zero()), warnings);
  if (rule.kind == Kind::command && rule.retain == RetainMode::allow && !rule.timestamp) {
    warnings.push_back(
        object.require("retain").describe(R"(without a "timestamp", a retained command of any age passes)"));
  }
  if (const auto notify = object.find("notify")) rule.notify = read_notify(*notify, warnings);
  return rule;
}

}  // namespace freshgate::policy
