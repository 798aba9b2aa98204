// Every drop needs grounds, and every acknowledged message that did not arrive needs a drop.
#include <algorithm>
#include <set>
#include <utility>

#include "tests/sim/oracle.hpp"

namespace freshgate::sim {
namespace {

template <class Predicate>
bool any_arrival(const Entry& entry, Predicate predicate) {
  return std::any_of(entry.arrivals.begin(), entry.arrivals.end(), predicate);
}

bool is_recorded(const Entry& entry, const ReportedDrop& drop, const std::vector<core::Drop>& records) {
  return std::ranges::any_of(records, [&](const core::Drop& record) {
    return record.time == drop.record.time && record.age == drop.record.age && record.reason == drop.reason &&
           record.topic == entry.letter.topic && !record.observed;
  });
}

}  // namespace

void Oracle::on_drop(const core::Drop& drop, std::string_view payload) {
  note_drop(machine_, drop, engine_.now());
  Entry* entry = entry_of(payload);
  if (!drop.observed && drop.topic.ends_with("/status")) track_of(drop.device).status_dropped = true;
  if (drop.topic.starts_with("notice/")) subject_of_notice(payload).note(Entry::Notice::dropped);
  if (entry == nullptr) return;
  if (entry->arrivals.empty()) return require(false, "a drop has grounds", *entry, "never arrived");
  if (drop.observed) return situations_.reach("drop: observed");
  new_drops_.emplace_back(entry, drop);
  last_drop_ = engine_.now();
}

void Oracle::check_drop(Entry& entry, core::Drop record) {
  const DropReason reason = record.reason;
  const std::string name(name_of(reason));
  const auto has_grounds = [&](Doubt doubt) {
    return is_justified(entry, reason, engine_.now() >= earliest_deadline(entry, history_, doubt));
  };
  if (!holds_with_least_doubt(situations_, has_grounds)) {
    return require(false, "a drop has grounds", entry,
                   "was dropped as " + name + "; its deadline is no earlier than " +
                       seconds_text(earliest_deadline(entry, history_)));
  }
  situations_.reach("drop: " + name);
  entry.drops.push_back(
      {engine_.now(), event_, reason, is_command(entry.sort) && always_enforced(entry), std::move(record)});
  const Arrival& arrival = entry.arrivals.back();
  if (reason == DropReason::unknown_age && arrival.must_charge_ttl > 0ms) {
    const bool stalled = arrival.must_charge_expiry > 0ms;
    situations_.reach(stalled ? "command: stale after a stall" : "command: stale after a backlog");
  }
}

// Another copy with its id has been sent, or may still be, or has expired, or an operator has removed it.
bool Oracle::has_twin(const Entry& entry) const {
  const bool by_an_operator =
      (!entry.drops.empty() || entry.runs > 0) &&
      (entry.cancel != Entry::Cancel::none || tracks_[entry.device].purged >= entry.published);
  const auto ended_its_life = [&](const ReportedDrop& drop) {
    return drop.reason != DropReason::duplicate && drop.time >= earliest_deadline(entry, history_) &&
           drop.time <= entry.arrivals.back().time;
  };
  const bool would_live_anew = entry.direction == Direction::from_device && entry.arrivals.back().dup &&
                               std::ranges::any_of(entry.drops, ended_its_life);
  if (entry.arrivals.size() > 1)
    return entry.sort == Sort::once || entry.sort == Sort::toggle || by_an_operator || would_live_anew;
  return entry.sort == Sort::once && std::any_of(entries_.begin(), entries_.end(), [&](const Entry& other) {
           const bool may_be_sent =
               std::cmp_less(std::ranges::count(other.drops, false, &ReportedDrop::lost),
                             other.arrivals.size()) ||
               std::any_of(other.drops.begin(), other.drops.end(),
                           [](const ReportedDrop& drop) { return drop.reason == DropReason::unconfirmed; });
           return &other != &entry && other.id == entry.id && other.device == entry.device &&
                  !other.arrivals.empty() && (other.was_written() || may_be_sent);
         });
}

// At the end: the copy for whose sake it was dropped has been written, or has a record of its own.
bool Oracle::twin_is_accounted_for(const Entry& entry) const {
  const auto any_twin = [&](const auto& test) {
    return entry.sort == Sort::once && std::ranges::any_of(entries_, [&](const Entry& other) {
             return &other != &entry && other.id == entry.id && other.device == entry.device && test(other);
           });
  };
  const auto is_own = [](const ReportedDrop& drop) { return drop.reason != DropReason::duplicate; };
  const auto has_ended = [&](const Entry& twin) {
    return twin.was_written() || std::ranges::any_of(twin.drops, is_own);
  };
  const auto was_returned = [](const Entry& twin) {
    return !twin.arrivals.empty() && !twin.is_qos(QoS::at_most_once) && !twin.stored &&
           twin.acknowledged == far_future;
  };
  return any_twin(has_ended) || excuse(Excuse::twin_returned, any_twin(was_returned));
}

bool Oracle::may_have_run(const Entry& entry) const {
  if (entry.was_written()) return true;
  const bool died = incidents.death >= entry.arrivals.front().time;
  return excuse(Excuse::marked_sent, died && entry.marked_sent) ||
         excuse(Excuse::repeat_of_unknown,
                any_arrival(entry, [](const Arrival& arrival) { return arrival.dup; }));
}

bool Oracle::is_justified(const Entry& entry, DropReason reason, bool too_old) const {
  const Track& track = tracks_[entry.device];
  const DeviceOptions& device = plan_.devices[entry.device];
  const Time arrived = entry.arrivals.front().time;
  const bool to_device = entry.direction == Direction::to_device;
  const bool ruled = ever_enforced(entry);
  const bool dated = ruled && entry.sort == Sort::dated;

  const bool may_have_ended =
      track.session_doubt >= arrived ||
      (device.session_expiry_s < 3600 && (was_absent_since(entry, arrived) || incidents.restart >= arrived));

  // Cut off, a SUBSCRIBE gets a copy of the last value, which may be dropped in its turn.
  const bool may_be_copy = entry.sort == Sort::state && track.subscribed >= arrived;

  const bool unacknowledged =
      entry.acknowledged == far_future || entry.acknowledged < entry.arrivals.back().time;

  using enum DropReason;
  switch (reason) {
    case expired:
      return too_old && any_arrival(entry, [](const Arrival& arrival) { return arrival.letter.expiry_s; });
    case ttl_exceeded:
    case unknown_age:
      return too_old && ruled;
    case timestamp_stale:
      return too_old && dated;
    case timestamp_future:
      return dated && entry.issued && any_arrival(entry, [&](const Arrival& arrival) {
               return *entry.issued - arrival.wall > Rules::max_future;
             });
    case timestamp_missing:
      return dated && !entry.issued;
    case clock_untrusted:
      return ruled && is_command(entry.sort) &&
             (may_be_lost_to_a_reboot(entry) ||
              (dated && plan_.clock == core::ClockMode::require_sync && incidents.clock_doubt >= arrived));
    case retained_command:
      return ruled && to_device && is_command(entry.sort) &&
             any_arrival(entry, [](const Arrival& arrival) { return arrival.letter.retain; });
    case duplicate:
      return ruled && is_command(entry.sort) && has_twin(entry);
    case unconfirmed: {
      const auto others = {timestamp_future, timestamp_missing, clock_untrusted, retained_command, duplicate,
                           not_queued,       queue_full,        too_large,       upstream_refused, purged,
                           identity_changed, cancelled,         superseded};
      const auto holds = [&](DropReason other) { return is_justified(entry, other, too_old); };
      // The receiver's half of a QoS 2 exchange ends with its session.
      const bool unrepeatable = (ruled && entry.sort == Sort::toggle) ||
                                (entry.is_qos(QoS::at_most_once) &&
                                 (entry.is_in_socket() || (entry.marked_sent && incidents.death >= arrived)));
      return (too_old || may_have_ended || unrepeatable || std::ranges::any_of(others, holds)) &&
             may_have_run(entry);
    }
    case superseded:
      if (entry.throttled > 0)
        return entry.letter.retain || (ruled && is_command(entry.sort) && entry.arrivals.size() > 1);
      return ruled && entry.sort == Sort::state &&
             std::any_of(entries_.begin(), entries_.end(), [&](const Entry& other) {
               return other.letter.topic == entry.letter.topic && !other.arrivals.empty() &&
                      (&other != &entry ? other.arrivals.back().time >= arrived
                                        : entry.arrivals.size() > 1 || may_be_copy);
             });
    case not_queued:
      return to_device && ((ruled && entry.sort == Sort::live) || entry.is_qos(QoS::at_most_once)) &&
             (was_absent_since(entry, arrived) || track.renamed >= entry.published);
    case queue_full:  // Fullness audits that it was
      return (plan_.has_tight_quotas() && plan_.limits.drop_oldest) ||
             ((may_be_copy || (unacknowledged && (!to_device || entry.is_qos(QoS::at_most_once)))) &&
              (plan_.has_tight_quotas() || plan_.has(Fault::disk_full)));
    case too_large:
      return to_device && device.max_packet_size != 0 && entry.letter.payload.size() > 200;
    case upstream_refused:
      return entry.sort == Sort::denied || entry.throttled > 1 ||
             excuse(Excuse::closes_or_refusal, entry.closed_on >= 3);
    case cancelled:
      return entry.cancel != Entry::Cancel::none;
    case session_ended:
      return to_device && may_have_ended;
    case identity_changed:
      return (to_device || entry.sort == Sort::status) &&
             (track.renamed >= entry.published || entry.arrivals.front().user_name != track.user_name);
    case purged:
      return track.purged >= arrived;
    default:
      return false;
  }
}

// A command's topic ends with its serial number.
Entry& Oracle::subject_of_notice(std::string_view payload) {
  const std::string_view topic = topic_in_notice(payload);
  return entries_.at(std::stoul(std::string(topic.substr(topic.rfind('/') + 1))));
}

void Oracle::check_notice(std::string_view payload) {
  Entry& entry = subject_of_notice(payload);
  if (entry.letter.topic != topic_in_notice(payload) || entry.drops.empty())
    return engine_.fail("notices", "no drop is behind " + std::string(payload));
  situations_.reach("notice: reached the broker");
  const DeviceOptions& device = plan_.devices[entry.device];
  const bool is_held = device.session_expiry_s == 3600 && device.will_delay_s == 0;
  // A narrow window at the broker makes a burst of notices queue up, and so do the device's own messages.
  const auto was_ahead = [&](const Entry& other) {
    const Time dropped = entry.drops.front().time;
    return other.device == entry.device && other.direction == Direction::from_device && other.was_written() &&
           other.arrivals.front().time <= dropped && other.first_write > dropped + 500ms;
  };
  const bool unhindered = plan_.weather != Weather::rough &&
                          (plan_.broker.receive_maximum == 0 || plan_.broker.receive_maximum >= 20) &&
                          std::none_of(entries_.begin(), entries_.end(), was_ahead);
  if (entry.notice != Entry::Notice::arrived && unhindered && is_held &&
      entry.direction == Direction::to_device) {
    const Time due = std::max(latest_deadline(entry, history_), entry.arrivals.back().time);
    // After a login, whatever goes to the broker is held back until the backlog has ended.
    const Time held_until = tracks_[entry.device].linked + 3s;
    require(engine_.now() <= std::max(due + 1s, held_until) + 10 * plan_.uplink.delay, "notices", entry,
            "was reported late");
  }
  entry.note(Entry::Notice::arrived);
}

void Oracle::audit() {
  const std::vector<core::Drop> drops = machine_.database.all_drops();
  fullness.audit();
  audit_loss(drops);
  audit_records(drops);
  std::vector<const Entry*> ledger;
  ledger.reserve(entries_.size());
  for (const Entry& entry : entries_) ledger.push_back(&entry);
  stories_.audit(ledger);
}

void Oracle::audit_loss(const std::vector<core::Drop>& drops) {
  for (const Entry& entry : entries_) {
    if (entry.arrivals.empty() || entry.is_done()) continue;
    // QoS 0 is not acknowledged, and a broker keeps none for an absent device. A command gets its record.
    const bool discarded = entry.may_be_discarded && (!entry.was_written() || entry.arrivals.size() > 1) &&
                           !(is_command(entry.sort) && always_enforced(entry));
    const bool owed = entry.is_qos(QoS::at_most_once) ? entry.sort != Sort::denied && !discarded
                                                      : entry.acknowledged != far_future;
    const auto accounts_for_it = [&](const ReportedDrop& drop) {
      return is_recorded(entry, drop, drops) &&
             (drop.reason != DropReason::duplicate || twin_is_accounted_for(entry));
    };
    if (!owed || std::ranges::any_of(entry.drops, accounts_for_it)) continue;
    require(entry.loss_excuse && excuse(*entry.loss_excuse, true), "nothing is lost silently", entry,
            "was neither delivered nor recorded as dropped");
  }
}

void Oracle::audit_records(const std::vector<core::Drop>& drops) {
  std::set<std::string> observed;
  for (const core::Drop& drop : drops) {
    if (drop.observed) observed.insert(drop.topic);
  }
  for (const Entry& entry : entries_) {
    if (entry.must_be_observed && incidents.death < entry.first_write) {
      require(observed.contains(entry.letter.topic), "observe mode", entry,
              "was stale, and that is not recorded");
    }
    for (const ReportedDrop& drop : entry.drops) {
      if (!drop.as_command || entry.receipts == 0 || drop.time <= entry.first_write) continue;
      // Each user name had a copy of its own.
      if (any_arrival(entry,
                      [&](const Arrival& one) { return one.user_name != entry.arrivals.front().user_name; }))
        continue;
      const bool says_never_ran = drop.reason != DropReason::unconfirmed &&
                                  drop.reason != DropReason::duplicate &&
                                  drop.reason != DropReason::retained_command;
      // The broker had refused the first.
      const bool ran_as_repeat = entry.throttled > 0 && entry.arrivals.size() > 1 &&
                                 entry.last_write >= drop.time && entry.first_receipt > drop.time;
      // The first had been dropped before the repeat was written, and a stuck disk brought it back.
      const ReportedDrop& first = entry.drops.front();
      const bool dropped_anew = entry.drop_undone && first.lost && first.time <= entry.first_write &&
                                first.reason == drop.reason && entry.arrivals.size() > 1;
      require(!says_never_ran || excuse(Excuse::repeat_ran, ran_as_repeat) ||
                  excuse(Excuse::dropped_anew, dropped_anew),
              "unconfirmed", entry,
              "reached its receiver, but is recorded as " + std::string(name_of(drop.reason)));
      situations_.reach("command: reached a device, then recorded unconfirmed");
    }
    // A crash takes a drop back together with its notice.
    const auto kept = std::ranges::find_if(
        entry.drops, [&](const ReportedDrop& drop) { return is_recorded(entry, drop, drops); });
    if (kept == entry.drops.end()) continue;
    const bool owes_notice = entry.direction == Direction::to_device && kept->as_command &&
                             kept->reason != DropReason::duplicate &&
                             kept->reason != DropReason::identity_changed &&
                             tracks_[entry.device].renamed < entry.published;
    // A copy that repeats a delivered command is dropped without one.
    const Time got_through = entry.is_qos(QoS::at_most_once) ? entry.first_write : entry.confirmed;
    const bool repeats =
        entry.arrivals.size() > 1 && (got_through <= kept->time || (answer_to(entry) && entry.runs > 0));
    if (owes_notice && !repeats && entry.notice < Entry::Notice::dropped) {
      require(excuse(Excuse::notice_without_room,
                     may_have_lost_notice(plan_.devices[entry.device].id, entry, *kept)),
              "notices", entry, "was dropped, and its sender was not told");
    }
  }
}

}  // namespace freshgate::sim
