// An ordered set of rules. It never changes once built, so threads may share it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "policy/rule.hpp"
#include "policy/scanned_message.hpp"
#include "policy/topic_index.hpp"
#include "policy/verdict.hpp"

namespace freshgate::policy {

class Policy {
 public:
  Policy() = default;
  // Takes the rules as they are; policy/load.hpp checks them and fills in the defaults of each kind.
  explicit Policy(std::vector<Rule> rules);

  // For several questions about one message. The policy and the message must outlive the result.
  ScannedMessage scan(const Message& message) const { return {plan_, message}; }
  // The first rule that applies, or null.
  const Rule* match(ScannedMessage& message, Direction direction = Direction::to_device) const;
  const Rule* match(const Message& message, Direction direction = Direction::to_device) const;
  // Whether an enforced rule would refuse its replay to any client at all.
  bool forbids_retaining(const Message& message) const;
  const Rule* rule_named(std::string_view name) const;
  const std::vector<Rule>& rules() const { return rules_; }
  // Of rules whose `reply` is the same, this has only the first.
  const TopicIndex& reply_topics() const { return reply_topics_; }

  // Could a subscription with this filter, shared or not, bring this client a command? Without one: could
  // any?
  bool names_commands(std::string_view client_id, std::optional<std::string_view> filter = {}) const;
  // Or a message of a rule with `mailbox`?
  bool names_mail(std::string_view client_id, std::optional<std::string_view> filter = {}) const;
  bool has_commands() const { return has_commands_; }
  bool tells_clients_apart() const { return tells_clients_apart_; }

 private:
  std::vector<Rule> rules_;
  std::vector<std::uint32_t> by_name_;
  TopicIndex index_;
  TopicIndex reply_topics_;
  ScanPlan plan_;
  bool has_commands_ = false;
  bool tells_clients_apart_ = false;
};

}  // namespace freshgate::policy
