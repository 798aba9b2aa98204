// Connects, sends CONNECT, and reads the broker's answer.
#include "core/link/connect_attempt.hpp"

#include <array>
#include <bit>

#include "core/link/upstream_health.hpp"
#include "util/text.hpp"

namespace freshgate::core {
namespace {

using codec::PropertyId;
using codec::ReasonCode;
using codec::Version;

// The proxy must notice a dead uplink even for a device that never pings.
constexpr std::uint16_t default_keep_alive_s = 60;

// 18 letters and digits, which every broker must accept.
std::string invent_client_id(std::uint64_t random) {
  return "fg" + util::to_hex(std::bit_cast<std::array<unsigned char, 8>>(random), util::Letters::lower);
}

}  // namespace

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
    : services_(services), upstream_(upstream), request_(std::move(request)), caller_(&caller) {
  if (request_.keep_alive_s == 0) request_.keep_alive_s = default_keep_alive_s;
  url_ = upstream.first_url();
  start_url();
}

void ConnectAttempt::start_url() {
  version_ = upstream_.version_for(url_);
  wipe_ = Wipe::not_begun;
  silent_closes_ = 0;
  url_started_at_ = now();
  attempt();
}

void ConnectAttempt::attempt() {
  hang_up();
  const Destination destination{upstream_.index(), url_, request_.client_id, request_.certificate_names_id};
  connection_ = std::make_unique<Connection>(services_, *this, destination);
  connection_->set_version(version_);
  attempted_at_ = now();
  deadline_ = now() + upstream_.settings().connect_timeout;
  services_.scheduler.touch(*this);
}

// Abruptly: a CONNECT that lingers in a dead link could take the session over long after.
void ConnectAttempt::hang_up() {
  if (has_sent_connect() && !answered_) note_unanswered();
  answered_ = false;
  if (connection_) connection_->reset();
  services_.scheduler.retire(std::move(connection_));
  connect_sent_at_ = never;
}

void ConnectAttempt::on_retired() {
  if (connection_ && silent_closes_ > 0) note_unanswered();
  if (connection_ && has_sent_connect() && wipe_ != Wipe::closing && connection_->all_acknowledged()) {
    connection_->send(codec::Disconnect{});  // so that the broker discards the will
    connection_->close();
  }
  hang_up();
}

void ConnectAttempt::step(Alarm& alarm) {
  if (!alarm.reached(deadline_)) return;
  if (wipe_ == Wipe::closing) return on_lost(*connection_, Closure::closed, {});
  next_url(has_sent_connect() ? "no answer to CONNECT within connect_timeout"
                              : "no connection within connect_timeout");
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
  writer.add(PropertyId::receive_maximum, receive_maximum)
      .add(PropertyId::maximum_packet_size, static_cast<std::uint32_t>(services_.limits.max_packet_size))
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
                               std::string_view /*frame*/) {
  if (wipe_ == Wipe::closing) return;
  if (!has_sent_connect()) return next_url("the broker spoke before CONNECT");
  if (const auto* connack = std::get_if<codec::Connack>(&packet)) return on_connack(*connack);
  const auto* auth = std::get_if<codec::Auth>(&packet);
  if (auth != nullptr && codec::Properties(request_.properties).text(PropertyId::authentication_method)) {
    urls_tried_ = upstream_.settings().url_count();  // a conversation cannot be moved to another broker
    upstream_.note_answer(url_, version_, now() - url_started_at_);
    return caller_->on_challenge(*auth);
  }
  next_url("the broker answered CONNECT with something other than CONNACK");
}

void ConnectAttempt::on_connack(const codec::Connack& connack) {
  const bool modern = version_ == Version::v5;
  answered_ = true;
  if (connack.reason == ReasonCode::unsupported_protocol_version) {
    if (!modern || upstream_.settings().protocol) {
      return next_url("the broker refuses this MQTT version; check the upstream's protocol setting");
    }
    upstream_.note_refused_5(url_);
    version_ = Version::v3_1_1;
    return attempt();
  }
  const bool elsewhere =
      connack.reason == ReasonCode::server_unavailable || connack.reason == ReasonCode::server_busy ||
      connack.reason == ReasonCode::use_another_server || connack.reason == ReasonCode::server_moved;
  if (elsewhere && urls_tried_ + 1 < upstream_.settings().url_count())
    return next_url(describe(connack.reason));
  if (modern && silent_closes_ > 0) note_unanswered();
  if (!modern && silent_closes_ > 0) {
    services_.host.report({Severity::warning,
                           "falling back to MQTT 3.1.1",
                           upstream_.name(),
                           {},
                           "the broker closes MQTT 5 connections without an answer"});
  }
  upstream_.note_answer(url_, version_, now() - url_started_at_);
  if (is_failure(connack.reason)) {
    connection_->reset();
    return caller_->on_refused(connack);
  }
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
}

void ConnectAttempt::on_fault(Connection& /*connection*/, const codec::Error& error) {
  next_url("the broker's answer is not MQTT: " + std::string(error.text));
}

void ConnectAttempt::on_lost(Connection& /*connection*/, Closure closure, std::string_view why) {
  if (wipe_ == Wipe::closing) {
    wipe_ = Wipe::done;
    return attempt();
  }
  const bool this_device_only = closure == Closure::certificate_refused &&
                                upstream_.settings().device_certificates && upstream_.is_serving(url_);
  if (closure == Closure::no_certificate || this_device_only) {
    // That says nothing of the broker, which the other devices go on using.
    services_.host.report(
        {Severity::warning, "device certificate unusable", upstream_.name(), request_.client_id, why});
    return caller_->on_unreachable();
  }
  // Some older brokers refuse MQTT 5 by closing. So does a bad link, hence the second try, and the memory.
  const bool may_mean_no = has_sent_connect() && by_other_end(closure) && version_ == Version::v5 &&
                           !upstream_.settings().protocol && !upstream_.known_to_speak_5(url_) &&
                           urls_tried_ < upstream_.settings().url_count();
  if (!may_mean_no) return next_url(why);
  answered_ = true;  // unless 3.1.1 turns out not to be what the broker wants
  if (++silent_closes_ >= 2) version_ = Version::v3_1_1;
  attempt();
}

}  // namespace freshgate::core
