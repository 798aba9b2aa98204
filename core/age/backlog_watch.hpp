// How long a message may have waited at the broker.
//
// MQTT does not mark the end of a backlog, and on most brokers the answer to a ping can overtake it. But a
// broker keeps a connected client's messages back for two reasons only: its window is full, or it paces a
// resumed session. Once neither can be so, nothing is waiting.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/age/broker_traits.hpp"
#include "core/runtime/scheduler.hpp"

namespace freshgate::core {

class BacklogWatch {
 public:
  // The broker's window, as far as it can be seen from here.
  struct Window {
    std::size_t held = 0;       // messages whose acknowledgement has not left
    std::size_t returning = 0;  // those whose acknowledgement may still be on its way
    Instant last_ack = long_ago;
    Duration reach{0};            // from an acknowledgement to the message for which it makes room
    std::size_t surely_held = 0;  // without those whose acknowledgement TCP may just not have confirmed yet
  };

  // For a session that has just begun.
  BacklogWatch(BrokerTraits& traits, Instant asked_at)
      : traits_(traits), asked_at_(asked_at), floor_(asked_at), since_(asked_at) {}
  // It had everything until `caught_up`. `settle` is the longest pause in a backlog that the user knows of.
  void resume(Instant now, Instant caught_up, Duration settle);
  void raise_floor(Instant caught_up) { floor_ = std::max(floor_, caught_up); }

  // Whatever is waiting was published after floor().
  bool behind() const { return state_ >= State::behind; }
  bool resuming() const { return state_ == State::resuming; }
  bool may_be_waiting(Instant now) const { return state_ != State::live && !has_emptied(now); }
  Instant floor() const { return floor_; }
  // When it last fell behind or caught up.
  Instant since() const { return since_; }

  // Before and after each message. It cannot have left the broker before `sent_after`.
  void before_message(Instant now, const Window& window);
  void after_message(Instant now, const Window& window, Instant sent_after);
  void on_acknowledged(Instant now, const Window& window);
  void no_room_before(Instant moment) { room_since_ = std::max(room_since_, moment); }
  // The gateway is not taking messages, or the link is not carrying them.
  void on_blocked(Instant now, Instant since);

  // Silence ends a backlog only if a ping shows that the connection was alive.
  bool wants_ping(Alarm& alarm, const Window& window, Duration round_trip) const;
  void on_ping(Instant now, const Window& window);
  void on_timely_answer(Instant now, Instant ping_sent, const Window& window);
  // So does an upload that moves.
  void on_upload_moved(Instant now, const Window& window);

  // Steady traffic looks like a full window that is as small as the traffic. Holding the acknowledgements
  // back for a moment tells which it is.
  void test_window(Alarm& alarm, Instant now, const Window& window);
  bool holds_acks(Alarm& alarm) const { return !alarm.reached(test_ends_); }

 private:
  enum class State : std::uint8_t {
    live,
    window_full,  // or it may be; but no message has come yet that can have waited
    behind,
    resuming,
  };

  void enter(State state, Instant now);
  bool has_emptied(Instant now) const {
    return state_ == State::window_full && now >= room_since_ + patience(now);
  }
  Duration patience(Instant now) const;
  Instant empty_at(Instant now) const;
  Instant pause_over_at() const { return std::max(paced_until_, settled_at_); }
  void note_pace(Instant now, Duration reach);

  BrokerTraits& traits_;
  Instant asked_at_;  // with CONNECT
  Instant floor_;
  Instant since_;
  Instant room_since_ = long_ago;   // never while the window may be full
  Instant paced_until_ = long_ago;  // a pacing broker with anything left would have sent it by then
  Instant settled_at_ = long_ago;   // and one that pauses as the user says
  Instant ping_sent_ = long_ago;
  Instant test_ends_ = long_ago;
  Duration settle_{0};
  std::uint32_t resumed_messages_ = 0;
  std::uint32_t load_since_ping_ = 0;  // in the window at that ping, and sent since
  std::uint32_t window_before_test_ = 0;
  State state_ = State::live;
};

}  // namespace freshgate::core
