// Reads a CONNECT, asks the broker, and decides alone only when no broker answers.
#include "core/gateway/handshake.hpp"

#include <algorithm>

#include "core/gateway/namesakes.hpp"
#include "core/session/device_events.hpp"
#include "core/session/mailbox.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::PropertyId;
using codec::ReasonCode;

constexpr Duration cut_off_after = 2s;
// For a broker connection of the same session to finish opening or closing.
constexpr Duration max_wait_for_turn = 1s;
constexpr std::size_t max_connect_size = 256U << 10U;
constexpr std::uint32_t smallest_connack = 5;
constexpr std::size_t max_early_bytes = 16U << 10U;

// Its will and its birth are tied to one connection, and it stores its own data while it has no broker.
bool speaks_sparkplug(const Login& login) {
  return login.will && login.will->topic.starts_with("spBv1.0/");
}

Login login_from(const codec::Connect& connect, ClientInfo& client) {
  Login login{.client_id = std::string(connect.client_id),
              .identity = {std::optional<std::string>(connect.user_name), std::move(client.certificate)},
              .password = std::optional<std::string>(connect.password),
              .address = client.address,
              .port = client.port,
              .version = connect.version,
              .keep_alive_s = connect.keep_alive_s,
              .expiry_s = connect.properties.number(PropertyId::session_expiry_interval).value_or(0),
              .clean_start = connect.clean_start,
              .bridge = connect.bridge,
              .enhanced_auth = connect.properties.text(PropertyId::authentication_method).has_value(),
              .id_assigned = connect.client_id.empty()};
  login.certificate_names_id =
      !login.id_assigned && std::ranges::count(client.certificate_names, login.client_id) > 0;
  if (connect.version != codec::Version::v5 && !connect.clean_start) login.expiry_s = session_never_expires;
  if (const auto& will = connect.will) {
    login.will = {std::string(will->topic), std::string(will->payload), std::string(will->properties.bytes()),
                  will->qos, will->retain};
  }
  codec::PropertyWriter(login.properties)
      .copy(connect.properties, {PropertyId::session_expiry_interval, PropertyId::receive_maximum,
                                 PropertyId::maximum_packet_size, PropertyId::topic_alias_maximum});
  return login;
}

}  // namespace

Handshake::Handshake(HandshakeServices& services, Owner& owner, std::uint64_t serial, Transport& transport,
                     ClientInfo client)
    : services_(services),
      owner_(owner),
      serial_(serial),
      client_(std::move(client)),
      device_(std::make_unique<Connection>(links(), *this, transport)),
      began_(now()) {
  device_->limit_input(std::min(max_connect_size, links().limits.max_packet_size));
}

void Handshake::on_retired() {
  site_login_.reset();
  if (verifying_) services_.shared.passwords.cancel(*verifying_);
  if (Session* session = services_.sessions.find(expecting_)) session->arrival().stop_expecting(*this);
  links().scheduler.retire(std::move(attempt_));
  links().scheduler.retire(std::move(device_));
}

void Handshake::leave() {
  owner_.remove(*this);
}

void Handshake::stop() {
  if (step_ != Step::awaiting_connect) refuse(ReasonCode::server_unavailable, "the gateway is stopping");
  leave();
}

void Handshake::refuse(ReasonCode reason, std::string_view why) {
  std::string properties;
  codec::PropertyWriter(properties).add(PropertyId::reason_string, why);
  refuse({.reason = reason, .properties = codec::Properties(properties)}, why);
}

void Handshake::refuse(const codec::Connack& connack, std::string_view why) {
  if (std::exchange(refused_, true)) return;
  ++links().counters.logins_refused;
  const std::string detail = std::string(why) + " (from " + client_.address + ")";
  const std::string_view upstream = upstream_ != nullptr ? std::string_view(upstream_->name()) : "";
  links().host.report({Severity::warning, "login refused", upstream, login_.client_id, detail});
  if (device_->limits().max_packet_size >= smallest_connack) device_->send(connack);
  device_->close();
  early_.clear();
}

void Handshake::on_packet(Connection& /*connection*/, const codec::Packet& packet, std::string_view frame) {
  device_->note_kept(frame.size());
  if (step_ == Step::awaiting_connect) {
    if (const auto* connect = std::get_if<codec::Connect>(&packet)) return on_connect(*connect);
    return on_fault(*device_, {ReasonCode::protocol_error, "the first packet is not CONNECT"});
  }
  const auto* auth = std::get_if<codec::Auth>(&packet);
  if (auth != nullptr && login_.enhanced_auth && attempt_) return attempt_->answer(*auth);
  if (early_.empty()) early_since_ = now() - device_->unread_for();
  early_.append(frame);
  if (early_.size() > max_early_bytes) device_->pause(true);
}

void Handshake::on_fault(Connection& /*connection*/, const codec::Error& error) {
  if (step_ != Step::awaiting_connect && error.code != ReasonCode::server_busy) {
    early_fault_ = error;  // its turn comes after CONNACK
    return device_->pause(true);
  }
  // Before MQTT 5, a malformed CONNECT gets no answer.
  if (device_->speaks_5() || error.code == ReasonCode::unsupported_protocol_version) {
    refuse(error.code, error.text);
  } else {
    const std::string detail = std::string(error.text) + " (from " + client_.address + ")";
    links().host.report({Severity::warning, "protocol error", {}, {}, detail});
  }
  leave();
}

void Handshake::on_lost(Connection& /*connection*/, Closure /*closure*/, std::string_view /*why*/) {
  // Once the broker may have acted on the CONNECT, its answer must be followed through.
  const bool matters = !early_.empty() || (attempt_ && attempt_->has_sent_connect() && !login_.enhanced_auth);
  if (!matters || !owner_.adopt_orphan(*this)) leave();
}

ConnectRequest Handshake::connect_request() const {
  const Session* known = known_session();
  return {.client_id = login_.client_id,
          .user_name = login_.identity.user_name,
          .password = login_.password,
          .will = LastWill::vetted(services_.shared.flows.settings, links().clock, login_.client_id,
                                   login_.will ? &*login_.will : nullptr),
          .properties = login_.properties,
          .address = login_.address,
          .port = login_.port,
          .keep_alive_s = login_.keep_alive_s,
          .expiry_s = login_.expiry_s,
          .clean_start = login_.clean_start || (known != nullptr && known->lifetime().owes_clean_start()),
          .resumes = known != nullptr && known->lifetime().present(),
          .bridge = login_.bridge,
          .certificate_names_id = login_.certificate_names_id,
          .upgraded = login_.version != codec::Version::v5,
          .urgent = true};
}

Session* Handshake::known_session() const {
  return login_.id_assigned ? nullptr
                            : services_.sessions.find(login_.client_id, upstream_->name(), login_.identity);
}

void Handshake::on_connect(const codec::Connect& connect) {
  login_ = login_from(connect, client_);
  device_->set_version(connect.version);
  device_->obey(connect.properties);
  device_->limit_input(links().limits.max_packet_size);
  step_ = Step::awaiting_turn;
  began_ = now();
  upstream_ = services_.upstreams.route(client_, login_.client_id);

  const bool needs_id = connect.version == codec::Version::v3_1 ||
                        (connect.version == codec::Version::v3_1_1 && !connect.clean_start);
  if (services_.shared.stopping) {
    refuse(ReasonCode::server_unavailable, "the gateway is stopping");
  } else if (device_->limits().max_packet_size < smallest_connack) {
    refuse(ReasonCode::packet_too_large, "its Maximum Packet Size leaves no room for a CONNACK");
  } else if (login_.id_assigned && needs_id) {
    refuse(ReasonCode::client_identifier_not_valid, "this kind of session needs a client id");
  } else if (upstream_ == nullptr) {
    refuse(ReasonCode::client_identifier_not_valid, "no upstream takes this client id");
  } else if (role_of(upstream_->settings(), login_.client_id) == Role::own_login) {
    refuse(ReasonCode::client_identifier_not_valid, "this client id is the gateway's own");
  } else if (services_.failures.is_locked_out(client_.address, login_.client_id)) {
    refuse(ReasonCode::connection_rate_exceeded, "too many failed logins; see limits.login_failures");
  } else if (!upstream_->settings().bridge && known_session() == nullptr && !services_.eviction.has_place()) {
    services_.eviction.note_refusal();
    refuse(ReasonCode::quota_exceeded, "limits.max_devices is reached");
  }
  if (refused_) return leave();
  if (upstream_->settings().bridge) return;

  cut_off_at_ = now() + cut_off_after;
  Session* session = known_session();
  Mailbox::adapt(login_, *services_.shared.flows.settings.policy, upstream_->settings(),
                 session != nullptr ? &session->parts() : nullptr);
  if (session == nullptr) return;
  const Credentials::Match match = session->credentials().matches(login_);
  if (match == Credentials::Match::yes) return expect_at(*session);
  if (match == Credentials::Match::no || !session->credentials().unchecked() ||
      (session->flows().spool.empty() && !session->parts().has_untold_changes()))
    return;
  // These may go out only under the password that they were made with.
  step_ = Step::recognising;
  if (verify(*session, &Handshake::on_recognised)) return;
  refuse(ReasonCode::server_unavailable, "too many passwords are waiting to be checked");
  leave();
}

void Handshake::expect_at(Session& session) {
  expecting_ = session.id();
  session.arrival().expect_device(*this);
}

// Against the session's hash. Returns false if too many are waiting.
bool Handshake::verify(Session& session, void (Handshake::*then)(Session* recognised)) {
  const std::string& hash = session.credentials().password_hash();
  verifying_ = services_.shared.passwords.verify(*login_.password, hash, [this, hash, then](bool matches) {
    verifying_.reset();
    Session* later = known_session();
    const bool good = matches && later != nullptr && later->credentials().password_hash() == hash &&
                      later->credentials().matches(login_) != Credentials::Match::no;
    if (good) services_.failures.refund(client_.address, login_.client_id);
    if (!matches) wrong_hash_ = hash;
    (this->*then)(good ? later : nullptr);
  });
  // Charged beforehand, or many guesses could be checked at once.
  if (verifying_) services_.failures.charge(client_.address, login_.client_id);
  return verifying_.has_value();
}

void Handshake::on_recognised(Session* session) {
  step_ = Step::awaiting_turn;
  links().scheduler.touch(*this);
  if (session == nullptr) return;
  session->credentials().recognise(login_);
  expect_at(*session);
}

void Handshake::step(Alarm& alarm) {
  if (step_ == Step::awaiting_connect) {
    if (!alarm.reached(began_ + links().limits.handshake_timeout)) return;
    const std::string detail = "no CONNECT within limits.handshake_timeout (from " + client_.address + ")";
    links().host.report({Severity::info, "connection closed", {}, {}, detail});
    return leave();
  }
  if (upstream_->settings().bridge) return serve_here(alarm);
  if (step_ == Step::recognising) return;
  if (step_ == Step::awaiting_turn) {
    Session* session = services_.sessions.find(expecting_);
    if (session != nullptr && session->arrival().is_mid_handshake() &&
        !alarm.reached(began_ + max_wait_for_turn))
      return;
    // Side by side, each could end the session that the other has just begun.
    if (session != nullptr) session->parts().broker.cancel_attempt();
    step_ = Step::connecting;
    // If it cancels a will, this one must not leave in silence too.
    if (std::ranges::any_of(services_.sessions.named(login_.client_id, upstream_->name()),
                            [](const Session* other) { return other->parts().login_would_cancel_will(); }))
      if_turned_away_ = ReasonCode::disconnect_with_will;
    make_way_for(services_.sessions, login_, upstream_->name());
    attempt_ = std::make_unique<ConnectAttempt>(links(), *upstream_, connect_request(),
                                                static_cast<ConnectAttempt::Caller&>(*this));
  }
  if (!alarm.reached(cut_off_at_)) return;
  // A close is an answer of a kind, and finding out what it meant takes several round trips.
  if (attempt_ && attempt_->was_closed_on() &&
      !alarm.reached(std::max(attempt_->closed_at(), upstream_->last_answer()) + cut_off_after))
    return;
  // A broker that is answering others is busy, not gone. Nor is one that took this long the last time.
  const Instant silent_at =
      std::max(upstream_->last_answer() + cut_off_after, began_ + 2 * upstream_->last_answer_took());
  Session* session = known_session();
  const bool stranger = session == nullptr || !session->arrival().allows_offline_login() ||
                        session->credentials().matches(login_) == Credentials::Match::no;
  if (!stranger || alarm.reached(silent_at)) consider_cut_off();
}

void Handshake::serve_here(Alarm& alarm) {
  if (!site_login_) {
    site_login_ = std::make_unique<SiteLogin>(services_.shared, services_.sessions, services_.eviction,
                                              services_.failures, *upstream_, *this, login_, client_);
  }
  const SiteLogin::Decision decision = site_login_->decide(alarm);
  if (const auto* refusal = std::get_if<SiteLogin::Refusal>(&decision)) {
    // Only the log says why, or a stranger could find out which users there are.
    refuse({.reason = refusal->reason}, refusal->why);
    leave();
  } else if (Session* const* session = std::get_if<Session*>(&decision)) {
    Connection& device = *device_;
    site_login_->let_in(**session, std::move(device_));
    finish(**session, device);
  }
}

void Handshake::consider_cut_off() {
  cut_off_at_ = never;
  if (refused_) return attempt_ ? void() : leave();
  if (verifying_) return;
  Session* session = known_session();
  if (session == nullptr || !session->arrival().allows_offline_login())
    return turn_away("it has no recent login here");
  if (speaks_sparkplug(login_)) return turn_away("a Sparkplug node must know that");
  if ((closed_on_ || (attempt_ && attempt_->was_closed_on())) && !session->arrival().is_as_before(login_))
    return turn_away("its connection was closed on a CONNECT unlike the one that the broker last accepted");
  const Credentials::Match match = session->credentials().matches(login_);
  if (match == Credentials::Match::yes) return let_in_cut_off(*session);
  if (!wrong_hash_.empty() && wrong_hash_ == session->credentials().password_hash())
    return on_verified(nullptr);
  if (services_.failures.is_locked_out(client_.address, login_.client_id))
    return turn_away("too many failed logins");
  if (match == Credentials::Match::no) {
    services_.failures.charge(client_.address, login_.client_id);
    return on_verified(nullptr);
  }
  if (!verify(*session, &Handshake::on_verified)) turn_away("too many passwords are waiting to be checked");
}

void Handshake::on_verified(Session* session) {
  if (session == nullptr) return turn_away("these are not the credentials that the broker last accepted");
  session->credentials().recognise(login_);
  consider_cut_off();
}

// The device hears only that the server is unavailable; the log says why it was not served locally.
void Handshake::turn_away(std::string_view why) {
  refuse({.reason = ReasonCode::server_unavailable}, "no broker answers, and " + std::string(why));
  // The answer may yet come, over a slow link or from the next address. The device's next try then succeeds.
  if (!attempt_ || !owner_.adopt_orphan(*this)) leave();
}

void Handshake::let_in_cut_off(Session& session) {
  if (!device_->is_open() && early_.empty()) return attempt_ ? void() : leave();
  if (make_room() == nullptr) return leave();
  Connection& device = *device_;
  session.arrival().accept_cut_off(login_, std::move(device_), std::move(attempt_));
  finish(session, device);
}

void Handshake::finish(Session& session, Connection& device) {
  leave();
  owner_.cancel_orphans(session.client_id());
  const bool open = device.is_open();
  if (refused_)
    return DeviceEvents(session.parts())
        .on_gone({if_turned_away_}, "it had been turned away before the broker answered");
  device.replay(early_, early_since_);
  if (session.device().connection() != &device) return;
  if (early_fault_) return session.on_fault(device, *early_fault_);
  if (!open) session.on_lost(device, Closure::closed, "it did not wait for CONNACK");
}

// Returns the session for this login. If there is no room for it, the device has been refused.
Session* Handshake::make_room() {
  const auto found = services_.eviction.session_for(login_, *upstream_);
  if (Session* const* session = std::get_if<Session*>(&found)) return *session;
  refuse(ReasonCode::quota_exceeded, std::get<std::string_view>(found));
  return nullptr;
}

void Handshake::on_accepted(const codec::Connack& connack, AcceptedLink link) {
  login_.client_id = attempt_->client_id();
  if (refused_ && login_.id_assigned) login_.expiry_s = 0;  // nobody knows the id to come back for
  links().scheduler.retire(std::move(attempt_));
  Session* session = make_room();
  if (session == nullptr) {
    link.connection->send(codec::Disconnect{});
    links().scheduler.retire(std::move(link.connection));
    return leave();
  }
  settle_namesakes(services_.sessions, *session, connack.session_present, link.connect_sent_at);
  Connection& device = *device_;
  const bool goes_on = session->arrival().accept(login_, std::move(device_), connack, std::move(link));
  // A device that never got its CONNACK has not heard that its session is new.
  if (!device.is_open() && !goes_on && login_.expiry_s != 0 && !login_.mailbox && early_.empty())
    session->parts().deny_session();
  finish(*session, device);
}

void Handshake::on_refused(const codec::Connack& connack) {
  if (refuses_credentials(connack.reason)) revoke_if_known();
  if (wrong_hash_.empty() && (refuses_credentials(connack.reason) ||
                              (attempt_->was_closed_on() && !refuses_for_now(connack.reason)))) {
    services_.failures.charge(client_.address, login_.client_id);
  }
  refuse(connack, "the broker said: " + describe_refusal(connack));
  leave();
}

// Only a refusal of the very credentials on record erases them, or anyone could lock a device out.
void Handshake::revoke_if_known() {
  Session* session = known_session();
  const Credentials::Match match =
      session != nullptr ? session->credentials().matches(login_) : Credentials::Match::no;
  if (match == Credentials::Match::yes) session->reconnector().revoke_login();
  if (match != Credentials::Match::ask_hash) return;
  const std::string& hash = session->credentials().password_hash();
  services_.shared.passwords.verify(
      *login_.password, hash, [&sessions = services_.sessions, id = session->id(), hash](bool matches) {
        Session* later = sessions.find(id);
        if (matches && later != nullptr && later->credentials().password_hash() == hash && later->is_idle())
          later->reconnector().revoke_login();
      });
}

void Handshake::on_unreachable() {
  closed_on_ = attempt_->was_closed_on();
  links().scheduler.retire(std::move(attempt_));
  consider_cut_off();
}

void Handshake::on_challenge(const codec::Auth& auth) {
  if (refused_) return leave();
  cut_off_at_ = never;
  device_->send(auth);
}

void Handshake::on_unanswered(std::string_view client_id) {
  if (Session* session = services_.sessions.find(client_id, upstream_->name(), login_.identity))
    session->reconnector().on_unanswered(client_id);
}

}  // namespace freshgate::core
