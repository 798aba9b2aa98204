// Notices a setback, waits it out, and gives up what the broker will never take.
#include "core/flow/retries.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::ReasonCode;

// Before the broker is pinged, and again after its answer.
constexpr Duration time_to_acknowledge = 5s;
// For the gateway to take messages over from their sender, who would otherwise bring them back as new ones.
constexpr Duration time_to_take_over = 1s;
constexpr std::size_t max_passed_once = 1024;

bool is_unanswered(const Entry& entry) {
  return entry.phase != Phase::refused && entry.phase != Phase::release_due;
}

// Late, it would undo what came after it.
bool must_not_come_late(const Entry& entry) {
  return entry.retain || (entry.matched != nullptr && entry.matched->kind != policy::Kind::event);
}

}  // namespace

bool may_succeed_later(ReasonCode reason) {
  return reason == ReasonCode::quota_exceeded || reason == ReasonCode::message_rate_too_high ||
         reason == ReasonCode::server_busy || reason == ReasonCode::packet_identifier_in_use;
}

void Retries::on_attached() {
  inquiry_ = {};
  if (std::exchange(state_, State::flowing) != State::flowing)
    pacer_.resume(std::max(queue_.now(), pacer_.paused_until()));
}

void Retries::set_back(std::string_view why) {
  if (state_ != State::flowing) return;
  state_ = State::set_back;
  if (pacer_.setbacks() == 0) queue_.session().report(Severity::warning, "publishing slowed", why);
  pacer_.on_setback(queue_.now());
}

void Retries::on_accepted(Position entry) {
  Entries& in_flight = queue_.in_flight();
  const bool in_order = std::all_of(in_flight.begin(), entry, [](const Entry& earlier) {
    return earlier.progress.stage == Stage::released;
  });
  pacer_.on_accepted(queue_.now(), in_order && state_ == State::flowing);
  if (in_order) return;
  outdate(entry->topic, entry);
  // A crash must not bring back what this one has replaced, once its sender is not going to repeat it.
  for (auto earlier = in_flight.begin(); earlier != entry; ++earlier) {
    if (!earlier->outdated || std::exchange(earlier->progress.replaced, true) || !earlier->stored()) continue;
    entry->ticket = queue_.services().writes.update(*earlier);
  }
  entry->ticket = std::max(entry->ticket, queue_.last_drop());
}

// QoS 0 has no answer, and counts as taken.
void Retries::on_written_at_most_once(const Entry& entry) {
  if (must_not_come_late(entry)) outdate(entry.topic, queue_.in_flight().end());
}

void Retries::outdate(std::string_view topic, Position end) {
  for (auto position = queue_.in_flight().begin(); position != end;) {
    const auto earlier = position++;
    if (earlier->progress.stage == Stage::released || earlier->topic != topic ||
        !must_not_come_late(*earlier))
      continue;
    earlier->outdated = true;
    if (earlier->phase == Phase::refused)
      give_up(earlier, DropReason::superseded,
              "the broker took a later message on its topic, but not this one");
  }
}

void Retries::on_refused(Position entry, ReasonCode reason) {
  set_back("the broker answered: " + std::string(describe(reason)));
  entry->written = entry->resent;
  queue_.inflight().free_slot(*entry);
  // The broker still knows that id from an exchange that the gateway has given up.
  if (reason == ReasonCode::packet_identifier_in_use && !entry->resent) {
    entry->progress.stage = Stage::fresh;
    entry->progress.packet_id = 0;
  }
  queue_.move(entry, Phase::refused);
  queue_.look_again_by(queue_.due(*entry));
  if (entry->outdated)
    give_up(entry, DropReason::superseded, "the broker took a later message on its topic, but not this one");
}

void Retries::step(Alarm& alarm) {
  // Later in the pause the broker may be taking messages again, and they would pass the refused ones.
  if (state_ != State::flowing && queue_.queued().empty() && queue_.awaiting_commit().empty())
    pacer_.stop_probing();
  if (state_ == State::set_back && std::ranges::all_of(queue_.in_flight(), [](const Entry& entry) {
        return entry.phase == Phase::refused;
      })) {
    resume(alarm);
  }
}

void Retries::watch(Alarm& alarm) {
  Entries& in_flight = queue_.in_flight();
  const auto oldest = std::ranges::find_if(in_flight, is_unanswered);
  if (oldest == in_flight.end() || oldest->written_at > inquiry_.began) inquiry_ = {};
  if (oldest == in_flight.end()) return;
  // A new connection is costly, and so is asked for less and less often.
  const unsigned doublings = receiver().speaks_5() ? std::min(pacer_.setbacks(), 5U) : 0;
  const Duration patience = time_to_acknowledge * (1U << doublings);
  if (inquiry_.began == never) {
    if (!alarm.reached(oldest->written_at + patience)) return;
    inquiry_ = {.began = queue_.now(), .ping = receiver().pings_sent()};
  }
  // An answer may be waiting unread.
  if (receiver().paused()) inquiry_.read_at = never;
  if (inquiry_.read_at == never && !receiver().paused() && receiver().has_answered_ping_after(inquiry_.ping))
    inquiry_.read_at = queue_.now();
  if (inquiry_.read_at == never || !alarm.reached(inquiry_.read_at + patience)) return;

  set_back("the broker answers pings, but has not acknowledged a message");
  const Instant began = std::exchange(inquiry_, {}).began;
  for (auto position = oldest; position != in_flight.end();) {
    const auto entry = position++;
    if (!is_unanswered(*entry) || entry->written_at > began) continue;
    queue_.move(entry, Phase::refused);
    if (entry->progress.stage == Stage::released) continue;
    if (entry->outdated) {
      give_up(entry, DropReason::unconfirmed,
              "the broker acknowledged a later message on its topic, but not this one");
    } else if (entry->once_only() && !entry->observing()) {
      give_up(entry, DropReason::unconfirmed, "it was never acknowledged, and its rule says resend: false");
    }
  }
  queue_.session().touch();
}

void Retries::resume(Alarm& alarm) {
  Entries& in_flight = queue_.in_flight();
  const bool reconnects = receiver().speaks_5() && std::ranges::any_of(in_flight, &Entry::holds_slot);
  if (!alarm.reached(pacer_.paused_until() + (reconnects ? time_to_take_over : 0ms))) return;
  if (!pacer_.has_probed()) passed_once_ = {};
  for (auto position = in_flight.begin(); position != in_flight.end();) {
    const auto entry = position++;
    if (!is_hopeless(*entry)) continue;
    give_up(entry, entry->holds_slot ? DropReason::unconfirmed : DropReason::upstream_refused,
            "time and again the broker took later messages, but not this one");
  }
  if (receiver().speaks_5() && std::ranges::any_of(in_flight, &Entry::holds_slot)) {
    state_ = State::needs_new_connection;
    return;
  }
  state_ = State::flowing;
  pacer_.resume(queue_.now());
  queue_.rewind();
}

bool Retries::is_hopeless(const Entry& entry) {
  if (!entry.passed_over || !pacer_.has_probed()) return false;
  if (std::erase(passed_once_, entry.number) != 0) return true;
  if (passed_once_.size() < max_passed_once) passed_once_.push_back(entry.number);
  return false;
}

void Retries::give_up(Position entry, DropReason reason, std::string why) {
  const codec::PacketId id = entry->progress.packet_id;
  queue_.drop(entry, reason, std::move(why));
  // Before MQTT 5 the broker counts no window.
  if (!receiver().speaks_5()) queue_.inflight().release_abandoned(id);
}

bool Retries::may_prepare(Alarm& alarm) const {
  if (pacer_.is_probing()) return true;
  if (state_ != State::flowing || !alarm.reached(pacer_.paused_until())) return false;
  const std::uint32_t rate = pacer_.rate(queue_.now(), publish_rate());
  // What is prepared counts as possibly sent after a crash, so only a tenth of a second's worth is.
  return rate == 0 || queue_.awaiting_commit().size() <= rate / 10;
}

bool Retries::may_write(Alarm& alarm) const {
  return (state_ == State::flowing || pacer_.is_probing()) && alarm.reached(pacer_.next_turn(publish_rate()));
}

bool Retries::is_holding_back() const {
  return state_ != State::flowing || pacer_.setbacks() > 0 || queue_.now() < pacer_.next_turn(publish_rate());
}

bool Retries::wants_ping() const {
  return inquiry_.began != never && queue_.has_receiver() && receiver().pings_sent() == inquiry_.ping;
}

}  // namespace freshgate::core
