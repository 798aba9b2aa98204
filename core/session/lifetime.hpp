// Whether an MQTT session exists: for the device, and at the broker.
#pragma once

#include <cstdint>

#include "core/model/records.hpp"

namespace freshgate::core {

class Lifetime {
 public:
  enum class State : std::uint8_t {
    none,
    active,
    local_only,        // begun while cut off: its Clean Start has yet to reach the broker
    ended_at_gateway,  // the broker may still have it, so the next CONNECT starts clean
    ended_needs_wipe,  // the same, and the gateway connects for that: MQTT 3.1.1 has no Session Expiry
  };

  explicit Lifetime(const SessionRecord& record)
      : state_(record.present ? (record.clean_pending ? State::local_only : State::active)
                              : (record.clean_pending ? State::ended_at_gateway : State::none)),
        lost_(record.lost) {}
  void write_to(SessionRecord& record) const {
    record.present = present();
    record.clean_pending = owes_clean_start();
    record.lost = lost_;
  }

  State state() const { return state_; }
  // As far as the device knows.
  bool present() const { return state_ == State::active || state_ == State::local_only; }
  bool owes_clean_start() const { return state_ >= State::local_only; }
  // The next CONNACK must say that there is no session, so that the device subscribes again.
  bool lost() const { return lost_; }

  void on_lost() { lost_ = true; }
  void on_device_accepted() {
    state_ = owes_clean_start() ? State::local_only : State::active;
    lost_ = false;
  }
  void forget() {
    state_ = State::none;
    lost_ = false;
  }
  void begin_locally() { state_ = State::local_only; }
  void on_broker_connected() { state_ = present() ? State::active : State::none; }
  void end() { state_ = owes_clean_start() ? State::ended_at_gateway : State::none; }
  // For a broker that will keep it. One that is not `ours` may be in use elsewhere by now.
  void end_here_only(bool ours) { state_ = ours ? State::ended_needs_wipe : State::ended_at_gateway; }

 private:
  State state_;
  bool lost_;
};

}  // namespace freshgate::core
