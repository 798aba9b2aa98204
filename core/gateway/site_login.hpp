// A login at an upstream with a bridge: `access` decides, and no broker is asked.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <variant>

#include "core/gateway/eviction.hpp"
#include "core/gateway/login_failures.hpp"
#include "core/gateway/session_table.hpp"
#include "core/routing/served_device.hpp"

namespace freshgate::core {

class SiteLogin {
 public:
  struct Refusal {
    codec::ReasonCode reason;
    std::string_view why;
  };
  struct Pending {};
  // The session that the device is to have.
  using Decision = std::variant<Pending, Refusal, Session*>;

  // `handshake` takes a step when a password has been checked.
  SiteLogin(SessionServices& services, SessionTable& sessions, Eviction& eviction, LoginFailures& failures,
            UpstreamHealth& upstream, Actor& handshake, Login& login, const ClientInfo& client);
  ~SiteLogin();
  SiteLogin(const SiteLogin&) = delete;
  SiteLogin& operator=(const SiteLogin&) = delete;

  Decision decide(Alarm& alarm);
  void let_in(Session& session, std::unique_ptr<Connection> device);

 private:
  enum class Password : std::uint8_t { unchecked, checking, right, wrong };

  const policy::Access& access() const { return *services_.flows.settings.access; }
  Decision check_password(Alarm& alarm);
  Decision find_session();
  bool is_known() const;
  bool is_anothers(const SessionParts& session) const;
  Refusal fail(std::string_view why);

  SessionServices& services_;
  SessionTable& sessions_;
  Eviction& eviction_;
  LoginFailures& failures_;
  UpstreamHealth& upstream_;
  Actor& handshake_;
  Login& login_;
  Admittance admittance_;
  Instant give_up_at_;
  std::optional<JobId> job_;
  Password password_ = Password::unchecked;
};

}  // namespace freshgate::core
