// Derives the same key from a command and from its answer, and reads what the answer says.
#include "policy/reply.hpp"

#include <algorithm>
#include <map>

#include "policy/condition.hpp"
#include "policy/notice.hpp"
#include "policy/value_text.hpp"
#include "util/hash.hpp"

namespace freshgate::policy {
namespace {

// No topic holds a NUL, so the pieces of a key cannot run into each other.
constexpr std::string_view key_separator{"\0", 1};

ReplyKey key_of_response(std::string_view topic, const codec::Properties& properties) {
  const auto data = properties.text(codec::PropertyId::correlation_data);
  return util::Hash64().add("response").add(topic).add(key_separator).add(data.value_or("")).value();
}

// `topic` counts only if it was made from the command. Any topic under plain filters will do.
ReplyKey key_of_part(const Reply& reply, std::string_view topic, std::string_view id) {
  util::Hash64 hash;
  if (reply.own_topic) {
    hash.add("topic").add(topic);
  } else {
    hash.add("filters");
    for (const std::string& filter : reply.topics) hash.add(filter).add("#");
  }
  return hash.add(key_separator).add(id).value();
}

// Empty if there is none, and nothing if it is unclear.
std::optional<std::string> id_in(const std::optional<Source>& source, ScannedMessage& message) {
  const Value value = source ? message.read(*source) : Value{};
  if (value.state == Value::State::missing) return "";
  return value.state == Value::State::found ? std::optional(text_of(value)) : std::nullopt;
}

// Calls `use` with each id in the message, and the part of the message that it belongs to. Only a message
// that is no list can do without an id.
template <typename Use>
void for_each_id(const IdPlace& place, ScannedMessage& message, Use use) {
  if (place.lists.empty()) {
    if (const auto id = id_in(place.source, message)) use(*id, message);
  }
  for (const Source& list : place.lists) {
    message.for_each_element(list, [&](ScannedMessage& element) {
      if (const auto id = id_in(place.source, element); id && !id->empty()) use(*id, element);
    });
  }
}

// What cannot be read is no answer: "executed" must never be a guess.
std::optional<ReplyStatus> status_under(const Reply& reply, ScannedMessage& message) {
  if (all_hold(reply.when, message) != Holds::yes) return std::nullopt;
  const Holds rejected = reply.rejected_when.empty() ? Holds::no : all_hold(reply.rejected_when, message);
  const Holds pending = reply.pending_when.empty() ? Holds::no : all_hold(reply.pending_when, message);
  if (rejected == Holds::unclear || pending == Holds::unclear) return std::nullopt;
  if (pending == Holds::yes) return ReplyStatus::pending;
  return rejected == Holds::yes ? ReplyStatus::rejected : ReplyStatus::executed;
}

std::vector<ReplyKey> awaited_parts(const Rule& rule, ScannedMessage& command) {
  if (!rule.reply || rule.reply->topics.empty()) return {};
  const Reply& reply = *rule.reply;
  const auto topic = reply.own_topic ? reply.own_topic->render(rule.topics, command) : "";
  if (!topic) return {};
  std::vector<ReplyKey> parts;
  for_each_id(reply.command_id, command, [&](std::string_view id, ScannedMessage&) {
    if (parts.size() <= max_reply_parts) parts.push_back(key_of_part(reply, *topic, id));
  });
  if (parts.size() > max_reply_parts) return {};
  std::ranges::sort(parts);
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  return parts;
}

class RepliesOnTopic final : public TopicIndex::Visitor {
 public:
  bool visit(std::uint32_t rule) override {
    if (std::ranges::find(rules, rule) == rules.end()) rules.push_back(rule);
    return false;
  }

  std::vector<std::uint32_t> rules;
};

class AnyReply final : public TopicIndex::Visitor {
 public:
  bool visit(std::uint32_t) override { return found = true; }

  bool found = false;
};

}  // namespace

std::optional<CommandOutcome> Awaited::take(ReplyKey key, ReplyStatus status) {
  if (status == ReplyStatus::pending) return std::nullopt;
  if (status == ReplyStatus::rejected) return CommandOutcome::rejected;
  std::erase(parts, key);
  return parts.empty() || key == response ? std::optional(CommandOutcome::executed) : std::nullopt;
}

std::string command_id_in(const Reply& reply, ScannedMessage& command) {
  std::string first;
  for_each_id(reply.command_id, command, [&](std::string_view id, ScannedMessage&) {
    if (first.empty()) first = id;
  });
  return first;
}

std::optional<Awaited> awaited_reply(const Rule& rule, ScannedMessage& command) {
  Awaited awaited{.within = rule.reply ? rule.reply->within : Reply::default_within,
                  .parts = awaited_parts(rule, command)};
  const codec::Properties& properties = command.message().properties;
  if (const auto topic = properties.text(codec::PropertyId::response_topic))
    awaited.response = key_of_response(*topic, properties);
  if (!awaited.response && awaited.parts.empty()) return std::nullopt;
  return awaited;
}

ReplyKey response_key(const Message& publish) {
  return key_of_response(publish.topic, publish.properties);
}

std::optional<ReplyStatus> status_of_response(const Rule* rule, ScannedMessage& publish) {
  if (is_notice(publish.message())) return std::nullopt;
  if (rule == nullptr || !rule->reply) return ReplyStatus::executed;
  // Its conditions are about the entries of a list, and answers_in() reads those.
  if (!rule->reply->id.lists.empty()) return std::nullopt;
  return status_under(*rule->reply, publish);
}

std::optional<ReplyStatus> Answer::status_for(const Rule& rule) const {
  for (const auto& [reply, status] : readings) {
    if (rule.reply == *reply) return status;
  }
  return std::nullopt;
}

bool may_answer(const Policy& policy, std::string_view topic) {
  AnyReply any_reply;
  policy.reply_topics().find(topic, any_reply);
  return any_reply.found;
}

std::vector<Answer> answers_in(const Policy& policy, ScannedMessage& publish) {
  const std::string_view topic = publish.message().topic;
  RepliesOnTopic replies;
  policy.reply_topics().find(topic, replies);
  if (replies.rules.empty() || is_notice(publish.message())) return {};

  std::vector<Answer> answers;
  std::map<ReplyKey, std::size_t> positions;
  for (const std::uint32_t rule : replies.rules) {
    const Reply& reply = policy.rules()[rule].reply.value();
    for_each_id(reply.id, publish, [&](std::string_view id, ScannedMessage& part) {
      const auto status = status_under(reply, part);
      if (!status) return;
      const auto [position, is_new] = positions.try_emplace(key_of_part(reply, topic, id), answers.size());
      if (is_new) answers.push_back({.key = position->first});
      answers[position->second].readings.emplace_back(&reply, *status);
    });
  }
  return answers;
}

}  // namespace freshgate::policy
