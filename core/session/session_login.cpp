// A device takes its place in its session.
#include <algorithm>

#include "core/session/deadline.hpp"
#include "core/session/passwords.hpp"
#include "core/session/session.hpp"
#include "core/session/state_values.hpp"

namespace freshgate::core {

using codec::PropertyId;
using codec::ReasonCode;

Greeting greeting_for(const Context& context, const Hello& hello, const Session* known) {
  return {.client_id = hello.client_id,
          .user_name = hello.identity.user_name,
          .password = hello.password,
          .will = vet_will(context, hello.client_id, hello.will),
          .properties = hello.properties,
          .keep_alive_s = hello.keep_alive_s,
          .expiry_s = hello.expiry_s,
          .clean_start = hello.clean_start || (known != nullptr && known->record().clean_pending),
          .resumes = known != nullptr && known->record().present,
          .bridge = hello.bridge,
          .certificate_names_id = hello.certificate_names_id};
}

Session::Match Session::matches(const Hello& hello) const {
  if (!record_.login_valid || hello.enhanced_auth || record_.enhanced_auth ||
      hello.identity != record_.identity || hello.password.has_value() != record_.has_password) {
    return Match::no;
  }
  if (!hello.password) return Match::yes;
  if (password_) return same_secret(*hello.password, *password_) ? Match::yes : Match::no;
  return record_.password_hash.empty() ? Match::no : Match::ask_hash;
}

bool Session::allows_offline_login() const {
  const Duration window = upstream_settings().offline_login;
  return window > Duration{0} &&
         (record_.linked || context_.now < context_.timeline.corrected(record_.login_ended) + window);
}

void Session::expect_device(Actor& login) {
  expected_.push_back(&login);
  logins_wait_ = true;
  if (dial_ && !device_ && !dial_->has_greeted()) context_.scheduler.retire(std::move(dial_));
  // The broker will end this connection without notice; the later its last ping, the shorter the gap.
  if (acknowledgements_may_be_overtaken() ||
      (broker_ && !farewell_ && brings_commands_ && !pulse_.awaiting()))
    ping();
  context_.scheduler.touch(*this);
}

void Session::stop_expecting(const Actor& login) {
  std::erase(expected_, &login);
  if (expected_.empty()) expected_.shrink_to_fit();
  context_.scheduler.touch(*this);
}

bool Session::is_mid_handshake() const {
  return farewell_ || (dial_ && dial_->has_greeted()) ||
         (acknowledgements_may_be_overtaken() && pulse_.awaiting());
}

// A nearby broker can read a new CONNECT before the held connection's last acknowledgements, and then repeats
// their messages. The answer to a ping shows that it has read them. Further away, they have a head start.
bool Session::acknowledgements_may_be_overtaken() const {
  constexpr Duration nearby = std::chrono::milliseconds(100);
  return broker_ && !device_ && !farewell_ && repeats_.any() && pulse_.round_trip() < nearby &&
         !pulse_.stalled(context_.now);
}

void Session::revoke_login() {
  report(Severity::warning, "login revoked", "the broker has refused credentials that it once accepted");
  record_.login_valid = false;
  record_.password_hash.clear();
  password_.reset();
  save();
  if (device_ && !broker_) dismiss_device(ReasonCode::not_authorized, "the broker has refused its login");
  context_.scheduler.touch(*this);
}

std::optional<std::string> Session::password_to_hash() {
  hash_requested_ = false;
  return record_.login_valid ? password_ : std::nullopt;
}

void Session::on_hashed(std::string_view password, std::string hash) {
  if (password_ != password) return;
  record_.password_hash = std::move(hash);
  save();
}

// Clears the way for a device that has been let in. Returns whether its session goes on.
bool Session::adopt(Hello& hello, bool broker_has_session) {
  if (device_) {
    if (device_->speaks_5()) device_->send(codec::Disconnect{ReasonCode::session_taken_over});
    report(Severity::info, "device disconnected", "another connection has taken its session over");
    spool_.give_up_unacknowledged();
    part_with_device();
  }
  context_.scheduler.retire(std::move(dial_));
  if (broker_) {
    if (!farewell_ || !farewell_->said) broker_->send(codec::Disconnect{});
    part_with_broker();
  }
  if (record_.present && context_.now >= session_end()) end_session();

  const bool same_owner = hello.identity == record_.identity;
  if (!same_owner) {
    queue_.drop_all(DropReason::identity_changed);
    spool_.drop_all(DropReason::identity_changed);
    context_.state_values->forget_reader(record_.identity_tag);
    record_.identity_tag = context_.next_sequence++;
    record_.identity = hello.identity;
    // Until the new one is hashed, the old owner's password must not open the new owner's session.
    record_.password_hash.clear();
    password_.reset();
    record_.will_state = WillState::none;
  } else if (hello.clean_start) {
    queue_.drop_all(DropReason::session_ended);
  }
  const bool goes_on = !hello.clean_start && !record_.lost && broker_has_session;
  // A delayed will is cancelled by a session that goes on, and due when it ends.
  if (record_.will_state == WillState::owed && (!goes_on || will_delay() == Duration{0})) spool_will();
  record_.will_state = WillState::none;
  // Before MQTT 5 a device may keep its half of an exchange whatever the CONNACK says.
  if (hello.clean_start || !same_owner || (!goes_on && hello.version == codec::Version::v5)) {
    queue_.receiver_forgot();
    spool_.inbox().forget_all();
  } else if (!goes_on && hello.version == codec::Version::v3_1_1) {
    queue_.receiver_may_have_forgotten();
  }
  return goes_on;
}

bool Session::welcome(Hello hello, std::unique_ptr<Connection> device, const codec::Connack& connack,
                      Uplink uplink) {
  // A session begun while cut off is real to the device, though the broker hears of it only now.
  const bool begun_here = record_.clean_pending && record_.present && hello.identity == record_.identity;
  const bool goes_on = adopt(hello, connack.session_present || begun_here);
  if (!connack.session_present && !goes_on) subscriptions_.clear();
  if (connack.session_present && !record_.present && !record_.lost) note_use_elsewhere();

  if (password_ != hello.password || !record_.login_valid) {
    const bool worth_hashing =
        hello.password && !hello.id_assigned && upstream_settings().offline_login > Duration{0};
    if (password_ || !worth_hashing) record_.password_hash.clear();
    password_ = hello.password;
    record_.login_valid = true;
    if (worth_hashing && !std::exchange(hash_requested_, true)) context_.passwords->hash_for(id());
  }
  record_.has_password = hello.password.has_value();
  // Nobody comes back for an assigned id without a session.
  if (hello.id_assigned && hello.expiry_s == 0) forget_when_empty_ = true;
  hello.expiry_s = connack.properties.number(PropertyId::session_expiry_interval).value_or(hello.expiry_s);
  remember_limits(connack.properties);
  ++context_.counters.logins_accepted;
  seat(hello, std::move(device), goes_on, connack.properties);
  attach_broker(std::move(uplink), connack.session_present);
  return goes_on;
}

void Session::welcome_cut_off(Hello hello, std::unique_ptr<Connection> device, std::unique_ptr<Dial> dial) {
  const bool goes_on =
      adopt(hello, record_.present && (device_ ? record_.expiry_s != 0 : context_.now < session_end()));
  if (hello.clean_start || !record_.present) {
    record_.clean_pending = true;
    subscriptions_.clear();
  }
  password_ = hello.password;
  dial_ = std::move(dial);
  if (dial_) dial_->hand_to(*this);
  retry_at_ = context_.now + context_.jittered(std::chrono::seconds(2));
  record_.presence = Presence::cut_off;
  record_.will_at_broker = false;  // its return would have cancelled that
  ++context_.counters.logins_cut_off;
  seat(hello, std::move(device), goes_on, codec::Properties(record_.connack_properties));
}

// What a device that logs in while cut off must be told as well.
void Session::remember_limits(codec::Properties connack) {
  record_.connack_properties.clear();
  codec::PropertyWriter(record_.connack_properties)
      .copy(connack,
            {PropertyId::session_expiry_interval, PropertyId::assigned_client_identifier,
             PropertyId::authentication_method, PropertyId::authentication_data, PropertyId::reason_string,
             PropertyId::receive_maximum, PropertyId::topic_alias_maximum, PropertyId::server_keep_alive,
             PropertyId::response_information, PropertyId::user_property, PropertyId::server_reference});
}

void Session::seat(Hello& hello, std::unique_ptr<Connection> device, bool session_present,
                   codec::Properties from_broker) {
  const bool modern = hello.version == codec::Version::v5;
  record_.certificate_names_id = hello.certificate_names_id;
  record_.enhanced_auth = hello.enhanced_auth;
  record_.version = hello.version;
  record_.bridge = hello.bridge;
  record_.keep_alive_s = hello.keep_alive_s;
  if (const auto imposed = from_broker.number(PropertyId::server_keep_alive); imposed && modern) {
    record_.keep_alive_s = static_cast<std::uint16_t>(*imposed);
  }
  record_.connect_properties.clear();
  codec::PropertyWriter(record_.connect_properties)
      .copy(codec::Properties(hello.properties), {PropertyId::authentication_data});
  record_.will = std::move(hello.will);
  record_.expiry_s = hello.expiry_s;
  record_.present = true;
  record_.lost = record_.hold_stopped = wipe_due_ = false;
  doubt_ = Doubt::none;
  fruitless_drains_ = 0;
  address_ = std::move(hello.address);
  device_ = std::move(device);
  device_->hand_to(*this);
  device_->restart_silence();

  std::size_t max_packet_size = context_.limits().max_packet_size;
  std::string properties;
  if (modern) {
    max_packet_size = std::min<std::size_t>(
        max_packet_size, from_broker.number(PropertyId::maximum_packet_size).value_or(UINT32_MAX));
    codec::PropertyWriter writer(properties);
    writer.copy(from_broker, {PropertyId::receive_maximum, PropertyId::topic_alias_maximum,
                              PropertyId::maximum_packet_size, PropertyId::assigned_client_identifier});
    if (hello.id_assigned) writer.add(PropertyId::assigned_client_identifier, client_id());
    writer.add(PropertyId::receive_maximum, receive_maximum)
        .add(PropertyId::topic_alias_maximum, topic_alias_maximum)
        .add(PropertyId::maximum_packet_size, static_cast<std::uint32_t>(max_packet_size));
  }
  device_->limit_input(max_packet_size);
  device_->send(codec::Connack{session_present, ReasonCode::success, codec::Properties(properties)});
  device_->pause(false);

  queue_.attach_receiver(*device_);
  spool_.inbox().attach(*device_);
  on_subscriptions_changed();
  save();
  if (!device_->is_open()) {
    report(Severity::info, "login accepted after the device had gone", address_);
  } else {
    report(Severity::info,
           record_.presence == Presence::cut_off ? "device connected while cut off" : "device connected",
           address_);
  }
  context_.scheduler.touch(*this);
}

}  // namespace freshgate::core
