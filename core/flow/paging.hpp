// The messages of a flow that are only on disk: brought in a page at a time, or looked at where they lie.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <vector>

#include "core/flow/message_queue.hpp"
#include "core/model/cancellation.hpp"

namespace freshgate::core {

inline constexpr std::size_t page_messages = 256;
inline constexpr std::size_t page_bytes = 128U << 10U;

// Messages dropped while one batch's answers are handled. Its other answers may still name them.
using Gone = std::set<Sequence>;

class Paging {
 public:
  Paging(MessageQueue& queue, const FlowRecord& record)
      : queue_(queue), unretained_before_(record.unretained_before) {}
  void write_to(FlowRecord& record) const { record.unretained_before = unretained_before_; }

  void ask_for_more(Alarm& alarm);
  bool can_rest() const { return !loading_ && unretained_before_ == 0; }

  void on_written(std::vector<Message>& messages);
  void on_page(Answer& answer);
  void on_ahead(Answer& answer);
  // Memory must not grow with the number of absent devices' messages.
  void unload_queued();
  // All that is in the flow now loses its retain flag, on disk as it is loaded.
  void unretain_all();
  void on_flow_empty() { unretained_before_ = 0; }

  bool is_only_on_disk(const Message& message, const Gone& gone) const;
  // It is due, or the policy or the trust in the clock has changed.
  void review(Message& message, Gone& gone);
  void on_replaced(std::vector<Message>& messages, Gone& gone);
  void evict(Message& message, Gone& gone);
  std::optional<Cancellation> cancel(Message& message, Gone& gone);

 private:
  Position load(Message& message, Phase phase);
  MessageKey key_after(Sequence sequence) const;
  bool may_load(const Message& message);
  void ask_for_ahead();
  void ask_for_page();
  void take_in_ahead(Message& message);
  void take_in(Message& message);
  void end_review(Sequence sequence, Gone& gone);

  MessageQueue& queue_;
  Sequence unretained_before_;
  std::uint32_t awaited_bytes_ = 0;  // of the next payload, while other large ones fill the memory
  bool loading_ = false;
  bool written_came_ = false;  // since the flow last went to disk
};

}  // namespace freshgate::core
