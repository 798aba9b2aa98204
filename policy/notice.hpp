// The messages that tell a sender what became of its command.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/command_outcome.hpp"
#include "policy/drop_reason.hpp"
#include "policy/verdict.hpp"

namespace freshgate::policy {

// The user property that marks a notice. Its value is the drop reason, or else the outcome.
inline constexpr std::string_view notice_property = "freshgate-notice";

// What a notice tells.
struct Occasion {
  Message message;
  const Rule* rule = nullptr;
  DropReason reason = DropReason::expired;  // counts only for `dropped`
  std::string_view id;
  Duration age{0};
  bool age_is_bound = false;  // the age is the most that it can be, not a measurement
  CommandOutcome outcome = CommandOutcome::dropped;
  std::optional<std::uint64_t> number;  // in the journal
};

struct Notice {
  std::string topic;
  std::string payload;
  std::string properties;  // an MQTT 5 property block, without its length
};

// Does the rule's `notify.on` list this outcome? The rule may be null.
bool announces(const Rule* rule, CommandOutcome outcome);

// At most two. None unless the rule announces the outcome, and none if the message is itself a notice.
std::vector<Notice> notices_for(const Occasion& occasion);

// Knows a notice by its user property or, where a 3.1.1 hop has stripped that, by the standard payload.
bool is_notice(const Message& message);

}  // namespace freshgate::policy
