// Identifies a device, checks its password off the loop, and finds or makes its session.
#include "core/gateway/site_login.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "core/session/device_events.hpp"
#include "core/session/mailbox.hpp"
#include "util/text.hpp"

namespace freshgate::core {

using codec::ReasonCode;

SiteLogin::SiteLogin(SessionServices& services, SessionTable& sessions, Eviction& eviction,
                     LoginFailures& failures, UpstreamHealth& upstream, Actor& handshake, Login& login,
                     const ClientInfo& client)
    : services_(services),
      sessions_(sessions),
      eviction_(eviction),
      failures_(failures),
      upstream_(upstream),
      handshake_(handshake),
      login_(login),
      admittance_{login.identity.user_name.value_or(""), client.certified},
      give_up_at_(services.links.clock.now() + services.links.limits.handshake_timeout) {}

SiteLogin::~SiteLogin() {
  if (job_) services_.passwords.cancel(*job_);
}

SiteLogin::Refusal SiteLogin::fail(std::string_view why) {
  failures_.charge(login_.address, login_.client_id);
  return {ReasonCode::not_authorized, why};
}

SiteLogin::Decision SiteLogin::decide(Alarm& alarm) {
  using enum policy::Identity::Standing;
  if (password_ == Password::checking) return Pending{};
  if (login_.enhanced_auth)
    return Refusal{ReasonCode::bad_authentication_method, "a site has no enhanced authentication"};
  // Asked anew, since a reload may have come while the password was being checked.
  policy::Identity identity = access().identify(admittance_.user_name, admittance_.certified);
  if (identity != admittance_.identity) password_ = Password::unchecked;
  admittance_.identity = std::move(identity);
  if (admittance_.identity.standing == refused) return fail(admittance_.identity.refusal);
  if (admittance_.identity.standing == admitted || password_ == Password::right) return find_session();
  if (!login_.password) return fail("it gave no password");
  if (password_ == Password::wrong) {
    if (!is_known()) failures_.charge_user(login_.address, admittance_.user_name, *login_.password);
    return fail("the password is wrong");
  }
  if (failures_.is_user_locked_out(login_.address, admittance_.user_name) && !is_known())
    return Refusal{ReasonCode::connection_rate_exceeded,
                   "too many failed logins of this user; see limits.login_failures"};
  return check_password(alarm);
}

// Guesses under such an id are counted against that id.
bool SiteLogin::is_known() const {
  return std::ranges::any_of(
      sessions_.named(login_.client_id, upstream_.name()), [this](const Session* session) {
        return session->parts().credentials.identity().user_name == admittance_.identity.user;
      });
}

// A whole site logs in at once after a power cut, so a full line of checks is waited for.
SiteLogin::Decision SiteLogin::check_password(Alarm& alarm) {
  constexpr Duration retry_after = std::chrono::milliseconds(20);
  job_ =
      services_.passwords.verify(login_.password.value_or(""), admittance_.identity.hash, [this](bool right) {
        job_.reset();
        password_ = right ? Password::right : Password::wrong;
        services_.links.scheduler.touch(handshake_);
      });
  if (job_) {
    password_ = Password::checking;
  } else if (alarm.reached(give_up_at_)) {
    return Refusal{ReasonCode::server_busy, "too many passwords are waiting to be checked"};
  } else {
    alarm.set(services_.links.clock.now() + retry_after);
  }
  return Pending{};
}

// What nobody can log in to any more, or anybody could, belongs to nobody.
bool SiteLogin::is_anothers(const SessionParts& session) const {
  const Identity& owner = session.credentials.identity();
  const bool is_in_use = session.lifetime.present() || !session.flows.empty() || session.will.is_due();
  if (!is_in_use || session.standing >= Standing::apart || owner == login_.identity) return false;
  return owner.user_name ? access().vouches_for(*owner.user_name) : !owner.certificate.empty();
}

SiteLogin::Decision SiteLogin::find_session() {
  // A user may change certificates; without a user, the certificate is all that tells devices apart.
  const std::string& user = admittance_.identity.user;
  login_.identity = user.empty() ? Identity{.certificate = login_.identity.certificate} : Identity{user};
  if (login_.id_assigned) {
    const auto random = std::bit_cast<std::array<unsigned char, 8>>(services_.links.host.random());
    login_.client_id = "auto-" + util::to_hex(random, util::Letters::lower);
  }
  const std::vector<Session*> namesakes = sessions_.named(login_.client_id, upstream_.name());
  if (std::ranges::any_of(namesakes, [this](const Session* other) { return is_anothers(other->parts()); }))
    return Refusal{ReasonCode::client_identifier_not_valid,
                   "another user has a session under this client id"};
  const auto found = eviction_.session_for(login_, upstream_);
  if (const auto* limit = std::get_if<std::string_view>(&found))
    return Refusal{ReasonCode::quota_exceeded, *limit};
  Session* session = std::get<Session*>(found);
  for (Session* other : namesakes) {
    if (other == session || other->parts().standing >= Standing::apart) continue;
    if (other->device().is_connected()) {
      DeviceEvents(other->parts())
          .dismiss(ReasonCode::session_taken_over, "another connection has taken its session over");
    }
    other->parts().give_way();
  }
  Mailbox::adapt(login_, *services_.flows.settings.policy, upstream_.settings(), &session->parts());
  return session;
}

void SiteLogin::let_in(Session& session, std::unique_ptr<Connection> device) {
  session.arrival().accept_served(login_, std::move(device));
  ServedDevice::of(session.parts()).on_login(std::move(admittance_));
}

}  // namespace freshgate::core
