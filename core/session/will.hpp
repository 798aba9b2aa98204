// When a device's will is published, and by whom.
//
// The broker publishes it if it was given it, and sees that connection end abnormally. The gateway publishes
// it, through the spool, if the broker never had it, may have missed the end, or publishes it ahead of
// what the device said last.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "core/age/deadline.hpp"
#include "core/model/records.hpp"

namespace freshgate::core {

class LastWill {
 public:
  explicit LastWill(const SessionRecord& record);
  void write_to(SessionRecord& record) const;

  // As the policy lets the broker have it now.
  static std::optional<Will> vetted(const Settings& settings, const Clock& clock, std::string_view client_id,
                                    const Will* will);
  const Will* get() const { return will_.get(); }
  bool may_come_twice(const Settings& settings, const Clock& clock, std::string_view client_id) const;
  Duration delay(std::uint32_t session_expiry_s) const;

  void replace(std::optional<Will> will);
  // The gateway died with the device connected. A power cut tells nobody, and nor does a crash on a dead
  // link.
  void on_restart(Presence presence);
  void on_broker_connected(bool with_will) { at_broker_ = with_will; }
  // Had it reached the broker, that would have cancelled a delayed will there.
  void on_device_back_while_cut_off() { at_broker_ = false; }
  // Returns whether the broker is to publish it.
  bool on_device_left(codec::ReasonCode reason, bool broker_has_it);
  // Whatever the broker does with it.
  void make_due() { state_ = WillState::due; }
  // After a DISCONNECT that publishes it.
  void after_disconnect(bool broker_closed);
  enum class Loss : std::uint8_t { taken_over, seen_by_broker, unseen_by_broker };
  // The connection that carried it has ended, with the device there or its will still to be triggered.
  void on_broker_lost(Loss loss, bool spool_is_empty);
  void cancel() { state_ = WillState::none; }

  // The gateway publishes it once its delay has passed, or its session has ended.
  bool is_due() const { return state_ == WillState::due; }
  // The gateway publishes it if it connects again, because that would make the broker forget it.
  bool maybe_published() const { return state_ == WillState::maybe_published; }
  // It may be waiting out its delay at the broker, where a CONNECT would cancel it.
  bool at_broker() const { return at_broker_; }
  Message take(const Clock& clock);

  void check_invariants() const;

 private:
  std::unique_ptr<const Will> will_;
  WillState state_;
  bool at_broker_;
};

}  // namespace freshgate::core
