// Asks the store for due messages, and routes its answers.
#include "core/session/sweeper.hpp"

#include "core/session/registry.hpp"
#include "core/session/session.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t sweep_messages = 256;
constexpr std::size_t sweep_bytes = 512U << 10U;
// Expiries that are close together share a commit.
constexpr Duration rest = 100ms;

}  // namespace

Sweeper::Sweeper(Context& context, Instant next_due, std::uint64_t reviewed_policy)
    : context_(context), next_due_(next_due), reviewed_policy_(reviewed_policy) {
  context.scheduler.touch(*this);
}

void Sweeper::review_all() {
  review_after_ = MessageKey{};
  scan_outdated_ = scanning_;
  context_.scheduler.touch(*this);
}

void Sweeper::step(Alarm& alarm) {
  if (context_.stopping_since != never) return;
  if (!sweeping_ && alarm.reached(std::max(next_due_, resting_until_))) {
    sweeping_ = true;
    context_.journal.ask({.kind = Query::Kind::due,
                          .due = context_.now,
                          .max_messages = sweep_messages,
                          .max_bytes = sweep_bytes});
  }
  if (!review_after_ || scanning_) return;
  if (context_.stored_bytes == 0) {
    review_after_.reset();
    reviewed_policy_ = context_.settings.policy_fingerprint;
    return;
  }
  scanning_ = true;
  context_.journal.ask({.kind = Query::Kind::scan,
                        .key = *review_after_,
                        .max_messages = sweep_messages,
                        .max_bytes = sweep_bytes});
}

void Sweeper::on_outcome(BatchResult& outcome) {
  next_due_ = outcome.next_due;
  context_.scheduler.touch(*this);
  const auto lane_of = [&](const MessageKey& key) -> Lane* {
    Session* session = context_.sessions->find(key.session);
    if (session == nullptr) return nullptr;
    context_.scheduler.touch(*session);
    return &session->lane(key.direction);
  };
  // Pages first: what they bring into memory is left alone by the other answers.
  for (Answer& answer : outcome.answers) {
    if (answer.query.kind != Query::Kind::page) continue;
    if (Lane* lane = lane_of(answer.query.key)) lane->on_page(answer.messages);
  }
  Gone gone;
  for (Answer& answer : outcome.answers) {
    const Query::Kind kind = answer.query.kind;
    if (kind == Query::Kind::oldest || kind == Query::Kind::replaced) {
      Lane* lane = lane_of(answer.query.key);
      if (lane == nullptr) continue;
      kind == Query::Kind::oldest ? lane->on_oldest(answer, gone) : lane->on_replaced(answer.messages, gone);
    } else if (kind != Query::Kind::page) {
      const std::size_t gone_before = gone.size();
      for (Message& message : answer.messages) {
        if (Lane* lane = lane_of(message.key)) {
          lane->review(message, gone);
        } else {
          context_.journal.erase(message.key);  // its session's record did not survive a damaged file
        }
      }
      on_swept(answer, gone.size() > gone_before);
    }
  }
}

void Sweeper::on_swept(const Answer& answer, bool dropped_any) {
  if (answer.query.kind == Query::Kind::due) {
    sweeping_ = false;
    const bool more = dropped_any && answer.messages.size() >= sweep_messages;
    resting_until_ = more ? context_.now : context_.now + rest;
    return;
  }
  scanning_ = false;
  if (std::exchange(scan_outdated_, false)) return;
  if (!answer.messages.empty()) {
    review_after_ = answer.messages.back().key;
    return;
  }
  review_after_.reset();
  if (reviewed_policy_ != context_.settings.policy_fingerprint) context_.journal.save_meta();
  reviewed_policy_ = context_.settings.policy_fingerprint;
}

}  // namespace freshgate::core
