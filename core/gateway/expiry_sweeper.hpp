// Brings up the stored messages that nobody is asking for: when they are due, and all of them when the policy
// or the trust in the clock has changed.
#pragma once

#include <cstdint>
#include <optional>

#include "core/gateway/session_table.hpp"

namespace freshgate::core {

class ExpirySweeper final : public Actor {
 public:
  ExpirySweeper(FlowServices& services, Scheduler& scheduler, SessionTable& sessions, Instant next_due,
                std::uint64_t reviewed_policy);

  void review_all();
  bool reviewing() const { return review_after_.has_value(); }
  std::uint64_t reviewed_policy() const { return reviewed_policy_; }
  // Hands every answer to its flow.
  void on_result(BatchResult& result, Gone& gone);
  void stop() { stopped_ = true; }
  void step(Alarm& alarm) override;

 private:
  void on_swept(const Answer& answer, bool dropped_any);

  FlowServices& services_;
  Scheduler& scheduler_;
  SessionTable& sessions_;
  Instant next_due_;
  Instant resting_until_ = long_ago;
  std::uint64_t reviewed_policy_;
  std::optional<MessageKey> review_after_;
  enum class Scan : std::uint8_t { idle, asked, outdated } scan_ = Scan::idle;
  bool sweeping_ = false;
  bool stopped_ = false;
};

}  // namespace freshgate::core
