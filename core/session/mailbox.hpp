// Mail for a device with a clean session.
//
// The broker is asked for a lasting session, which is held like any other. The device never hears of it: each
// CONNACK says that there is none, and its old subscriptions lie dormant. Through those comes only mail, the
// messages of rules with `mailbox`, and that waits until the device has subscribed again.
#pragma once

#include "core/session/session_parts.hpp"

namespace freshgate::core {

class Mailbox {
 public:
  explicit Mailbox(SessionParts& session) : session_(session) {}

  // Makes of a device's CONNECT what the broker is to get. `known` is its session, if it has one here.
  static void adapt(Login& login, const policy::Policy& policy, const UpstreamSettings& upstream,
                    const SessionParts* known);

  // These are only for a session that is a mailbox.
  void on_device_arrived();
  void on_subscribed() { session_.visit.last_subscribed = session_.clock().now(); }
  // Keeps the subscriptions that can bring mail. With none, the session ends as a clean one does.
  void close_visit();
  void on_policy_changed();
  // The broker has lost the session. Nobody but the gateway knows of its subscriptions.
  void subscribe_again();
  // Removes from the queue what is not for the device, and returns the first message that has to wait.
  Sequence sort(Alarm& alarm);

 private:
  enum class Fit : std::uint8_t { deliver, wait, not_wanted };

  bool brings_mail(const SubscriptionRecord& subscription) const;
  bool any_brings_mail() const;
  bool end_others();
  Fit fit(Position entry) const;
  void discard(Position entry);
  bool lower_qos(Position entry);

  SessionParts& session_;
};

}  // namespace freshgate::core
