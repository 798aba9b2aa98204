// Folds a command's items into its story.
#include "proxy/store/stories.hpp"

#include <algorithm>

namespace freshgate::store {
namespace {

using core::CommandOutcome;
using core::StoryItem;

Story::Payload copy_of(const core::PayloadStart& payload) {
  return {payload.size, payload.bytes ? std::optional<std::string>(*payload.bytes) : std::nullopt};
}

// After a crash a story may be begun again, and steps may be repeated.
void add_step(Story& story, const core::Step& step, core::UnixTime time) {
  const auto is_same = [&](const Story::Event& event) { return event.outcome == step.outcome; };
  if (story.reply || std::ranges::any_of(story.events, is_same)) return;
  if (step.outcome == CommandOutcome::queued && !story.events.empty()) return;
  story.events.push_back({step.outcome, time});
  story.drop.reset();
  story.detail.clear();
  if (step.outcome == CommandOutcome::executed || step.outcome == CommandOutcome::rejected) {
    story.reply = {std::string(step.text), copy_of(step.answer)};
    return;
  }
  story.detail = step.text;
  if (step.outcome == CommandOutcome::dropped) story.drop = {step.reason, step.age, step.age_is_bound};
}

}  // namespace

std::optional<Story> story_of(const StoryItem& heading, std::span<const StoryItem> items) {
  const core::Heading command = heading.heading();
  Story story{.number = heading.label.number,
              .change = items.back().label.change,
              .arrived = heading.label.time,
              .direction = command.direction,
              .qos = command.qos,
              .upstream = std::string(command.upstream),
              .receiver = std::string(command.receiver),
              .sender = std::string(command.sender),
              .id = std::string(command.id),
              .topic = std::string(command.topic),
              .rule = std::string(command.rule),
              .payload = copy_of(command.payload)};
  for (const codec::Property& property : command.properties)
    story.user_properties.emplace_back(property.text, property.value);
  for (const StoryItem& item : items) {
    if (item.kind == StoryItem::Kind::step) add_step(story, item.step(), item.label.time);
    if (item.kind == StoryItem::Kind::absence) story.absence = item.absence();
  }
  if (!story.events.empty()) return story;
  if (!command.stored) return std::nullopt;
  story.events.push_back({CommandOutcome::queued, story.arrived});
  return story;
}

}  // namespace freshgate::store
