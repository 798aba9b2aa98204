// Connects, greets, and reads the broker's answer.
#include "core/session/dial.hpp"

#include "core/session/registry.hpp"
#include "core/session/session.hpp"
#include "core/session/upstream.hpp"

namespace freshgate::core {
namespace {

using codec::PropertyId;
using codec::ReasonCode;
using codec::Version;

// The proxy must notice a dead uplink even for a device that never pings.
constexpr std::uint16_t default_keep_alive_s = 60;

// 18 letters and digits, which every broker must accept.
std::string invent_client_id(std::uint64_t random) {
  std::string id = "fg";
  for (; id.size() < 18; random >>= 4U) id += "0123456789abcdef"[random & 15U];
  return id;
}

}  // namespace

bool refuses_credentials(ReasonCode reason) {
  return reason == ReasonCode::bad_user_name_or_password || reason == ReasonCode::not_authorized ||
         reason == ReasonCode::banned || reason == ReasonCode::client_identifier_not_valid ||
         reason == ReasonCode::bad_authentication_method;
}

Dial::Dial(Context& context, Upstream& upstream, Greeting greeting, Caller& caller)
    : context_(context), upstream_(upstream), greeting_(std::move(greeting)), caller_(&caller) {
  if (greeting_.keep_alive_s == 0) greeting_.keep_alive_s = default_keep_alive_s;
  url_ = upstream.first_url();
  start_url();
}

void Dial::start_url() {
  version_ = upstream_.version_for(url_);
  wipe_ = Wipe::not_begun;
  silent_closes_ = 0;
  url_started_at_ = context_.now;
  attempt();
}

void Dial::attempt() {
  hang_up();
  const Destination destination{upstream_.index(), url_, greeting_.client_id, greeting_.certificate_names_id};
  peer_ = std::make_unique<Connection>(context_, *this, destination);
  peer_->set_version(version_);
  attempted_at_ = context_.now;
  deadline_ = context_.now + upstream_.settings().connect_timeout;
  context_.scheduler.touch(*this);
}

// Abruptly: a CONNECT that lingers in a dead link could take the session over long after.
void Dial::hang_up() {
  if (has_greeted() && !answered_) note_unanswered();
  answered_ = false;
  if (peer_) peer_->reset();
  context_.scheduler.retire(std::move(peer_));
  greeted_at_ = never;
}

void Dial::note_unanswered() {
  if (Session* session = context_.sessions->find(greeting_.client_id, upstream_.name()))
    session->on_connect_unanswered();
}

void Dial::on_retired() {
  if (peer_ && silent_closes_ > 0) note_unanswered();
  if (peer_ && has_greeted() && wipe_ != Wipe::closing && peer_->all_acknowledged()) {
    peer_->send(codec::Disconnect{});  // so that the broker discards the will
    peer_->close();
  }
  hang_up();
}

void Dial::step(Alarm& alarm) {
  if (!alarm.reached(deadline_)) return;
  if (wipe_ == Wipe::closing) return on_lost(*peer_, Closure::closed, {});
  next_url(has_greeted() ? "no answer to CONNECT within connect_timeout"
                         : "no connection within connect_timeout");
}

void Dial::next_url(std::string_view why) {
  if (silent_closes_ > 0) note_unanswered();
  hang_up();
  upstream_.note_failure(url_);
  if (++urls_tried_ >= upstream_.settings().url_count()) {
    upstream_.note_unreachable(url_, why);
    return caller_->on_unreachable();
  }
  context_.host.report({Severity::warning, "trying the next broker", upstream_.name(), {}, why});
  url_ = (url_ + 1) % upstream_.settings().url_count();
  start_url();
}

bool Dial::old_clean_session() const {
  return greeting_.expiry_s == 0 && (greeting_.clean_start || !greeting_.resumes);
}

bool Dial::wiping() const {
  return version_ != Version::v5 && greeting_.clean_start && !old_clean_session() && wipe_ != Wipe::done;
}

std::optional<ReasonCode> Dial::beyond_old_broker() const {
  if (version_ == Version::v5) return std::nullopt;
  if (codec::Properties(greeting_.properties).text(PropertyId::authentication_method)) {
    return ReasonCode::bad_authentication_method;
  }
  if (greeting_.password && !greeting_.user_name) return ReasonCode::bad_user_name_or_password;
  return std::nullopt;
}

void Dial::on_open(Connection& peer) {
  if (const auto reason = beyond_old_broker()) return caller_->on_refused({.reason = *reason});
  const bool modern = version_ == Version::v5;
  // An older broker would not tell the id it assigns.
  if (!modern && greeting_.client_id.empty()) greeting_.client_id = invent_client_id(context_.host.random());

  std::string properties;
  codec::PropertyWriter writer(properties);
  if (greeting_.expiry_s != 0) writer.add(PropertyId::session_expiry_interval, greeting_.expiry_s);
  writer.add(PropertyId::receive_maximum, receive_maximum)
      .add(PropertyId::maximum_packet_size, static_cast<std::uint32_t>(context_.limits().max_packet_size))
      .copy(codec::Properties(greeting_.properties));

  codec::Connect connect{.version = version_,
                         .bridge = greeting_.bridge && !modern,
                         .clean_start = modern ? greeting_.clean_start : old_clean_session() || wiping(),
                         .keep_alive_s = greeting_.keep_alive_s,
                         .client_id = greeting_.client_id,
                         .user_name = greeting_.user_name,
                         .password = greeting_.password,
                         .properties = codec::Properties(properties)};
  if (greeting_.will && !wiping()) {
    const Will& will = *greeting_.will;
    connect.will = {will.topic, will.payload, codec::Properties(will.properties), will.qos, will.retain};
  }
  peer.send(connect);
  greeted_at_ = context_.now;
}

void Dial::answer(const codec::Auth& auth) {
  if (has_greeted()) peer_->send(auth);
}

void Dial::on_packet(Connection& /*peer*/, const codec::Packet& packet, std::string_view /*frame*/) {
  if (wipe_ == Wipe::closing) return;
  if (!has_greeted()) return next_url("the broker spoke before CONNECT");
  if (const auto* connack = std::get_if<codec::Connack>(&packet)) return on_connack(*connack);
  const auto* auth = std::get_if<codec::Auth>(&packet);
  if (auth != nullptr && codec::Properties(greeting_.properties).text(PropertyId::authentication_method)) {
    urls_tried_ = upstream_.settings().url_count();  // a conversation cannot be moved to another broker
    upstream_.note_answer(url_, version_, context_.now - url_started_at_);
    return caller_->on_challenge(*auth);
  }
  next_url("the broker answered CONNECT with something other than CONNACK");
}

void Dial::on_connack(const codec::Connack& connack) {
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
    context_.host.report({Severity::warning,
                          "falling back to MQTT 3.1.1",
                          upstream_.name(),
                          {},
                          "the broker closes MQTT 5 connections without an answer"});
  }
  upstream_.note_answer(url_, version_, context_.now - url_started_at_);
  if (is_failure(connack.reason)) {
    peer_->reset();
    return caller_->on_refused(connack);
  }
  if (wiping()) {
    wipe_ = Wipe::closing;
    peer_->send(codec::Disconnect{});
    return peer_->shut_down();
  }
  if (const auto assigned = connack.properties.text(PropertyId::assigned_client_identifier)) {
    if (greeting_.client_id.empty()) greeting_.client_id = *assigned;
  }
  if (greeting_.client_id.empty()) greeting_.client_id = invent_client_id(context_.host.random());

  codec::Connack answer = connack;
  answer.session_present = connack.session_present && !greeting_.clean_start;
  peer_->obey(connack.properties);
  const std::uint32_t keep_alive = connack.properties.number(PropertyId::server_keep_alive).value_or(0);
  caller_->on_accepted(answer, {.peer = std::move(peer_),
                                .url = url_,
                                .opening = greeted_at_ - attempted_at_,
                                .greeted_at = greeted_at_,
                                .keep_alive_s = keep_alive != 0 ? static_cast<std::uint16_t>(keep_alive)
                                                                : greeting_.keep_alive_s,
                                .clean_start = greeting_.clean_start,
                                .has_will = greeting_.will.has_value(),
                                .outlives = modern ? greeting_.expiry_s != 0 : !old_clean_session()});
}

void Dial::on_fault(Connection& /*peer*/, const codec::Error& error) {
  next_url("the broker's answer is not MQTT: " + std::string(error.text));
}

void Dial::on_lost(Connection& /*peer*/, Closure closure, std::string_view why) {
  if (wipe_ == Wipe::closing) {
    wipe_ = Wipe::done;
    return attempt();
  }
  const bool this_device_only = closure == Closure::certificate_refused &&
                                upstream_.settings().device_certificates && upstream_.is_serving(url_);
  if (closure == Closure::no_certificate || this_device_only) {
    // That says nothing of the broker, which the other devices go on using.
    context_.host.report(
        {Severity::warning, "device certificate unusable", upstream_.name(), greeting_.client_id, why});
    return caller_->on_unreachable();
  }
  // Some older brokers refuse MQTT 5 by closing. So does a bad link, hence the second try, and the memory.
  const bool may_mean_no = has_greeted() && by_other_end(closure) && version_ == Version::v5 &&
                           !upstream_.settings().protocol && !upstream_.known_to_speak_5(url_) &&
                           urls_tried_ < upstream_.settings().url_count();
  if (!may_mean_no) return next_url(why);
  answered_ = true;  // unless 3.1.1 turns out not to be what the broker wants
  if (++silent_closes_ >= 2) version_ = Version::v3_1_1;
  attempt();
}

}  // namespace freshgate::core
