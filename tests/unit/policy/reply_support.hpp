// One device's commands and replies, paired as policy/reply.hpp describes.
#pragma once

#include <algorithm>
#include <list>

#include "policy/reply.hpp"
#include "support.hpp"

namespace freshgate::policy::test {

class Conversation {
 public:
  explicit Conversation(const LoadedPolicy& loaded) : policy_(loaded.policy) {}

  const Policy& policy() const { return *policy_; }

  // Commands are numbered from 1.
  std::optional<Awaited> gets(std::string_view topic, std::string_view payload,
                              std::string_view properties = "") {
    const Message message{"device", topic, payload, codec::Properties(properties)};
    ScannedMessage scanned = policy_->scan(message);
    const Rule* rule = policy_->match(scanned);
    REQUIRE(rule != nullptr);
    auto awaited = awaited_reply(*rule, scanned);
    ++count_;
    if (awaited) open_.push_back({count_, rule, *awaited});
    return awaited;
  }

  // What this tells of each command, such as "1 executed, 2 pending".
  std::string says(std::string_view topic, std::string_view payload, std::string_view properties = "") {
    const Message message{"device", topic, payload, codec::Properties(properties)};
    ScannedMessage scanned = policy_->scan(message);
    std::string news;
    const ReplyKey response = response_key(message);
    tell_oldest(response, news, [&](const Command& command) {
      return command.awaited.response == response ? status_of_response(command.rule, scanned) : std::nullopt;
    });
    for (const Answer& answer : answers_in(*policy_, scanned)) {
      tell_oldest(answer.key, news, [&](const Command& command) {
        return std::ranges::count(command.awaited.parts, answer.key) > 0 ? answer.status_for(*command.rule)
                                                                         : std::nullopt;
      });
    }
    return news;
  }

 private:
  struct Command {
    int number;
    const Rule* rule;
    Awaited awaited;
  };

  template <typename StatusOf>
  void tell_oldest(ReplyKey key, std::string& news, StatusOf status_of) {
    for (auto command = open_.begin(); command != open_.end(); ++command) {
      const auto status = status_of(*command);
      if (!status) continue;
      const auto result = command->awaited.take(key, *status);
      news.append(news.empty() ? "" : ", ").append(std::to_string(command->number)).append(" ");
      news.append(result ? name_of(*result) : "pending");
      if (result) open_.erase(command);
      return;
    }
  }

  std::shared_ptr<const Policy> policy_;
  std::list<Command> open_;
  int count_ = 0;
};

}  // namespace freshgate::policy::test
