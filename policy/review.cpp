// Compares the rules of a policy with each other.
#include "policy/review.hpp"

#include <algorithm>
#include <set>

#include "policy/filter.hpp"
#include "policy/glob.hpp"
#include "policy/topic_index.hpp"
#include "util/document/reader.hpp"

namespace freshgate::policy {
namespace {

using document::quote;

template <typename Range, typename Predicate>
bool any(const Range& range, Predicate predicate) {
  return std::any_of(range.begin(), range.end(), predicate);
}

template <typename Range, typename Predicate>
bool all(const Range& range, Predicate predicate) {
  return std::all_of(range.begin(), range.end(), predicate);
}

// Without `?` or escapes, a glob that matches another's text matches all that the other does.
bool glob_covers(const std::string& glob, const std::string& other) {
  return glob == other || (glob.find_first_of("?\\") == std::string::npos &&
                           other.find('\\') == std::string::npos && glob_matches(glob, other));
}

bool covers_clients(const Rule& wide, const Rule& narrow) {
  const auto covered = [&](const std::string& other) {
    return any(wide.clients, [&](const std::string& glob) { return glob_covers(glob, other); });
  };
  return wide.clients.empty() || (narrow.clients.empty() ? covered("*") : all(narrow.clients, covered));
}

bool implies(const Condition& given, const Condition& needed) {
  if (given.source != needed.source) return false;
  if (needed.test == Condition::Test::exists) return given.test != Condition::Test::absent;
  if (needed.test == Condition::Test::none_of) return given == needed;
  return given.test == needed.test && (needed.ignore_case || !given.ignore_case) &&
         all(given.values, [&](const std::string& value) {
           return std::find(needed.values.begin(), needed.values.end(), value) != needed.values.end();
         });
}

bool is_at_least_as_wide(const Rule& wide, const Rule& narrow) {
  if (wide.direction && wide.direction != narrow.direction) return false;
  return covers_clients(wide, narrow) && all(wide.when, [&](const Condition& needed) {
           return any(narrow.when, [&](const Condition& given) { return implies(given, needed); });
         });
}

// Reads the filter as a topic, which whatever covers the filter must match.
class Shadow final : public TopicIndex::Visitor {
 public:
  Shadow(const std::vector<Rule>& rules, const Rule& rule, std::string_view filter)
      : rules_(rules), rule_(rule), filter_(filter) {}

  bool visit(std::uint32_t index) override {
    const Rule& earlier = rules_[index];
    if (cast_by == nullptr && is_at_least_as_wide(earlier, rule_) &&
        any(earlier.topics, [&](const std::string& filter) { return filter_covers(filter, filter_); })) {
      cast_by = &earlier;
    }
    return cast_by != nullptr;
  }

  const Rule* cast_by = nullptr;

 private:
  const std::vector<Rule>& rules_;
  const Rule& rule_;
  std::string_view filter_;
};

void find_shadowed(const std::vector<Rule>& rules, std::vector<Finding>& findings) {
  TopicIndex earlier;
  for (std::uint32_t index = 0; index < rules.size(); ++index) {
    const Rule& rule = rules[index];
    std::vector<std::string> lost;
    for (const std::string& filter : rule.topics) {
      Shadow shadow(rules, rule, filter);
      earlier.find(filter, shadow);
      if (shadow.cast_by == nullptr) continue;
      lost.push_back("rule " + quote(shadow.cast_by->name) + " comes first and takes all of " +
                     quote(filter));
    }
    const bool whole = lost.size() == rule.topics.size();
    if (whole) lost.resize(1);
    for (const std::string& why : lost) {
      findings.push_back(
          {index, false,
           (whole ? "rule " : "a topic of rule ") + quote(rule.name) + " can never match: " + why});
    }
    for (const std::string& filter : rule.topics) earlier.add(filter, index);
  }
}

void find_absent_levels(const Rule& rule, std::size_t index, std::vector<Finding>& findings) {
  const auto check = [&](const Source& source, const char* consequence) {
    const auto has_level = [&](const std::string& filter) {
      return any(split_levels(filter), spans_levels) || topic_level(filter, source.number);
    };
    if (source.type != Source::Type::topic_level || any(rule.topics, has_level)) return;
    findings.push_back({index, false,
                        "rule " + quote(rule.name) + consequence + ": none of its topics has a level " +
                            std::to_string(source.number) + " (levels count from 0)"});
  };
  for (const Condition& condition : rule.when) {
    if (condition.test != Condition::Test::absent) check(condition.source, " can never match");
  }
  if (rule.timestamp) check(rule.timestamp->source, " can never find its timestamp");
  if (rule.id) check(rule.id->source, " can never find its id");
}

// Conditions in a list must all hold, but are easily written as alternatives.
void find_contradictions(const Rule& rule, std::size_t index, std::vector<Finding>& findings) {
  const auto is_exact = [](const Condition& condition) {
    return condition.test == Condition::Test::one_of && !condition.ignore_case;
  };
  const auto contradicts = [&](const Condition& one, const Condition& other) {
    if (one.source != other.source) return false;
    if (one.test == Condition::Test::absent) return other.test != Condition::Test::absent;
    return is_exact(one) && is_exact(other) &&
           std::find_first_of(one.values.begin(), one.values.end(), other.values.begin(),
                              other.values.end()) == one.values.end();
  };
  // Each is compared with every other.
  constexpr std::size_t most_conditions = 16;
  if (rule.when.size() > most_conditions) return;
  for (const Condition& one : rule.when) {
    if (!any(rule.when, [&](const Condition& other) { return &one != &other && contradicts(one, other); }))
      continue;
    findings.push_back({index, false,
                        "rule " + quote(rule.name) +
                            " can never match: all conditions must hold, and those on " +
                            describe(one.source) + " exclude each other"});
    return;
  }
}

// A filter for every topic that the template can give for a message under `origin`.
std::string filter_for(const Template& topic, const Rule& rule, std::string_view origin) {
  std::string text;
  for (const Template::Part& part : topic.parts) {
    if (part.slot == Template::Slot::literal) {
      text += part.literal;
    } else if (part.slot == Template::Slot::topic) {
      for (const std::string_view level : split_levels(origin))
        text.append(spans_levels(level) ? "#" : level) += '/';
      text.pop_back();
    } else {
      text += part.slot == Template::Slot::rule && rule.name.find_first_of("+#/%$") == std::string::npos
                  ? rule.name
                  : "+";
    }
  }
  std::string filter;
  for (const std::string_view level : split_levels(text)) {
    const bool spans = level.find('#') != std::string_view::npos;
    filter.append(spans ? "**" : level.find('+') != std::string_view::npos ? "+" : level) += '/';
  }
  filter.pop_back();
  return filter;
}

// A 3.1.1 broker strips the property that marks a notice, and then only the standard payload gives it away.
std::optional<Finding> follow_notice(const std::vector<Rule>& rules, std::size_t index,
                                     const std::string& notice) {
  const bool recognisable = !rules[index].notify->payload;
  std::optional<Finding> finding;
  for (const Rule& rule : rules) {
    if (!any(rule.topics, [&](const std::string& filter) { return filters_overlap(filter, notice); }))
      continue;
    const std::string where = "notices on " + quote(notice) + " can fall under rule " + quote(rule.name);
    if (!recognisable && rule.notify && rule.notify->topic) {
      return Finding{index, true,
                     where + ", and so cause further notices; choose a topic that it does not match"};
    }
    if (rule.kind == Kind::command && !finding)
      finding = {index, false, where + ", where devices take them for commands"};
    const auto covers = [&](const std::string& filter) { return filter_covers(filter, notice); };
    if (rule.clients.empty() && rule.when.empty() && !rule.direction && any(rule.topics, covers)) break;
  }
  return finding;
}

void find_notice_loops(const std::vector<Rule>& rules, std::vector<Finding>& findings) {
  std::set<std::pair<bool, std::string>> followed;
  for (std::size_t index = 0; index < rules.size(); ++index) {
    const Rule& rule = rules[index];
    if (!rule.notify || !rule.notify->topic) continue;
    for (const std::string& origin : rule.topics) {
      const std::string notice = filter_for(*rule.notify->topic, rule, origin);
      if (!followed.emplace(rule.notify->payload.has_value(), notice).second) continue;
      if (auto finding = follow_notice(rules, index, notice)) findings.push_back(std::move(*finding));
    }
  }
}

}  // namespace

std::vector<Finding> review(const std::vector<Rule>& rules) {
  std::vector<Finding> findings;
  find_shadowed(rules, findings);
  for (std::size_t index = 0; index < rules.size(); ++index) {
    find_absent_levels(rules[index], index, findings);
    find_contradictions(rules[index], index, findings);
  }
  find_notice_loops(rules, findings);
  return findings;
}

}  // namespace freshgate::policy
