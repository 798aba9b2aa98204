// What a login does to the session that it finds.
#pragma once

#include <memory>

#include "core/session/reconnector.hpp"

namespace freshgate::core {

class Arrival {
 public:
  Arrival(SessionParts& session, Reconnector& reconnector) : session_(session), reconnector_(reconnector) {}

  bool allows_offline_login() const;
  // Nothing in it that the broker has not accepted before could make the broker close the connection.
  bool is_as_before(const Login& login) const;
  // While a device with its credentials logs in, the gateway makes no connection that could displace it.
  void expect_device(Actor& handshake);
  void stop_expecting(const Actor& handshake);
  // An expected handshake takes a step when this is over.
  bool is_mid_handshake() const;
  // Returns whether the device is told that its session goes on.
  bool accept(Login login, std::unique_ptr<Connection> device, const codec::Connack& connack,
              AcceptedLink link);
  // `attempt`, if the device's own CONNECT may yet be answered.
  void accept_cut_off(Login login, std::unique_ptr<Connection> device,
                      std::unique_ptr<ConnectAttempt> attempt);

  // At a site, where `access` has let it in.
  void accept_served(Login login, std::unique_ptr<Connection> device);

 private:
  void disown_subscriptions();
  bool make_way_for(const Login& login, bool session_exists);
  void attach_device(Login login, std::unique_ptr<Connection> device, bool session_present,
                     bool written_first, codec::Properties connack);
  bool must_be_written(const Login& login) const;

  SessionParts& session_;
  Reconnector& reconnector_;
};

}  // namespace freshgate::core
