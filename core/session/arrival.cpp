// Ends what a login replaces, and attaches its device.
#include "core/session/arrival.hpp"

#include <utility>

#include "core/session/broker_events.hpp"
#include "core/session/device_events.hpp"
#include "core/session/mailbox.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::ReasonCode;

}  // namespace

bool Arrival::allows_offline_login() const {
  const Duration window = session_.handle.upstream().offline_login;
  return window > 0ms &&
         (session_.broker.is_open() ||
          session_.clock().now() <
              session_.clock().timeline().corrected(session_.credentials.last_used()) + window);
}

bool Arrival::is_as_before(const Login& login) const {
  // A will's payload may carry a time or a counter.
  constexpr std::size_t leeway = 64;
  const Will* known = session_.will.get();
  const bool same_will =
      !login.will ||
      (known != nullptr && login.will->topic == known->topic && login.will->qos == known->qos &&
       login.will->retain == known->retain && login.will->properties == known->properties &&
       login.will->payload.size() <= known->payload.size() + leeway);
  return same_will && login.version == session_.profile.version &&
         login.properties == session_.profile.connect_properties;
}

// Were a crash to undo it, a will would be lost, or a discarded session would be back.
bool Arrival::must_be_written(const Login& login) const {
  return login.will || login.expiry_s != 0 || session_.will.get() != nullptr ||
         (session_.profile.expiry_s != 0 && session_.lifetime.present()) || !session_.flows.queue.empty();
}

void Arrival::expect_device(Actor& handshake) {
  session_.device.expect(handshake);
  const bool held = !session_.device.is_connected();
  if (held && session_.broker.attempt() != nullptr && !session_.broker.attempt()->has_sent_connect())
    session_.broker.cancel_attempt();
  // The broker will end this connection without notice; the later its last ping, the shorter the gap.
  if ((held && session_.broker.acks_may_be_overtaken()) ||
      (session_.broker.is_connected() && session_.commands() != Commands::none &&
       !session_.broker.awaits_pingresp())) {
    session_.broker.ping();
  }
  session_.handle.touch();
}

void Arrival::stop_expecting(const Actor& handshake) {
  session_.device.stop_expecting(handshake);
  session_.handle.touch();
}

bool Arrival::is_mid_handshake() const {
  return session_.broker.is_closing() ||
         (session_.broker.attempt() != nullptr && session_.broker.attempt()->has_sent_connect()) ||
         (!session_.device.is_connected() && session_.broker.acks_may_be_overtaken() &&
          session_.broker.awaits_pingresp());
}

// For a device that has been let in. Returns whether its session goes on.
bool Arrival::make_way_for(const Login& login, bool session_exists) {
  const codec::Disconnect taken_over{ReasonCode::session_taken_over};
  if (session_.device.is_connected())
    DeviceEvents(session_).displace(&taken_over, "another connection has taken its session over");
  session_.broker.cancel_attempt();
  if (session_.broker.is_open()) {
    if (!session_.broker.has_sent_disconnect()) session_.broker.connection()->send(codec::Disconnect{});
    session_.broker.detach();
    BrokerEvents(session_).after_close();
  }
  if (session_.lifetime.present() && session_.clock().now() >= session_.session_end()) session_.end_session();

  // Mail that is here does not depend on what becomes of the session at the broker.
  if (login.clean_start && !(login.mailbox && session_.profile.mailbox))
    session_.flows.queue->drop_all(DropReason::session_ended);
  const bool goes_on = !session_.flows.queue->poll_too_many_withheld() && !login.clean_start &&
                       !session_.lifetime.lost() && session_exists;
  // A delayed will is cancelled by a session that goes on, and due when it ends.
  if (session_.will.is_due() && (!goes_on || session_.will_delay() == 0ms)) session_.spool_will();
  session_.will.cancel();
  // Before MQTT 5 a device may keep its half of an exchange whatever the CONNACK says.
  if (login.clean_start || login.mailbox || (!goes_on && login.version == codec::Version::v5)) {
    session_.flows.queue->receiver_forgot();
    session_.flows.spool->acks().forget_all();
  } else if (!goes_on && login.version == codec::Version::v3_1_1) {
    session_.flows.queue->receiver_may_have_forgotten();
  }
  return goes_on;
}

// Whoever had the old password may have made them. If that was the device, it is told to make them again.
void Arrival::disown_subscriptions() {
  session_.handle.report(Severity::warning, "subscriptions discarded",
                         "they were changed while cut off, under a password that the broker has not accepted "
                         "since");
  session_.subscriptions.erase_unsynced();
  session_.expect_any_command();
  session_.deny_session();
}

bool Arrival::accept(Login login, std::unique_ptr<Connection> device, const codec::Connack& connack,
                     AcceptedLink link) {
  // A session begun while cut off is real to the device, though the broker hears of it only now.
  const bool begun_here = session_.lifetime.state() == Lifetime::State::local_only;
  const bool written_first = must_be_written(login);
  const bool unvouched =
      session_.credentials.unchecked() && session_.credentials.matches(login) != Credentials::Match::yes;
  if (unvouched && session_.has_untold_changes()) disown_subscriptions();
  const bool goes_on = make_way_for(login, connack.session_present || begun_here);
  if (unvouched && session_.flows.handover.set_apart() > 0) {
    session_.handle.report(
        Severity::warning, "spool kept apart",
        "it was published while cut off, under a password that the broker has not accepted since");
  }
  if (!connack.session_present && !goes_on) session_.requests.clear();
  if (connack.session_present && !session_.lifetime.present() && !session_.lifetime.lost())
    session_.note_use_elsewhere();
  if (session_.credentials.accept(login, session_.handle.upstream().offline_login > 0ms))
    session_.services.passwords.hash_for(session_.handle.id());
  if (login.id_assigned && login.expiry_s == 0) session_.standing = Standing::disposable;
  session_.profile.remember_limits(connack.properties);
  ++session_.services.links.counters.logins_accepted;
  attach_device(std::move(login), std::move(device), goes_on, written_first, connack.properties);
  session_.handle.report(Severity::info,
                         session_.device.connection()->is_open() ? "device connected"
                                                                 : "login accepted after the device had gone",
                         session_.device.address());
  BrokerEvents(session_).attach(std::move(link), connack.session_present);
  return goes_on;
}

void Arrival::accept_cut_off(Login login, std::unique_ptr<Connection> device,
                             std::unique_ptr<ConnectAttempt> attempt) {
  const bool written_first = must_be_written(login);
  const bool goes_on =
      make_way_for(login, session_.lifetime.present() && session_.clock().now() < session_.session_end());
  if (login.clean_start || !session_.lifetime.present()) {
    session_.lifetime.begin_locally();
    session_.requests.clear();
  }
  session_.credentials.accept_offline(login);
  if (attempt) {
    attempt->hand_to(reconnector_);
    session_.broker.connect(std::move(attempt));
  }
  session_.broker.retry_after(jittered(session_.services.links.host, 2s));
  session_.will.on_device_back_while_cut_off();
  ++session_.services.links.counters.logins_cut_off;
  attach_device(std::move(login), std::move(device), goes_on, written_first, session_.profile.limits());
  session_.handle.report(Severity::info,
                         session_.device.connection()->is_open() ? "device connected while cut off"
                                                                 : "login accepted after the device had gone",
                         session_.device.address());
}

void Arrival::accept_served(Login login, std::unique_ptr<Connection> device) {
  if (session_.device.is_connected())
    DeviceEvents(session_).dismiss(ReasonCode::session_taken_over,
                                   "another connection has taken its session over");
  const bool exists = session_.lifetime.present() && session_.clock().now() < session_.session_end();
  const bool written_first = must_be_written(login);
  const bool goes_on = make_way_for(login, exists);
  // One that is only told to subscribe again must miss nothing meanwhile.
  if (login.clean_start || !exists) session_.requests.clear();
  session_.profile.remember_limits({});
  ++session_.services.links.counters.logins_accepted;
  attach_device(std::move(login), std::move(device), goes_on, written_first, {});
  session_.handle.report(Severity::info, "device connected", session_.device.address());
}

void Arrival::attach_device(Login login, std::unique_ptr<Connection> device, bool session_present,
                            bool written_first, codec::Properties connack) {
  session_.profile.accept(login, connack);
  session_.will.replace(std::move(login.will));
  session_.lifetime.on_device_accepted();
  session_.ownership.reclaim();
  const Ticket ticket = session_.handle.save();
  session_.device.answer_after(written_first ? ticket : 0);
  session_.device.attach(std::move(device), session_.owner, login, session_present && !login.mailbox,
                         connack);
  if (login.mailbox) Mailbox(session_).on_device_arrived();
  session_.requests.refresh_table();
  session_.settle_charge();
  session_.handle.touch();
}

}  // namespace freshgate::core
