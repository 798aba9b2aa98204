// The tests that a condition can make.
#include "policy/condition.hpp"

#include <algorithm>

#include "policy/value_text.hpp"

namespace freshgate::policy {
namespace {

Holds evaluate(const Condition& condition, ScannedMessage& message) {
  const Value value = message.read(condition.source);
  if (value.state == Value::State::malformed) return Holds::unclear;
  const bool present = value.state != Value::State::missing;
  if (condition.test == Condition::Test::exists) return present ? Holds::yes : Holds::no;
  if (condition.test == Condition::Test::absent) return present ? Holds::no : Holds::yes;
  if (!present) return Holds::no;
  if (value.state == Value::State::repeated) return Holds::unclear;
  const bool listed = std::ranges::any_of(condition.values, [&](const std::string& text) {
    return condition.test == Condition::Test::contains ? message.contains(value, text, condition.ignore_case)
                                                       : text_equals(value, text, condition.ignore_case);
  });
  return listed == (condition.test == Condition::Test::none_of) ? Holds::no : Holds::yes;
}

}  // namespace

Holds all_hold(const std::vector<Condition>& conditions, ScannedMessage& message) {
  Holds holds = Holds::yes;
  for (const Condition& condition : conditions) {
    holds = std::min(holds, evaluate(condition, message));
    if (holds == Holds::no) break;
  }
  return holds;
}

}  // namespace freshgate::policy
