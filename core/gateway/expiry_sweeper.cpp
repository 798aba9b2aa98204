// Asks the store for due messages, and routes its answers.
#include "core/gateway/expiry_sweeper.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t sweep_messages = 256;
constexpr std::size_t sweep_bytes = 512U << 10U;
// Expiries that are close together share a commit.
constexpr Duration rest = 100ms;

}  // namespace

ExpirySweeper::ExpirySweeper(FlowServices& services, Scheduler& scheduler, SessionTable& sessions,
                             Instant next_due, std::uint64_t reviewed_policy)
    : services_(services),
      scheduler_(scheduler),
      sessions_(sessions),
      next_due_(next_due),
      reviewed_policy_(reviewed_policy) {
  scheduler.touch(*this);
}

void ExpirySweeper::review_all() {
  review_after_ = MessageKey{};
  if (scan_ == Scan::asked) scan_ = Scan::outdated;
  scheduler_.touch(*this);
}

void ExpirySweeper::step(Alarm& alarm) {
  if (stopped_) return;
  if (!sweeping_ && alarm.reached(std::max(next_due_, resting_until_))) {
    sweeping_ = true;
    services_.writes.ask({.kind = Query::Kind::due,
                          .due = services_.clock.now(),
                          .max_messages = sweep_messages,
                          .max_bytes = sweep_bytes});
  }
  if (!review_after_ || scan_ != Scan::idle) return;
  if (services_.quota.stored_bytes() == 0) {
    review_after_.reset();
    reviewed_policy_ = services_.settings.policy_fingerprint;
    return;
  }
  scan_ = Scan::asked;
  services_.writes.ask({.kind = Query::Kind::scan,
                        .key = *review_after_,
                        .max_messages = sweep_messages,
                        .max_bytes = sweep_bytes});
}

void ExpirySweeper::on_result(BatchResult& result, Gone& gone) {
  next_due_ = result.next_due;
  scheduler_.touch(*this);
  const auto flow_of = [&](const MessageKey& key) -> Flow* {
    Session* session = sessions_.find(key.session);
    if (session == nullptr) return nullptr;
    scheduler_.touch(*session);
    return &*session->flows()[key.direction];
  };
  Flow::sort_for_handling(result.answers);
  for (Answer& answer : result.answers) {
    const Query::Kind kind = answer.query.kind;
    if (kind != Query::Kind::due && kind != Query::Kind::scan) {
      if (Flow* flow = flow_of(answer.query.key)) flow->on_answer(answer, gone);
    } else {
      const std::size_t gone_before = gone.size();
      for (Message& message : answer.messages) {
        if (Flow* flow = flow_of(message.key)) {
          flow->paging().review(message, gone);
        } else {
          services_.writes.erase(message.key);  // its session's record did not survive a damaged file
        }
      }
      on_swept(answer, gone.size() > gone_before);
    }
  }
}

void ExpirySweeper::on_swept(const Answer& answer, bool dropped_any) {
  if (answer.query.kind == Query::Kind::due) {
    sweeping_ = false;
    const bool more = dropped_any && answer.messages.size() >= sweep_messages;
    resting_until_ = more ? services_.clock.now() : services_.clock.now() + rest;
    return;
  }
  if (std::exchange(scan_, Scan::idle) == Scan::outdated) return;
  if (!answer.messages.empty()) {
    review_after_ = answer.messages.back().key;
    return;
  }
  review_after_.reset();
  if (reviewed_policy_ != services_.settings.policy_fingerprint) services_.writes.save_meta();
  reviewed_policy_ = services_.settings.policy_fingerprint;
}

}  // namespace freshgate::core
