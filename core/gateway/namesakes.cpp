// What a login shows about the other sessions of its client id.
#include "core/gateway/namesakes.hpp"

namespace freshgate::core {
namespace {

// The gateway would have mended that, or told the device, but only under this identity.
bool broker_may_lack_subscriptions(const SessionParts& session) {
  const ConnectAttempt* attempt = session.broker.attempt();
  return session.lifetime.lost() || session.lifetime.owes_clean_start() || session.has_untold_changes() ||
         session.subscriptions.doubted() || (attempt != nullptr && attempt->has_sent_connect());
}

}  // namespace

void make_way_for(const SessionTable& sessions, const Login& login, std::string_view upstream) {
  constexpr std::chrono::seconds time_to_answer{2};
  for (Session* session : sessions.named(login.client_id, upstream)) {
    SessionParts& other = session->parts();
    if (other.credentials.identity() == login.identity || other.device.is_connected()) continue;
    if (!other.broker.upstream().keeps_identities_apart()) other.broker.stand_aside(time_to_answer);
    other.handle.touch();
  }
}

void settle_namesakes(const SessionTable& sessions, Session& newcomer, bool session_present,
                      Instant connect_sent_at) {
  if (newcomer.parts().broker.upstream().keeps_identities_apart()) return;
  const bool inherits = session_present && !newcomer.lifetime().present();
  for (Session* session : sessions.named(newcomer.client_id(), newcomer.upstream_name())) {
    SessionParts& other = session->parts();
    if (session == &newcomer || other.local || other.standing >= Standing::apart) continue;
    other.handle.touch();
    if (inherits && broker_may_lack_subscriptions(other)) {
      newcomer.parts().note_use_elsewhere();
      newcomer.parts().deny_session();
    }
    if (other.broker.is_open()) {
      other.ownership.contest(other.clock().now());
      continue;
    }
    // One that is cut off connects as it would without the gateway.
    if (other.device.is_connected()) continue;
    other.broker.cancel_attempt();
    const bool was_just_closed =
        !other.ownership.is_ours() && other.credentials.last_used() >= connect_sent_at;
    if (was_just_closed) other.broker.upstream().explain_bare_close();
    if (was_just_closed || (inherits && other.lifetime.present())) {
      other.give_way();
    } else if (other.ownership.state() != Ownership::State::elsewhere) {
      // To connect for it might push the newcomer out.
      other.ownership.on_taken_over();
      other.note_use_elsewhere();
      other.handle.save();
    }
  }
}

std::uint64_t release_spool(Session& owner, Session& heir) {
  SessionParts& parts = owner.parts();
  parts.handle.touch();
  // Another connection may have retained newer values since, and only the broker knows.
  if (&heir != &owner || !parts.ownership.is_ours()) parts.flows.spool->paging().unretain_all();
  if (&heir != &owner) return parts.flows.handover.pass_to(heir.id());
  parts.credentials.on_checked();
  parts.ownership.reclaim();
  parts.handle.save();
  return parts.flows.spool.usage().messages;
}

}  // namespace freshgate::core
