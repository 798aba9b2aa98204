// Finds the rule for a message.
#include "policy/policy.hpp"

#include <algorithm>
#include <limits>

#include "codec/topic.hpp"
#include "policy/condition.hpp"
#include "policy/filter.hpp"
#include "policy/glob.hpp"

namespace freshgate::policy {
namespace {

bool applies_to(const Rule& rule, std::string_view client_id, Direction direction) {
  if (rule.direction && rule.direction != direction) return false;
  return rule.clients.empty() ||
         std::any_of(rule.clients.begin(), rule.clients.end(),
                     [&](const std::string& glob) { return glob_matches(glob, client_id); });
}

bool refuses_replays(const Rule& rule) {
  return rule.retain != RetainMode::allow && rule.mode == Mode::enforce;
}

// `applies(rule)` stands for the rule's `clients` and `direction`.
template <class Applies>
class FirstMatch final : public TopicIndex::Visitor {
 public:
  FirstMatch(const std::vector<Rule>& rules, ScannedMessage& message, Applies applies)
      : rules_(rules), message_(message), applies_(applies) {}

  bool visit(std::uint32_t index) override {
    if (index >= first_) return true;
    const Rule& rule = rules_[index];
    if (!applies_(rule)) return false;
    const Holds holds = all_hold(rule.when, message_);
    if (holds == Holds::no) return false;
    if (holds == Holds::yes) {
      first_ = index;
      return true;
    }
    if (rule.kind == Kind::command) first_unclear_command_ = std::min(first_unclear_command_, index);
    return false;
  }

  // An unclear value neither earns an exception from a later command rule nor escapes being a command.
  const Rule* result() const {
    const Rule* rule = first_ == none ? nullptr : &rules_[first_];
    const bool is_command = rule != nullptr && rule->kind == Kind::command;
    return first_unclear_command_ < first_ && !is_command ? &rules_[first_unclear_command_] : rule;
  }

 private:
  static constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();

  const std::vector<Rule>& rules_;
  ScannedMessage& message_;
  Applies applies_;
  std::uint32_t first_ = none;
  std::uint32_t first_unclear_command_ = none;
};

}  // namespace

Policy::Policy(std::vector<Rule> rules) : rules_(std::move(rules)), plan_(rules_) {
  std::vector<const Reply*> replies;
  for (std::uint32_t index = 0; index < rules_.size(); ++index) {
    const Rule& rule = rules_[index];
    for (const std::string& filter : rule.topics) index_.add(filter, index);
    by_name_.push_back(index);
    if (rule.reply &&
        std::ranges::none_of(replies, [&](const Reply* known) { return *known == rule.reply; })) {
      replies.push_back(&*rule.reply);
      for (const std::string& filter : rule.reply->topics) reply_topics_.add(filter, index);
    }
    has_commands_ = has_commands_ || rule.kind == Kind::command;
    tells_clients_apart_ = tells_clients_apart_ || !rule.clients.empty();
  }
  std::sort(by_name_.begin(), by_name_.end(),
            [&](std::uint32_t a, std::uint32_t b) { return rules_[a].name < rules_[b].name; });
}

const Rule* Policy::match(const Message& message, Direction direction) const {
  ScannedMessage scanned = scan(message);
  return match(scanned, direction);
}

const Rule* Policy::match(ScannedMessage& message, Direction direction) const {
  FirstMatch first(rules_, message, [&](const Rule& rule) {
    return applies_to(rule, message.message().client_id, direction);
  });
  index_.find(message.message().topic, first);
  return first.result();
}

bool Policy::forbids_retaining(const Message& message) const {
  ScannedMessage scanned = scan(message);
  // An exception for some clients leaves the others to the later rules.
  FirstMatch first(rules_, scanned, [](const Rule& rule) {
    return rule.direction != Direction::from_device && (rule.clients.empty() || refuses_replays(rule));
  });
  index_.find(message.topic, first);
  return first.result() != nullptr && refuses_replays(*first.result());
}

const Rule* Policy::rule_named(std::string_view name) const {
  const auto found = std::partition_point(by_name_.begin(), by_name_.end(),
                                          [&](std::uint32_t index) { return rules_[index].name < name; });
  return found != by_name_.end() && rules_[*found].name == name ? &rules_[*found] : nullptr;
}

bool Policy::names_mail(std::string_view client_id, std::optional<std::string_view> filter) const {
  const auto overlaps = [&](const std::string& topic) { return overlaps_subscription(topic, *filter); };
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    return rule.mailbox && applies_to(rule, client_id, Direction::to_device) &&
           (!filter || std::ranges::any_of(rule.topics, overlaps));
  });
}

bool Policy::names_commands(std::string_view client_id, std::optional<std::string_view> filter) const {
  if (filter) filter = codec::shared_filter(*filter).value_or(*filter);
  const auto overlaps = [&](const std::string& topic) { return overlaps_subscription(topic, *filter); };
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    return rule.kind == Kind::command && applies_to(rule, client_id, Direction::to_device) &&
           (!filter || std::ranges::any_of(rule.topics, overlaps));
  });
}

}  // namespace freshgate::policy
