// Connects, sends CONNECT, and reads the broker's answer.
#include "core/link/connect_attempt.hpp"

#include <array>
#include <bit>
#include <utility>

#include "core/link/upstream_health.hpp"
#include "util/text.hpp"

namespace freshgate::core {
namespace {

using codec::PropertyId;
using codec::ReasonCode;
using codec::Version;

// The proxy must notice a dead uplink even for a device that never pings.
constexpr std::uint16_t default_keep_alive_s = 60;

constexpr std::size_t max_bytes_before_connack = 256U << 10U;
// Other logins may take the room that has been made.
constexpr std::size_t max_holds_given_up = 3;
constexpr Duration look_for_room_every = std::chrono::milliseconds(10);

// MQTT 3.1.1 has one code for every kind of "not now".
bool may_lack_room(ReasonCode reason, Version version) {
  return reason == ReasonCode::quota_exceeded || reason == ReasonCode::server_busy ||
         (reason == ReasonCode::server_unavailable && version != Version::v5);
}

bool is_the_same_in_any_version(ReasonCode reason) {
  return refuses_for_now(reason) || reason == ReasonCode::bad_user_name_or_password ||
         reason == ReasonCode::not_authorized || reason == ReasonCode::banned;
}

// 18 letters and digits, which every broker must accept.
std::string invent_client_id(std::uint64_t random) {
  return "fg" + util::to_hex(std::bit_cast<std::array<unsigned char, 8>>(random), util::Letters::lower);
}

}  // namespace

std::string describe_refusal(const codec::Connack& connack) {
  const auto words = connack.properties.text(PropertyId::reason_string);
  return std::string(describe(connack.reason)) + (words ? ": " + std::string(*words) : "");
}

bool refuses_credentials(ReasonCode reason) {
  return reason == ReasonCode::bad_user_name_or_password || reason == ReasonCode::not_authorized ||
         reason == ReasonCode::banned || reason == ReasonCode::client_identifier_not_valid ||
         reason == ReasonCode::bad_authentication_method;
}

bool refuses_for_now(ReasonCode reason) {
  return reason == ReasonCode::server_unavailable || reason == ReasonCode::server_busy ||
         reason == ReasonCode::quota_exceeded || reason == ReasonCode::connection_rate_exceeded;
}

ConnectAttempt::ConnectAttempt(LinkServices& services, UpstreamHealth& upstream, ConnectRequest request,
                               Caller& caller)
    : services_(services),
      upstream_(upstream),
      request_(std::move(request)),
      caller_(&caller),
      began_in_outage_(upstream.is_down()) {
  if (request_.keep_alive_s == 0) request_.keep_alive_s = default_keep_alive_s;
  url_ = upstream.first_url();
  start_url();
}

void ConnectAttempt::start_url() {
  version_ = upstream_.version_for(url_);
  wipe_ = Wipe::not_begun;
  silent_closes_ = 0;
  broker_ = Broker::unexamined;
  refusal_of_upgrade_.reset();
  url_started_at_ = now();
  attempt();
}

Destination ConnectAttempt::destination() const {
  return {.upstream = upstream_.index(),
          .url = url_,
          .client_id = request_.client_id,
          .certificate_names_id = request_.certificate_names_id,
          .device_address = request_.address,
          .device_port = request_.port};
}

void ConnectAttempt::attempt() {
  hang_up();
  connection_ = std::make_unique<Connection>(services_, *this, destination());
  connection_->set_version(version_);
  attempted_at_ = now();
  pingresps_before_.reset();
  deadline_ = now() + upstream_.settings().connect_timeout;
  services_.scheduler.touch(*this);
}

// Abruptly: a CONNECT that lingers in a dead link could take the session over long after.
void ConnectAttempt::hang_up() {
  if (has_sent_connect() && !answered_) note_unanswered();
  answered_ = false;
  if (connection_) connection_->reset();
  services_.scheduler.retire(std::move(connection_));
  services_.scheduler.retire(std::move(inquiry_));
  early_.clear();
  connect_sent_at_ = never;
}

void ConnectAttempt::on_retired() {
  if ((connection_ || inquiry_) && silent_closes_ > 0) note_unanswered();
  if (connection_ && has_sent_connect() && wipe_ != Wipe::closing && connection_->all_acknowledged()) {
    connection_->send(codec::Disconnect{});  // so that the broker discards the will
    connection_->close();
  }
  hang_up();
}

void ConnectAttempt::step(Alarm& alarm) {
  if (inquiry_) return on_finding(inquiry_->finding());
  if (!connection_) return await_room(alarm);
  if (!pingresps_before_ && upstream_.is_serving(url_) &&
      alarm.reached(attempted_at_ + (deadline_ - attempted_at_) / 2)) {
    pingresps_before_ = upstream_.pingresps(url_);
    upstream_.ping_one(url_);
  }
  if (alarm.reached(deadline_)) on_timeout();
}

void ConnectAttempt::on_timeout() {
  if (wipe_ == Wipe::closing) return on_lost(*connection_, Closure::closed, {});
  if (in_conversation()) return give_up_alone("its authentication was not over within connect_timeout");
  const std::string why = has_sent_connect() ? "no answer to CONNECT within connect_timeout"
                                             : "no connection within connect_timeout";
  if (pingresps_before_ && upstream_.pingresps(url_) > *pingresps_before_ && upstream_.is_serving(url_))
    return give_up_alone(why + ", while the broker serves others");
  next_url(why);
}

// It may be a broker's way to refuse this CONNECT, or come from something in the broker's place.
void ConnectAttempt::on_nonsense(std::string_view why) {
  if (upstream_.is_serving(url_) || in_conversation()) return on_lost(*connection_, Closure::closed, why);
  next_url(why);
}

// That says nothing of the broker, so it raises no alarm and splits no devices off to the next address.
void ConnectAttempt::give_up_alone(std::string_view why) {
  if (silent_closes_ > 0) note_unanswered();
  hang_up();
  services_.host.report({Severity::warning, "login unanswered", upstream_.name(), request_.client_id, why});
  caller_->on_unreachable();
}

void ConnectAttempt::next_url(std::string_view why) {
  if (silent_closes_ > 0) note_unanswered();
  hang_up();
  upstream_.note_failure(url_);
  if (++urls_tried_ >= upstream_.settings().url_count()) {
    upstream_.note_unreachable(url_, why);
    return caller_->on_unreachable();
  }
  services_.host.report({Severity::warning, "trying the next broker", upstream_.name(), {}, why});
  url_ = (url_ + 1) % upstream_.settings().url_count();
  start_url();
}

bool ConnectAttempt::old_clean_session() const {
  return request_.expiry_s == 0 && (request_.clean_start || !request_.resumes);
}

bool ConnectAttempt::wiping() const {
  return version_ != Version::v5 && request_.clean_start && !old_clean_session() && wipe_ != Wipe::done;
}

std::optional<ReasonCode> ConnectAttempt::beyond_old_broker() const {
  if (version_ == Version::v5) return std::nullopt;
  if (codec::Properties(request_.properties).text(PropertyId::authentication_method)) {
    return ReasonCode::bad_authentication_method;
  }
  if (request_.password && !request_.user_name) return ReasonCode::bad_user_name_or_password;
  return std::nullopt;
}

void ConnectAttempt::on_open(Connection& connection) {
  if (const auto reason = beyond_old_broker()) return caller_->on_refused({.reason = *reason});
  const bool modern = version_ == Version::v5;
  // An older broker would not tell the id it assigns.
  if (!modern && request_.client_id.empty()) request_.client_id = invent_client_id(services_.host.random());

  std::string properties;
  codec::PropertyWriter writer(properties);
  if (request_.expiry_s != 0) writer.add(PropertyId::session_expiry_interval, request_.expiry_s);
  // No Maximum Packet Size: the broker would leave larger messages out, and nobody would know.
  writer
      .add(PropertyId::receive_maximum, receive_maximum)

      .copy(codec::Properties(request_.properties));

  codec::Connect connect{.version = version_,
                         .bridge = request_.bridge && !modern,
                         .clean_start = modern ? request_.clean_start : old_clean_session() || wiping(),
                         .keep_alive_s = request_.keep_alive_s,
                         .client_id = request_.client_id,
                         .user_name = request_.user_name,
                         .password = request_.password,
                         .properties = codec::Properties(properties)};
  if (request_.will && !wiping()) {
    const Will& will = *request_.will;
    connect.will = {will.topic, will.payload, codec::Properties(will.properties), will.qos, will.retain};
  }
  connection.send(connect);
  connect_sent_at_ = now();
}

void ConnectAttempt::answer(const codec::Auth& auth) {
  if (has_sent_connect()) connection_->send(auth);
}

void ConnectAttempt::on_packet(Connection& /*connection*/, const codec::Packet& packet,
                               std::string_view frame) {
  if (wipe_ == Wipe::closing) return;
  if (!has_sent_connect()) return next_url("the broker spoke before CONNECT");
  if (const auto* connack = std::get_if<codec::Connack>(&packet)) return on_connack(*connack);
  const auto* auth = std::get_if<codec::Auth>(&packet);
  if (auth != nullptr && codec::Properties(request_.properties).text(PropertyId::authentication_method)) {
    urls_tried_ = upstream_.settings().url_count();  // a conversation cannot be moved to another broker
    upstream_.note_answer(url_, version_, now() - url_started_at_);
    return caller_->on_challenge(*auth);
  }
  // Some brokers resume a session before they have answered for it.
  const bool of_the_session =
      std::holds_alternative<codec::Publish>(packet) || std::holds_alternative<codec::Ack>(packet);
  if (!of_the_session || early_.size() > max_bytes_before_connack)
    return on_nonsense("the broker answered CONNECT with something other than CONNACK");
  early_.append(frame);
}

void ConnectAttempt::on_connack(const codec::Connack& connack) {
  const bool modern = version_ == Version::v5;
  answered_ = true;
  if (is_failure(connack.reason)) return on_refusal(connack);
  if (modern && silent_closes_ > 0) note_unanswered();
  upstream_.note_answer(url_, version_, now() - url_started_at_);
  if (modern) upstream_.note_accepted_5(url_);
  // At the end of an outage, a broker that has just come up looks the same. So does an odd MQTT 5 CONNECT.
  const bool speaks_for_all = !began_in_outage_ && !upstream_.known_to_speak_5(url_) &&
                              request_.properties.empty() &&
                              (!request_.will || request_.will->properties.empty());
  if (!modern && silent_closes_ > 0 && speaks_for_all) {
    upstream_.note_refused_5(url_);
  } else if (!modern && (silent_closes_ > 0 || refusal_of_upgrade_) && wipe_ != Wipe::done) {
    const std::string detail = refusal_of_upgrade_ ? "the broker refuses this login over MQTT 5: " +
                                                         std::string(describe(*refusal_of_upgrade_))
                                                   : "the broker closes MQTT 5 connections without an answer";
    services_.host.report(
        {Severity::warning, "falling back to MQTT 3.1.1", upstream_.name(), request_.client_id, detail});
  }
  accept(connack);
}

void ConnectAttempt::on_refusal(const codec::Connack& connack) {
  const ReasonCode reason = connack.reason;
  if (reason == ReasonCode::unsupported_protocol_version) {
    if (refusal_of_upgrade_) return refuse(*refusal_of_upgrade_, {});
    if (version_ != Version::v5 || upstream_.settings().protocol)
      return next_url("the broker refuses this MQTT version; check the upstream's protocol setting");
    upstream_.note_refused_5(url_);
    version_ = Version::v3_1_1;
    return attempt();
  }
  if (may_lack_room(reason, version_) && make_room()) return;
  const bool elsewhere = reason == ReasonCode::server_unavailable || reason == ReasonCode::server_busy ||
                         reason == ReasonCode::use_another_server || reason == ReasonCode::server_moved;
  if (elsewhere && urls_tried_ + 1 < upstream_.settings().url_count()) return next_url(describe(reason));
  if (version_ == Version::v5 && silent_closes_ > 0) note_unanswered();
  upstream_.note_answer(url_, version_, now() - url_started_at_);
  if (may_undo_upgrade() && !(upstream_.has_accepted_5(url_) && is_the_same_in_any_version(reason)))
    return undo_upgrade(reason);
  connection_->reset();
  caller_->on_refused(connack);
}

void ConnectAttempt::refuse(ReasonCode reason, std::string_view why) {
  hang_up();
  std::string properties;
  if (!why.empty()) codec::PropertyWriter(properties).add(PropertyId::reason_string, why);
  caller_->on_refused({.reason = reason, .properties = codec::Properties(properties)});
}

bool ConnectAttempt::may_undo_upgrade() const {
  return request_.upgraded && version_ == Version::v5 && !upstream_.settings().protocol;
}

// The device did not ask for MQTT 5, and must not be refused for it.
void ConnectAttempt::undo_upgrade(ReasonCode refusal) {
  refusal_of_upgrade_ = refusal;
  version_ = Version::v3_1_1;
  attempt();
}

bool ConnectAttempt::make_room() {
  if (!request_.urgent) return false;
  const auto session = holds_given_up_.size() < max_holds_given_up
                           ? upstream_.give_up_hold(url_, request_.client_id)
                           : std::nullopt;
  if (!session) {
    upstream_.note_given_up_in_vain(std::exchange(holds_given_up_, {}));
    return false;
  }
  hang_up();
  holds_given_up_.push_back(*session);
  deadline_ = now() + upstream_.settings().connect_timeout;
  services_.scheduler.touch(*this);
  return true;
}

void ConnectAttempt::await_room(Alarm& alarm) {
  if (alarm.reached(deadline_) || !upstream_.has_connection(holds_given_up_.back())) return attempt();
  alarm.set(now() + look_for_room_every);
}

void ConnectAttempt::accept(const codec::Connack& connack) {
  const bool modern = version_ == Version::v5;
  if (wiping()) {
    wipe_ = Wipe::closing;
    connection_->send(codec::Disconnect{});
    return connection_->shut_down();
  }
  if (const auto assigned = connack.properties.text(PropertyId::assigned_client_identifier)) {
    if (request_.client_id.empty()) request_.client_id = *assigned;
  }
  if (request_.client_id.empty()) request_.client_id = invent_client_id(services_.host.random());

  codec::Connack answer = connack;
  answer.session_present = connack.session_present && !request_.clean_start;
  connection_->obey(connack.properties);
  const std::uint32_t keep_alive = connack.properties.number(PropertyId::server_keep_alive).value_or(0);
  Connection& connection = *connection_;
  const std::string early = std::exchange(early_, {});
  const Instant sent_at = connect_sent_at_;
  caller_->on_accepted(answer, {.connection = std::move(connection_),
                                .url = url_,
                                .opening = connect_sent_at_ - attempted_at_,
                                .connect_sent_at = connect_sent_at_,
                                .keep_alive_s = keep_alive != 0 ? static_cast<std::uint16_t>(keep_alive)
                                                                : request_.keep_alive_s,
                                .clean_start = request_.clean_start,
                                .has_will = request_.will.has_value(),
                                .outlives = modern ? request_.expiry_s != 0 : !old_clean_session(),
                                .connack_properties = connack.properties});
  if (connection.is_open()) connection.replay(early, sent_at);
}

void ConnectAttempt::on_fault(Connection& /*connection*/, const codec::Error& error) {
  on_nonsense("the broker's answer is not MQTT: " + std::string(error.text));
}

void ConnectAttempt::on_lost(Connection& /*connection*/, Closure closure, std::string_view why) {
  if (wipe_ == Wipe::closing) {
    wipe_ = Wipe::done;
    return attempt();
  }
  if (closure == Closure::certificate_revoked && upstream_.settings().device_certificates)
    return refuse(ReasonCode::not_authorized, "it says that this device's certificate is revoked");
  const bool this_device_only = closure == Closure::certificate_refused &&
                                upstream_.settings().device_certificates && upstream_.is_serving(url_);
  if (closure == Closure::no_certificate || this_device_only) {
    // That says nothing of the broker, which the other devices go on using.
    services_.host.report(
        {Severity::warning, "device certificate unusable", upstream_.name(), request_.client_id, why});
    return caller_->on_unreachable();
  }
  if (by_other_end(closure) && in_conversation()) return give_up_alone(why);
  // A broker that is full may close before the connection is even open.
  if (!by_other_end(closure) || !(has_sent_connect() || upstream_.is_serving(url_))) return next_url(why);
  on_closed_by_broker(why);
}

void ConnectAttempt::on_closed_by_broker(std::string_view why) {
  if (has_sent_connect()) closed_at_ = now();
  // Some older brokers refuse MQTT 5 by closing. So does a bad link, hence the second try, and the memory.
  if (has_sent_connect() && version_ == Version::v5 && !upstream_.settings().protocol &&
      !upstream_.known_to_speak_5(url_)) {
    answered_ = true;  // unless 3.1.1 turns out not to be what the broker wants
    if (++silent_closes_ >= 2) version_ = Version::v3_1_1;
    return attempt();
  }
  if (broker_ == Broker::answers) {
    if (may_undo_upgrade()) return undo_upgrade(ReasonCode::unspecified_error);
    return refuse(ReasonCode::unspecified_error,
                  "it closes the connection on this CONNECT, and answers others");
  }
  if (refusal_of_upgrade_) return refuse(*refusal_of_upgrade_, {});
  hang_up();
  closed_how_ = why;
  inquiry_ = std::make_unique<CloseInquiry>(services_, upstream_, destination(), *this);
}

void ConnectAttempt::on_finding(CloseInquiry::Finding finding) {
  switch (finding) {
    case CloseInquiry::Finding::pending:
      return;
    case CloseInquiry::Finding::down:
      return next_url(closed_how_);
    case CloseInquiry::Finding::full:
      if (make_room()) return;
      return refuse(ReasonCode::server_busy, "it closes new connections, and serves those that are open");
    case CloseInquiry::Finding::answers:
      // It may have come up only now, so it is asked once more.
      broker_ = Broker::answers;
      upstream_.note_answer(url_, Version::v3_1_1, now() - attempted_at_);
      version_ = upstream_.version_for(url_);
      return attempt();
  }
}

}  // namespace freshgate::core
