// Builds notices, and recognises them when they come back.
#include "policy/notice.hpp"

#include <algorithm>

#include "codec/topic.hpp"
#include "policy/filter.hpp"
#include "policy/rule.hpp"
#include "policy/text.hpp"

namespace freshgate::policy {
namespace {

constexpr std::size_t longest_topic = 65535;

const Template& standard_payload() {
  static const Template payload = Template::for_payload(
      R"({"reason":{reason},"rule":{rule},"topic":{topic},"client_id":{client_id},"id":{id},"age_ms":{age_ms},)"
      R"("age_is_bound":{age_is_bound},"outcome":{outcome},"number":{number}})");
  return payload;
}

bool is_standard_payload(std::string_view payload) {
  constexpr std::string_view opening = R"({"reason":)";
  if (!payload.starts_with(opening)) return false;
  payload.remove_prefix(opening.size());
  const std::string_view reason = payload.substr(0, payload.find(','));
  const bool is_reason = reason.size() > 2 && drop_reason_named(reason.substr(1, reason.size() - 2));
  return (is_reason || reason == "null") && payload.substr(reason.size()).starts_with(R"(,"rule":")") &&
         payload.find(R"(,"age_ms":)") != std::string_view::npos;
}

std::vector<std::string> destinations(const Notify& notify, const Occasion& occasion) {
  std::vector<std::string> topics;
  const auto response_topic = occasion.message.properties.text(codec::PropertyId::response_topic);
  const auto allows = [&](const std::string& filter) { return filter_matches(filter, *response_topic); };
  if (response_topic && std::any_of(notify.response_topics.begin(), notify.response_topics.end(), allows)) {
    topics.emplace_back(*response_topic);
  }
  if (notify.topic) {
    std::string topic = notify.topic->render(occasion);
    if (topics.empty() || topics.front() != topic) topics.push_back(std::move(topic));
  }
  // On the topic of its own message, a notice would reach the device as that very command.
  std::erase_if(topics, [&](const std::string& topic) {
    return topic.size() > longest_topic || !codec::is_valid_topic_name(topic) || !is_printable(topic) ||
           topic == occasion.message.topic;
  });
  return topics;
}

}  // namespace

bool announces(const Rule* rule, CommandOutcome outcome) {
  return rule != nullptr && rule->notify &&
         std::ranges::find(rule->notify->on, outcome) != rule->notify->on.end();
}

std::vector<Notice> notices_for(const Occasion& occasion) {
  if (!announces(occasion.rule, occasion.outcome) || is_notice(occasion.message)) return {};
  const Notify& notify = occasion.rule->notify.value();
  std::vector<Notice> notices;
  for (std::string& topic : destinations(notify, occasion)) {
    Notice& notice = notices.emplace_back();
    notice.topic = std::move(topic);
    notice.payload = (notify.payload ? *notify.payload : standard_payload()).render(occasion);
    codec::PropertyWriter properties(notice.properties);
    if (const auto data = occasion.message.properties.text(codec::PropertyId::correlation_data)) {
      properties.add(codec::PropertyId::correlation_data, *data);
    }
    const bool is_drop = occasion.outcome == CommandOutcome::dropped;
    properties.add_user_property(notice_property,
                                 is_drop ? name_of(occasion.reason) : name_of(occasion.outcome));
  }
  return notices;
}

bool is_notice(const Message& message) {
  for (const codec::Property& property : message.properties) {
    if (property.id == codec::PropertyId::user_property && property.text == notice_property) return true;
  }
  return is_standard_payload(message.payload);
}

}  // namespace freshgate::policy
