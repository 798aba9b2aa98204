// Spreads pings over the connections, and asks a second one before it believes in a stall.
#include "core/age/path_watch.hpp"

#include <algorithm>

#include "policy/lives.hpp"

namespace freshgate::core {
namespace {

constexpr Duration day = std::chrono::days(1);
// Keep-alives that are spread more finely than this reveal nothing more.
constexpr Duration finest_spread = std::chrono::seconds(1);
// A connection that is taken over is replaced sooner.
constexpr Duration time_to_restart{500};

}  // namespace

void PathWatch::join(Member& member) {
  member.place = members_.emplace(clock_.now() + member.keep_alive.interval(), &member);
  keep_alives_a_day_ += day / member.keep_alive.interval();
  if (members_.size() == 1) {
    state_ = State::working;
    last_probe_ = clock_.now();
    // It may have other settings now, or be another broker.
    if (clock_.now() - time_to_restart >= lost_at_) traits = {};
  }
  lost_at_ = never;
  if (!in_doubt()) proven_at_ = std::max(proven_at_, member.keep_alive.carried_at());
}

void PathWatch::leave(Member& member) {
  set_brings_commands(member, false);
  keep_alives_a_day_ -= day / member.keep_alive.interval();
  members_.erase(member.place);
}

void PathWatch::set_brings_commands(Member& member, bool brings_commands) {
  if (std::exchange(member.brings_commands, brings_commands) == brings_commands) return;
  brings_commands ? ++bringing_commands_ : --bringing_commands_;
  scheduler_.touch(*this);
}

void PathWatch::requeue(Member& member) {
  auto node = members_.extract(member.place);
  node.key() = clock_.now() + member.keep_alive.interval();
  member.place = members_.insert(std::move(node));
}

void PathWatch::on_ping(Member& member) {
  requeue(member);
  if (member.is_read) last_probe_ = clock_.now();
}

void PathWatch::on_timely_answer(Instant ping_sent) {
  last_answered_ = std::max(last_answered_, ping_sent);
  if (in_doubt() && ping_sent < doubted_at_) return;
  proven_at_ = std::max(proven_at_, ping_sent);
  state_ = State::working;
}

void PathWatch::on_upload_moved() {
  upload_moved_at_ = clock_.now();
  if (!in_doubt()) proven_at_ = clock_.now();
}

void PathWatch::on_overdue(Instant ping_sent) {
  if (state_ == State::working) {
    if (proven_at_ > ping_sent)
      return;  // a later one has been answered, so the trouble is that connection's own
    state_ = State::suspect;
    doubted_at_ = clock_.now();
    return probe();
  }
  if (state_ == State::stalled || ping_sent < doubted_at_) return;
  state_ = State::stalled;
  for (const auto& [due, member] : members_) member->shared_a_stall = true;
  doubt_all(proven_at_);
}

// In a stall each connection backs off by itself, so only its own answer can show that it has recovered.
void PathWatch::doubt_all(Instant carried_at) {
  for (const auto& [due, member] : members_) {
    if (!member->brings_commands) continue;
    member->keep_alive.note_carried(carried_at, clock_.now());
    member->keep_alive.doubt();
    scheduler_.touch(member->owner);
  }
}

void PathWatch::step(Alarm& alarm) {
  const std::optional<Duration> needed = bringing_commands_ > 0 ? probe_interval_() : std::nullopt;
  const Instant was_due = std::exchange(probe_due_, never);
  if (!needed) return;
  // Probes were missed in a hold-up, and there may have been a stall.
  if (was_due != never && clock_.now() - was_due > *needed / 4 + policy::min_probe_interval)
    doubt_all(std::min(proven_at_, was_due));
  // Keep-alives that are spread evenly cost nothing, and also protect lives that are not known yet.
  const Duration interval =
      std::min(*needed, std::max(day / static_cast<Duration::rep>(keep_alives_a_day_), finest_spread));
  if (clock_.now() >= last_probe_ + interval) probe();
  probe_due_ = last_probe_ + interval;
  alarm.set(probe_due_);
}

void PathWatch::probe() {
  last_probe_ = clock_.now();
  Member* chosen = nullptr;
  for (const auto& [due, member] : members_) {
    if (!member->is_read || !member->can_probe || !member->keep_alive.may_ping()) continue;
    if (chosen == nullptr || !member->keep_alive.awaiting()) chosen = member;
    if (!chosen->keep_alive.awaiting()) break;
  }
  if (chosen == nullptr) return;
  requeue(*chosen);
  chosen->keep_alive.ping_soon();
  scheduler_.touch(chosen->owner);
}

}  // namespace freshgate::core
