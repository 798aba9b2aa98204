// Feeds what happens on a broker connection to the watches, and reads the bound from them.
#include "core/age/age_watch.hpp"

#include <utility>

#include "policy/lives.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

// For the broker to act on an acknowledgement.
constexpr Duration time_to_refill = 75ms;

constexpr Duration time_to_resend_on_resuming = 5s;

}  // namespace

AgeWatch::AgeWatch(AgeEvidence& evidence, const Clock& clock, const UpstreamSettings& upstream,
                   Connection& connection, Actor& owner, const AcceptedLink& link, bool resumed,
                   const CaughtUp& caught_up)
    : evidence_(evidence),
      clock_(clock),
      upstream_(upstream),
      connection_(connection),
      path_(evidence.path(upstream, link.url)),
      member_{KeepAlive(now(), link.keep_alive_s, link.opening, now() - link.connect_sent_at, resumed),
              owner},
      backlog_(path_.traits, link.connect_sent_at),
      resumed_from_(caught_up),
      url_tag_(upstream.url_tags[link.url]),
      connected_at_(now()) {
  path_.join(member_);
  member_.keep_alive.expect_round_trip(path_.round_trip);
  path_.traits.recognise(link.connack_properties, receive_maximum);
  if (!resumed) {
    resumed_from_ = {link.connect_sent_at, url_tag_, link.connect_sent_at};
    return;
  }
  resumed_from_.at = corrected(caught_up.at);
  resumed_from_.before_resends = corrected(caught_up.before_resends);
  // What was caught up with at one broker says nothing of what another has queued.
  const bool same_queue = evidence.shares_sessions(upstream, path_, caught_up.url_tag);
  backlog_.resume(now(), same_queue ? resumed_from_.at : long_ago, upstream.backlog_settle);
}

Instant AgeWatch::corrected(Instant moment) const {
  const std::optional<Duration> missed = clock_.timeline().missed_since(moment);
  return missed && moment > long_ago ? moment - *missed : long_ago;
}

void AgeWatch::note_tag(std::uint32_t tag) {
  if (tag == subscription_tag(url_tag_) || !backlog_.resuming()) return;
  evidence_.note_shared_sessions(upstream_, path_, tag);
  if (evidence_.shares_sessions(upstream_, path_, resumed_from_.url_tag))
    backlog_.raise_floor(resumed_from_.at);
}

Duration AgeWatch::reach() const {
  return keep_alive().round_trip() + time_to_refill;
}

BacklogWatch::Window AgeWatch::window() const {
  const std::size_t held = owed_.count + acks_.stuck();
  const bool is_uploading = now() - upload_.moved_at() < 1s;
  return {held, acks_.on_their_way(), acks_.last_left(), reach(), is_uploading ? held : owed_.count};
}

void AgeWatch::advance_acks() {
  acks_.advance(now(), reach(),
                [this](std::uint64_t position) { return upload_.has_left(connection_, position); });
}

// Another connection's upload does not show that this one carries, so it excuses only so much.
void AgeWatch::excuse_pings() {
  if (!keep_alive().awaiting()) return;
  const Instant sent = keep_alive().oldest().sent;
  const Instant at_most = sent + evidence_.shortest_life().value_or(policy::endless) / 3;
  member_.keep_alive.postpone(std::max(upload_.moved_at(), std::min(path_.crowded_until(sent), at_most)));
}

void AgeWatch::heard() {
  excuse_pings();
  if (!path_.in_doubt()) member_.keep_alive.note_carried(now() - connection_.unread_for(), now());
}

Duration AgeWatch::stall() const {
  if (stalled()) return now() - keep_alive().carried_at();
  const Duration shared =
      path_.in_doubt() ? now() - std::max(path_.proven_at(), keep_alive().carried_at()) : 0ms;
  return std::max(shared, connection_.unread_for());
}

// Probes are missed in a hold-up, and a stall can then end before any is overdue. Usually `never`.
Instant AgeWatch::watched_until() const {
  const Duration usual = evidence_.shortest_life().value_or(policy::endless) / 2 + keep_alive().patience();
  return member_.brings_commands && silence() > usual ? now() - silence() : never;
}

Unseen AgeWatch::before_message(const codec::Publish& publish) {
  const Unseen unseen = unseen_time(publish);
  const Duration unwatched =
      policy::charged_silence(unseen.silence, evidence_.shortest_life().value_or(policy::endless));
  note_charge(std::max({unseen.backlog, unseen.stall, unwatched}));
  return unseen;
}

void AgeWatch::note_charge(Duration charged) {
  if (charged <= 0ms) return;
  const Instant from = charged < policy::endless ? now() - charged : long_ago;
  charged_from_ = oldest_unconfirmed(path_.proven_at()) > charged_at_ ? from : std::min(from, charged_from_);
  charged_at_ = now();
}

void AgeWatch::on_ignored(const codec::Publish& publish) {
  before_message(publish);
  ignoring_since_ = std::min(ignoring_since_, now());
}

void AgeWatch::on_ignored_pubrel() {
  if (backlog_.may_be_waiting(now())) note_charge(backlog_bound());
  ignoring_since_ = std::min(ignoring_since_, now());
}

Unseen AgeWatch::unseen_time(const codec::Publish& publish) {
  advance_acks();
  // RabbitMQ keeps QoS 0 in line with the rest, so it is charged alike. It proves nothing, though.
  const Instant came = now() - connection_.unread_for();
  if (publish.qos != codec::QoS::at_most_once) backlog_.before_message(came, window());
  const bool waited =
      publish.qos != codec::QoS::at_most_once ? backlog_.behind() : backlog_.may_be_waiting(came);
  Unseen unseen{.backlog = waited ? backlog_bound() : 0ms, .stall = stall()};
  if (silence() > policy::min_probe_interval + keep_alive().patience()) unseen.silence = silence();
  if (!publish.dup) return unseen;

  BrokerTraits& traits = path_.traits;
  if (!backlog_.resuming() && now() - connected_at_ > time_to_resend_on_resuming) traits.resends_late = true;
  if (!backlog_.resuming() || traits.resends_late)
    unseen.backlog = std::max(unseen.backlog, age_of(resumed_from_.before_resends));
  // EMQX resends an expired message with one second to live.
  if (publish.properties.number(codec::PropertyId::message_expiry_interval).value_or(2) <= 1)
    unseen.stall = std::max(unseen.stall, unseen.backlog);
  return unseen;
}

void AgeWatch::after_message(const codec::Publish& publish, Owed owed) {
  if (publish.qos != codec::QoS::at_most_once) fill_window(owed);
}

void AgeWatch::fill_window(Owed owed) {
  owed_ = owed;
  const Instant watched = watched_until();
  // A stall that nobody watched may have held those acknowledgements back, so the window may be full.
  if (watched < acks_.last_left()) backlog_.on_blocked(now(), watched);
  backlog_.after_message(now(), window(),
                         std::min(now() - stall(), watched) - keep_alive().quickest_round_trip() / 2);
}

void AgeWatch::on_acknowledged(Owed owed) {
  if (owed.count < owed_.count) {
    acks_.on_written(owed_.count - owed.count, connection_.written(), now() + reach());
    ack_delay_.note(now(), std::max(now() - owed_.since, 0ms), path_.proven_at() - keep_alive().round_trip());
  }
  owed_ = owed;
  if (acks_.stuck() > 0) advance_acks();
}

void AgeWatch::on_upload_moved() {
  path_.on_upload_moved();
  if (!stalled()) return backlog_.on_upload_moved(now(), window());
  // The broker's TCP backs off for about as long as the stall has lasted, and only then sends what was stuck.
  const Instant since = std::max(upload_.moving_since(), keep_alive().carried_at());
  if (now() - since < since - keep_alive().carried_at() + reach()) return;
  member_.keep_alive.resume(now());
  path_.on_timely_answer(now());
}

void AgeWatch::step(Alarm& alarm, Load load) {
  path_.set_brings_commands(member_, load.brings_commands);
  member_.is_read = !connection_.paused();
  member_.can_probe = load.can_ping;
  if (std::exchange(written_, connection_.written()) != written_) last_write_ = now();
  if (upload_.poll(connection_, alarm, now())) on_upload_moved();
  if (keep_alive().awaiting()) {
    excuse_pings();
    const Instant sent = keep_alive().oldest().sent;
    if (member_.is_read && sent != reported_overdue_ && alarm.reached(keep_alive().overdue_at())) {
      reported_overdue_ = sent;
      path_.on_overdue(sent);
    }
  }
  // More may wait at the broker than fits into the connection.
  if (stalled() || load.blocked) {
    const Instant since = stalled() ? keep_alive().carried_at() : now() - reach() - stall();
    return backlog_.on_blocked(now(), std::min(since, watched_until()));
  }
  if (!backlog_.may_be_waiting(now())) return;
  // Acknowledgements that a stall has swallowed make no room, and the answer to a ping can pass what they
  // release.
  const auto has_arrived = [this](std::uint64_t position) { return connection_.acknowledged(position); };
  if (load.brings_commands && acks_.are_overdue(alarm, now(), reach(), has_arrived))
    backlog_.no_room_before(now() + reach());
  backlog_.on_acknowledged(now(), window());
  if (load.brings_commands && evidence_.shortest_life()) backlog_.test_window(alarm, now(), window());
}

bool AgeWatch::wants_ping(Alarm& alarm) const {
  if (keep_alive().is_due(alarm)) return true;
  const bool answers_come = !keep_alive().awaiting() || now() < keep_alive().oldest().sent + reach();
  return is_catching_up() && answers_come &&
         backlog_.wants_ping(alarm, window(), keep_alive().quickest_round_trip());
}

void AgeWatch::pinged(std::optional<SendWindow::Mark> burst) {
  member_.keep_alive.note_carried(path_.proven_at(), now());
  member_.keep_alive.pinged(now(), connection_.written(), burst);
  path_.on_ping(member_);
  backlog_.on_ping(now(), window());
}

void AgeWatch::answered() {
  if (!keep_alive().awaiting()) return;
  excuse_pings();
  const KeepAlive::Ping ping = keep_alive().oldest();
  const Instant carried_at = std::min(keep_alive().carried_at(), watched_until());
  if (!member_.keep_alive.answered(now())) return backlog_.on_blocked(now(), carried_at);
  member_.shared_a_stall = false;
  path_.round_trip = keep_alive().round_trip();
  path_.on_timely_answer(ping.due);
  advance_acks();
  // Pings are told apart by their time, and the later of two may follow an acknowledgement.
  if (keep_alive().awaiting() && keep_alive().oldest().sent == ping.sent) return;
  // A hold-up too short to be noticed can leave an answer unread, with more messages behind it.
  backlog_.on_timely_answer(std::min(now() - connection_.unread_for(), ping.due + reach()), ping.sent,
                            window());
}

// A message comes again unless its acknowledgement has reached the broker. What was heard at `proven` had
// left the broker before the acknowledgements of the last round trip got there.
Instant AgeWatch::oldest_unconfirmed(Instant proven) const {
  Instant arrived = std::min(owed_.since, ignoring_since_);
  if (acks_.stuck() > 0) arrived = std::min(arrived, acks_.last_left() - ack_delay_.longest());
  if (acks_.last_left() > proven - keep_alive().round_trip())
    arrived = std::min(arrived, std::min(proven, acks_.last_left()) - ack_delay_.longest());
  return arrived;
}

CaughtUp AgeWatch::caught_up() const {
  return caught_up_by(connection_.last_heard());
}

CaughtUp AgeWatch::caught_up_by(Instant alive_at) const {
  Instant proven = std::max(std::min(path_.proven_at(), alive_at), resumed_from_.at);
  if (stalled()) proven = std::min(proven, keep_alive().carried_at());
  const Instant arrived = oldest_unconfirmed(proven);
  Instant at = std::min(proven, arrived - keep_alive().round_trip());
  // Silence since then may be that of a dead connection.
  if (backlog_.may_be_waiting(proven)) at = std::min(at, backlog_.floor());
  if (arrived <= charged_at_) at = std::min(at, charged_from_);
  const bool same_queue = resumed_from_.url_tag == url_tag_;
  if (same_queue) at = std::max(at, resumed_from_.at);
  // With nothing learned at this broker yet, what is known of the last one is worth more.
  if (at <= long_ago && !same_queue) return resumed_from_;
  return {at, url_tag_,
          now() - connected_at_ > latest_resend ? at : std::min(at, resumed_from_.before_resends)};
}

CaughtUp AgeWatch::on_lost(Closure closure) {
  path_.on_lost();

  const bool provoked = keep_alive().awaiting() || (last_write_ > connection_.last_heard() &&
                                                    now() - last_write_ < keep_alive().patience());
  const bool lived = closure == Closure::closed || !provoked || member_.shared_a_stall;
  return lived ? caught_up_by(now()) : caught_up();
}

}  // namespace freshgate::core
