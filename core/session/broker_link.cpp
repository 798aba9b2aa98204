// One broker connection after another: opening, pings, the spool's way out, and the orderly end.
#include "core/session/broker_link.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/flow/drop_rules.hpp"
#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::PropertyId;
using codec::ReasonCode;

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

BrokerLink::BrokerLink(LinkServices& services, AgeEvidence& evidence, SessionHandle& session,
                       UpstreamHealth& upstream, Flows& flows, SubscribeRequests& requests,
                       const SessionRecord& record)
    : services_(services),
      evidence_(evidence),
      session_(session),
      upstream_(upstream),
      flows_(flows),
      requests_(requests),
      caught_up_{record.caught_up, record.url_tag, record.caught_up - latest_resend},
      saved_caught_up_(record.caught_up) {}

void BrokerLink::write_to(SessionRecord& record) {
  record.linked = is_open();
  record.flows[index_of(Direction::to_device)].repeats = repeats_.bits();
  const CaughtUp latest = caught_up();
  saved_caught_up_ = record.caught_up = latest.at;
  record.url_tag = latest.url_tag;
}

void BrokerLink::recall_caught_up(Instant moment) {
  if (moment > caught_up_.at && moment <= now())
    caught_up_ = {moment, caught_up_.url_tag, moment - latest_resend};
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

void BrokerLink::stand_aside(Duration span) {
  if (!std::exchange(stood_aside_, true)) retry_at_ = std::max(retry_at_, now() + span);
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
  reported_behind_ = stood_aside_ = false;
  upstream_.note_opened();
  age_ = std::make_unique<AgeWatch>(evidence_, services_.clock, session_.upstream(), *connection_, owner,
                                    link, session_present, caught_up_);
  if (!session_present) {
    repeats_ = {};
    flows_.queue->acks().forget_all();
    flows_.spool->receiver_forgot();
    session_.report(Severity::debug, "caught up", "the broker has no session, and so no backlog");
  }
  flows_.queue->acks().attach(*connection_);
  flows_.spool->delivery().attach(*connection_);
  requests_.resync();
  session_.save();
  session_.touch();
}

bool BrokerLink::ignores(const codec::Publish& publish) {
  // QoS 0 would not come again.
  if (!is_closing() || publish.qos == codec::QoS::at_most_once) return false;
  age_->on_ignored(publish);
  return true;
}

// Mosquitto gives a message its identifier as it queues it. Others may do so only when they send it.
bool BrokerLink::marks_replays() const {
  return session_.upstream().bridge && connection_->speaks_5() && age_->is_mosquitto();
}

// With one address there is nothing to tell apart.
std::uint32_t BrokerLink::tag() const {
  const UpstreamSettings& upstream = session_.upstream();
  return upstream.url_count() > 1 ? subscription_tag(upstream.url_tags[url_]) : 0;
}

void BrokerLink::read_tag(codec::Publish& publish, std::string& scratch) {
  if (tag() == 0) return;
  const std::vector<std::uint64_t>& url_tags = session_.upstream().url_tags;
  const auto is_tag = [&](const codec::Property& property) {
    return property.id == PropertyId::subscription_identifier &&
           std::ranges::find(url_tags, property.number, subscription_tag) != url_tags.end();
  };
  scratch.clear();
  codec::PropertyWriter writer(scratch);
  writer.copy(publish.properties, {PropertyId::subscription_identifier});
  for (const codec::Property& property : publish.properties) {
    if (is_tag(property)) {
      age_->note_tag(property.number);
    } else if (property.id == PropertyId::subscription_identifier) {
      writer.add(property.id, property.number);
    }
  }
  publish.properties = codec::Properties(scratch);
}

AgeWatch::Owed BrokerLink::owed() const {
  const Flow* queue = flows_.queue.if_awake();
  return queue == nullptr ? AgeWatch::Owed{}
                          : AgeWatch::Owed{queue->acks().unfinished(), queue->acks().owed_since()};
}

Screening BrokerLink::receive(const codec::Publish& publish) {
  const bool maybe_run = publish.dup && repeats_.may_have_passed(publish.packet_id);
  const Unseen unseen = age_->before_message(publish);
  const Screening screening = flows_.queue->receive(publish, unseen, maybe_run);
  if (publish.qos != codec::QoS::at_most_once) repeats_.note(publish.packet_id);
  // If it is stored, a restart has to know that its repeat is not the only copy.
  if (screening.rule != nullptr && screening.rule->kind == policy::Kind::command) session_.save_lazily();
  age_->after_message(publish, owed());
  // What remains of an expiry after a wait at the broker says nothing of what its sender sets.
  if (screening.life_to_protect && unseen.backlog == 0ms && !publish.retain)
    evidence_.note_life(*screening.life_to_protect);
  return screening;
}

void BrokerLink::on_pubrel(codec::PacketId id) {
  if (has_sent_disconnect()) return age_->on_ignored_pubrel();
  const std::size_t before = owed().count;
  flows_.queue->acks().on_pubrel(id);
  if (owed().count > before) age_->after_resent_pubrel(owed());
}

void BrokerLink::note_acknowledgements() {
  if (is_connected() || is_draining()) age_->on_acknowledged(owed());
}

void BrokerLink::ping() {
  if (!keep_alive().may_ping()) return;
  connection_->send(codec::Pingreq{});
  if (flows_.queue->acks().finished() && !is_closing()) repeats_.on_ping();
  age_->pinged(flows_.spool->delivery().end_burst());
}

void BrokerLink::on_pingresp() {
  if (!keep_alive().awaiting()) return;
  if (const KeepAlive::Ping& ping = keep_alive().oldest(); ping.burst) {
    cut_bursts_ = 0;
    flows_.spool->delivery().on_round_trip(
        *ping.burst, std::max(now() - ping.sent - keep_alive().quickest_round_trip(), 0ms));
  }
  const BacklogWatch& backlog = age_->backlog();
  const bool was_behind = backlog.behind();
  const bool was_resuming = backlog.resuming();
  age_->answered();
  // Pings alone never write, but a commit that is due anyway narrows the gap that a power cut would leave.
  const bool worth_saving = caught_up().at > saved_caught_up_ + 1s;
  if (worth_saving) session_.save_lazily();
  if (backlog.behind()) return;
  // What a closing connection has ignored will come again.
  if (!keep_alive().awaiting() && !is_closing()) repeats_.on_caught_up();
  if (is_connected() && now() - connected_at_ >= latest_resend) flows_.queue.on_sender_idle();
  if (!was_behind) return;
  if (!is_closing()) flows_.queue->acks().forget_inherited();
  session_.report(std::exchange(reported_behind_, false) ? Severity::info : Severity::debug, "caught up");
  if (was_resuming && worth_saving) session_.save();
}

// The answer to a ping shows that it has read them. Further away, they have a head start.
bool BrokerLink::acks_may_be_overtaken() const {
  constexpr Duration nearby = 100ms;
  return is_connected() && repeats_.any() && keep_alive().round_trip() < nearby && !is_stalled();
}

bool BrokerLink::holds_back_messages(Alarm& alarm) const {
  // What is written into a dead link is lost, and what waits here can be spooled.
  if (is_stalled() && !connection_->paused()) return true;
  if (is_draining()) return flows_.spool.any_only_on_disk();
  // An answer to the device's "online" must not be taken for part of an old backlog, so that waits a moment.
  const std::optional<Duration> life = age_->backlog().resuming() ? evidence_.shortest_life() : std::nullopt;
  if (!life || backlog() <= *life / 4) return false;
  const Duration round_trip = keep_alive().round_trip();
  const Instant until = connected_at_ + std::clamp<Duration>(8 * round_trip, 2s, 3s);
  if (now() >= until) return false;
  // But not so long that one of its own commands dies of it.
  const Flow* spool = flows_.spool.if_awake();
  const Instant deadline = spool != nullptr ? spool->messages().first_command_deadline() : never;
  return !alarm.reached(deadline == never ? until : std::min(until, deadline - 2 * round_trip - 100ms));
}

void BrokerLink::send(Alarm& alarm) {
  FlowSlot& spool = flows_.spool;
  if (!is_open() || has_sent_disconnect()) return spool.step(alarm, 0);
  const bool held_back = holds_back_messages(alarm);
  // Requests keep their place among the device's messages, but do not wait for a whole spool.
  for (bool sent = true; sent;) {
    const Sequence position = requests_.empty() ? no_barrier : requests_.next_position();
    spool.step(alarm, held_back ? 0 : position);
    sent = position != no_barrier &&
           (spool.any_only_on_disk() || !spool->messages().has_unwritten_before(position)) &&
           requests_.send_next(*connection_, tag(), marks_replays());
  }
}

// About as long as the device itself would wait for a silent broker.
Duration BrokerLink::patience() const {
  const Duration usual = std::max(session_.upstream().connect_timeout,
                                  std::min<Duration>(std::chrono::seconds(keep_alive_s_), max_patience));
  // Where a tunnel hides TCP's progress, a large spooled message would otherwise never get through.
  return keep_alive().awaits_burst() ? usual * (1U << cut_bursts_) : usual;
}

std::string_view BrokerLink::give_up(std::string_view why) {
  connection_->reset();
  return why;
}

std::optional<std::string_view> BrokerLink::watch(Alarm& alarm, Commands commands) {
  if (connection_->holds_stale_bytes(alarm)) {
    ++services_.counters.stale_resets;
    drop_stale_commands(flows_.spool->messages());
    return give_up("a command was still in the uplink's socket at its deadline");
  }
  age_->step(alarm, {commands != Commands::none && !has_sent_disconnect(),
                     flows_.queue.full() || connection_->paused(), !has_sent_disconnect()});
  if (is_closing()) return std::nullopt;
  if (const auto why = flows_.spool.dead_end(alarm)) return give_up(*why);

  if (connection_->paused()) {
    connection_->restart_silence();
  } else if (keep_alive().awaiting() &&
             connection_->leaves_unanswered(alarm, keep_alive().oldest().sent, keep_alive().oldest().position,
                                            patience())) {
    if (keep_alive().awaits_burst() && cut_bursts_ < max_cut_bursts) ++cut_bursts_;
    return give_up("the broker stopped answering");
  }
  ping_if_wanted(alarm);
  if (is_behind() && commands == Commands::expected && !reported_behind_ &&
      alarm.reached(age_->backlog().since() + long_backlog)) {
    reported_behind_ = true;
    session_.report(Severity::warning, "not caught up",
                    "the broker has more waiting than has been taken, so commands without a timestamp or "
                    "sent_expiry are charged all of that time");
  }
  return std::nullopt;
}

void BrokerLink::ping_if_wanted(Alarm& alarm) {
  const Flow* spool = flows_.spool.if_awake();
  if (!keep_alive().may_ping() ||
      !(age_->wants_ping(alarm) || (spool != nullptr && spool->delivery().wants_round_trip())))
    return;
  ping();
  session_.touch();
}

void BrokerLink::begin_draining(const codec::Disconnect& disconnect) {
  Draining draining{disconnect.reason, now() + std::max(time_to_finish, 4 * keep_alive().round_trip())};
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
      spool_waits ? !flows_.spool->messages().any_in_flight() : flows_.spool.empty() && requests_.empty();
  const bool received = flows_.queue->acks().finished() || flows_.queue.full() || !session_present;
  if ((sent && received) || alarm.reached(std::get<Draining>(state_).deadline)) return true;
  // Without its usual pings the wait would look like a stall, and be charged to the next commands.
  ping_if_wanted(alarm);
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
  flows_.spool->detach_receiver();
  flows_.queue->return_unacknowledged();
  flows_.queue->detach_sender();
  requests_.broker_left();
  session_.touch();
}

void BrokerLink::detach() {
  caught_up_ = age_->caught_up();
  release();
}

void BrokerLink::release() {
  age_.reset();
  detach_flows();
  services_.scheduler.retire(std::move(connection_));
  state_ = Idle{};
  upstream_.note_closed();
  session_.save();
}

void BrokerLink::detach_and_back_off(Closure closure) {
  if (now() - connected_at_ >= stable_after) reset_backoff();
  caught_up_ = age_->on_lost(closure);
  release();
  back_off();
}

void BrokerLink::check_invariants() const {
  require(is_open() == (is_connected() || is_closing()),
          "a broker connection exists from CONNACK to its close");
  const Connection* receiver = has_sent_disconnect() ? nullptr : connection();
  require(flows_.spool.receiver() == receiver, "the spool drains until DISCONNECT is sent");
  require(is_open() == (age_ != nullptr), "the age of what a connection brings is watched");
  if (!is_open()) return;
  connection_->check_invariants();
  keep_alive().check_invariants();
}

}  // namespace freshgate::core
