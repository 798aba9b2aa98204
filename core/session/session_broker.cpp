// A session's dealings with the broker on an accepted connection, up to its end.
#include <algorithm>

#include "core/session/deadline.hpp"
#include "core/session/session.hpp"
#include "core/session/upstream.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::PropertyId;
using codec::ReasonCode;

// A broker before MQTT 5 chooses its own window; Mosquitto's is 20.
constexpr std::size_t old_broker_window = 20;
constexpr Duration slow_window = 500ms;
constexpr Duration time_to_finish = 2s;
constexpr Duration max_patience = 30s;
constexpr unsigned max_cut_bursts = 4;
constexpr Duration long_backlog = 10s;
// AWS IoT allows one connect a second for each client id.
constexpr Duration connect_spacing = 1s;
constexpr Duration stable_after = 10s;
// Enough to single out a message that the broker closes the connection for, and to see it do so three times.
constexpr unsigned max_fruitless_drains = 4;

}  // namespace

void Session::attach_broker(Uplink uplink, bool session_present) {
  broker_ = std::move(uplink.peer);
  broker_->hand_to(*this);
  broker_keep_alive_s_ = uplink.keep_alive_s;
  broker_has_will_ = uplink.has_will;
  broker_outlives_ = uplink.outlives;
  broker_spoke_5_ = broker_->speaks_5();
  url_ = static_cast<std::uint16_t>(uplink.url);
  linked_at_ = context_.now;
  retry_at_ = uplink.greeted_at + connect_spacing;
  reported_behind_ = false;
  upstream_.note_opened();

  record_.linked = true;
  record_.login_ended = context_.now;
  record_.clean_pending = wipe_due_ = false;
  if (device_) record_.presence = Presence::relaying;
  record_.will_at_broker = uplink.has_will;
  // Pings to one broker say nothing of what another has queued.
  const std::uint64_t url_tag = upstream_settings().url_tags[uplink.url];
  if (std::exchange(record_.url_tag, url_tag) != url_tag) record_.caught_up = long_ago;
  if (!session_present) {
    record_.caught_up = uplink.greeted_at;
    repeats_ = {};
    queue_.inbox().forget_all();
    spool_.receiver_forgot();
    report(Severity::debug, "caught up", "the broker has no session, and so no backlog");
  }
  save();

  pulse_.start(context_.now, uplink.opening, context_.now - uplink.greeted_at, session_present);
  pulse_.set_interval(context_.now, ping_interval());
  queue_.inbox().attach(*broker_);
  spool_.attach_receiver(*broker_);
  subscriptions_.forget_last_message();
  subscriptions_.resync();
  context_.scheduler.touch(*this);
}

void Session::on_subscriptions_changed() {
  subscriptions_.watch_for_copies();
  brings_commands_ = subscriptions_.may_bring_commands();
  if (broker_) pulse_.set_interval(context_.now, ping_interval());
}

void Session::expect_any_command() {
  if (std::exchange(record_.subscriptions_unknown, true)) return;
  on_subscriptions_changed();
  save();
}

Duration Session::ping_interval() const {
  const Duration keep_alive = Duration{900} * broker_keep_alive_s_;
  if (!brings_commands_) return keep_alive;
  const Duration usual = std::clamp<Duration>(*context_.policy().shortest_command_ttl() / 3, 1s, 30s);
  return std::min(keep_alive, upstream_settings().probe_interval.value_or(usual));
}

// About as long as the device itself would wait for a silent broker.
Duration Session::patience() const {
  const Duration usual =
      std::max(upstream_settings().connect_timeout,
               std::min<Duration>(std::chrono::seconds(broker_keep_alive_s_), max_patience));
  // Where a tunnel hides TCP's progress, a large spooled message would otherwise never get through.
  return pulse_.awaits_burst() ? usual * (1U << cut_bursts_) : usual;
}

Duration Session::backlog() const {
  const std::optional<Duration> missed = context_.timeline.missed_since(record_.caught_up);
  return missed ? context_.now - record_.caught_up + *missed : policy::endless;
}

void Session::on_broker_packet(const codec::Packet& packet) {
  if (std::holds_alternative<codec::Pingresp>(packet)) return on_pingresp();
  pulse_.heard(context_.now);
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) return on_broker_publish(*publish);
  if (const auto* disconnect = std::get_if<codec::Disconnect>(&packet)) {
    return on_broker_gone(Closure::closed, disconnect,
                          "the broker said: " + std::string(describe(disconnect->reason)));
  }
  if (farewell_ && farewell_->said) return;
  if (const auto* ack = std::get_if<codec::Ack>(&packet)) {
    if (ack->kind == codec::AckKind::pubrel) return queue_.inbox().on_pubrel(ack->packet_id);
    return spool_.on_ack(*ack);
  }
  if (const auto* suback = std::get_if<codec::Suback>(&packet)) {
    if (subscriptions_.on_suback(*suback, device_.get())) return;
    report(Severity::warning, "subscription refused", "the broker refuses one that was made while cut off");
    deny_session();
    if (device_)
      dismiss_device(ReasonCode::not_authorized, "the broker refused a subscription made while cut off");
    return;
  }
  if (const auto* unsuback = std::get_if<codec::Unsuback>(&packet)) {
    return subscriptions_.on_unsuback(*unsuback, device_.get());
  }
  if (const auto* auth = std::get_if<codec::Auth>(&packet); auth != nullptr && record_.enhanced_auth) {
    if (device_) device_->send(*auth);
    return;
  }
  on_fault(*broker_, {ReasonCode::protocol_error, "it sent CONNACK or AUTH out of turn"});
}

// While leaving, the broker keeps what comes: it sends it again on the next connection.
bool Session::ignores(const codec::Publish& publish) {
  if (publish.qos != codec::QoS::at_most_once) pulse_.spoil_round(context_.now);
  if (!farewell_) return false;
  if (publish.qos != codec::QoS::at_most_once) {
    farewell_->ignoring_since = std::min(farewell_->ignoring_since, context_.now);
  }
  return true;
}

void Session::on_broker_publish(codec::Publish publish) {
  if (!publish.properties.empty() && publish.properties.number(PropertyId::topic_alias)) {
    return on_fault(*broker_,
                    {ReasonCode::topic_alias_invalid, "it used a Topic Alias, though none was offered"});
  }
  if (ignores(publish)) return;
  if (!broker_spoke_5_ && record_.version == codec::Version::v5) {
    context_.scratch.clear();
    if (!subscriptions_.emulate_options(publish, context_.scratch)) return queue_.discard(publish);
    publish.properties = codec::Properties(context_.scratch);
  }
  if (subscriptions_.is_copy(publish)) return queue_.discard(publish);
  if (!device_ && publish.qos == codec::QoS::at_most_once) subscriptions_.forget_last_message();
  queue_.receive(publish, {.backlog = pulse_.behind() ? backlog() : 0ms,
                           .stall = pulse_.stall(context_.now),
                           .maybe_run = publish.dup && repeats_.may_have_passed(publish.packet_id)});
  if (publish.qos != codec::QoS::at_most_once) repeats_.note(publish.packet_id);
  if (queue_.inbox().unfinished() >= (broker_spoke_5_ ? receive_maximum : old_broker_window)) {
    pulse_.fall_behind(context_.now);
  }
}

void Session::on_oversize(Connection& /*peer*/, const codec::Publish& publish, std::size_t size) {
  pulse_.heard(context_.now);
  if (!ignores(publish)) queue_.refuse_oversize(publish, size);
}

void Session::ping() {
  if (!pulse_.may_ping()) return;
  const Instant ignoring_since = farewell_ ? farewell_->ignoring_since : never;
  broker_->send(codec::Pingreq{});
  if (queue_.inbox().finished() && !farewell_) repeats_.on_ping();
  pulse_.pinged(context_.now,
                {.covers = std::min({context_.now, queue_.inbox().owed_since(), ignoring_since}),
                 .position = broker_->written(),
                 .quiet = queue_.inbox().finished() && ignoring_since == never,
                 .burst = spool_.end_burst()},
                upstream_settings().backlog_settle);
}

bool Session::burst_needs_ping() const {
  return spool_.wants_round_trip() && pulse_.may_ping();
}

void Session::on_pingresp() {
  const bool was_behind = pulse_.behind();
  if (const auto burst = pulse_.awaiting() ? pulse_.oldest().burst : std::nullopt) {
    cut_bursts_ = 0;
    spool_.on_round_trip(*burst,
                         std::max(context_.now - pulse_.oldest().sent - pulse_.quickest_round_trip(), 0ms));
  }
  record_.caught_up = std::max(record_.caught_up, pulse_.answered(context_.now));
  if (!pulse_.awaiting() && !pulse_.behind()) repeats_.on_caught_up();
  if (!was_behind || pulse_.behind()) return;
  queue_.inbox().forget_inherited();
  report(std::exchange(reported_behind_, false) ? Severity::info : Severity::debug, "caught up", {});
  if (record_.caught_up > saved_caught_up_ + 1s && saved_caught_up_ < linked_at_) save();
}

void Session::watch_broker(Alarm& alarm) {
  if (broker_->holds_stale_bytes(alarm)) {
    ++context_.counters.stale_resets;
    broker_->reset();
    return on_broker_gone(Closure::failed, nullptr,
                          "a command was still in the uplink's socket at its deadline");
  }
  if (farewell_) return continue_farewell(alarm);
  if (spool_.out_of_slots()) {
    broker_->reset();
    return on_broker_gone(Closure::failed, nullptr,
                          "expired commands have used up the broker's Receive Maximum");
  }
  if (queue_.full() || broker_->paused()) pulse_.fall_behind(context_.now);
  // Many brokers cap the window below what was asked for, and queue while a slow device keeps it full.
  if (queue_.inbox().unfinished() >= old_broker_window &&
      alarm.reached(queue_.inbox().owed_since() + slow_window)) {
    pulse_.fall_behind(context_.now);
  }
  if (broker_->paused()) {
    broker_->restart_silence();
  } else if (pulse_.awaiting() &&
             broker_->leaves_unanswered(alarm, pulse_.oldest().sent, pulse_.oldest().position, patience())) {
    if (pulse_.awaits_burst() && cut_bursts_ < max_cut_bursts) ++cut_bursts_;
    broker_->reset();
    return on_broker_gone(Closure::failed, nullptr, "the broker stopped answering");
  }
  const Duration settle = upstream_settings().backlog_settle;
  if (pulse_.wants_ping(alarm, queue_.inbox().finished() && !queue_.full(), settle) || burst_needs_ping()) {
    ping();
    context_.scheduler.touch(*this);
  }
  if (pulse_.behind() && brings_commands_ && !reported_behind_ &&
      alarm.reached(pulse_.behind_since() + long_backlog)) {
    reported_behind_ = true;
    report(Severity::warning, "not caught up",
           "traffic has not paused since the broker began to queue, so commands without a timestamp are "
           "charged all of that time");
  }
}

void Session::begin_farewell(const codec::Disconnect& goodbye) {
  farewell_ = std::make_unique<Farewell>();
  farewell_->reason = goodbye.reason;
  farewell_->deadline = context_.now + std::max(time_to_finish, 4 * pulse_.round_trip());
  codec::PropertyWriter(farewell_->properties)
      .copy(goodbye.properties, {PropertyId::session_expiry_interval});
  broker_->pause(false);
  context_.scheduler.touch(*this);
}

void Session::continue_farewell(Alarm& alarm) {
  Farewell& farewell = *farewell_;
  if (farewell.said) {
    if (!alarm.reached(farewell.deadline)) return;
    broker_->reset();
    return end_farewell(false);
  }
  const bool spool_done = spool_.empty() || (spool_.has_gap() && !spool_.in_flight());
  const bool done = spool_done && (subscriptions_.pending() == 0 || spool_.has_gap()) &&
                    (queue_.inbox().finished() || queue_.full() || !record_.present);
  if (!done && !alarm.reached(farewell.deadline)) {
    // Without its usual pings the wait would look like a stall, and be charged to the next commands.
    if (pulse_.wants_ping(alarm, false, {}) || burst_needs_ping()) {
      ping();
      context_.scheduler.touch(*this);
    }
    return;
  }
  // The will has to follow what the device published, and is judged as of now.
  if (farewell.reason != ReasonCode::success) {
    const bool allowed = vet_will(context_, client_id(), record_.will).has_value();
    if (!allowed || !spool_.empty()) {
      // If the spool cannot be drained now, the device must not look alive until it is.
      if (!allowed || may_connect()) farewell.reason = ReasonCode::success;
      record_.will_state = WillState::owed;
      save();
    }
  }
  if (record_.present) ping();
  if (broker_outlives_) {
    codec::PropertyWriter(farewell.properties).add(PropertyId::session_expiry_interval, remaining_expiry_s());
  }
  if (broker_spoke_5_ || farewell.reason == ReasonCode::success) {
    broker_->send(codec::Disconnect{farewell.reason, codec::Properties(farewell.properties)});
  }
  broker_->shut_down();
  farewell.said = true;
  farewell.deadline = context_.now + upstream_settings().connect_timeout;
  detach_lanes_from_broker();
}

void Session::end_farewell(bool broker_closed) {
  // Mosquitto publishes no will when the next connection takes the session over.
  if (farewell_->reason != ReasonCode::success && record_.will_state == WillState::doubtful)
    record_.will_state = broker_closed ? WillState::none : WillState::owed;
  part_with_broker();
}

void Session::detach_lanes_from_broker() {
  spool_.detach_receiver();
  queue_.give_up_unacknowledged();
  queue_.detach_sender();
  subscriptions_.broker_left();
  context_.scheduler.touch(*this);
}

void Session::part_with_broker() {
  detach_lanes_from_broker();
  context_.scheduler.retire(std::move(broker_));
  farewell_.reset();
  upstream_.note_closed();
  if (!record_.present) subscriptions_.clear();
  record_.linked = false;
  record_.login_ended = context_.now;
  save();
}

void Session::on_broker_gone(Closure closure, const codec::Disconnect* goodbye, std::string_view why) {
  const ReasonCode reason = goodbye != nullptr ? goodbye->reason : ReasonCode::unspecified_error;
  const bool taken_over =
      reason == ReasonCode::session_taken_over || reason == ReasonCode::administrative_action;
  if (farewell_ && farewell_->said) {
    if (taken_over) record_.hold_stopped = true;
    return end_farewell(by_other_end(closure));
  }
  report(!expected_.empty() ? Severity::debug : Severity::info, "broker connection ended", why);
  const bool unnoticed = !by_other_end(closure);
  const bool bare = goodbye == nullptr && !unnoticed;
  const std::uint64_t spooled = spool_.usage().messages;
  const bool suspected = !unnoticed && !taken_over && reason != ReasonCode::server_shutting_down &&
                         expected_.empty() &&
                         (subscriptions_.suspect_unanswered() || spool_.suspect_flight());
  if (spool_.usage().messages < spooled) {
    // The message that the broker objects to is gone, and the rest need not pay for it.
    fruitless_drains_ = 0;
    backoff_ = 0ms;
  }

  // Its own connection ends too, so that it says "online" again after the will that the broker now sends.
  const bool will_is_due =
      broker_has_will_ && (device_ || (farewell_ && farewell_->reason != ReasonCode::success));
  if (device_) {
    if (goodbye != nullptr && device_->speaks_5()) device_->send(*goodbye);
    report(Severity::info, "device disconnected", "its connection to the broker has ended");
    spool_.give_up_unacknowledged();
    part_with_device();
  }
  if (will_is_due) record_.will_state = WillState::none;
  if (will_is_due && !taken_over) {
    // What it published before may follow the broker's will out of the spool.
    if (!spool_.empty())
      record_.will_state = WillState::owed;
    else if (unnoticed)
      record_.will_state = WillState::doubtful;
  }
  if (context_.now - linked_at_ >= stable_after) backoff_ = 0ms;
  part_with_broker();
  back_off();

  if (taken_over && expected_.empty()) note_use_elsewhere();
  if (taken_over || (bare && !(suspected && ++fruitless_drains_ < max_fruitless_drains))) {
    record_.hold_stopped = true;
    doubt_ = bare ? Doubt::unasked : Doubt::none;
  }
}

}  // namespace freshgate::core
