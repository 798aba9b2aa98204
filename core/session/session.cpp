// The events that concern more than one part of a session.
#include "core/session/session.hpp"

#include <algorithm>
#include <utility>
#include <variant>

#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::PropertyId;
using codec::ReasonCode;

constexpr std::chrono::days exchange_memory{7};

}  // namespace

Session::Session(SessionServices& services, UpstreamHealth& upstream, const SessionRecord& record)
    : services_(services),
      handle_(services.links.host, services.links.scheduler, services.flows.writes, *this, record.id,
              upstream.settings(), record.client_id),
      profile_(record),
      credentials_(record),
      will_(record),
      subscriptions_(record),
      requests_(services.flows, handle_, profile_, subscriptions_),
      flows_(services.links.host, services.flows, handle_, record),
      device_(services.links, handle_, profile_, flows_, record.left_at),
      broker_(services.links, handle_, upstream, flows_, requests_, record),
      lifetime_(record),
      ownership_(record) {}

// How long the last process ran on after its last write is unknown, so whatever was open then counts as
// having ended now.
void Session::recover(const SessionRecord& record) {
  handle_.on_record_read();
  requests_.refresh_table();
  broker_.assume_repeats();
  if (record.presence != Presence::away) {
    will_.on_restart(record.presence);
    device_.restart_absence();
  }
  if (record.linked) credentials_.note_used(clock().now());
  if (record.linked || record.presence != Presence::away) handle_.save();
}

SessionRecord Session::snapshot() {
  handle_.on_record_read();
  SessionRecord record{
      .id = id(), .upstream = upstream_name(), .client_id = client_id(), .left_at = device_.absent_since()};
  if (device_.is_connected()) record.presence = broker_.is_open() ? Presence::relaying : Presence::cut_off;
  [&](auto&... parts) { (parts.write_to(record), ...); }(profile_, credentials_, will_, subscriptions_,
                                                         flows_, broker_, lifetime_, ownership_);
  return record;
}

Instant Session::session_end() const {
  return profile_.expiry_s == session_never_expires ? never
                                                    : left_at() + std::chrono::seconds(profile_.expiry_s);
}

std::uint32_t Session::remaining_expiry_s() const {
  if (!lifetime_.present()) return 0;
  if (profile_.expiry_s == session_never_expires) return session_never_expires;
  const auto remaining = std::chrono::ceil<std::chrono::seconds>(session_end() - clock().now());
  return static_cast<std::uint32_t>(std::max<std::int64_t>(remaining.count(), 0));
}

// Until then its login and its command ids are still of use.
Instant Session::forgettable_at() const {
  if (disposable_) return long_ago;
  if (!flows_.ids.empty()) return never;
  const UpstreamSettings& upstream = handle_.upstream();
  const Instant last_used = clock().timeline().corrected(credentials_.last_used());
  // Should the broker have kept the session, the device will go on with its QoS 2 exchanges.
  if (profile_.expiry_s != 0 &&
      (flows_.queue.messages().inflight().has_withheld() || flows_.spool.acks().has_exchanges())) {
    return last_used + std::max<Duration>(upstream.offline_login, exchange_memory);
  }
  if (lifetime_.owes_clean_start()) return last_used + std::max(upstream.offline_login, upstream.hold_for);
  return credentials_.state() == Credentials::State::none ? long_ago : last_used + upstream.offline_login;
}

bool Session::dispensable() const {
  return is_idle() && flows_.empty() && !will_.is_due() && !device_.is_logging_in() && !broker_.awaits_turn();
}

Holding Session::holding() const {
  return core::holding(handle_.upstream(), lifetime_, credentials_, ownership_, subscriptions_, will_delay(),
                       clock().now() - left_at());
}

bool Session::could_connect() const {
  return !services_.stopping && handle_.upstream().url_count() > 0 &&
         credentials_.state() == Credentials::State::in_memory;
}

bool Session::needs_broker() const {
  return device_.is_connected() || holding() == Holding::held || !flows_.spool.empty() ||
         lifetime_.state() == Lifetime::State::ended_needs_wipe ||
         (lifetime_.present() && subscriptions_.any_unsynced());
}

std::optional<Will> Session::vetted_will() const {
  return LastWill::vetted(services_.flows.settings, clock(), client_id(), will_.get());
}

void Session::step(Alarm& alarm) {
  if (const auto dismissal = device_.is_connected() ? device_.watch(alarm) : std::nullopt) {
    if (dismissal->reason) device_.send_disconnect(*dismissal->reason, dismissal->why);
    on_device_gone({ReasonCode::disconnect_with_will}, dismissal->why);
  }
  if (!device_.is_connected()) tend_absence(alarm);
  move_messages(alarm);
  if (broker_.is_open()) tend_broker(alarm);
  if (!device_.is_connected() || !broker_.is_open()) steer_broker(alarm);
  // What has just been written has a deadline too.
  if (device_.is_connected() && device_.connection()->holds_stale_bytes(alarm)) handle_.touch();
  if (device_.any_login_waits() && !is_mid_handshake()) device_.let_logins_proceed();

  Host& host = services_.links.host;
  if (handle_.poll_stored()) {
    host.report_stored(client_id(), flows_.queue.messages().usage().messages,
                       flows_.spool.messages().usage().messages);
  }
  if (const DeviceState now = state(); now != reported_) host.report_state(client_id(), reported_ = now);
  if (!lifetime_.present() && dispensable() && alarm.reached(forgettable_at())) services_.forget(*this);
}

void Session::move_messages(Alarm& alarm) {
  Connection* device = device_.connection();
  if (device != nullptr && !requests_.empty()) {
    requests_.answer_locally(*device, [this](const SubscriptionRecord& subscription) {
      if (flows_.queue.overloaded(false)) return;  // it has not even read the last lot
      for (Message& value : services_.state_cache.read(reader(), client_id(), subscription))
        flows_.queue.add(std::move(value));
    });
  }
  // The returning device's CONNECT may reach the broker first, which would then repeat these messages.
  flows_.queue.acks().hold_back(device_.is_logging_in() && device == nullptr && !broker_.is_closing());
  flows_.queue.step(alarm);
  if (flows_.queue.poll_too_many_withheld()) deny_session();
  broker_.send(alarm);
  if (device != nullptr) {
    device->pause(flows_.spool.overloaded(device->paused()) || requests_.overloaded());
    if (flows_.queue.messages().inflight().out_of_slots()) {
      dismiss_device(ReasonCode::implementation_specific_error,
                     "expired commands that it never confirmed have used up its Receive Maximum");
    }
  }
  if (broker_.is_connected())
    broker_.connection()->pause(flows_.queue.overloaded(broker_.connection()->paused()));
}

void Session::tend_absence(Alarm& alarm) {
  if (lifetime_.present() && alarm.reached(session_end())) end_session();
  // On a full disk the will stays due, unless it can do without the disk.
  if (will_.is_due() &&
      (!services_.flows.quota.disk_full() ||
       (broker_.is_open() && will_.get()->qos == codec::QoS::at_most_once)) &&
      (!lifetime_.present() || alarm.reached(left_at() + will_delay()))) {
    spool_will();
  }
  flows_.ids.forget_expired(alarm);
}

void Session::tend_broker(Alarm& alarm) {
  if (const auto failure = broker_.watch(alarm, subscriptions_.may_bring_commands())) {
    on_broker_gone(Closure::failed, nullptr, *failure);
  } else if (broker_.has_sent_disconnect() && broker_.close_is_overdue(alarm)) {
    broker_.connection()->reset();
    on_broker_closed(false);
  } else if (broker_.is_draining() && broker_.is_drained(alarm, lifetime_.present())) {
    ReasonCode reason = broker_.disconnect_reason();
    if (reason != ReasonCode::success) {
      const bool may_reconnect = ownership_.is_ours() && could_connect();
      if (!will_.before_disconnect(vetted_will().has_value(), flows_.spool.empty(), may_reconnect))
        reason = ReasonCode::success;
      if (will_.is_due()) handle_.save();
    }
    broker_.send_disconnect(reason, lifetime_.present(), remaining_expiry_s());
  }
}

void Session::steer_broker(Alarm& alarm) {
  const bool away = !device_.is_connected() && lifetime_.present();
  if (away && !is_idle()) alarm.reached(left_at() + handle_.upstream().hold_for);
  if (broker_.is_open()) {
    if (broker_.is_connected() && !wants_broker()) broker_.begin_draining({});
    return;
  }
  if (ownership_.state() == Ownership::State::suspect && !device_.is_logging_in()) {
    ownership_.begin_probe();
    if (lifetime_.present() || (could_connect() && needs_broker()))
      broker_.upstream().request_probe(id(), broker_.url());
  }
  if (!wants_broker()) return broker_.cancel_attempt();
  if (device_.is_logging_in()) return;
  const bool will_is_delayed = away && will_.at_broker() && will_delay() > 0ms;
  broker_.request_turn(alarm, will_is_delayed ? left_at() + will_delay() + 2s : long_ago);
}

void Session::end_session() {
  const bool ours = broker_.is_open() || holding() == Holding::held;
  if (broker_.is_connected()) broker_.begin_draining({});
  const bool broker_keeps_it =
      broker_.persistence() == BrokerLink::Persistence::until_wiped && ownership_.is_ours();
  broker_keeps_it ? lifetime_.end_here_only(ours) : lifetime_.end();
  // QoS 2 exchanges are forgotten only at a login: the broker may yet say that the session goes on.
  flows_.queue.drop_all(DropReason::session_ended);
  if (!broker_.is_open()) requests_.clear();
  handle_.save();
}

void Session::deny_session() {
  lifetime_.on_lost();
  handle_.save();
}

void Session::spool_will() {
  const Message will = will_.take(clock());
  services_.state_cache.on_published(reader(), will.topic, flows_.spool.add(will));
  handle_.save();
  handle_.touch();
}

// From now on, commands can come on any topic.
void Session::expect_any_command() {
  if (!subscriptions_.mark_incomplete()) return;
  requests_.refresh_table();
  handle_.save();
}

// The session has a past that this gateway did not see: subscriptions, and messages that reached the device.
void Session::note_use_elsewhere() {
  expect_any_command();
  broker_.assume_repeats();
}

bool Session::allows_offline_login() const {
  const Duration window = handle_.upstream().offline_login;
  return window > 0ms && (broker_.is_open() ||
                          clock().now() < clock().timeline().corrected(credentials_.last_used()) + window);
}

void Session::expect_device(Actor& handshake) {
  device_.expect(handshake);
  const bool held = !device_.is_connected();
  if (held && broker_.attempt() != nullptr && !broker_.attempt()->has_sent_connect())
    broker_.cancel_attempt();
  // The broker will end this connection without notice; the later its last ping, the shorter the gap.
  if ((held && broker_.acks_may_be_overtaken()) ||
      (broker_.is_connected() && subscriptions_.may_bring_commands() && !broker_.awaits_pingresp())) {
    broker_.ping();
  }
  handle_.touch();
}

void Session::stop_expecting(const Actor& handshake) {
  device_.stop_expecting(handshake);
  handle_.touch();
}

bool Session::is_mid_handshake() const {
  return broker_.is_closing() || (broker_.attempt() != nullptr && broker_.attempt()->has_sent_connect()) ||
         (!device_.is_connected() && broker_.acks_may_be_overtaken() && broker_.awaits_pingresp());
}

void Session::revoke_login() {
  handle_.report(Severity::warning, "login revoked",
                 "the broker has refused credentials that it once accepted");
  credentials_.revoke();
  handle_.save();
  if (device_.is_connected() && !broker_.is_open())
    dismiss_device(ReasonCode::not_authorized, "the broker has refused its login");
  handle_.touch();
}

// For a device that has been let in. Returns whether its session goes on.
bool Session::make_way_for(const Login& login, bool session_exists) {
  const codec::Disconnect taken_over{ReasonCode::session_taken_over};
  if (device_.is_connected()) displace_device(&taken_over, "another connection has taken its session over");
  broker_.cancel_attempt();
  if (broker_.is_open()) {
    if (!broker_.has_sent_disconnect()) broker_.connection()->send(codec::Disconnect{});
    broker_.detach();
    after_broker();
  }
  if (lifetime_.present() && clock().now() >= session_end()) end_session();

  const bool same_owner = login.identity == credentials_.identity();
  if (!same_owner) {
    flows_.queue.drop_all(DropReason::identity_changed);
    flows_.spool.drop_all(DropReason::identity_changed);
    services_.state_cache.forget_reader(credentials_.identity_tag());
    credentials_.change_identity(login.identity, services_.flows.writes.draw_sequence());
    will_.cancel();
  } else if (login.clean_start) {
    flows_.queue.drop_all(DropReason::session_ended);
  }
  const bool goes_on =
      !flows_.queue.poll_too_many_withheld() && !login.clean_start && !lifetime_.lost() && session_exists;
  // A delayed will is cancelled by a session that goes on, and due when it ends.
  if (will_.is_due() && (!goes_on || will_delay() == 0ms)) spool_will();
  will_.cancel();
  // Before MQTT 5 a device may keep its half of an exchange whatever the CONNACK says.
  if (login.clean_start || !same_owner || (!goes_on && login.version == codec::Version::v5)) {
    flows_.queue.receiver_forgot();
    flows_.spool.acks().forget_all();
  } else if (!goes_on && login.version == codec::Version::v3_1_1) {
    flows_.queue.receiver_may_have_forgotten();
  }
  return goes_on;
}

bool Session::accept(Login login, std::unique_ptr<Connection> device, const codec::Connack& connack,
                     AcceptedLink link) {
  // A session begun while cut off is real to the device, though the broker hears of it only now.
  const bool begun_here =
      lifetime_.state() == Lifetime::State::local_only && login.identity == credentials_.identity();
  const bool goes_on = make_way_for(login, connack.session_present || begun_here);
  if (!connack.session_present && !goes_on) requests_.clear();
  if (connack.session_present && !lifetime_.present() && !lifetime_.lost()) note_use_elsewhere();
  if (credentials_.accept(login, handle_.upstream().offline_login > 0ms)) services_.passwords.hash_for(id());
  if (login.id_assigned && login.expiry_s == 0) disposable_ = true;
  profile_.remember_limits(connack.properties);
  ++services_.links.counters.logins_accepted;
  attach_device(std::move(login), std::move(device), goes_on, connack.properties);
  handle_.report(
      Severity::info,
      device_.connection()->is_open() ? "device connected" : "login accepted after the device had gone",
      device_.address());
  attach_broker(std::move(link), connack.session_present);
  return goes_on;
}

void Session::accept_cut_off(Login login, std::unique_ptr<Connection> device,
                             std::unique_ptr<ConnectAttempt> attempt) {
  const bool goes_on = make_way_for(login, lifetime_.present() && clock().now() < session_end());
  if (login.clean_start || !lifetime_.present()) {
    lifetime_.begin_locally();
    requests_.clear();
  }
  credentials_.accept_offline(login);
  if (attempt) {
    attempt->hand_to(*this);
    broker_.connect(std::move(attempt));
  }
  broker_.retry_after(jittered(services_.links.host, 2s));
  will_.on_device_back_while_cut_off();
  ++services_.links.counters.logins_cut_off;
  attach_device(std::move(login), std::move(device), goes_on, profile_.limits());
  handle_.report(Severity::info,
                 device_.connection()->is_open() ? "device connected while cut off"
                                                 : "login accepted after the device had gone",
                 device_.address());
}

void Session::attach_device(Login login, std::unique_ptr<Connection> device, bool session_present,
                            codec::Properties connack) {
  profile_.accept(login, connack);
  will_.replace(std::move(login.will));
  lifetime_.on_device_accepted();
  ownership_.reclaim();
  device_.attach(std::move(device), *this, login, session_present, connack);
  requests_.refresh_table();
  handle_.save();
  handle_.touch();
}

void Session::on_packet(Connection& connection, const codec::Packet& packet, std::string_view /*frame*/) {
  &connection == broker_.connection() ? on_broker_packet(packet) : on_device_packet(packet);
}

void Session::on_fault(Connection& connection, const codec::Error& error) {
  if (&connection != broker_.connection()) return reject_device(error);
  if (connection.speaks_5() && !broker_.has_sent_disconnect()) connection.send(codec::Disconnect{error.code});
  connection.close();
  on_broker_gone(Closure::failed, nullptr, "the broker broke the protocol: " + std::string(error.text));
}

void Session::on_lost(Connection& connection, Closure closure, std::string_view why) {
  if (&connection == broker_.connection()) return on_broker_gone(closure, nullptr, why);
  on_device_gone({ReasonCode::disconnect_with_will}, why);
}

void Session::on_device_packet(const codec::Packet& packet) {
  Connection& device = *device_.connection();
  if (const auto* received = std::get_if<codec::Publish>(&packet)) {
    codec::Publish publish = *received;
    if (const auto error = device_.accept(publish, services_.flows.scratch)) return reject_device(*error);
    const Screening screening = flows_.spool.receive(publish, {.stall = device.unread_for()}, publish.dup);
    services_.state_cache.on_published(reader(), publish.topic, screening);
  } else if (const auto* ack = std::get_if<codec::Ack>(&packet)) {
    ack->kind == codec::AckKind::pubrel ? flows_.spool.acks().on_pubrel(ack->packet_id)
                                        : flows_.queue.delivery().on_ack(*ack);
  } else if (std::holds_alternative<codec::Pingreq>(packet)) {
    device.send(codec::Pingresp{});
  } else if (const auto* subscribe = std::get_if<codec::Subscribe>(&packet)) {
    requests_.subscribe(*subscribe, !broker_.is_open());
  } else if (const auto* unsubscribe = std::get_if<codec::Unsubscribe>(&packet)) {
    requests_.unsubscribe(*unsubscribe, !broker_.is_open());
  } else if (const auto* disconnect = std::get_if<codec::Disconnect>(&packet)) {
    on_device_disconnect(*disconnect);
  } else if (const auto* auth = std::get_if<codec::Auth>(&packet)) {
    if (credentials_.state() == Credentials::State::device_only && broker_.is_open())
      return broker_.connection()->send(*auth);
    reject_device({ReasonCode::protocol_error, "AUTH on a connection without an Authentication Method"});
  } else {
    reject_device({ReasonCode::protocol_error, "a second CONNECT"});
  }
}

void Session::on_device_disconnect(const codec::Disconnect& disconnect) {
  const std::uint32_t known_to_broker_s = profile_.expiry_s;
  const std::uint32_t expiry_s =
      disconnect.properties.number(PropertyId::session_expiry_interval).value_or(known_to_broker_s);
  if (known_to_broker_s == 0 && expiry_s != 0) {
    return reject_device(
        {ReasonCode::protocol_error, "DISCONNECT extends a session that was not to outlive it"});
  }
  profile_.expiry_s = expiry_s;
  on_device_gone(disconnect, "it said goodbye");
  // Held on this connection, the session would not outlast a failure for as long as it now should.
  if (expiry_s > known_to_broker_s && broker_.is_connected())
    broker_.begin_draining({.properties = disconnect.properties});
}

void Session::reject_device(const codec::Error& error) {
  handle_.report(Severity::warning, "protocol error", error.text);
  dismiss_device(error.code, error.text);
}

void Session::dismiss_device(ReasonCode reason, std::string_view why) {
  device_.send_disconnect(reason, why);
  on_device_gone({ReasonCode::disconnect_with_will}, why);
}

// It will come back by itself, and then repeat whatever it has not had acknowledged.
void Session::displace_device(const codec::Disconnect* disconnect, std::string_view why) {
  if (disconnect != nullptr) device_.send_disconnect(*disconnect);
  handle_.report(Severity::info, "device disconnected", why);
  flows_.spool.return_unacknowledged();
  device_.detach();
  requests_.device_left();
}

void Session::on_device_gone(const codec::Disconnect& disconnect, std::string_view why) {
  handle_.report(Severity::info, "device disconnected", why);
  device_.detach();
  requests_.device_left();
  broker_.cancel_attempt();  // it carries the will
  const bool broker_publishes_will = will_.on_device_left(disconnect.reason, broker_.has_will());
  if (!broker_.is_connected()) return;
  // A connection that has the will cannot go on to hold the session.
  if (broker_.has_will() || holding() != Holding::held || profile_.expiry_s == 0) {
    broker_.begin_draining(broker_publishes_will ? disconnect
                                                 : codec::Disconnect{.properties = disconnect.properties});
  }
}

bool Session::take_turn() {
  handle_.touch();
  if (!broker_.take_turn() || device_.is_logging_in() || !wants_broker()) return false;
  ConnectRequest request{.client_id = client_id(),
                         .user_name = credentials_.identity().user_name,
                         .password = credentials_.password(),
                         .will = device_.is_connected() ? vetted_will() : std::nullopt,
                         .properties = profile_.connect_properties,
                         .keep_alive_s = profile_.keep_alive_s,
                         .expiry_s = remaining_expiry_s(),
                         .clean_start = lifetime_.state() != Lifetime::State::active,
                         .resumes = lifetime_.present(),
                         .bridge = profile_.bridge,
                         .certificate_names_id = profile_.certificate_names_id};
  ConnectAttempt::Caller& caller = *this;
  broker_.connect(
      std::make_unique<ConnectAttempt>(services_.links, broker_.upstream(), std::move(request), caller));
  return true;
}

void Session::on_accepted(const codec::Connack& connack, AcceptedLink link) {
  broker_.cancel_attempt();
  const bool session_missing = !connack.session_present && !link.clean_start && !lifetime_.owes_clean_start();
  profile_.remember_limits(connack.properties);
  if (will_.maybe_published()) spool_will();
  if (session_missing) requests_.clear();
  attach_broker(std::move(link), connack.session_present);
  if (!lifetime_.present()) {
    // It has ended here meanwhile. The empty one that this connection began must not pass for it.
    if (!connack.session_present && broker_.persistence() != BrokerLink::Persistence::none) deny_session();
  } else if (session_missing) {
    // The queue stays: its messages were acknowledged, and are as good as they were.
    handle_.report(Severity::warning, "session lost",
                   "the broker no longer has it, so the device must subscribe again");
    deny_session();
    if (device_.is_connected())
      dismiss_device(ReasonCode::unspecified_error, "the broker has lost the session; subscribe again");
  }
}

void Session::on_refused(const codec::Connack& connack) {
  broker_.cancel_attempt();
  handle_.touch();
  handle_.report(Severity::warning, "broker refused the connection", describe(connack.reason));
  broker_.back_off();
  if (refuses_credentials(connack.reason)) return revoke_login();
  if (device_.is_connected() && !refuses_for_now(connack.reason))
    dismiss_device(ReasonCode::unspecified_error, "the broker has refused its login");
}

void Session::on_unreachable() {
  broker_.cancel_attempt();
  handle_.touch();
  broker_.retry_after(1s);  // the upstream backs off for all of its sessions together
}

// Had the broker lost the session, the CONNACK that said so is gone, and the next one will say "present".
void Session::on_unanswered(std::string_view /*client_id*/) {
  if (broker_.is_open() || !lifetime_.present() || subscriptions_.all().empty() || subscriptions_.doubted())
    return;
  subscriptions_.set_doubted(true);
  handle_.save();
}

void Session::on_probed(bool broker_was_down) {
  if (ownership_.state() != Ownership::State::probing) return;
  if (broker_was_down) {
    ownership_.reclaim();
    handle_.save();
  } else {
    ownership_.on_taken_over();
    note_use_elsewhere();
    handle_.report(Severity::info, "holding stopped",
                   "the broker closed the connection, and may have given the session away");
  }
  handle_.touch();
}

void Session::attach_broker(AcceptedLink link, bool session_present) {
  credentials_.note_used(clock().now());
  lifetime_.on_broker_connected();
  will_.on_broker_connected(link.has_will);
  subscriptions_.forget_last_message();
  link.brings_commands = subscriptions_.may_bring_commands();
  broker_.attach(std::move(link), *this, session_present);
}

void Session::on_broker_packet(const codec::Packet& packet) {
  if (std::holds_alternative<codec::Pingresp>(packet)) return broker_.on_pingresp();
  broker_.heard();
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) return on_broker_publish(*publish);
  if (const auto* disconnect = std::get_if<codec::Disconnect>(&packet)) {
    return on_broker_gone(Closure::closed, disconnect,
                          "the broker said: " + std::string(describe(disconnect->reason)));
  }
  if (broker_.has_sent_disconnect()) return;
  if (const auto* ack = std::get_if<codec::Ack>(&packet)) {
    ack->kind == codec::AckKind::pubrel ? flows_.queue.acks().on_pubrel(ack->packet_id)
                                        : flows_.spool.delivery().on_ack(*ack);
  } else if (const auto* suback = std::get_if<codec::Suback>(&packet)) {
    if (requests_.on_suback(*suback, device_.connection())) return;
    handle_.report(Severity::warning, "subscription refused",
                   "the broker refuses one that was made while cut off");
    deny_session();
    if (device_.is_connected())
      dismiss_device(ReasonCode::not_authorized, "the broker refused a subscription made while cut off");
  } else if (const auto* unsuback = std::get_if<codec::Unsuback>(&packet)) {
    requests_.on_unsuback(*unsuback, device_.connection());
  } else if (std::holds_alternative<codec::Auth>(packet) &&
             credentials_.state() == Credentials::State::device_only) {
    if (device_.is_connected()) device_.connection()->send(std::get<codec::Auth>(packet));
  } else {
    on_fault(*broker_.connection(), {ReasonCode::protocol_error, "it sent CONNACK or AUTH out of turn"});
  }
}

void Session::on_broker_publish(codec::Publish publish) {
  if (!publish.properties.empty() && publish.properties.number(PropertyId::topic_alias)) {
    return on_fault(*broker_.connection(),
                    {ReasonCode::topic_alias_invalid, "it used a Topic Alias, though none was offered"});
  }
  if (broker_.ignores(publish)) return;
  if (!broker_.connection()->speaks_5() && profile_.speaks_5()) {
    std::string& properties = services_.flows.scratch;
    properties.clear();
    if (!subscriptions_.emulate_options(publish, properties)) return flows_.queue.skip(publish);
    publish.properties = codec::Properties(properties);
  }
  if (subscriptions_.is_copy(publish)) return flows_.queue.skip(publish);
  if (!device_.is_connected() && publish.qos == codec::QoS::at_most_once)
    subscriptions_.forget_last_message();
  const Screening screening = broker_.receive(publish);
  const bool is_command = screening.rule != nullptr && screening.rule->kind == policy::Kind::command;
  if (is_command && !subscriptions_.may_bring_commands()) expect_any_command();
  services_.state_cache.on_delivered(reader(), publish, screening);
}

void Session::on_oversize(Connection& /*connection*/, const codec::Publish& publish, std::size_t size) {
  broker_.heard();
  if (!broker_.ignores(publish))
    services_.state_cache.on_delivered(reader(), publish, flows_.queue.receive_oversize(publish, size));
}

// Hosted brokers refuse a SUBSCRIBE or a PUBLISH by closing.
bool Session::blames_own_packets() {
  const SubscribeRequests::Blame blame = requests_.blame_unanswered();
  if (blame == SubscribeRequests::Blame::given_up) deny_session();
  if (blame != SubscribeRequests::Blame::none) return true;
  const std::uint64_t spooled = flows_.spool.messages().usage().messages;
  if (!flows_.spool.delivery().suspect_in_flight()) return false;
  if (flows_.spool.messages().usage().messages < spooled) {
    // The message that the broker objects to is gone, and the rest need not pay for it.
    ownership_.on_cause_removed();
    broker_.reset_backoff();
  }
  return true;
}

void Session::on_broker_gone(Closure closure, const codec::Disconnect* disconnect, std::string_view why) {
  const ReasonCode reason = disconnect != nullptr ? disconnect->reason : ReasonCode::unspecified_error;
  const bool taken_over =
      reason == ReasonCode::session_taken_over || reason == ReasonCode::administrative_action;
  const bool by_broker = by_other_end(closure);
  if (taken_over) ownership_.on_taken_over();
  if (broker_.has_sent_disconnect()) return on_broker_closed(by_broker);

  const bool expected = device_.is_logging_in();
  handle_.report(expected ? Severity::debug : Severity::info, "broker connection ended", why);
  const bool blamed = by_broker && !taken_over && reason != ReasonCode::server_shutting_down && !expected &&
                      blames_own_packets();
  const bool triggers_will =
      broker_.has_will() && (device_.is_connected() || broker_.disconnect_reason() != ReasonCode::success);
  // So that it says "online" again, after the will that the broker now sends.
  if (device_.is_connected()) displace_device(disconnect, "its connection to the broker has ended");
  if (triggers_will) {
    using Loss = LastWill::Loss;
    will_.on_broker_lost(taken_over  ? Loss::taken_over
                         : by_broker ? Loss::seen_by_broker
                                     : Loss::unseen_by_broker,
                         flows_.spool.empty());
  }
  broker_.detach_and_back_off();
  after_broker();
  if (taken_over && !expected) note_use_elsewhere();
  if (by_broker && disconnect == nullptr) ownership_.on_bare_close(blamed);
}

// After the gateway's own DISCONNECT.
void Session::on_broker_closed(bool in_order) {
  if (broker_.disconnect_reason() != ReasonCode::success) will_.after_disconnect(in_order);
  broker_.detach();
  after_broker();
}

void Session::after_broker() {
  if (!lifetime_.present()) requests_.clear();
  credentials_.note_used(clock().now());
}

void Session::on_reconfigured() {
  flows_.queue.judge_again();
  flows_.spool.judge_again();
  requests_.refresh_table();
  handle_.touch();
}

void Session::stop() {
  if (device_.is_connected()) dismiss_device(ReasonCode::server_shutting_down, "the gateway is stopping");
  handle_.touch();
}

void Session::on_retired() {
  handle_.erase_record();
  services_.state_cache.forget_reader(credentials_.identity_tag());
  if (reported_ != DeviceState::gone) services_.links.host.report_state(client_id(), DeviceState::gone);
}

DeviceState Session::state() const {
  if (device_.is_connected()) return broker_.is_open() ? DeviceState::relaying : DeviceState::cut_off;
  if (broker_.is_connected() && lifetime_.present()) return DeviceState::holding;
  // An orderly close is part of the state that it ends.
  if (broker_.is_open() && reported_ != DeviceState::gone) return reported_;
  return lifetime_.present() || !flows_.empty() ? DeviceState::parked : DeviceState::gone;
}

DeviceView Session::view() const {
  const MessageQueue& queue = flows_.queue.messages();
  const MessageQueue& spool = flows_.spool.messages();
  DeviceView view{.id = id(),
                  .upstream = upstream_name(),
                  .client_id = client_id(),
                  .identity = credentials_.identity(),
                  .state = state(),
                  .address = std::string(device_.address()),
                  .version = profile_.version,
                  .session_expiry_s = profile_.expiry_s,
                  .stalled = broker_.is_stalled(),
                  .full = flows_.any_full(),
                  .stored = {queue.usage(), spool.usage()},
                  .unstored = {queue.unstored(), spool.unstored()},
                  .void_before = {queue.voided().before, spool.voided().before},
                  .subscriptions = subscriptions_.all()};
  if (!device_.is_connected()) {
    view.note = why_not(holding());
    view.away_for = clock().now() - left_at();
  }
  if (broker_.is_open()) view.upstream_version = broker_.connection()->version();
  if (broker_.is_behind()) view.catching_up_for = broker_.backlog();
  return view;
}

void Session::count_into(StatusView& status) const {
  ++status.devices[static_cast<std::size_t>(state())];
  if (flows_.any_full()) ++status.devices_full;
  if (broker_.is_behind()) ++status.devices_catching_up;
  if (broker_.is_stalled()) ++status.devices_stalled;
  for (const Flow* flow : {&flows_.queue, &flows_.spool}) {
    Usage& total = status.stored[index_of(flow->messages().traits().direction)];
    total.messages += flow->messages().usage().messages;
    total.bytes += flow->messages().usage().bytes;
  }
}

void Session::check_invariants() const {
  [](const auto&... parts) { (parts.check_invariants(), ...); }(credentials_, will_, subscriptions_, flows_,
                                                                device_, broker_);
  require(broker_.is_idle() || ownership_.is_ours() || broker_.has_sent_disconnect(),
          "a session that may be in use elsewhere is left alone");
  if (!device_.is_connected()) return;
  require(lifetime_.present(), "a connected device has a session");
  require(!will_.is_due() && !will_.maybe_published(), "no will is due for a connected device");
  require(!broker_.is_closing(), "a connected device keeps its broker connection");
}

}  // namespace freshgate::core
