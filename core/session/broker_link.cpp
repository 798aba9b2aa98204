// One broker connection after another: opening, pings, the spool's way out, and the orderly end.
#include "core/session/broker_link.hpp"

#include <algorithm>
#include <utility>

#include "core/runtime/invariant.hpp"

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
constexpr Duration min_backoff = 2s;  // so that even with jitter a second lies between two connects
constexpr Duration max_backoff = 60s;

}  // namespace

BrokerLink::BrokerLink(LinkServices& services, SessionHandle& session, UpstreamHealth& upstream, Flows& flows,
                       SubscribeRequests& requests, const SessionRecord& record)
    : services_(services),
      session_(session),
      upstream_(upstream),
      flows_(flows),
      requests_(requests),
      backlog_(record),
      saved_caught_up_(record.caught_up) {}

void BrokerLink::write_to(SessionRecord& record) {
  record.linked = is_open();
  backlog_.write_to(record);
  saved_caught_up_ = record.caught_up;
}

ConnectAttempt* BrokerLink::attempt() const {
  const auto* connecting = std::get_if<Connecting>(&state_);
  return connecting != nullptr ? connecting->attempt.get() : nullptr;
}

void BrokerLink::request_turn(Alarm& alarm, Instant not_before) {
  if (!is_idle() || awaits_turn_ || !alarm.reached(std::max(retry_at_, not_before))) return;
  awaits_turn_ = true;
  upstream_.request_turn(session_.id());
}

bool BrokerLink::take_turn() {
  awaits_turn_ = false;
  return is_idle() && now() >= retry_at_;
}

void BrokerLink::connect(std::unique_ptr<ConnectAttempt> attempt) {
  state_ = Connecting{std::move(attempt)};
}

void BrokerLink::cancel_attempt() {
  if (attempt() == nullptr) return;
  std::unique_ptr<ConnectAttempt> cancelled = std::move(std::get<Connecting>(state_).attempt);
  state_ = Idle{};
  services_.scheduler.retire(std::move(cancelled));
}

void BrokerLink::back_off() {
  backoff_ = std::clamp(2 * backoff_, min_backoff, max_backoff);
  retry_after(jittered(services_.host, backoff_));
}

void BrokerLink::attach(AcceptedLink link, ConnectionOwner& owner, bool session_present) {
  state_ = Connected{};
  connection_ = std::move(link.connection);
  connection_->hand_to(owner);
  keep_alive_s_ = link.keep_alive_s;
  has_will_ = link.has_will;
  persistence_ = !link.outlives            ? Persistence::none
                 : connection_->speaks_5() ? Persistence::until_it_expires
                                           : Persistence::until_wiped;
  url_ = static_cast<std::uint16_t>(link.url);
  connected_at_ = now();
  retry_at_ = link.connect_sent_at + connect_spacing;
  reported_behind_ = false;
  upstream_.note_opened();
  backlog_.start(now(), link.connect_sent_at, session_.upstream().url_tags[link.url], session_present);
  if (!session_present) {
    repeats_ = {};
    flows_.queue.acks().forget_all();
    flows_.spool.receiver_forgot();
    session_.report(Severity::debug, "caught up", "the broker has no session, and so no backlog");
  }
  keep_alive_.start(now(), link.opening, now() - link.connect_sent_at, session_present);
  keep_alive_.set_interval(now(), ping_interval(link.brings_commands));
  flows_.queue.acks().attach(*connection_);
  flows_.spool.delivery().attach(*connection_);
  requests_.resync();
  session_.save();
  session_.touch();
}

bool BrokerLink::ignores(const codec::Publish& publish) {
  if (publish.qos == codec::QoS::at_most_once) return is_closing();
  backlog_.spoil_round(now());
  if (auto* draining = std::get_if<Draining>(&state_))
    draining->ignoring_since = std::min(draining->ignoring_since, now());
  return is_closing();
}

Screening BrokerLink::receive(const codec::Publish& publish) {
  const bool maybe_run = publish.dup && repeats_.may_have_passed(publish.packet_id);
  const Screening screening = flows_.queue.receive(publish, {backlog(), keep_alive_.stall(now())}, maybe_run);
  if (publish.qos != codec::QoS::at_most_once) repeats_.note(publish.packet_id);
  if (flows_.queue.acks().unfinished() >= (connection_->speaks_5() ? receive_maximum : old_broker_window))
    backlog_.fall_behind(now());
  return screening;
}

void BrokerLink::ping() {
  if (!keep_alive_.may_ping()) return;
  const InboundAcks& acks = flows_.queue.acks();
  const Instant ignoring_since = is_draining() ? std::get<Draining>(state_).ignoring_since : never;
  connection_->send(codec::Pingreq{});
  if (acks.finished() && !is_closing()) repeats_.on_ping();
  keep_alive_.pinged(now(), connection_->written(), flows_.spool.delivery().end_burst());
  backlog_.pinged(now(), std::min({now(), acks.owed_since(), ignoring_since}),
                  acks.finished() && ignoring_since == never, session_.upstream().backlog_settle);
}

void BrokerLink::on_pingresp() {
  const bool was_behind = backlog_.behind();
  if (keep_alive_.awaiting()) {
    if (const KeepAlive::Ping& ping = keep_alive_.oldest(); ping.burst) {
      cut_bursts_ = 0;
      flows_.spool.delivery().on_round_trip(
          *ping.burst, std::max(now() - ping.sent - keep_alive_.quickest_round_trip(), 0ms));
    }
    backlog_.answered(now(), keep_alive_.answered(now()));
  }
  // Pings alone never write, but a commit that is due anyway narrows the gap that a crash would leave.
  const bool worth_saving = backlog_.caught_up() > saved_caught_up_ + 1s;
  if (worth_saving) session_.save_lazily();
  if (!keep_alive_.awaiting() && !backlog_.behind()) repeats_.on_caught_up();
  if (!was_behind || backlog_.behind()) return;
  flows_.queue.acks().forget_inherited();
  session_.report(std::exchange(reported_behind_, false) ? Severity::info : Severity::debug, "caught up");
  if (worth_saving && saved_caught_up_ < connected_at_) session_.save();
}

// The answer to a ping shows that it has read them. Further away, they have a head start.
bool BrokerLink::acks_may_be_overtaken() const {
  constexpr Duration nearby = 100ms;
  return is_connected() && repeats_.any() && keep_alive_.round_trip() < nearby && !is_stalled();
}

void BrokerLink::send(Alarm& alarm) {
  Flow& spool = flows_.spool;
  // An answer to the device's "online" must not be taken for part of the backlog, so that waits a moment.
  const bool holding_back =
      is_connected() && backlog_.behind() && policy().shortest_command_ttl() &&
      !alarm.reached(connected_at_ + std::clamp<Duration>(8 * keep_alive_.round_trip(), 1s, 3s));
  // What is written into a dead link is lost, and what waits here can be spooled.
  const bool stalled = is_stalled() && !connection_->paused();
  if (!is_open() || holding_back || stalled || (is_draining() && spool.any_only_on_disk()) ||
      has_sent_disconnect()) {
    return spool.step(alarm, 0);
  }
  // Requests keep their place among the device's messages, but do not wait for a whole spool.
  for (bool sent = true; sent;) {
    const Sequence position = requests_.empty() ? no_barrier : requests_.next_position();
    spool.step(alarm, position);
    sent = position != no_barrier &&
           (spool.any_only_on_disk() || !spool.messages().has_unwritten_before(position)) &&
           requests_.send_next(*connection_);
  }
}

Duration BrokerLink::ping_interval(bool brings_commands) const {
  const Duration keep_alive = Duration{900} * keep_alive_s_;
  if (!brings_commands) return keep_alive;
  const Duration usual = std::clamp<Duration>(*policy().shortest_command_ttl() / 3, 1s, 30s);
  return std::min(keep_alive, session_.upstream().probe_interval.value_or(usual));
}

// About as long as the device itself would wait for a silent broker.
Duration BrokerLink::patience() const {
  const Duration usual = std::max(session_.upstream().connect_timeout,
                                  std::min<Duration>(std::chrono::seconds(keep_alive_s_), max_patience));
  // Where a tunnel hides TCP's progress, a large spooled message would otherwise never get through.
  return keep_alive_.awaits_burst() ? usual * (1U << cut_bursts_) : usual;
}

std::string_view BrokerLink::give_up(std::string_view why) {
  connection_->reset();
  return why;
}

std::optional<std::string_view> BrokerLink::watch(Alarm& alarm, bool brings_commands) {
  if (connection_->holds_stale_bytes(alarm)) {
    ++services_.counters.stale_resets;
    return give_up("a command was still in the uplink's socket at its deadline");
  }
  keep_alive_.set_interval(now(), ping_interval(brings_commands));
  if (is_closing()) return std::nullopt;
  if (flows_.spool.messages().inflight().out_of_slots())
    return give_up("expired commands have used up the broker's Receive Maximum");

  const Flow& queue = flows_.queue;
  if (queue.full() || connection_->paused()) backlog_.fall_behind(now());
  // Many brokers cap the window below what was asked for, and queue while a slow device keeps it full.
  if (queue.acks().unfinished() >= old_broker_window &&
      alarm.reached(queue.acks().owed_since() + slow_window))
    backlog_.fall_behind(now());

  if (connection_->paused()) {
    connection_->restart_silence();
  } else if (keep_alive_.awaiting() &&
             connection_->leaves_unanswered(alarm, keep_alive_.oldest().sent, keep_alive_.oldest().position,
                                            patience())) {
    if (keep_alive_.awaits_burst() && cut_bursts_ < max_cut_bursts) ++cut_bursts_;
    return give_up("the broker stopped answering");
  }
  ping_if_wanted(alarm, queue.acks().finished() && !queue.full());
  if (backlog_.behind() && brings_commands && !reported_behind_ &&
      alarm.reached(backlog_.behind_since() + long_backlog)) {
    reported_behind_ = true;
    session_.report(
        Severity::warning, "not caught up",
        "traffic has not paused since the broker began to queue, so commands without a timestamp are "
        "charged all of that time");
  }
  return std::nullopt;
}

void BrokerLink::ping_if_wanted(Alarm& alarm, bool finished) {
  if (!keep_alive_.may_ping()) return;
  if (keep_alive_.is_due(alarm) ||
      backlog_.wants_round(alarm, finished, keep_alive_.stalled(backlog_.last_message()),
                           session_.upstream().backlog_settle) ||
      flows_.spool.delivery().wants_round_trip()) {
    ping();
    session_.touch();
  }
}

void BrokerLink::begin_draining(const codec::Disconnect& disconnect) {
  Draining draining{disconnect.reason, now() + std::max(time_to_finish, 4 * keep_alive_.round_trip())};
  codec::PropertyWriter(draining.properties)
      .copy(disconnect.properties, {PropertyId::session_expiry_interval});
  state_ = std::move(draining);
  connection_->pause(false);
  session_.touch();
}

bool BrokerLink::is_drained(Alarm& alarm, bool session_present) {
  // A spool on disk is left for the next connection.
  const bool spool_waits = flows_.spool.any_only_on_disk();
  const bool sent =
      spool_waits ? !flows_.spool.messages().any_in_flight() : flows_.spool.empty() && requests_.empty();
  const bool received = flows_.queue.acks().finished() || flows_.queue.full() || !session_present;
  if ((sent && received) || alarm.reached(std::get<Draining>(state_).deadline)) return true;
  // Without its usual pings the wait would look like a stall, and be charged to the next commands.
  ping_if_wanted(alarm, false);
  return false;
}

ReasonCode BrokerLink::disconnect_reason() const {
  if (const auto* draining = std::get_if<Draining>(&state_)) return draining->reason;
  return has_sent_disconnect() ? std::get<DisconnectSent>(state_).reason : ReasonCode::success;
}

void BrokerLink::send_disconnect(ReasonCode reason, bool session_present, std::uint32_t expiry_s) {
  if (session_present) ping();
  std::string& properties = std::get<Draining>(state_).properties;
  if (persistence_ != Persistence::none)
    codec::PropertyWriter(properties).add(PropertyId::session_expiry_interval, expiry_s);
  // Before MQTT 5 only a close without DISCONNECT triggers the will.
  if (connection_->speaks_5() || reason == ReasonCode::success)
    connection_->send(codec::Disconnect{reason, codec::Properties(properties)});
  connection_->shut_down();
  state_ = DisconnectSent{reason, now() + session_.upstream().connect_timeout};
  detach_flows();
}

void BrokerLink::detach_flows() {
  flows_.spool.detach_receiver();
  flows_.queue.return_unacknowledged();
  flows_.queue.detach_sender();
  requests_.broker_left();
  session_.touch();
}

void BrokerLink::detach() {
  detach_flows();
  services_.scheduler.retire(std::move(connection_));
  state_ = Idle{};
  upstream_.note_closed();
  session_.save();
}

void BrokerLink::detach_and_back_off() {
  if (now() - connected_at_ >= stable_after) reset_backoff();
  detach();
  back_off();
}

void BrokerLink::check_invariants() const {
  require(is_open() == (is_connected() || is_closing()),
          "a broker connection exists from CONNACK to its close");
  const Connection* receiver = has_sent_disconnect() ? nullptr : connection();
  require(flows_.spool.messages().inflight().receiver() == receiver,
          "the spool drains until DISCONNECT is sent");
  if (is_open()) connection_->check_invariants();
  keep_alive_.check_invariants();
}

}  // namespace freshgate::core
