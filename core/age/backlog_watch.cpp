// The evidence that a backlog is over.
#include "core/age/backlog_watch.hpp"

#include <cstdint>
#include <utility>

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using BrokerKind = BrokerTraits::Kind;

// How long the window must have had room. The more time that would excuse, the longer. A broker may be slow
// to begin with a resumed session's queue.
constexpr Duration min_room = 150ms;
constexpr Duration max_room = 250ms;
constexpr Duration max_room_on_resuming = 400ms;
constexpr Duration max_room_to_begin = 1s;

// AWS IoT sends ten stored messages a second, and may save up one second's worth.
constexpr Duration fastest_pace = 100ms;
constexpr std::uint32_t paced_burst = 12;
constexpr Duration slowest_pace = 140ms;
constexpr Duration slowest_known_pace = 200ms;
constexpr Duration pause_in_pace = 300ms;
constexpr Duration pause_in_known_pace = 1500ms;
// After a shorter absence, traffic too slow to outrun a pacing broker would never be told from one. Only a
// broker that is known to pace is waited for then.
constexpr Duration short_absence = 3s;

constexpr Duration ping_spacing = 100ms;
constexpr Duration idle_ping_spacing = 1s;
constexpr Duration window_test_lasts = 700ms;
constexpr Duration pause_at_full_window = 250ms;
constexpr Duration min_rest = 2s;
constexpr Duration rest_at_usual_window = 1min;
constexpr Duration max_rest = 10min;
constexpr std::size_t usual_window = 10;

}  // namespace

void BacklogWatch::resume(Instant now, Instant caught_up, Duration settle) {
  enter(State::resuming, now);
  floor_ = caught_up;
  room_since_ = now;
  settle_ = settle;
  if (traits_.kind == BrokerKind::paced) {
    paced_until_ = now + pause_in_known_pace;
  } else if (traits_.kind == BrokerKind::unknown && now - caught_up >= short_absence) {
    paced_until_ = now + pause_in_pace;
  }
  if (settle > 0ms) settled_at_ = now + settle;
}

void BacklogWatch::enter(State state, Instant now) {
  if (behind() != (state >= State::behind)) since_ = now;
  state_ = state;
  if (state == State::live) paced_until_ = settled_at_ = long_ago;
}

Duration BacklogWatch::patience(Instant now) const {
  const Duration at_stake = std::min(room_since_, now) - floor_;
  if (!resuming()) return std::clamp(at_stake / 8, min_room, max_room);
  return std::clamp(at_stake / 8, max_room, max_room_on_resuming);
}

Instant BacklogWatch::empty_at(Instant now) const {
  const Instant begun_by =
      resuming() ? since_ + std::min((since_ - floor_) / 8, max_room_to_begin) : long_ago;
  return std::max({room_since_ + patience(now), begun_by, pause_over_at()});
}

void BacklogWatch::before_message(Instant now, const Window& window) {
  if (state_ != State::window_full) return;
  // With no acknowledgement to make room for it, it shows that there was room.
  const bool released =
      now < window.last_ack + window.reach + patience(now) || window.held > window.surely_held;
  enter(released && !has_emptied(now) ? State::behind : State::live, now);
}

void BacklogWatch::after_message(Instant now, const Window& window, Instant sent_after) {
  ++load_since_ping_;
  // Mosquitto 2.0.11 exceeds its window in answer to acknowledgements, so what follows one proves little.
  const std::size_t credible = now >= window.last_ack + window.reach  ? SIZE_MAX
                               : traits_.kind == BrokerKind::in_order ? 0
                                                                      : usual_window;
  if (std::min(window.surely_held, credible) > traits_.window) {
    traits_.window = std::min(window.surely_held, credible);
    if (window_before_test_ != 0 && traits_.window >= usual_window) test_ends_ = now + pause_at_full_window;
  }
  if (resuming()) note_pace(now, window.reach);
  if (window.held + window.returning < traits_.window) return;
  if (state_ == State::live) {
    enter(State::window_full, now);
    floor_ = sent_after;
  }
  room_since_ = never;
  on_acknowledged(now, window);
}

void BacklogWatch::note_pace(Instant now, Duration reach) {
  const bool outran_pace = ++resumed_messages_ > paced_burst + (now - asked_at_) / fastest_pace;
  // Later on, live messages may have helped it along, so that says nothing of the next connection.
  if (outran_pace && traits_.kind == BrokerKind::unknown && now < since_ + 2 * reach)
    traits_.kind = BrokerKind::unpaced;
  const bool known_to_pace = traits_.kind == BrokerKind::paced;
  if (known_to_pace || (traits_.kind == BrokerKind::unknown && !outran_pace && now < paced_until_)) {
    const Duration pause = known_to_pace ? pause_in_known_pace : pause_in_pace;
    const Duration pace = known_to_pace ? slowest_known_pace : slowest_pace;
    paced_until_ = std::min(std::max(paced_until_, now) + pace, now + pause + paced_burst * fastest_pace);
    // Its first message may be late, and the pace counts from that.
    if (known_to_pace && resumed_messages_ == 1) paced_until_ = now + pause;
  } else {
    paced_until_ = long_ago;
  }
  if (settle_ > 0ms) settled_at_ = now + settle_;
}

void BacklogWatch::on_acknowledged(Instant now, const Window& window) {
  if (window.held >= traits_.window || room_since_ <= now) return;
  const bool may_be_full = window.held + window.returning >= traits_.window;
  room_since_ = may_be_full ? std::max(now, window.last_ack + window.reach) : now;
}

void BacklogWatch::on_blocked(Instant now, Instant since) {
  if (!may_be_waiting(now)) floor_ = since;
  if (!behind()) enter(State::behind, now);
  room_since_ = never;
  ping_sent_ = long_ago;
}

bool BacklogWatch::wants_ping(Alarm& alarm, const Window& window, Duration round_trip) const {
  if (!behind() || room_since_ == never) return false;
  const Instant useful_from = traits_.kind == BrokerKind::in_order
                                  ? pause_over_at()
                                  : std::max(empty_at(never) - round_trip, room_since_ - window.reach);
  // Otherwise a round trip that is taken for longer than it is would never be corrected.
  const Instant to_measure = std::max(ping_sent_, since_) + std::max(idle_ping_spacing, 2 * round_trip);
  return alarm.reached(
      std::min(std::max(useful_from, ping_sent_ + std::max(ping_spacing, round_trip)), to_measure));
}

void BacklogWatch::on_ping(Instant now, const Window& window) {
  if (room_since_ == never) return;
  ping_sent_ = now;
  load_since_ping_ = static_cast<std::uint32_t>(window.held);
}

void BacklogWatch::on_timely_answer(Instant now, Instant ping_sent, const Window& window) {
  if (!behind()) return;
  const bool had_room = now >= empty_at(now) && ping_sent >= room_since_ - window.reach;
  const bool sent_all = traits_.kind == BrokerKind::in_order && ping_sent == ping_sent_ &&
                        ping_sent >= pause_over_at() && load_since_ping_ < traits_.window;
  if (!had_room && !sent_all) return;
  enter(State::live, now);
  if (window.held < traits_.window) return;
  enter(State::window_full, now);
  floor_ = ping_sent;
}

void BacklogWatch::on_upload_moved(Instant now, const Window& window) {
  if (!behind()) return;
  if (now >= empty_at(now)) return enter(State::live, now);
  // The acknowledgements wait behind the upload, so the broker has sent all that it can.
  if (!resuming() && now >= window.last_ack + window.reach + patience(now)) enter(State::window_full, now);
}

void BacklogWatch::test_window(Alarm& alarm, Instant now, const Window& window) {
  if (window_before_test_ != 0) {
    const bool is_ample = traits_.window >= 2 * std::size_t{window_before_test_} + usual_window;
    if (!is_ample && !alarm.reached(test_ends_)) return;
    // A small one may have had too little traffic to fill it. A usual one has most likely been found.
    const bool is_small = traits_.window < usual_window;
    const bool may_be_larger = is_ample || (is_small && traits_.window > window_before_test_);
    traits_.rest_from_tests =
        may_be_larger
            ? 0ms
            : std::clamp(2 * traits_.rest_from_tests, is_small ? min_rest : rest_at_usual_window, max_rest);
    // The acknowledgements that now leave together fill the window for a moment.
    traits_.next_window_test = now + 2 * window.reach + traits_.rest_from_tests;
    window_before_test_ = 0;
    test_ends_ = long_ago;
    return;
  }
  const Duration wait = traits_.window < usual_window || traits_.rest_from_tests == 0ms ? 500ms : 2500ms;
  const bool keeps_filling = behind() && room_since_ != never && room_since_ > now;
  if (!keeps_filling || now < std::max(since_ + wait, traits_.next_window_test)) return;
  window_before_test_ = static_cast<std::uint32_t>(traits_.window);
  traits_.next_window_test = test_ends_ = now + window.reach + std::max(window_test_lasts, 2 * window.reach);
  alarm.set(test_ends_);
}

}  // namespace freshgate::core
