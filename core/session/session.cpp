// A session's step, and its life while the device is away.
#include "core/session/session.hpp"

#include <algorithm>

#include "core/session/registry.hpp"
#include "core/session/seen_ids.hpp"
#include "core/session/state_values.hpp"
#include "core/session/upstream.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::days exchange_memory{7};

}  // namespace

Session::Session(Context& context, Upstream& upstream, SessionRecord record)
    : context_(context),
      upstream_(upstream),
      record_(std::move(record)),
      queue_(context, *this, record_.id, Direction::to_device),
      spool_(context, *this, record_.id, Direction::from_device),
      subscriptions_(context, *this, record_),
      saved_caught_up_(record_.caught_up) {}

Session::~Session() = default;

const UpstreamSettings& Session::upstream_settings() const {
  return upstream_.settings();
}

// For a session from disk. How long the last process ran on after its last write is unknown, so whatever
// was open then counts as having ended now.
void Session::recover() {
  on_disk_ = true;
  on_subscriptions_changed();
  repeats_.assume_all();
  if (!record_.linked && record_.presence == Presence::away) return;
  if (record_.presence != Presence::away) {
    // The broker may not have noticed the end: a power cut tells nobody, and nor does a crash on a dead link.
    if (record_.will)
      record_.will_state = record_.presence == Presence::cut_off ? WillState::owed : WillState::doubtful;
    record_.left_at = context_.now;
    record_.presence = Presence::away;
  }
  if (std::exchange(record_.linked, false)) record_.login_ended = context_.now;
  save();
}

void Session::step(Alarm& alarm) {
  if (device_) watch_device(alarm);
  if (!device_) tend_absence(alarm);
  move_messages(alarm);
  if (broker_) watch_broker(alarm);
  if (!device_ || !broker_) steer_uplink(alarm);
  // What has just been written has a deadline too.
  if (device_ && device_->holds_stale_bytes(alarm)) context_.scheduler.touch(*this);

  if (logins_wait_ && !is_mid_handshake()) {
    logins_wait_ = false;
    for (Actor* login : expected_) context_.scheduler.touch(*login);
  }
  if (stored_ticket_ != 0) {
    if (!context_.journal.committed(stored_ticket_)) {
      await_commit();
    } else {
      stored_ticket_ = 0;
      context_.host.report_stored(client_id(), queue_.usage().messages, spool_.usage().messages);
    }
  }
  if (const DeviceState now = state(); now != reported_)
    context_.host.report_state(client_id(), reported_ = now);
  if (!device_ && !record_.present && dispensable() && alarm.reached(forgettable_at())) {
    context_.sessions->remove(*this);
  }
}

void Session::move_messages(Alarm& alarm) {
  if (device_ && subscriptions_.pending() > 0) subscriptions_.answer_locally(*device_);
  // The returning device's CONNECT may reach the broker first, which would then repeat these messages.
  queue_.inbox().hold_back(!expected_.empty() && !device_ && !farewell_);
  queue_.step(alarm);

  // An answer to the device's "online" must not be taken for part of the backlog, so that waits a moment.
  const bool holding_back =
      broker_ && pulse_.behind() && !farewell_ && context_.policy().shortest_command_ttl() &&
      !alarm.reached(linked_at_ + std::clamp<Duration>(8 * pulse_.round_trip(), 1s, 3s));
  // What is written into a dead link is lost, and what waits here can be spooled.
  const bool stalled = broker_ && pulse_.stalled(context_.now) && !broker_->paused();
  const bool leaving_backlog = farewell_ && spool_.has_gap();
  if (!broker_ || holding_back || stalled || leaving_backlog || (farewell_ && farewell_->said)) {
    spool_.step(alarm, 0);
  } else {
    // Requests keep their place among the device's messages, but do not wait for a whole spool.
    for (bool sent = true; sent;) {
      const Sequence position = subscriptions_.pending() > 0 ? subscriptions_.next_position() : no_barrier;
      spool_.step(alarm, position);
      sent = position != no_barrier && (spool_.has_gap() || !spool_.has_unwritten_before(position)) &&
             subscriptions_.send_next(*broker_);
    }
  }

  if (device_) {
    device_->pause(spool_.overloaded(device_->paused()) || subscriptions_.overloaded());
    if (queue_.out_of_slots()) {
      dismiss_device(codec::ReasonCode::implementation_specific_error,
                     "expired commands that it never confirmed have used up its Receive Maximum");
    }
  }
  if (broker_ && !farewell_) broker_->pause(queue_.overloaded(broker_->paused()));
}

Instant Session::session_end() const {
  if (record_.expiry_s == session_never_expires) return never;
  return context_.timeline.corrected(record_.left_at) + std::chrono::seconds(record_.expiry_s);
}

void Session::tend_absence(Alarm& alarm) {
  if (record_.present && alarm.reached(session_end())) end_session();
  // On a full disk the will stays owed, unless it can do without the disk.
  if (record_.will_state == WillState::owed &&
      (!context_.disk_full || (broker_ && record_.will->qos == codec::QoS::at_most_once)) &&
      (!record_.present || alarm.reached(context_.timeline.corrected(record_.left_at) + will_delay()))) {
    spool_will();
  }
  while (ids_ && alarm.reached(ids_->first().first)) forget_id(ids_->first().second, false);
}

void Session::end_session() {
  // A session that was left to the broker may be in use elsewhere by now.
  const bool ours = broker_ || why_not_held().empty();
  record_.present = false;
  if (broker_ && !farewell_) begin_farewell({});
  // MQTT 3.1.1 has no Session Expiry: only a clean connect ends a session there.
  if (broker_outlives_ && !record_.hold_stopped && !broker_spoke_5_) {
    record_.clean_pending = true;
    wipe_due_ = ours;
  }
  queue_.drop_all(DropReason::session_ended);
  if (!broker_) subscriptions_.clear();
  // QoS 2 exchanges are forgotten only at a login: the broker may yet tell the device that its session goes
  // on.
  save();
}

std::string_view Session::why_not_held() const {
  const UpstreamSettings& settings = upstream_settings();
  if (!record_.present) return "it has no session";
  if (record_.lost && record_.subscriptions.empty()) return "the broker has lost its session";
  if (settings.url_count() == 0) return "its upstream is no longer configured";
  if (record_.enhanced_auth) return "it uses enhanced authentication";
  if (!record_.login_valid) return "the broker has refused its login";
  if (record_.has_password && !password_) return "its password is not kept across a restart";
  if (record_.hold_stopped) return "the broker may have given its session to another connection";
  if (will_delay() > 0ms) return "it has a Will Delay";
  if (context_.now >= context_.timeline.corrected(record_.left_at) + settings.hold_for)
    return "hold_for is over";
  if (subscriptions_.any_shared()) return "it has a shared subscription";
  return {};
}

bool Session::dispensable() const {
  return is_idle() && queue_.empty() && spool_.empty() && record_.will_state != WillState::owed &&
         expected_.empty() && !turn_requested_;
}

// Until then its login and its command ids are still of use.
Instant Session::forgettable_at() const {
  if (forget_when_empty_) return long_ago;
  if (ids_) return never;
  // Should the broker have kept the session, the device will go on with its QoS 2 exchanges.
  if (record_.expiry_s != 0 &&
      (!record_.lanes[index_of(Direction::to_device)].withheld.empty() || spool_.inbox().has_exchanges())) {
    return context_.timeline.corrected(record_.login_ended) +
           std::max<Duration>(upstream_settings().offline_login, exchange_memory);
  }
  if (!record_.login_valid && !record_.clean_pending) return long_ago;
  const UpstreamSettings& settings = upstream_settings();
  const Duration use =
      record_.clean_pending ? std::max(settings.offline_login, settings.hold_for) : settings.offline_login;
  return context_.timeline.corrected(record_.login_ended) + use;
}

void Session::on_retired() {
  if (on_disk_) context_.journal.end(id());
  context_.state_values->forget_reader(record_.identity_tag);
  if (reported_ != DeviceState::gone) context_.host.report_state(client_id(), DeviceState::gone);
}

void Session::on_reconfigured() {
  queue_.judge_again();
  spool_.judge_again();
  on_subscriptions_changed();
  context_.scheduler.touch(*this);
}

void Session::stop() {
  if (device_) dismiss_device(codec::ReasonCode::server_shutting_down, "the gateway is stopping");
  context_.scheduler.touch(*this);
}

void Session::wake() {
  awaiting_commit_ = false;
  context_.scheduler.touch(*this);
}

void Session::on_packet(Connection& peer, const codec::Packet& packet, std::string_view /*frame*/) {
  &peer == device_.get() ? on_device_packet(packet) : on_broker_packet(packet);
}

void Session::on_fault(Connection& peer, const codec::Error& error) {
  if (&peer == device_.get()) return reject_device(error);
  if (peer.speaks_5() && !(farewell_ && farewell_->said)) peer.send(codec::Disconnect{error.code});
  peer.close();
  on_broker_gone(Closure::failed, nullptr, "the broker broke the protocol: " + std::string(error.text));
}

void Session::on_lost(Connection& peer, Closure closure, std::string_view why) {
  if (&peer == device_.get()) return on_device_gone({codec::ReasonCode::disconnect_with_will}, why);
  on_broker_gone(closure, nullptr, why);
}

std::string_view name_of(DeviceState state) {
  constexpr std::array<std::string_view, 5> names{"relaying", "holding", "cut_off", "parked", "gone"};
  return names[static_cast<std::size_t>(state)];
}

DeviceState Session::state() const {
  if (device_) return broker_ ? DeviceState::relaying : DeviceState::cut_off;
  if (broker_ && !farewell_ && record_.present) return DeviceState::holding;
  // An orderly close is part of the state that it ends.
  if (broker_ && reported_ != DeviceState::gone) return reported_;
  return record_.present || !queue_.empty() || !spool_.empty() ? DeviceState::parked : DeviceState::gone;
}

DeviceView Session::view() const {
  DeviceView view{.id = id(),
                  .upstream = record_.upstream,
                  .client_id = client_id(),
                  .identity = record_.identity,
                  .state = state(),
                  .address = address_,
                  .version = record_.version,
                  .session_expiry_s = record_.expiry_s,
                  .stalled = broker_ && pulse_.stalled(context_.now),
                  .full = queue_.full() || spool_.full(),
                  .stored = {queue_.usage(), spool_.usage()},
                  .unstored = {queue_.unstored(), spool_.unstored()},
                  .void_before = {record_.lanes[0].void_before, record_.lanes[1].void_before},
                  .subscriptions = record_.subscriptions};
  if (!device_) {
    view.note = why_not_held();
    view.away_for = context_.now - context_.timeline.corrected(record_.left_at);
  }
  if (broker_) view.upstream_version = broker_->version();
  if (broker_ && pulse_.behind()) view.catching_up_for = backlog();
  return view;
}

void Session::count_into(StatusView& status) const {
  ++status.devices[static_cast<std::size_t>(state())];
  if (queue_.full() || spool_.full()) ++status.devices_full;
  if (broker_ && pulse_.behind()) ++status.devices_catching_up;
  if (broker_ && pulse_.stalled(context_.now)) ++status.devices_stalled;
  for (const auto& [total, lane] :
       {std::pair(&status.stored[0], &queue_), std::pair(&status.stored[1], &spool_)}) {
    total->messages += lane->usage().messages;
    total->bytes += lane->usage().bytes;
  }
}

}  // namespace freshgate::core
