// Whether the session at the broker is still this gateway's to connect to. It never fights a device that has
// moved.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/model/records.hpp"

namespace freshgate::core {

class Ownership {
 public:
  enum class State : std::uint8_t {
    ours,
    crowded_out,  // ours, but not held: another device needed the connection or its memory
    suspect,      // the broker closed without a reason, as Mosquitto 2.0 does on a takeover
    probing,      // a fresh TCP connection will tell whether the broker was down instead
    elsewhere,
  };

  explicit Ownership(const SessionRecord& record)
      : state_(record.hold_stopped ? State::elsewhere : State::ours) {}
  void write_to(SessionRecord& record) const { record.hold_stopped = !is_ours(); }

  State state() const { return state_; }
  bool is_ours() const { return state_ <= State::crowded_out; }

  // The device is here, or the broker was down.
  void reclaim() {
    state_ = State::ours;
    blamed_closes_ = 0;
    contested_at_ = never;
  }
  void on_taken_over() { state_ = State::elsewhere; }
  // `blamed` says that something that the gateway sent may be the cause.
  void on_bare_close(bool blamed) {
    if (state_ == State::elsewhere) return;
    if (!blamed || ++blamed_closes_ >= max_blamed_closes) state_ = State::suspect;
  }
  void on_cause_removed() { blamed_closes_ = 0; }
  void crowd_out() { state_ = State::crowded_out; }

  // Another identity has logged in under this client id. A broker that minds ends this connection at once.
  void contest(Instant now) { contested_at_ = std::min(contested_at_, now); }
  bool is_contested() const { return contested_at_ != never; }
  bool is_newly_contested(Instant now) const {
    return is_contested() && now < contested_at_ + time_to_take_over;
  }
  void end_contest() { contested_at_ = never; }

  void begin_probe() { state_ = State::probing; }

 private:
  // Enough to single out a message that the broker closes the connection for, and to see it do so three
  // times.
  static constexpr unsigned max_blamed_closes = 4;

  static constexpr Duration time_to_take_over = std::chrono::seconds(5);

  Instant contested_at_ = never;
  State state_;
  std::uint8_t blamed_closes_ = 0;
};

}  // namespace freshgate::core
