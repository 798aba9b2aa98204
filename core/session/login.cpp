// Reads a CONNECT, asks the broker, and decides alone only when no broker answers.
#include "core/session/login.hpp"

#include <algorithm>

#include "core/session/lobby.hpp"
#include "core/session/passwords.hpp"
#include "core/session/registry.hpp"
#include "core/session/upstream.hpp"
#include "policy/glob.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::PropertyId;
using codec::ReasonCode;

constexpr Duration cut_off_after = 2s;
// For a broker connection of the same session to finish opening or closing.
constexpr Duration max_wait_for_turn = 1s;
constexpr std::size_t max_connect_size = 256U << 10U;
constexpr std::size_t max_early_bytes = 16U << 10U;

Hello hello_from(const codec::Connect& connect, ClientInfo& origin) {
  Hello hello{.client_id = std::string(connect.client_id),
              .identity = {std::optional<std::string>(connect.user_name), std::move(origin.certificate)},
              .password = std::optional<std::string>(connect.password),
              .address = origin.address,
              .version = connect.version,
              .keep_alive_s = connect.keep_alive_s,
              .expiry_s = connect.properties.number(PropertyId::session_expiry_interval).value_or(0),
              .clean_start = connect.clean_start,
              .bridge = connect.bridge,
              .enhanced_auth = connect.properties.text(PropertyId::authentication_method).has_value(),
              .id_assigned = connect.client_id.empty()};
  hello.certificate_names_id =
      !hello.id_assigned && std::ranges::count(origin.certificate_names, hello.client_id) > 0;
  if (connect.version != codec::Version::v5 && !connect.clean_start) hello.expiry_s = session_never_expires;
  if (const auto& will = connect.will) {
    hello.will = {std::string(will->topic), std::string(will->payload), std::string(will->properties.bytes()),
                  will->qos, will->retain};
  }
  codec::PropertyWriter(hello.properties)
      .copy(connect.properties, {PropertyId::session_expiry_interval, PropertyId::receive_maximum,
                                 PropertyId::maximum_packet_size, PropertyId::topic_alias_maximum});
  return hello;
}

}  // namespace

Login::Login(Context& context, std::uint64_t serial, Transport& link, ClientInfo origin)
    : context_(context),
      serial_(serial),
      origin_(std::move(origin)),
      device_(std::make_unique<Connection>(context, *this, link)),
      began_(context.now) {
  device_->limit_input(std::min(max_connect_size, context.limits().max_packet_size));
}

void Login::on_retired() {
  if (verifying_) context_.passwords->cancel(*verifying_);
  if (Session* session = context_.sessions->find(expecting_)) session->stop_expecting(*this);
  context_.scheduler.retire(std::move(dial_));
  context_.scheduler.retire(std::move(device_));
}

void Login::leave() {
  context_.lobby->remove(*this);
}

void Login::stop() {
  if (phase_ != Phase::awaiting_connect) refuse(ReasonCode::server_unavailable, "the gateway is stopping");
  leave();
}

void Login::refuse(ReasonCode reason, std::string_view why) {
  std::string properties;
  codec::PropertyWriter(properties).add(PropertyId::reason_string, why);
  refuse({.reason = reason, .properties = codec::Properties(properties)}, why);
}

void Login::refuse(const codec::Connack& connack, std::string_view why) {
  if (std::exchange(refused_, true)) return;
  ++context_.counters.logins_refused;
  const std::string detail = std::string(why) + " (from " + origin_.address + ")";
  const std::string_view upstream = upstream_ != nullptr ? std::string_view(upstream_->name()) : "";
  context_.host.report({Severity::warning, "login refused", upstream, hello_.client_id, detail});
  device_->send(connack);
  device_->close();
  early_.clear();
}

void Login::on_packet(Connection& /*peer*/, const codec::Packet& packet, std::string_view frame) {
  device_->note_kept(frame.size());
  if (phase_ == Phase::awaiting_connect) {
    if (const auto* connect = std::get_if<codec::Connect>(&packet)) return on_connect(*connect);
    return on_fault(*device_, {ReasonCode::protocol_error, "the first packet is not CONNECT"});
  }
  const auto* auth = std::get_if<codec::Auth>(&packet);
  if (auth != nullptr && hello_.enhanced_auth && dial_) return dial_->answer(*auth);
  early_.append(frame);
  if (early_.size() > max_early_bytes) device_->pause(true);
}

void Login::on_fault(Connection& /*peer*/, const codec::Error& error) {
  if (phase_ != Phase::awaiting_connect && error.code != ReasonCode::server_busy) {
    early_fault_ = error;  // its turn comes after CONNACK
    return device_->pause(true);
  }
  // Before MQTT 5, a malformed CONNECT gets no answer.
  if (device_->speaks_5() || error.code == ReasonCode::unsupported_protocol_version) {
    refuse(error.code, error.text);
  } else {
    const std::string detail = std::string(error.text) + " (from " + origin_.address + ")";
    context_.host.report({Severity::warning, "protocol error", {}, {}, detail});
  }
  leave();
}

void Login::on_lost(Connection& /*peer*/, Closure /*closure*/, std::string_view /*why*/) {
  // Once the broker may have acted on the CONNECT, its answer must be followed through.
  const bool matters = !early_.empty() || (dial_ && dial_->has_greeted() && !hello_.enhanced_auth);
  if (!matters || !context_.lobby->adopt_orphan(*this)) leave();
}

Upstream* Login::route() const {
  if (origin_.upstream) return context_.upstreams[*origin_.upstream].get();
  for (std::size_t index = 0; index < context_.settings.upstreams.size(); ++index) {
    const std::vector<std::string>& globs = context_.settings.upstreams[index].clients;
    const auto matches = [&](const std::string& glob) {
      return policy::glob_matches(glob, hello_.client_id);
    };
    if (globs.empty() || std::ranges::any_of(globs, matches)) return context_.upstreams[index].get();
  }
  return nullptr;
}

Session* Login::known_session() const {
  return hello_.id_assigned ? nullptr : context_.sessions->find(hello_.client_id, upstream_->name());
}

void Login::on_connect(const codec::Connect& connect) {
  hello_ = hello_from(connect, origin_);
  device_->set_version(connect.version);
  device_->obey(connect.properties);
  device_->limit_input(context_.limits().max_packet_size);
  phase_ = Phase::awaiting_turn;
  began_ = context_.now;
  upstream_ = route();

  const bool needs_id = connect.version == codec::Version::v3_1 ||
                        (connect.version == codec::Version::v3_1_1 && !connect.clean_start);
  if (context_.stopping_since != never) {
    refuse(ReasonCode::server_unavailable, "the gateway is stopping");
  } else if (hello_.id_assigned && needs_id) {
    refuse(ReasonCode::client_identifier_not_valid, "this kind of session needs a client id");
  } else if (upstream_ == nullptr) {
    refuse(ReasonCode::client_identifier_not_valid, "no upstream takes this client id");
  } else if (context_.lobby->is_locked_out(origin_.address, hello_.client_id)) {
    refuse(ReasonCode::connection_rate_exceeded, "too many failed logins; see limits.login_failures");
  } else if (known_session() == nullptr && !context_.sessions->has_room()) {
    refuse(ReasonCode::quota_exceeded, "limits.max_devices is reached");
  }
  if (refused_) return leave();

  cut_off_at_ = context_.now + cut_off_after;
  if (Session* session = known_session();
      session != nullptr && session->matches(hello_) == Session::Match::yes) {
    expecting_ = session->id();
    session->expect_device(*this);
  }
}

void Login::step(Alarm& alarm) {
  if (phase_ == Phase::awaiting_connect) {
    if (!alarm.reached(began_ + context_.limits().handshake_timeout)) return;
    const std::string detail = "no CONNECT within limits.handshake_timeout (from " + origin_.address + ")";
    context_.host.report({Severity::info, "connection closed", {}, {}, detail});
    return leave();
  }
  if (phase_ == Phase::awaiting_turn) {
    const Session* session = context_.sessions->find(expecting_);
    if (session != nullptr && session->is_mid_handshake() && !alarm.reached(began_ + max_wait_for_turn))
      return;
    phase_ = Phase::dialling;
    dial_ = std::make_unique<Dial>(context_, *upstream_, greeting_for(context_, hello_, known_session()),
                                   static_cast<Dial::Caller&>(*this));
  }
  if (!alarm.reached(cut_off_at_)) return;
  // A broker that is answering others is busy, not gone. Nor is one that took this long the last time.
  const Instant silent_at =
      std::max(upstream_->last_answer() + cut_off_after, began_ + 2 * upstream_->last_answer_took());
  const Session* session = known_session();
  const bool stranger = session == nullptr || !session->allows_offline_login() ||
                        session->matches(hello_) == Session::Match::no;
  if (!stranger || alarm.reached(silent_at)) consider_cut_off();
}

void Login::consider_cut_off() {
  cut_off_at_ = never;
  if (refused_) return dial_ ? void() : leave();
  if (verifying_) return;
  Session* session = known_session();
  if (session == nullptr || !session->allows_offline_login()) return turn_away("it has no recent login here");
  const Session::Match match = session->matches(hello_);
  if (match == Session::Match::yes) return let_in_cut_off(*session);
  if (context_.lobby->is_locked_out(origin_.address, hello_.client_id))
    return turn_away("too many failed logins");
  // Charged beforehand, or many guesses could be checked at once.
  context_.lobby->charge(origin_.address, hello_.client_id);
  if (match == Session::Match::no)
    return turn_away("these are not the credentials that the broker last accepted");
  verified_hash_ = session->record().password_hash;
  verifying_ =
      context_.passwords->verify(*hello_.password, verified_hash_, [this](bool good) { on_verified(good); });
  if (verifying_) return;
  context_.lobby->refund(origin_.address, hello_.client_id);
  turn_away("too many passwords are waiting to be checked");
}

void Login::on_verified(bool matches) {
  verifying_.reset();
  Session* session = known_session();
  const bool unchanged = session != nullptr && session->record().password_hash == verified_hash_ &&
                         session->matches(hello_) != Session::Match::no;
  if (!matches || !unchanged) return turn_away("these are not the credentials that the broker last accepted");
  context_.lobby->refund(origin_.address, hello_.client_id);
  let_in_cut_off(*session);
}

// The device hears only that the server is unavailable; the log says why it was not served locally.
void Login::turn_away(std::string_view why) {
  refuse({.reason = ReasonCode::server_unavailable}, "no broker answers, and " + std::string(why));
  // The answer may yet come, over a slow link or from the next address. The device's next try then succeeds.
  if (!dial_ || !context_.lobby->adopt_orphan(*this)) leave();
}

void Login::let_in_cut_off(Session& session) {
  if (!device_->is_open() && early_.empty()) return dial_ ? void() : leave();
  Connection& device = *device_;
  session.welcome_cut_off(hello_, std::move(device_), std::move(dial_));
  finish(session, device);
}

void Login::finish(Session& session, Connection& device) {
  leave();
  context_.lobby->cancel_orphans(session.client_id());
  const bool open = device.is_open();
  if (refused_) return session.on_device_gone({}, "it had been turned away before the broker answered");
  device.replay(early_);
  if (!session.owns(device)) return;
  if (early_fault_) return session.on_fault(device, *early_fault_);
  if (!open) session.on_lost(device, Closure::closed, "it did not wait for CONNACK");
}

void Login::on_accepted(const codec::Connack& connack, Uplink uplink) {
  hello_.client_id = dial_->client_id();
  if (refused_ && hello_.id_assigned) hello_.expiry_s = 0;  // nobody knows the id to come back for
  context_.scheduler.retire(std::move(dial_));
  Session* session = context_.sessions->find(hello_.client_id, upstream_->name());
  if (session == nullptr) {
    if (!context_.sessions->make_room()) {
      uplink.peer->send(codec::Disconnect{});
      context_.scheduler.retire(std::move(uplink.peer));
      refuse(ReasonCode::quota_exceeded, "limits.max_devices is reached");
      return leave();
    }
    const SessionId id = context_.next_sequence++;
    session = &context_.sessions->add(*upstream_, {.id = id,
                                                   .upstream = upstream_->name(),
                                                   .client_id = hello_.client_id,
                                                   .identity = hello_.identity,
                                                   .identity_tag = id});
  }
  Connection& device = *device_;
  const bool goes_on = session->welcome(hello_, std::move(device_), connack, std::move(uplink));
  // A device that never got its CONNACK has not heard that its session is new.
  if (!device.is_open() && !goes_on && hello_.expiry_s != 0 && early_.empty()) session->deny_session();
  finish(*session, device);
}

void Login::on_refused(const codec::Connack& connack) {
  if (refuses_credentials(connack.reason)) {
    context_.lobby->charge(origin_.address, hello_.client_id);
    revoke_if_known();
  }
  refuse(connack, "the broker said: " + std::string(describe(connack.reason)));
  leave();
}

// Only a refusal of the very credentials on record erases them, or anyone could lock a device out.
void Login::revoke_if_known() {
  Session* session = known_session();
  const Session::Match match = session != nullptr ? session->matches(hello_) : Session::Match::no;
  if (match == Session::Match::yes) session->revoke_login();
  if (match != Session::Match::ask_hash) return;
  const std::string& hash = session->record().password_hash;
  context_.passwords->verify(
      *hello_.password, hash, [&context = context_, id = session->id(), hash](bool matches) {
        Session* later = context.sessions->find(id);
        if (matches && later != nullptr && later->record().password_hash == hash && later->is_idle())
          later->revoke_login();
      });
}

void Login::on_unreachable() {
  context_.scheduler.retire(std::move(dial_));
  consider_cut_off();
}

void Login::on_challenge(const codec::Auth& auth) {
  if (refused_) return leave();
  cut_off_at_ = never;
  device_->send(auth);
}

}  // namespace freshgate::core
