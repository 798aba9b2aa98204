// Asks TCP as seldom as it can, since each question is a system call.
#include "core/link/socket_watch.hpp"

#include <algorithm>
#include <utility>

#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

// QoS 0 commands are never confirmed, so TCP is asked about them once this many have gathered.
constexpr std::size_t prune_every = 64;
constexpr Duration look_again_when_crowded{20};
constexpr Duration ahead_of_resend{10};

}  // namespace

std::uint64_t SocketWatch::guard(Transport& transport, Instant now, Instant deadline) {
  if (marks_.size() % prune_every == prune_every - 1) prune(transport);
  first_deadline_ = marks_.empty() ? deadline : std::min(first_deadline_, deadline);
  return marks_.emplace_back(Mark{transport.written(), now, deadline}).position;
}

void SocketWatch::confirm(std::uint64_t position) {
  marks_.erase(marks_.begin(), std::ranges::upper_bound(marks_, position, {}, &Mark::position));
}

void SocketWatch::prune(Transport& transport) {
  const auto has_left = [&](const Mark& mark) { return transport.acknowledged(mark.position); };
  marks_.erase(marks_.begin(), std::ranges::partition_point(marks_, has_left));
}

// A reset cannot call back what is on the wire. It can only keep TCP from sending that again.
void SocketWatch::wait_for_those_on_the_wire(Transport& transport, Instant now) {
  const auto is_due = [now](const Mark& mark) { return mark.deadline <= now; };
  const auto timeout = std::ranges::any_of(marks_, is_due) ? transport.resend_timeout() : std::nullopt;
  if (!timeout) return;
  for (Mark& mark : marks_) {
    if (is_due(mark)) mark.deadline = std::exchange(mark.written_at, long_ago) + *timeout - ahead_of_resend;
  }
}

bool SocketWatch::holds_stale_bytes(Transport& transport, Alarm& alarm, Instant now) {
  const bool crowded = is_crowded();
  if (crowded) alarm.set(now + look_again_when_crowded);
  if (!alarm.reached(first_deadline_) && !crowded) return false;
  prune(transport);
  wait_for_those_on_the_wire(transport, now);
  first_deadline_ = never;
  for (const Mark& mark : marks_) first_deadline_ = std::min(first_deadline_, mark.deadline);
  if (marks_.empty()) marks_ = {};
  return alarm.reached(first_deadline_);
}

void SocketWatch::check_invariants() const {
  require(std::ranges::is_sorted(marks_, {}, &Mark::position),
          "guarded commands are in the order of their bytes");
  for (const Mark& mark : marks_)
    require(first_deadline_ <= mark.deadline, "no guarded command is looked at late");
}

}  // namespace freshgate::core
