// What must hold whenever the gateway writes a message, and whenever one reaches its receiver.
#include <algorithm>

#include "tests/sim/oracle.hpp"

namespace freshgate::sim {
namespace {

// Splitting a write into pieces spreads it over a few milliseconds.
constexpr Duration wire_slack = 20ms;

std::uint32_t seconds_left(Time deadline, Time now) {
  return static_cast<std::uint32_t>(std::clamp<std::int64_t>((deadline - now + 999ms) / 1s, 1, 1LL << 31));
}

bool only_replayed(const Entry& entry) {
  return std::all_of(entry.arrivals.begin(), entry.arrivals.end(),
                     [](const Arrival& arrival) { return arrival.letter.retain; });
}

}  // namespace

// Across a reboot without a trusted clock nobody knows how long the machine was off.
bool Oracle::may_be_lost_to_a_reboot(const Entry& entry) const {
  const Time arrived = entry.arrivals.front().time;
  return incidents.reboot >= arrived && incidents.clock_doubt >= arrived;
}

void Oracle::check_write(const Hop& hop, Link& link, const codec::Publish& publish) {
  if (link.protocol.is_window_full()) situations_.reach("protocol: receive maximum reached");
  auto& in_flight = link.track->lanes[hop.upstream ? 1 : 0].in_flight;
  in_flight.erase(publish.packet_id);
  link.last_publish = engine_.now();
  if (publish.qos == QoS::at_most_once) link.last_qos_0 = engine_.now();
  if (publish.payload == "offline") return situations_.reach("will: forwarded from the spool");
  Entry* found = entry_of(publish.payload);
  if (found == nullptr) return;
  Entry& entry = *found;
  const bool is_its_own = &tracks_[entry.device] == link.track && !entry.arrivals.empty() &&
                          hop.upstream == (entry.direction == Direction::from_device);
  if (!is_its_own) return require(false, "invisible", entry, "was written on another's connection");
  require(publish.topic == entry.letter.topic && publish.payload == entry.letter.payload, "invisible", entry,
          "was altered");
  require(publish.retain || entry.is_qos(publish.qos), "invisible", entry, "changed its QoS");
  if (is_live_command(entry) && !publish.dup) {
    require(!publish.retain && (hop.upstream || !only_replayed(entry)), "no retained command", entry,
            "was sent");
  }

  check_identity(entry, link);
  require(!entry.must_stay_cancelled(), "cancel", entry, "was written all the same");
  const Time arrived = entry.arrivals.front().time;
  const bool survived_a_death = entry.stored && incidents.death >= arrived;
  check_deadline(entry, publish.dup && (entry.was_written() || survived_a_death));
  if (hop.version == Version::v5) check_expiry(entry, publish);
  if (!hop.upstream && !publish.retain && !publish.dup) check_queue_mode(entry);

  if (!entry.stored && !entry.was_written()) situations_.reach("message: relayed without the disk");
  if (survived_a_death) situations_.reach("message: delivered from the disk after a crash");
  if (survived_a_death && publish.dup && entry.is_qos(QoS::exactly_once)) {
    situations_.reach("message: QoS 2 resent after a crash");
  }
  if (hop.upstream && arrived < link.opened) situations_.reach("message: forwarded from the spool");
  if (entry.sort == Sort::state && publish.retain && link.track->uplinks == 0) {
    situations_.reach("device: was served a state value while cut off");
  }
  if (is_live_command(entry)) {
    link.commands_end = hop.socket->sent() + 1;
    if (publish.dup) situations_.reach("command: resent in time");
    if (incidents.reboot > entry.arrivals.back().time) situations_.reach("command: sent after a reboot");
  }
  const auto ttl = history_.back().ttl_of(entry.sort);
  if (history_.size() == 1 && history_.back().mode == Rules::Mode::observe && ttl && !entry.was_written() &&
      !publish.dup) {
    entry.must_be_observed =
        engine_.now() >= entry.arrivals.back().time + *ttl && !may_be_lost_to_a_reboot(entry);
  }
  entry.note_written(engine_.now());
  std::erase_if(lane_of(entry).unwritten_qos_0, [&](const Entry* other) {
    // On a full disk, one that waits behind a stored message of its topic is passed by other topics.
    const bool passed =
        (other->letter.topic != entry.letter.topic && age.full.touches(other->published, engine_.now())) ||
        other->arrivals.front().user_name != link.user_name;
    return other == &entry || (other->place < entry.place && !passed && !is_command(entry.sort) &&
                               entry.arrivals.size() == 1 && !publish.retain);
  });
  if (publish.qos != QoS::at_most_once) {
    in_flight[publish.packet_id] = &entry;
  } else {
    entry.socket = hop.socket;
    entry.end_in_stream = link.written;
    link.qos_0.push_back(&entry);
  }
}

void Oracle::check_identity(const Entry& entry, const Link& link) {
  const bool is_released =
      entry.direction == Direction::from_device && link.track->released >= entry.published;
  require(is_released || std::ranges::count(entry.arrivals, link.user_name, &Arrival::user_name) > 0,
          "identities", entry, "came under one user name, and was written under another");
}

// MQTT demands that an exchange be finished once it has begun, and only commands are exempt from that.
void Oracle::check_deadline(Entry& entry, bool is_resend) {
  const bool command = is_live_command(entry);
  const Time deadline = latest_deadline(entry, history_);
  entry.must_be_out_by = std::max(entry.must_be_out_by, command ? deadline : far_future);
  if (engine_.now() < deadline) return;
  if (!command && (is_resend || excuse(Excuse::reboot_without_clock, may_be_lost_to_a_reboot(entry)))) return;
  require(false, "nothing after its deadline", entry,
          "was written, but was due by " + seconds_text(deadline));
}

void Oracle::check_expiry(const Entry& entry, const codec::Publish& publish) {
  const auto expiry_s = publish.properties.number(PropertyId::message_expiry_interval);
  const Time earliest = earliest_deadline(entry, history_, all_doubts.back());
  const Time latest = latest_deadline(entry, history_);
  if (earliest == far_future) {
    return require(expiry_s == entry.arrivals.back().letter.expiry_s, "expiry", entry,
                   "left with another expiry");
  }
  const bool own_zero = entry.direction == Direction::from_device && entry.letter.expiry_s == 0U;
  if (expiry_s.value_or(0) == 0) {
    const bool allowed = latest == far_future && (!expiry_s || own_zero);
    return require(allowed, "expiry", entry, "left with an expiry that is 0 or absent");
  }
  const Time now = engine_.now();
  require(*expiry_s >= seconds_left(earliest, now), "expiry", entry, "left with too little");
  require(*expiry_s <= seconds_left(latest, now) || may_be_lost_to_a_reboot(entry), "expiry", entry,
          "left with too much");
  if (expiry_s < entry.arrivals.back().letter.expiry_s)
    situations_.reach("message: left with expiry counted down");
}

void Oracle::check_queue_mode(const Entry& entry) {
  if (!always_enforced(entry)) return;
  const auto found_nobody = [](const Arrival& arrival) { return arrival.device_absent; };
  if (entry.sort == Sort::live) {
    require(!std::all_of(entry.arrivals.begin(), entry.arrivals.end(), found_nobody), "queue: none", entry,
            "waited for an absent device");
  }
  if (entry.sort != Sort::state || entry.was_written() || incidents.death >= entry.arrivals.front().time)
    return;
  const auto replaces_it = [&](const Entry& other) {
    return other.letter.topic == entry.letter.topic && other.stored && other.arrivals.size() == 1 &&
           other.arrivals[0].time > entry.arrivals.back().time && other.arrivals[0].device_absent &&
           other.arrivals[0].user_name == entry.arrivals.back().user_name &&
           other.acknowledged < tracks_[entry.device].logged_in;
  };
  require(std::none_of(entries_.begin(), entries_.end(), replaces_it), "queue: latest", entry,
          "was sent although a later value was waiting");
}

void Oracle::check_socket(const Entry& entry) {
  const Route& route =
      entry.direction == Direction::to_device ? plan_.device_routes[entry.device] : plan_.uplink;
  const Duration overdue = engine_.now() - entry.must_be_out_by - route.delay - wire_slack;
  if (overdue <= 0ms || excuse(Excuse::now_or_never, entry.may_await_tcp(overdue))) return;
  require(
      excuse(Excuse::held_up_at_deadline, age.hold_ups.touches(entry.must_be_out_by, entry.must_be_out_by)),
      "no command stays in a socket", entry, "arrived, but was due by " + seconds_text(entry.must_be_out_by));
}

void Oracle::on_received(const Letter& letter, bool dup) {
  Entry* entry = entry_of(letter.payload);
  if (entry == nullptr) return;
  check_socket(*entry);
  if (letter.retain && entry->direction == Direction::to_device) return;
  // Once its first copy has been dropped, it is only the repeat of a sender that arrives.
  if (entry->receipts == 0 && (entry->drops.empty() || entry->arrivals.size() == 1)) check_order(*entry);
  if (entry->direction == Direction::to_device && is_command(entry->sort)) check_repeat(*entry, dup);
  if (entry->throttled > 0) situations_.reach("message: got through after the broker had throttled it");
  if (entry->receipts++ == 0) entry->first_receipt = engine_.now();
}

void Oracle::check_order(const Entry& entry) {
  std::vector<const Entry*>& received = lane_of(entry).received;
  const Time arrived = entry.arrivals.front().time;
  for (const Entry* earlier : received) {
    if (earlier->place < entry.place) continue;
    // Each user name has a session of its own, and a spool that is released goes behind what is there.
    const Track& track = tracks_[entry.device];
    if (std::max(track.renamed, track.released) >= arrived) continue;
    // The broker took a later one that was already on its way. That is harmless but for a value on one topic.
    if (entry.throttled > 0 && earlier->letter.topic != entry.letter.topic) {
      situations_.reach("message: passed one that the broker had throttled");
      continue;
    }
    if (earlier->sort == Sort::command && std::ranges::any_of(history_, &Rules::overtake)) {
      situations_.reach("command: overtook by its rule");
      continue;
    }
    // A broker that paces its resends puts them behind newer messages itself.
    if (plan_.broker.pace > 0ms && earlier->place < entry.last_place) continue;
    // What is resent by its sender cannot be ahead of a QoS 0 message, which is never resent.
    if (entry.arrivals.size() > 1 && earlier->is_qos(QoS::at_most_once)) continue;
    const bool had_the_room = (is_command(earlier->sort) && !is_command(entry.sort)) ||
                              (earlier->sort == Sort::state && earlier->letter.topic != entry.letter.topic);
    const bool may_overtake =
        (had_the_room &&
         lacked_room({plan_.devices[entry.device].id, entry.direction}, arrived, engine_.now())) ||
        (earlier->letter.topic != entry.letter.topic && no_disk_room.touches(arrived, engine_.now()));
    if (!may_overtake && excuse(Excuse::later_unproven, entry.throttled > 0 && is_unproven(plan_, *earlier)))
      continue;
    if (!may_overtake)
      return require(excuse(Excuse::drop_undone, entry.drop_undone), "order", entry,
                     "was overtaken by " + earlier->name());
    situations_.reach("message: passed one that had no room");
  }
  received.push_back(&entry);
}

void Oracle::check_repeat(const Entry& entry, bool dup) {
  if (entry.sort == Sort::toggle && always_enforced(entry)) {
    require(entry.receipts == 0 || tracks_[entry.device].renamed >= entry.published, "resend: false", entry,
            "reached its device again");
  }
  if (entry.sort != Sort::once) return;
  const auto [known, is_new] = lane_of(entry).ids.emplace(entry.id, &entry);
  // Ids are remembered for one user name.
  if (is_new || tracks_[entry.device].renamed >= known->second->published ||
      !always_enforced(*known->second) || !always_enforced(entry))
    return;
  const bool unacknowledged = entry.confirmed >= entry.last_write || incidents.death >= entry.confirmed;
  require(known->second == &entry && dup && unacknowledged, "an id once", entry,
          "repeats the id of " + known->second->name());
}

void Oracle::on_run(const Letter& letter) {
  if (letter.topic.starts_with("notice/")) return check_notice(letter.payload);
  Entry* entry = entry_of(letter.payload);
  if (entry == nullptr) return;
  check_socket(*entry);
  if (letter.retain && entry->direction == Direction::to_device) {
    entry->ran_elsewhere = true;
  } else if (++entry->runs > 1 && entry->is_qos(QoS::exactly_once)) {
    const bool resent_to_a_new_session = entry->direction == Direction::from_device &&
                                         tracks_[entry->device].denial_lost >= entry->first_write;
    const bool old_session_came_back =
        entry->direction == Direction::to_device && tracks_[entry->device].end_undone >= entry->first_write;
    require(excuse(Excuse::denial_lost, resent_to_a_new_session) ||
                excuse(Excuse::clean_start_unwritten, old_session_came_back),
            "no QoS 2 twice", *entry, "ran again");
  }
}

}  // namespace freshgate::sim
