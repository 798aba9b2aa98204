// The messages of a flow that are only on disk: brought in a page at a time, or looked at where they lie.
#pragma once

#include <cstddef>
#include <set>
#include <vector>

#include "core/flow/message_queue.hpp"

namespace freshgate::core {

inline constexpr std::size_t page_messages = 256;
inline constexpr std::size_t page_bytes = 128U << 10U;

// Messages dropped while one batch's answers are handled. Its other answers may still name them.
using Gone = std::set<Sequence>;

class Paging {
 public:
  explicit Paging(MessageQueue& queue) : queue_(queue) {}

  void ask_for_page();
  void on_page(std::vector<Message>& messages);
  // Memory must not grow with the number of absent devices' messages.
  void unload_queued();

  bool is_only_on_disk(const Message& message, const Gone& gone) const;
  // It is due, or the policy or the trust in the clock has changed.
  void review(Message& message, Gone& gone);
  void on_replaced(std::vector<Message>& messages, Gone& gone);
  void evict(Message& message, Gone& gone);

 private:
  Position load(Message& message, Phase phase);
  void take_in(Message& message);
  void end_review(Sequence sequence, Gone& gone);

  MessageQueue& queue_;
  bool loading_ = false;
};

}  // namespace freshgate::core
