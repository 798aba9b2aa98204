// The keys of `reply` and `notify`.
#include "policy/read_feedback.hpp"

#include <algorithm>
#include <stdexcept>

#include "policy/filter.hpp"
#include "policy/read_choice.hpp"

namespace freshgate::policy {
namespace {

using document::Node;
using document::Object;
using document::quote;
using document::Type;

constexpr std::size_t longest_template = 16384;

template <typename Parsed>
Parsed read_template(const Node& node, const std::string& text, Parsed (*parse)(std::string_view)) {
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
  for (const std::string_view quoted : {R"("{age_ms}")", R"("{number}")", R"("{age_is_bound}")"}) {
    for (std::size_t at = text.find(quoted); at != std::string::npos; at = text.find(quoted, at + 1)) {
      if (text[at - 1] != '\\' && text[at + quoted.size()] != ':')
        text.replace(at, quoted.size(), quoted.substr(1, quoted.size() - 2));
    }
  }
  return text;
}

ReplyTopic read_own_topic(const Node& node, const Rule& rule) {
  ReplyTopic topic = read_template(node, node.string(), ReplyTopic::parse);
  if (const auto problem = filter_problem(topic.filter())) node.fail(std::string(*problem));
  for (const ReplyTopic::Part& part : topic.parts) {
    const auto* wildcard = std::get_if<ReplyTopic::Wildcard>(&part);
    for (const std::string& filter : rule.topics) {
      if (wildcard != nullptr && count_wildcards(filter) < wildcard->number)
        node.fail("the rule's filter " + quote(filter) + " has no wildcard " +
                  std::to_string(wildcard->number));
    }
  }
  return topic;
}

void read_reply_topics(const Node& node, const Rule& rule, Reply& reply, Warnings& warnings) {
  const std::vector<Node> entries = node.one_or_more();
  const auto has_placeholder = [](const Node& entry) {
    return entry.string().find('{') != std::string::npos;
  };
  if (std::ranges::none_of(entries, has_placeholder)) {
    reply.topics = read_filters(node, warnings);
    return;
  }
  if (entries.size() > 1) node.fail("a topic with placeholders must be the only one");
  reply.own_topic = read_own_topic(entries.front(), rule);
  reply.topics = {reply.own_topic->filter()};
}

IdPlace read_id_place(const Node& node) {
  const Object object = object_with_source(node, {"list"});
  const Source source = read_source_keys(object);
  IdPlace place{.source = source};
  const auto lists = object.find("list");
  if (!lists) return place;
  if (source.type != Source::Type::field) lists->fail(R"(needs "field", for the id in each entry)");
  for (const Node& pointer : lists->one_or_more()) {
    Source& list = place.lists.emplace_back(source);
    list.path = read_pointer(pointer);
    list.name = pointer.string();
  }
  return place;
}

void read_reply_ids(const Object& object, const Rule& rule, Reply& reply) {
  const auto id = object.find("id");
  const auto command_id = object.find("command_id");
  if (command_id && !id) command_id->fail(R"(needs "id", which says where the reply repeats it)");
  if (!id) return;
  if (reply.topics.empty()) id->fail(R"(needs "topics"; on a Response Topic, Correlation Data is the id)");
  reply.id = read_id_place(*id);
  if (command_id) {
    reply.command_id = read_id_place(*command_id);
  } else if (rule.id) {
    reply.command_id.source = rule.id->source;
  } else {
    id->fail(R"(has nothing to be matched to; give the rule an "id", or the reply a "command_id")");
  }
}

}  // namespace

Reply read_reply(const Node& node, const Rule& rule, Warnings& warnings) {
  const Object object =
      node.object({"topics", "id", "command_id", "when", "rejected_when", "pending_when", "within"});
  Reply reply;
  if (const auto topics = object.find("topics")) read_reply_topics(*topics, rule, reply, warnings);
  read_reply_ids(object, rule, reply);
  if (const auto when = object.find("when")) reply.when = read_conditions(*when);
  if (const auto when = object.find("rejected_when")) reply.rejected_when = read_conditions(*when);
  if (const auto when = object.find("pending_when")) reply.pending_when = read_conditions(*when);
  if (const auto within = object.find("within")) reply.within = read_life(*within, warnings);
  return reply;
}

Notify read_notify(const Node& node, Warnings& warnings) {
  const Object object = node.object({"response_topics", "topic", "payload", "on"});
  Notify notify;
  if (const auto filters = object.find("response_topics"))
    notify.response_topics = read_filters(*filters, warnings);
  if (const auto topic = object.find("topic"))
    notify.topic = read_template(*topic, topic->string(), Template::for_topic);
  if (const auto payload = object.find("payload")) {
    notify.payload = read_template(*payload, payload_template_text(*payload), Template::for_payload);
  }
  if (const auto outcomes = object.find("on")) {
    notify.on.clear();
    for (const Node& outcome : outcomes->one_or_more())
      notify.on.push_back(choice_of<CommandOutcome>(outcome, command_outcome_names));
  }
  if (!notify.topic && notify.response_topics.empty())
    node.fail(R"(needs "topic", "response_topics" or both)");
  return notify;
}

}  // namespace freshgate::policy
