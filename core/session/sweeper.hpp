// Brings up the stored messages that nobody is asking for: when they are due, and all of them when the policy
// or the trust in the clock has changed.
#pragma once

#include <cstdint>
#include <optional>

#include "core/session/context.hpp"

namespace freshgate::core {

class Sweeper final : public Actor {
 public:
  Sweeper(Context& context, Instant next_due, std::uint64_t reviewed_policy);

  void review_all();
  std::uint64_t reviewed_policy() const { return reviewed_policy_; }
  // Hands every answer to its lane.
  void on_outcome(BatchResult& outcome);
  void step(Alarm& alarm) override;

 private:
  void on_swept(const Answer& answer, bool dropped_any);

  Context& context_;
  Instant next_due_;
  Instant resting_until_ = long_ago;
  std::uint64_t reviewed_policy_;
  std::optional<MessageKey> review_after_;
  bool sweeping_ = false;
  bool scanning_ = false;
  bool scan_outdated_ = false;
};

}  // namespace freshgate::core
