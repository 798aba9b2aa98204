// The connections that the gateway makes by itself in a device's name: when, and what comes of them.
#pragma once

#include <string_view>

#include "core/session/session_parts.hpp"

namespace freshgate::core {

class Reconnector final : public ConnectAttempt::Caller {
 public:
  explicit Reconnector(SessionParts& session) : session_(session) {}

  // Towards having a broker connection exactly while the session wants one.
  void steer(Alarm& alarm);
  // Returns whether it has used its turn to connect.
  bool take_turn();
  void on_probed(bool broker_was_down);
  void on_unanswered(std::string_view client_id) override;
  // The broker has refused the credentials on record.
  void revoke_login();

 private:
  void on_accepted(const codec::Connack& connack, AcceptedLink link) override;
  void on_refused(const codec::Connack& connack) override;
  void on_unreachable() override;

  SessionParts& session_;
};

}  // namespace freshgate::core
