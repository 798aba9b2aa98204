// Waits only as long as that pays: a sender with a small window sends nothing more until it is acknowledged.
#include "core/runtime/commit_spacing.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::core {
namespace {

// A few messages cost little however they are written.
constexpr unsigned commits_in_a_stream = 8;
constexpr unsigned max_waits_in_vain = 3;
constexpr Duration rest = std::chrono::seconds(5);

}  // namespace

bool CommitSpacing::holds_back(std::size_t messages, Instant now) {
  if (messages_ == 0) first_joined_ = now;
  if (std::exchange(messages_, messages) != messages) last_joined_ = now;
  const bool may_wait = messages > 0 && run_ >= commits_in_a_stream && now >= rests_until_;
  const bool was_holding = std::exchange(holding_, may_wait && now < last_taken_ + spacing);
  if (holding_) return true;
  if (was_holding && may_wait) {
    waits_in_vain_ = last_joined_ - first_joined_ >= spacing / 4 ? 0 : waits_in_vain_ + 1;
    if (waits_in_vain_ >= max_waits_in_vain) rests_until_ = now + rest;
  }
  if (std::exchange(messages_, 0) == 0) return false;
  run_ = now - std::exchange(last_taken_, now) < 4 * spacing ? std::min(run_ + 1, commits_in_a_stream) : 1;
  return false;
}

}  // namespace freshgate::core
