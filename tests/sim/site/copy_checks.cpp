// A site's invariants.
#include "tests/sim/site/copy_checks.hpp"

#include <algorithm>
#include <span>
#include <string>

#include "tests/sim/story_audit.hpp"

namespace freshgate::sim {
namespace {

// Splitting a write into pieces spreads it over a few milliseconds.
constexpr Duration split_slack = 20ms;
// What docs/site.md promises a sender.
constexpr Duration longest_wait_for_a_receiver = 250ms;

// A retained message is given to each new subscription again, and may be replayed by the broker.
bool is_value(const Entry& copy) {
  return copy.letter.retain && copy.device != cloud;
}

bool is_among(const std::vector<core::Drop>& records, const ReportedDrop& drop) {
  return std::ranges::any_of(records, [&](const core::Drop& record) {
    return record.time == drop.record.time && record.topic == drop.record.topic &&
           record.device == drop.record.device && record.reason == drop.reason;
  });
}

}  // namespace

void CopyChecks::require(bool holds, std::string_view invariant, const Entry& copy, std::string_view detail) {
  if (holds) return;
  const std::string receiver = copy.device == cloud ? "the broker" : plan_.devices[copy.device].id;
  engine_.fail(invariant, copy.name() + " for " + receiver + " " + std::string(detail));
}

Fullness::Flow CopyChecks::flow_of(const Entry& copy) const {
  if (copy.device == cloud) return {std::string(site_id), Direction::from_device};
  return {plan_.devices[copy.device].id, Direction::to_device};
}

bool CopyChecks::enforced(const Entry& copy, bool always) const {
  const auto since = std::span(facts_.history).subspan(copy.arrivals.front().rules);
  return always ? std::ranges::all_of(since, &Rules::enforced) : std::ranges::any_of(since, &Rules::enforced);
}

bool CopyChecks::may_be_lost_to_a_reboot(const Entry& copy) const {
  const Time arrived = copy.arrivals.front().time;
  return judge_.incidents.reboot >= arrived && judge_.incidents.clock_doubt >= arrived;
}

// The gateway puts on disk which commands it has sent, if it can.
bool CopyChecks::may_pass_for_news(const Post& post) const {
  const Entry& original = post.common;
  if (post.echoes.empty() || judge_.incidents.restart < original.arrivals.front().time) return false;
  return !is_command(original.sort) || !enforced(original, true) ||
         judge_.age.full.touches(original.arrivals.front().time, judge_.incidents.restart);
}

bool CopyChecks::is_echo_excused(const Post& post) const {
  return excuse(Excuse::echo_after_restart, may_pass_for_news(post));
}

Entry* CopyChecks::on_write(std::size_t receiver, const codec::Publish& publish, Version version) {
  Post* post = facts_.posts.find(publish.payload);
  if (post == nullptr) return nullptr;
  Entry* found = facts_.posts.find(publish.payload, receiver);
  if (found == nullptr || found->arrivals.empty()) {
    engine_.fail("only to its receivers", post->common.name() + " went to " + std::to_string(receiver));
    return nullptr;
  }
  Entry& copy = *found;
  const std::string topic = (receiver == cloud ? std::string(site_prefix) : "") + copy.letter.topic;
  require(publish.topic == topic && publish.payload == copy.letter.payload, "unaltered", copy, "was altered");
  require(!copy.must_stay_cancelled(), "cancel", copy, "was written all the same");
  require(publish.qos == copy.letter.qos, "unaltered", copy, "changed its QoS");
  if (is_live_command(copy) && enforced(copy, true))
    require(!publish.retain, "no retained command", copy, "was sent");
  if (receiver != cloud && may_pass_for_news(*post)) {
    // It may be the echo, which the gateway takes for a new message.
    copy.arrivals.insert(copy.arrivals.end(), post->echoes.begin(), post->echoes.end());
  }

  if (receiver != cloud && !is_live_command(copy)) admit_replay(*post, copy);

  const Time arrived = copy.arrivals.front().time;
  const bool survived_a_death = copy.stored && judge_.incidents.death >= arrived;
  check_deadline(copy, publish.dup && (copy.was_written() || survived_a_death));
  if (const Time latest = latest_deadline(copy, facts_.history);
      version == Version::v5 && latest != far_future) {
    const auto expiry_s = publish.properties.number(PropertyId::message_expiry_interval).value_or(0);
    const bool is_right =
        expiry_s > 0 && std::chrono::seconds(expiry_s - 1) <= std::max(latest - engine_.now(), 0ms);
    require(is_right || may_be_lost_to_a_reboot(copy), "expiry", copy, "left with too much");
  }
  // A broker that has lost the session is given the site's retained values once more.
  const bool restores =
      receiver == cloud && publish.retain && facts_.parties[cloud].session_ended >= copy.last_write;
  if (restores) ++copy.replays;
  if (copy.was_written() && !publish.dup && !is_value(copy) && !restores) {
    const bool came_again = post->common.arrivals.size() > 1 || survived_a_death || copy.throttled > 0;
    require(came_again || is_echo_excused(*post), "no echo, and one copy", copy, "was sent anew");
  }
  if (copy.sort == Sort::live && receiver != cloud && enforced(copy, true)) {
    require(!std::ranges::all_of(copy.arrivals, &Arrival::device_absent), "queue: none", copy,
            "waited for an absent device");
  }
  if (post->sender != cloud && receiver != cloud && facts_.parties[cloud].links == 0)
    situations_.reach("site: local delivery without the uplink");
  if (survived_a_death) situations_.reach("site: copy delivered from the disk after a crash");
  if (is_value(copy) && publish.retain) ++copy.replays;
  if (is_value(copy) && publish.retain) situations_.reach("site: retained message served");
  copy.note_written(engine_.now());
  return &copy;
}

// The broker's replay of a site's retained message has the expiry that the broker gives it.
void CopyChecks::admit_replay(const Post& post, Entry& copy) {
  for (const Arrival& echo : post.echoes) {
    if (!echo.letter.retain || !copy.letter.expiry_s || echo.time <= copy.arrivals.back().time) continue;
    if (echo.letter.expiry_s ||
        excuse(Excuse::expiry_lost_at_broker, engine_.now() >= latest_deadline(copy, facts_.history)))
      copy.arrivals.push_back(echo);
  }
}

// MQTT demands that an exchange be finished once it has begun, and only commands are exempt from that.
void CopyChecks::check_deadline(Entry& copy, bool is_resend) {
  const bool command = is_live_command(copy);
  const Time deadline = latest_deadline(copy, facts_.history);
  copy.must_be_out_by = std::max(copy.must_be_out_by, command ? deadline : far_future);
  if (engine_.now() < deadline) return;
  if (copy.device != cloud && is_echo_excused(*facts_.posts.find(copy.letter.payload))) {
    copy.must_be_out_by = far_future;
    return;
  }
  require(!command && (is_resend || excuse(Excuse::reboot_without_clock, may_be_lost_to_a_reboot(copy))),
          "nothing after its deadline", copy, "was written, but was due by " + seconds_text(deadline));
}

void CopyChecks::check_wait(const Post& post) {
  if (post.sender == cloud || post.common.arrivals.empty()) return;
  const Time arrived = post.common.arrivals.back().time;
  const Duration waited = engine_.now() - arrived;
  // Making room takes a commit for each message.
  if (plan_.limits.drop_oldest || judge_.age.hold_ups.touches(arrived, engine_.now()) ||
      judge_.age.full.touches(arrived, engine_.now()))
    return;
  if (waited >= longest_wait_for_a_receiver) situations_.reach("site: sender spared a slow receiver");
  if (waited > longest_wait_for_a_receiver + 3 * plan_.machine.slowest_commit + split_slack)
    engine_.fail("no sender waits", post.common.name() + " was acknowledged after " + seconds_text(waited));
}

void CopyChecks::check_storing(const Entry& copy) {
  const Route& route = copy.device == cloud ? plan_.uplink : plan_.device_routes[copy.device];
  // The uplink's first moments, and a narrow window there, make a burst wait.
  if (plan_.weather != Weather::steady || route.delay > 50ms || copy.device == cloud) return;
  const Party& party = facts_.parties[copy.device];
  require(party.links == 0 || party.last_absent >= copy.published - 1s, "routing touches no disk", copy,
          "was stored");
}

void CopyChecks::check_socket(const Entry& copy) {
  const Route& route = copy.device == cloud ? plan_.uplink : plan_.device_routes[copy.device];
  const Duration overdue = engine_.now() - copy.must_be_out_by - route.delay - split_slack;
  if (overdue <= 0ms || excuse(Excuse::now_or_never, copy.may_await_tcp(overdue))) return;
  require(excuse(Excuse::held_up_at_deadline,
                 judge_.age.hold_ups.touches(copy.must_be_out_by, copy.must_be_out_by)),
          "no command stays in a socket", copy,
          "arrived, but was due by " + seconds_text(copy.must_be_out_by));
}

void CopyChecks::on_received(std::size_t receiver, const Letter& letter, bool dup) {
  Entry* copy = facts_.posts.find(letter.payload, receiver);
  if (copy == nullptr || copy->arrivals.empty()) return;
  const Post& post = *facts_.posts.find(letter.payload);
  check_socket(*copy);
  if (!is_value(*copy) && copy->receipts == 0) check_order(post, *copy);
  if (receiver != cloud && is_command(copy->sort) && enforced(*copy, true)) check_repeat(post, *copy, dup);
  ++copy->receipts;
}

// The situation, if any, in which the manual lets a later message go first.
std::optional<std::string_view> CopyChecks::right_of_way(const Entry& first, const Entry& passed) const {
  if (first.sort == Sort::command && std::ranges::any_of(facts_.history, &Rules::overtake))
    return "command: overtook by its rule";
  if (first.letter.topic == passed.letter.topic) return std::nullopt;
  const Time arrived = passed.arrivals.front().time;
  if (passed.device == cloud && is_command(first.sort)) return "site: command went ahead in the spool";
  if (passed.throttled > 0) return "message: passed one that the broker had throttled";
  // A value gets the room of the one that it replaces, and what needs no commit passes what does.
  const bool had_the_room = first.sort == Sort::state && first.stored &&
                            judge_.fullness.touches(flow_of(passed), arrived, first.first_write);
  if (had_the_room || judge_.age.full.touches(arrived, first.first_write))
    return "message: passed one that had no room";
  return std::nullopt;
}

void CopyChecks::check_order(const Post& post, const Entry& copy) {
  std::vector<const Entry*>& received = received_[{post.sender, copy.device}];
  for (const Entry* earlier : received) {
    // Its first copy may have gone to nobody.
    if (earlier->place < copy.place || copy.arrivals.size() > 1) continue;
    if (const auto rule = right_of_way(*earlier, copy)) {
      situations_.reach(*rule);
      continue;
    }
    // A value that never reached the broker is given to one that has lost the session, behind the spool.
    const bool was_lost = !copy.drops.empty() || copy.loss_excuse ||
                          (!copy.stored && copy.acknowledged == far_future &&
                           judge_.incidents.death >= copy.arrivals.front().time);
    if (excuse(Excuse::value_restored, copy.device == cloud && copy.letter.retain && was_lost &&
                                           earlier->letter.topic != copy.letter.topic))
      continue;
    if (excuse(Excuse::later_unproven, copy.throttled > 0 && judge_.is_unproven(plan_, *earlier))) continue;
    return require(excuse(Excuse::drop_undone, copy.drop_undone), "order", copy,
                   "was overtaken by " + earlier->name());
  }
  received.push_back(&copy);
}

void CopyChecks::check_repeat(const Post& post, const Entry& copy, bool dup) {
  if (copy.sort == Sort::toggle && copy.receipts > 0)
    require(is_echo_excused(post), "resend: false", copy, "reached its device again");
  if (copy.sort != Sort::once) return;
  const auto [known, is_new] = ids_.emplace(std::pair(copy.device, copy.id), &copy);
  if (is_new || !enforced(*known->second, true)) return;
  const bool unacknowledged = copy.confirmed >= copy.last_write || judge_.incidents.death >= copy.confirmed;
  require(known->second == &copy && dup && unacknowledged, "an id once", copy,
          "repeats the id of " + known->second->name());
}

void CopyChecks::on_run(std::size_t receiver, const Letter& letter) {
  Entry* copy = facts_.posts.find(letter.payload, receiver);
  if (copy == nullptr || copy->arrivals.empty()) return;
  check_socket(*copy);
  if (++copy->runs == 1 || copy->letter.qos != QoS::exactly_once || is_value(*copy)) return;
  const Post& post = *facts_.posts.find(letter.payload);
  require(excuse(Excuse::denial_lost,
                 receiver == cloud && facts_.parties[cloud].denial_lost >= copy->first_write) ||
              is_echo_excused(post) ||
              excuse(Excuse::clean_start_unwritten, facts_.parties[receiver].end_undone >= copy->first_write),
          "no QoS 2 twice", *copy, "ran again");
}

// Another copy with its id has been accepted for this receiver.
bool CopyChecks::has_twin(const Post& post, const Entry& copy) const {
  if (copy.arrivals.size() + post.echoes.size() > 1)
    return copy.sort == Sort::once || copy.sort == Sort::toggle ||
           (!copy.drops.empty() &&
            (copy.cancel != Entry::Cancel::none || facts_.parties[copy.device].purged >= copy.published));
  return copy.sort == Sort::once && std::ranges::any_of(facts_.posts.all(), [&](const Post& other) {
           const auto twin = other.copies.find(copy.device);
           return &other != &post && twin != other.copies.end() && twin->second.id == copy.id &&
                  !twin->second.arrivals.empty() && (copy.device != cloud || other.sender == post.sender);
         });
}

bool CopyChecks::is_justified(const Post& post, const Entry& copy, DropReason reason, bool too_old) const {
  const Party& party = facts_.parties[copy.device];
  const Time arrived = copy.arrivals.front().time;
  const bool ruled = enforced(copy, false);
  const bool dated = ruled && copy.sort == Sort::dated;
  const bool was_absent = party.links == 0 || party.last_absent >= arrived;
  const bool may_have_ended =
      party.session_ended >= arrived || party.clean_starts > 0 ||
      (copy.device != cloud && plan_.devices[copy.device].session_expiry_s < 3600 && was_absent);
  const auto any_arrival = [&](const auto& test) { return std::ranges::any_of(copy.arrivals, test); };

  using enum DropReason;
  switch (reason) {
    case expired:
      return too_old && copy.letter.expiry_s;
    case ttl_exceeded:
    case unknown_age:
      return too_old && ruled;
    case timestamp_stale:
      return too_old && dated;
    case timestamp_future:
      return dated && copy.issued && any_arrival([&](const Arrival& arrival) {
               return *copy.issued - arrival.wall > Rules::max_future;
             });
    case timestamp_missing:
      return dated && !copy.issued;
    case clock_untrusted:
      return ruled && is_command(copy.sort) &&
             (may_be_lost_to_a_reboot(copy) || (dated && plan_.clock == core::ClockMode::require_sync &&
                                                judge_.incidents.clock_doubt >= arrived));
    case retained_command:
      return ruled && is_command(copy.sort) && copy.letter.retain &&
             (post.sender == cloud || !enforced(copy, true));
    case duplicate:
      return ruled && has_twin(post, copy);
    case unconfirmed: {
      const auto others = {timestamp_future, timestamp_missing, clock_untrusted, retained_command, duplicate,
                           superseded,       not_queued,        queue_full,      upstream_refused, purged,
                           cancelled};
      const auto holds = [&](DropReason other) { return is_justified(post, copy, other, too_old); };
      const bool died_marked = copy.marked_sent && judge_.incidents.death >= arrived;
      const bool unrepeatable =
          (ruled && copy.sort == Sort::toggle) ||
          (copy.letter.qos == QoS::at_most_once && (copy.is_in_socket() || died_marked));
      if (!too_old && !may_have_ended && !unrepeatable && std::ranges::none_of(others, holds)) return false;
      return copy.was_written() || excuse(Excuse::marked_sent, died_marked) ||
             excuse(Excuse::repeat_of_unknown, any_arrival(&Arrival::dup));
    }
    case superseded:
      return (ruled && copy.sort == Sort::state && was_absent) ||
             (copy.throttled > 0 &&
              (copy.letter.retain || (is_command(copy.sort) && copy.has_other_copies())));
    case not_queued:
      return copy.device != cloud && (std::ranges::count(post.subscribed, copy.device) == 0 ||
                                      (was_absent && (copy.letter.qos == QoS::at_most_once ||
                                                      copy.sort == Sort::live || may_have_ended)));
    case queue_full:  // Fullness audits that it was
      return plan_.has_tight_quotas() || judge_.age.full.touches(arrived, engine_.now());
    case upstream_refused:
      return copy.sort == Sort::denied || copy.throttled > 1 ||
             excuse(Excuse::closes_or_refusal, copy.closed_on >= 3);
    case cancelled:
      return copy.cancel != Entry::Cancel::none;
    case session_ended:
      return copy.device != cloud && may_have_ended;
    case purged:
      return party.purged >= arrived;
    default:
      return false;
  }
}

void CopyChecks::on_drop(const Post& post, Entry& copy, const core::Drop& drop, bool before_copying) {
  if (copy.arrivals.empty()) return require(false, "a drop has grounds", copy, "never arrived");
  // Such a drop may be that of an echo, or of the broker's replay of the site's own message.
  const bool may_be_echo = !post.echoes.empty() && copy.device != cloud;
  const auto has_grounds = [&](Doubt doubt) {
    return is_justified(post, copy, drop.reason,
                        engine_.now() >= earliest_deadline(copy, facts_.history, doubt));
  };
  require(may_be_echo || holds_with_least_doubt(situations_, has_grounds), "a drop has grounds", copy,
          "was dropped as " + std::string(name_of(drop.reason)) + "; its deadline is no earlier than " +
              seconds_text(earliest_deadline(copy, facts_.history)));
  const bool says_never_ran =
      drop.reason != DropReason::unconfirmed && drop.reason != DropReason::duplicate &&
      drop.reason != DropReason::retained_command && drop.reason != DropReason::upstream_refused;
  if (is_command(copy.sort) && enforced(copy, true) && copy.receipts > 0 && !may_be_echo && !is_value(copy)) {
    const bool ran_as_repeat = copy.arrivals.size() > 1 && copy.first_write >= copy.arrivals[1].time &&
                               engine_.now() - drop.age < copy.arrivals[1].time;
    require(!says_never_ran || excuse(Excuse::repeat_ran, ran_as_repeat), "unconfirmed", copy,
            "reached its receiver, but is recorded as " + std::string(name_of(drop.reason)));
  }
  if (copy.letter.retain) ++copy.replays;
  if (drop.reason == DropReason::queue_full) situations_.reach("site: copy dropped for a full receiver");
  copy.drops.push_back({engine_.now(), facts_.event, drop.reason,
                        is_command(copy.sort) && enforced(copy, true), drop, before_copying});
}

void CopyChecks::on_notice(const Letter& notice) {
  Post& post = facts_.posts.on_topic(topic_in_notice(notice.payload));
  const auto was_dropped = [](const auto& copy) { return !copy.second.drops.empty(); };
  if (!post.clear_dropped && post.common.drops.empty() && std::ranges::none_of(post.copies, was_dropped))
    return engine_.fail("notices", "no drop is behind " + notice.payload);
  facts_.posts.note_notice(notice.topic, notice.payload, Entry::Notice::arrived);
  situations_.reach("site: notice reached the broker");
}

void CopyChecks::audit_notice(const Entry& copy, const std::vector<core::Drop>& drops) {
  if (copy.device == cloud || copy.drops.empty() || copy.notice >= Entry::Notice::dropped) return;
  const ReportedDrop& drop = copy.drops.front();
  if (!drop.as_command || drop.of_another || drop.reason == DropReason::duplicate || !is_among(drops, drop))
    return;
  // A copy that repeats a delivered command, or that its device has answered, is dropped without one.
  const Time got_through = copy.letter.qos == QoS::at_most_once ? copy.first_write : copy.confirmed;
  const bool came_again = copy.arrivals.size() + copy.replays > 1;
  if (came_again && (got_through <= drop.time || (answer_to(copy) && copy.runs > 0))) return;
  require(excuse(Excuse::notice_without_room, judge_.may_have_lost_notice(std::string(site_id), copy, drop)),
          "notices", copy, "was dropped, and its sender was not told");
}

bool CopyChecks::is_owed(const Post& post, const Entry& copy) const {
  const Time arrived = copy.arrivals.front().time;
  if (std::ranges::count(post.subscribed, copy.device) == 0) return false;
  // What is only in memory ends with its session, as at a broker.
  if (copy.device != cloud && !copy.stored && facts_.parties.at(copy.device).session_ended >= arrived)
    return false;
  // A replay of what the site has already is not passed on, nor one that the spool is about to replace.
  if (is_value(copy) && post.sender == cloud && copy.arrivals.front().letter.retain) return false;
  if (copy.letter.qos == QoS::at_most_once) return copy.sort != Sort::denied && !copy.may_be_discarded;
  return post.common.acknowledged != far_future;
}

void CopyChecks::audit(const std::vector<core::Drop>& drops) {
  for (const Post& post : facts_.posts.all()) {
    for (const auto& [receiver, copy] : post.copies) {
      audit_notice(copy, drops);
      if (copy.arrivals.empty() || copy.is_done() || !is_owed(post, copy)) continue;
      if (std::ranges::any_of(copy.drops, [&](const ReportedDrop& drop) { return is_among(drops, drop); }))
        continue;
      require(copy.loss_excuse && excuse(*copy.loss_excuse, true), "nothing is lost silently", copy,
              "was neither delivered nor recorded as dropped");
    }
  }
}

}  // namespace freshgate::sim
