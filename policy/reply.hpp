// Pairs a device's publishes with the commands that they answer. Nothing here keeps state: the caller keeps
// an Awaited for each command that a device got, and looks among that device's only.
//
// A command and its answer meet in a ReplyKey, which stands for where the answer comes and the id in it, if
// any. Several commands can await one key, as all do that are answered by order; an answer is for the oldest.
//
//   when a command is written to a device:
//     if (auto awaited = awaited_reply(rule, scanned_command)) keep it, with the rule's name
//
//   when that device publishes, and it has any:
//     if (the oldest command whose `response` is response_key(publish))
//       if (auto status = status_of_response(its rule, scanned_publish)) its awaited.take(key, *status)
//     else for (const Answer& answer : answers_in(policy, scanned_publish))
//       for the oldest command that has answer.key in `parts`, and a status in answer.status_for(its rule):
//         its awaited.take(answer.key, *status)
//
// Get a ScannedMessage from Policy::scan(), and pass the same one to judge(). Rules must be of that policy:
// after a reload, find them again with Policy::rule_named().
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "policy/command_outcome.hpp"
#include "policy/policy.hpp"

namespace freshgate::policy {

// A hash that is the same in every release and on every machine, so it can be stored.
using ReplyKey = std::uint64_t;

// A command with more ids than this awaits no reply.
inline constexpr std::size_t max_reply_parts = 256;

enum class ReplyStatus : std::uint8_t {
  pending,  // the device is at work: the wait begins again
  executed,
  rejected,
};

// What a command still waits for.
struct Awaited {
  // Takes an answer. Returns `rejected` at once, `executed` when nothing is left to wait for, else nothing.
  std::optional<CommandOutcome> take(ReplyKey key, ReplyStatus status);

  Duration within{0};
  std::optional<ReplyKey> response;  // its Response Topic and Correlation Data: answers all of it
  std::vector<ReplyKey> parts;       // under `reply.topics`: one, or one for each id in a list
};

// Nothing if the command has neither a Response Topic nor a rule that says how it is answered.
std::optional<Awaited> awaited_reply(const Rule& rule, ScannedMessage& command);
// What `reply.command_id` reads: the first, of a list. Empty if there is none.
std::string command_id_in(const Reply& reply, ScannedMessage& command);

// The key under which a publish would be an MQTT 5 response. Allocates nothing.
ReplyKey response_key(const Message& publish);
// What such a response says. Nothing if it is none after all, or cannot be read. The rule may be null.
std::optional<ReplyStatus> status_of_response(const Rule* rule, ScannedMessage& publish);

struct Answer {
  // Rules that share a reply topic may read it differently. Nothing if this is no answer under that rule.
  std::optional<ReplyStatus> status_for(const Rule& rule) const;

  ReplyKey key = 0;
  std::vector<std::pair<const Reply*, ReplyStatus>> readings;
};

// Is this one of any rule's `reply.topics`? Allocates nothing.
bool may_answer(const Policy& policy, std::string_view topic);
// Each key at most once. Where may_answer() is false, it costs no more than that.
std::vector<Answer> answers_in(const Policy& policy, ScannedMessage& publish);

}  // namespace freshgate::policy
