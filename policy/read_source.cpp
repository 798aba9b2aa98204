// The keys of sources and conditions, and the slips that filters and globs invite.
#include "policy/read_source.hpp"

#include <algorithm>

#include "policy/filter.hpp"
#include "policy/json_scan.hpp"
#include "policy/read_choice.hpp"
#include "policy/value_text.hpp"

namespace freshgate::policy {
namespace {

using document::Node;
using document::Object;
using document::quote;
using document::Type;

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

void read_protobuf_path(const Node& node, Source& source) {
  for (const Node& entry : node.one_or_more()) {
    const auto number = static_cast<std::size_t>(entry.integer(1, highest_protobuf_field));
    if (source.path.size() == max_pointer_steps) node.fail("a field can be nested at most 64 deep");
    source.name += (source.path.empty() ? "" : ".") + std::to_string(number);
    source.path.push_back({std::to_string(number), number});
  }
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

Condition read_condition(const Node& node) {
  constexpr auto tests = words("in", "not_in", "equals", "contains", "exists");
  const Object object =
      object_with_source(node, {"in", "not_in", "equals", "contains", "exists", "ignore_case"});
  Condition condition{.source = read_source_keys(object)};
  const Node test = object.require(tests[exactly_one(object, tests)]);
  if (const auto ignore_case = object.find("ignore_case")) condition.ignore_case = ignore_case->boolean();
  if (test.key() == "exists") {
    condition.test = test.boolean() ? Condition::Test::exists : Condition::Test::absent;
  } else if (test.key() == "contains") {
    condition.test = Condition::Test::contains;
    for (const Node& entry : test.one_or_more()) condition.values.push_back(entry.nonempty_string());
  } else {
    if (test.key() == "not_in") condition.test = Condition::Test::none_of;
    for (const Node& entry : test.key() == "equals" ? std::vector{test} : test.one_or_more()) {
      if (entry.type() == Type::null) entry.fail(R"(a null counts as missing; write "exists": false)");
      if (entry.type() == Type::array || entry.type() == Type::object) {
        entry.fail("expected text, a number, true or false");
      }
      condition.values.push_back(entry.value().text);
    }
  }
  return condition;
}

}  // namespace

Object object_with_source(const Node& node, std::vector<std::string_view> keys) {
  keys.insert(keys.begin(), source_names.begin(), source_names.end());
  keys.emplace_back("format");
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
  if (const auto format = object.find("format")) {
    source.format = choice_of<Format>(*format, format_names);
    if (source.type != Source::Type::field) format->fail(R"(belongs beside "field" only)");
  }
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
      read_protobuf_path(node, source);
      break;
    case Source::Type::correlation_data:
      if (!node.boolean()) node.fail("can only be true; name another source instead");
      break;
  }
  return source;
}

std::vector<Condition> read_conditions(const Node& node) {
  std::vector<Condition> conditions;
  for (const Node& condition : node.one_or_more()) conditions.push_back(read_condition(condition));
  return conditions;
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
  const Duration life = node.duration(Duration(1));
  if (node.type() == Type::number && life % std::chrono::seconds(1000) == Duration::zero()) {
    warnings.push_back(node.describe("a number counts seconds, so this is " +
                                     document::format_duration(life) +
                                     R"(; write it with a unit, as in "30s")"));
  }
  return life;
}

}  // namespace freshgate::policy
