// Connects for a device that is absent or cut off.
#include "core/session/reconnector.hpp"

#include <memory>
#include <utility>

#include "core/session/broker_events.hpp"
#include "core/session/device_events.hpp"
#include "core/session/mailbox.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::ReasonCode;

}  // namespace

void Reconnector::steer(Alarm& alarm) {
  const bool away = !session_.device.is_connected() && session_.lifetime.present();
  if (away && !session_.is_idle()) alarm.reached(session_.left_at() + session_.handle.upstream().hold_for);
  if (session_.broker.is_open()) {
    if (session_.broker.is_connected() && !session_.wants_broker()) session_.broker.begin_draining({});
    return;
  }
  if (session_.ownership.state() == Ownership::State::suspect && !session_.device.is_logging_in()) {
    session_.ownership.begin_probe();
    if (session_.lifetime.present() || (session_.could_connect() && session_.needs_broker()))
      session_.broker.upstream().request_probe(session_.handle.id(), session_.broker.url());
  }
  if (!session_.wants_broker()) return session_.broker.cancel_attempt();
  if (session_.device.is_logging_in()) return;
  session_.broker.request_turn(alarm, session_.will_waits_at_broker_until());
}

bool Reconnector::take_turn() {
  session_.handle.touch();
  if (!session_.broker.take_turn() || session_.device.is_logging_in() || !session_.wants_broker())
    return false;
  ConnectRequest request{.client_id = session_.handle.client_id(),
                         .user_name = session_.credentials.identity().user_name,
                         .password = session_.credentials.password(),
                         .will = session_.device.is_connected() ? session_.vetted_will() : std::nullopt,
                         .properties = session_.profile.connect_properties,
                         .address = session_.profile.address,
                         .port = session_.profile.port,
                         .keep_alive_s = session_.profile.keep_alive_s,
                         .expiry_s = session_.remaining_expiry_s(),
                         .clean_start = session_.lifetime.state() != Lifetime::State::active,
                         .resumes = session_.lifetime.present(),
                         .bridge = session_.profile.bridge,
                         .certificate_names_id = session_.profile.certificate_names_id,
                         .upgraded = !session_.profile.speaks_5(),
                         .urgent = session_.device.is_connected() || !session_.flows.spool.empty()};
  session_.broker.connect(std::make_unique<ConnectAttempt>(
      session_.services.links, session_.broker.upstream(), std::move(request), *this));
  return true;
}

void Reconnector::on_accepted(const codec::Connack& connack, AcceptedLink link) {
  session_.broker.cancel_attempt();
  session_.broker.upstream().note_connected(session_.handle.id());
  bool session_missing =
      !connack.session_present && !link.clean_start && !session_.lifetime.owes_clean_start();
  session_.profile.remember_limits(connack.properties);
  if (session_.will.maybe_published()) session_.spool_will();
  if (session_.profile.mailbox && std::exchange(session_missing, false)) Mailbox(session_).subscribe_again();
  if (session_missing) session_.requests.clear();
  BrokerEvents(session_).attach(std::move(link), connack.session_present);
  if (!session_.lifetime.present()) {
    // It has ended here meanwhile. The empty one that this connection began must not pass for it.
    if (!connack.session_present && session_.broker.persistence() != BrokerLink::Persistence::none)
      session_.deny_session();
  } else if (session_missing) {
    // The queue stays: its messages were acknowledged, and are as good as they were.
    session_.handle.report(Severity::warning, "session lost",
                           "the broker no longer has it, so the device must subscribe again");
    session_.deny_session();
    if (session_.device.is_connected())
      DeviceEvents(session_).dismiss(ReasonCode::unspecified_error,
                                     "the broker has lost the session; subscribe again");
  }
}

void Reconnector::on_refused(const codec::Connack& connack) {
  session_.broker.cancel_attempt();
  session_.handle.touch();
  const bool only_holds = !session_.device.is_connected() && session_.flows.spool.empty();
  if (only_holds && refuses_for_now(connack.reason) &&
      session_.broker.upstream().note_no_room(session_.handle.id())) {
    return session_.ownership.crowd_out();
  }
  session_.handle.report(Severity::warning, "broker refused the connection", describe_refusal(connack));
  session_.broker.back_off();
  if (refuses_credentials(connack.reason)) return revoke_login();
  if (session_.device.is_connected() && !refuses_for_now(connack.reason))
    DeviceEvents(session_).dismiss(ReasonCode::unspecified_error, "the broker has refused its login");
}

void Reconnector::on_unreachable() {
  session_.broker.cancel_attempt();
  session_.handle.touch();
  session_.broker.retry_after(1s);  // the upstream backs off for all of its sessions together
}

// Had the broker lost the session, the CONNACK that said so is gone, and the next one will say "present".
void Reconnector::on_unanswered(std::string_view /*client_id*/) {
  // That CONNECT may also have pushed out the connection that had the will.
  if (session_.will.maybe_published() && !session_.broker.is_open() && !session_.device.is_logging_in()) {
    session_.will.make_due();
    session_.handle.save();
    session_.handle.touch();
  }
  if (session_.broker.is_open() || !session_.lifetime.present() || session_.subscriptions.all().empty() ||
      session_.subscriptions.doubted())
    return;
  session_.subscriptions.set_doubted(true);
  session_.handle.save();
}

void Reconnector::on_probed(bool broker_was_down) {
  if (session_.ownership.state() != Ownership::State::probing) return;
  if (broker_was_down) {
    session_.ownership.reclaim();
    session_.handle.save();
  } else {
    session_.ownership.on_taken_over();
    session_.note_use_elsewhere();
    session_.handle.report(Severity::info, "holding stopped",
                           "the broker closed the connection, and may have given the session away");
  }
  session_.handle.touch();
}

void Reconnector::revoke_login() {
  session_.handle.report(Severity::warning, "login revoked",
                         "the broker has refused credentials that it once accepted");
  session_.credentials.revoke();
  session_.handle.save();
  if (session_.device.is_connected() && !session_.broker.is_open())
    DeviceEvents(session_).dismiss(ReasonCode::not_authorized, "the broker has refused its login");
  session_.handle.touch();
}

}  // namespace freshgate::core
