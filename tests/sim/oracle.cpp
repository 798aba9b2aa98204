// The oracle's bookkeeping: who is connected, what arrived, and what the gateway acknowledged.
#include "tests/sim/oracle.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

namespace freshgate::sim {
namespace {

constexpr std::string_view payload_opening = R"({"n":)";

Direction written_on(const Hop& hop) {
  return hop.upstream ? Direction::from_device : Direction::to_device;
}

}  // namespace

Oracle::Oracle(Engine& engine, const Plan& plan, Machine& machine, Situations& situations)
    : Judge(engine, plan),
      engine_(engine),
      plan_(plan),
      machine_(machine),
      situations_(situations),
      tracks_(plan.devices.size()) {
  for (TrueAge::Way& way : age.ways) way.unlinked.set(true, 0ms);
}

void Oracle::on_rules(const Rules& rules) {
  history_.push_back(rules);
  age.unwatched.set(rules.mode == Rules::Mode::none, engine_.now());
}

Entry& Oracle::compose(Entry entry, std::size_t padding) {
  const std::string serial = std::to_string(entries_.size());
  Letter& letter = entry.letter;
  letter.topic = (entry.direction == Direction::to_device ? "to/" : "from/") +
                 plan_.devices[entry.device].id + "/" + std::string(name_of(entry.sort));
  if (entry.sort == Sort::state) letter.topic += "/" + std::to_string(entries_.size() % 2);
  if (entry.sort != Sort::state && entry.sort != Sort::status) letter.topic += "/" + serial;
  letter.payload = std::string(payload_opening) + serial;
  if (entry.issued) letter.payload += R"(,"at":)" + std::to_string(entry.issued->time_since_epoch().count());
  if (entry.id != 0) letter.payload += R"(,"id":)" + std::to_string(entry.id);
  letter.payload += "}" + std::string(padding, ' ');
  entry.published = engine_.now();
  return entries_.emplace_back(std::move(entry));
}

Entry* Oracle::entry_of(std::string_view payload) {
  if (!payload.starts_with(payload_opening)) return nullptr;
  std::size_t serial = 0;
  std::from_chars(payload.data() + payload_opening.size(), payload.data() + payload.size(), serial);
  return &entries_.at(serial);
}

const Entry* Oracle::subject_of(const store::Story& story, std::size_t serial) const {
  if (serial >= entries_.size()) return nullptr;
  const Entry& entry = entries_[serial];
  const std::string& device = entry.direction == Direction::to_device ? story.receiver : story.sender;
  return device == plan_.devices[entry.device].id ? &entry : nullptr;
}

Oracle::Link& Oracle::link_of(const Hop& hop) {
  if (hop.number >= links_.size()) links_.resize(hop.number + 1);
  return links_[hop.number];
}

Oracle::Lane& Oracle::lane_of(const Entry& entry) {
  return tracks_[entry.device].lanes[static_cast<std::size_t>(entry.direction)];
}

bool Oracle::ever_enforced(const Entry& entry) const {
  const auto since = std::span(history_).subspan(entry.arrivals.front().rules);
  return std::any_of(since.begin(), since.end(), std::mem_fn(&Rules::enforced));
}

bool Oracle::always_enforced(const Entry& entry) const {
  const auto since = std::span(history_).subspan(entry.arrivals.front().rules);
  return std::all_of(since.begin(), since.end(), std::mem_fn(&Rules::enforced));
}

bool Oracle::was_absent_since(const Entry& entry, Time time) const {
  const Track& track = tracks_[entry.device];
  return track.accepted != 1 || track.links != 1 || track.last_absent >= time;
}

bool Oracle::had_outage() const {
  return std::max(incidents.broker_down, incidents.uplink_down) > 0ms || plan_.has(Fault::uplink_cut) ||
         age.hold_ups.touches(0ms, engine_.now());
}

void Oracle::require(bool holds, std::string_view invariant, const Entry& entry, std::string_view detail) {
  if (!holds) engine_.fail(invariant, entry.name() + " " + std::string(detail));
}

void Oracle::on_death() {
  const Time now = engine_.now();
  note_death(machine_, now);
  const bool unwritable = is_unwritable(machine_, now);
  stories_.on_death(unwritten_since(machine_, now));
  for (Entry& entry : entries_) {
    if (entry.arrivals.empty()) continue;
    const bool drop_is_lost = !entry.drops.empty() && is_unwritten(entry.drops.back().event);
    for (ReportedDrop& drop : entry.drops) drop.lost = drop.lost || is_unwritten(drop.event);
    if ((drop_is_lost || entry.throttled > 0) && unwritable) entry.drop_undone = true;
    if (drop_is_lost && !entry.stored && unwritable) entry.loss_excuse = Excuse::drop_only_logged;
    if (drop_is_lost && !entry.stored && entry.is_qos(QoS::at_most_once))
      entry.loss_excuse = Excuse::qos_0_in_dead_gateway;
  }
  for (Track& track : tracks_) {
    if (unwritable && is_unwritten(track.login_event)) track.login_lost = true;
    if (unwritable && is_unwritten(track.new_session_event)) track.end_undone = now;
    if (is_unwritten(track.denial_event)) {
      track.denial_lost = now;
      way_of(track).beginning_forgotten = true;
    }
    for (Lane& lane : track.lanes) {
      for (Entry* entry : lane.unwritten_qos_0) {
        if (!entry->stored || entry->marked_sent) entry->loss_excuse = Excuse::qos_0_in_dead_gateway;
      }
    }
  }
  durable_event_ = event_++;
}

void Oracle::on_session_created(const std::string& client_id) {
  Track& track = track_of(client_id);
  track.session_doubt = engine_.now();
  track.denial_unheard = true;
}

void Oracle::on_takeover(const std::string& client_id, bool by_gateway) {
  Track& track = track_of(client_id);
  track.taken_over = !by_gateway;
  // A login that is under way is the device's own doing.
  if (!by_gateway || track.links > track.accepted) return;
  const Time outage = std::max({incidents.death, incidents.broker_down, incidents.uplink_down});
  if (track.takeover_heard != far_future && outage < track.takeover_heard &&
      !excuse(Excuse::takeover_or_refusal, track.takeover_unclear) &&
      !excuse(Excuse::takeovers_or_restart, track.closed_with_all)) {
    engine_.fail("holding never fights", "the gateway took the session of " + client_id + " back");
  }
}

void Oracle::hear_takeover(const Hop& hop, Link& link) {
  if (!link.accepted || hop.shut_down || link.protocol.said_goodbye()) return;
  if (hop.number != link.track->newest_uplink || !std::exchange(link.track->taken_over, false)) return;
  link.track->takeover_heard = engine_.now();
  link.track->takeover_unclear = link.track->closed_with_all = false;
  situations_.reach("device: moved, and the gateway let go");
}

void Oracle::on_connect(const Hop& hop, Link& link, const codec::Connect& connect) {
  // Neither an impostor, nor the question whether a broker is there, belongs to a device.
  if (connect.client_id.empty() || connect.password.value_or("secret") != "secret") return;
  Track& track = track_of(hop.client_id);
  link.track = &track;
  link.opened = engine_.now();
  link.user_name = connect.user_name.value_or("");
  link.clean_start = connect.clean_start;
  if (hop.upstream) {
    way_of(track).unlinked.set(true, engine_.now());
    track.taken_over = false;
    track.newest_uplink = hop.number;
    if (connect.version != Version::v5 && !plan_.upstream.protocol && !plan_.broker.speaks_v5) {
      situations_.reach("protocol: fell back to 3.1.1");
    }
  } else {
    ++track.links;
    track.last_absent = engine_.now();
    track.takeover_heard = far_future;
    track.taken_over = false;
    if (connect.clean_start) track.session_doubt = far_future;
  }
}

void Oracle::on_connack(const Hop& hop, Link& link, const codec::Connack& connack) {
  if (link.track == nullptr) {
    if (connack.reason == ReasonCode::success) engine_.fail("login", "a wrong password was accepted");
    if (!hop.upstream && incidents.broker_down > engine_.now()) {
      situations_.reach("device: refused with a wrong password while cut off");
    }
    return;
  }
  if (connack.reason != ReasonCode::success) {
    if (!hop.upstream && !had_outage()) situations_.reach("device: refused because the broker closed");
    return;
  }
  Track& track = *link.track;
  link.accepted = true;
  if (!connack.session_present) {
    track.session_doubt = engine_.now();
    // An MQTT 3.1 CONNACK cannot say that the session is present.
    if (hop.version != Version::v3_1 || link.clean_start)
      track.lanes[static_cast<std::size_t>(written_on(hop))].in_flight.clear();
  }
  if (hop.upstream) {
    ++track.uplinks;
    if (std::exchange(track.user_name, link.user_name) != link.user_name && track.logged_in > 0ms) {
      track.renamed = way_of(track).changed_hands = engine_.now();
      stories_.on_renamed(static_cast<std::size_t>(&track - tracks_.data()));
    }
    track.linked = engine_.now();
    way_of(track).on_linked(hop.url, engine_.now());
    if (!connack.session_present) way_of(track).session_began = link.opened;
    way_of(track).beginning_forgotten =
        connack.session_present && (way_of(track).beginning_forgotten || track.denial_unheard);
    way_of(track).heard = engine_.now();
    if (std::exchange(track.owes_clean_start, false))
      track.wiped_moved = link.clean_start && track.links == 0;
    if (std::exchange(track.denial_unheard, false) && connack.session_present)
      track.denial_lost = engine_.now();
    if (!connack.session_present) track.denial_event = event_;
    return;
  }
  ++track.accepted;
  track.device_user_name = link.user_name;
  if (track.linked < link.opened && !had_outage())
    engine_.fail("login", hop.client_id + " was let in without the broker, which was there");
  if (track.uplinks == 0) situations_.reach("device: logged in while cut off");
  if (track.uplinks == 0 && link.clean_start) track.owes_clean_start = plan_.has(Fault::device_move);
  if (!connack.session_present && !link.clean_start && track.logged_in > 0ms) {
    situations_.reach("device: told that its session was lost");
  }
  track.logged_in = track.last_absent = engine_.now();
  track.login_event = event_;
  track.takeover_heard = far_future;
  if (!connack.session_present) track.new_session_event = event_;
  track.login_lost = false;
  if (!connack.session_present) on_session_denied(link.track - tracks_.data());
}

void Oracle::on_arrival(const Hop& hop, Link& link, const codec::Publish& publish) {
  const Time now = engine_.now();
  stories_.on_publish(publish);
  if (hop.upstream) way_of(*link.track).on_message(publish, plan_.upstream.url_tags);
  Entry* entry = entry_of(publish.payload);
  if (entry == nullptr) return;
  const core::Clocks clocks = machine_.clocks();
  Arrival arrival{.time = now,
                  .wall = clocks.wall,
                  .clock_trusted = clocks.synchronised,
                  .letter = Letter::of(publish),
                  .dup = publish.dup,
                  .device_absent = link.track->links == 0,
                  .user_name = link.user_name,
                  .rules = history_.size() - 1};
  if (hop.upstream) {
    age.charge_from_broker(*entry, arrival, link.opened, history_);
    const bool paces_unannounced = plan_.broker.pace > 0ms && hop.version != Version::v5;
    if (is_command(entry->sort) && arrival.must_charge_ttl > 0ms &&
        excuse(Excuse::pace_unannounced, paces_unannounced))
      arrival.must_charge_ttl = 0ms;
  } else {
    age.charge_from_device(*entry, arrival, hop.socket->input_arrived(), history_);
  }
  entry->last_place = ++arrivals_;
  if (entry->arrivals.empty()) entry->place = arrivals_;
  if (!entry->arrivals.empty() && publish.qos == QoS::exactly_once) {
    situations_.reach("message: QoS 2 came again from its sender");
  }
  entry->arrivals.push_back(std::move(arrival));
  if (entry->sort == Sort::status) link.track->status_dropped = false;
  if (publish.qos == QoS::at_most_once) {
    if (entry->arrivals.size() > 1) return;
    const bool is_away = link.track->accepted == 0 || link.user_name != link.track->user_name ||
                         link.user_name != link.track->device_user_name;
    entry->may_be_discarded = hop.upstream && (is_away || hop.shut_down);
    return lane_of(*entry).unwritten_qos_0.push_back(entry);
  }
  link.unanswered[publish.packet_id] = entry;
}

void Oracle::on_read(const Hop& hop, const codec::Packet& packet) {
  Link& link = link_of(hop);
  link.protocol.on_read(packet);
  if (const auto* connect = std::get_if<codec::Connect>(&packet)) return on_connect(hop, link, *connect);
  if (const auto* connack = std::get_if<codec::Connack>(&packet)) return on_connack(hop, link, *connack);
  if (link.track == nullptr) return;
  if (hop.upstream) way_of(*link.track).heard = engine_.now();
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) return on_arrival(hop, link, *publish);
  if (std::holds_alternative<codec::Subscribe>(packet)) link.track->subscribed = engine_.now();

  if (hop.upstream && std::holds_alternative<codec::Disconnect>(packet)) return hear_takeover(hop, link);
  const auto* ack = std::get_if<codec::Ack>(&packet);
  if (ack == nullptr || ack->kind == AckKind::pubrel) return;
  auto& in_flight = link.track->lanes[static_cast<std::size_t>(written_on(hop))].in_flight;
  const auto found = in_flight.find(ack->packet_id);
  if (found == in_flight.end()) return;
  found->second->note_confirmed(engine_.now());
  if (ack->kind != AckKind::pubrec || codec::is_failure(ack->reason)) in_flight.erase(found);
}

void Oracle::on_written(const Hop& hop, const codec::Packet& packet, std::size_t size) {
  Link& link = link_of(hop);

  link.written += size;
  if (const auto rule = link.protocol.on_written(packet, size, hop.upstream); !rule.empty()) {
    return engine_.fail("protocol", describe(packet) + " breaks the rule: " + std::string(rule));
  }
  if (const auto* connect = std::get_if<codec::Connect>(&packet)) return on_connect(hop, link, *connect);
  if (const auto* connack = std::get_if<codec::Connack>(&packet)) return on_connack(hop, link, *connack);
  if (link.track == nullptr) return;
  if (std::holds_alternative<codec::Suback>(packet)) link.track->subscribed = engine_.now();
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) return check_write(hop, link, *publish);
  if (const auto* ack = std::get_if<codec::Ack>(&packet)) on_ack_written(hop, link, *ack);
}

void Oracle::on_ack_written(const Hop& hop, Link& link, const codec::Ack& ack) {
  if (hop.upstream && codec::is_failure(ack.reason) && ack.kind < AckKind::pubrel) {
    engine_.fail("protocol", "a message from the broker was not acknowledged with success");
  }

  if (ack.kind == AckKind::pubrel) {
    const auto& in_flight = link.track->lanes[static_cast<std::size_t>(written_on(hop))].in_flight;
    const auto found = in_flight.find(ack.packet_id);
    if (found == in_flight.end() || !found->second->is_qos(QoS::exactly_once)) return;
    Entry& entry = *found->second;
    check_deadline(entry, true);
    if (is_live_command(entry) && entry.last_write < link.opened) {
      situations_.reach("command: released after a reconnect");
    }
  } else if (ack.kind != AckKind::pubcomp) {
    const auto answered = link.unanswered.extract(ack.packet_id);
    if (!answered) return;
    Entry& entry = *answered.mapped();
    if (codec::is_failure(ack.reason)) {
      if (entry.sort == Sort::status && entry.throttled > 0) link.track->status_dropped = true;
      return;
    }
    entry.acknowledged = std::min(entry.acknowledged, engine_.now());
    // As if the gateway died now, which it seldom does in the moment before a commit.
    if (!entry.stored && !entry.was_written() && entry.arrivals.size() == 1 && !entry.drops.empty()) {
      const ReportedDrop& drop = entry.drops.front();
      require(!is_unwritten(drop.event) || machine_.last_stuck() >= drop.time, "nothing is lost silently",
              entry, "was acknowledged before its drop was on the disk");
    }
    if (entry.arrivals.back().device_absent && entry.stored)
      situations_.reach("message: held for an absent device");
  }
}

void Oracle::on_closed(const Hop& hop, Closure closure) {
  Link& link = link_of(hop);
  if (!hop.upstream || link.track == nullptr) return;
  for (const auto& [id, entry] : link.track->lanes[core::index_of(Direction::from_device)].in_flight) {
    if (core::by_other_end(closure) && entry->last_write >= link.opened) ++entry->closed_on;
  }
  hear_takeover(hop, link);
  if (link.track->takeover_heard == engine_.now())
    link.track->takeover_unclear = link.protocol.awaits_answers() || link.last_qos_0 == link.last_publish;
  if (!link.accepted) return;
  link.track->uplink_closed = engine_.now();
  const auto just_closed = [&](const Track& track) { return engine_.now() - track.uplink_closed <= 100ms; };
  const auto is_left = [&](const Track& track) { return track.uplinks > 0 && !just_closed(track); };
  if (std::ranges::count_if(tracks_, just_closed) < 2 || std::ranges::any_of(tracks_, is_left)) return;
  // One that was closed a little earlier awaits the same probe.
  for (Track& track : tracks_) track.closed_with_all |= engine_.now() - track.uplink_closed <= 2s;
}

void Oracle::on_released(const Hop& hop) {
  Link& link = link_of(hop);
  if (link.track == nullptr) return;
  Track& track = *link.track;
  if (hop.socket->acknowledged() < link.commands_end && machine_.is_running()) {
    situations_.reach("command: reset out of a socket");
    track.was_reset = true;
  }
  for (Entry* entry : link.qos_0) {
    // A command that the gateway knows may not have left needs its record.
    const bool in_socket = entry->is_in_socket() && machine_.is_running();
    if (!in_socket || !is_command(entry->sort) || !always_enforced(*entry))
      entry->loss_excuse = Excuse::qos_0_in_dead_connection;
  }
  if (hop.upstream) {
    if (link.accepted && --track.uplinks == 0) way_of(track).unlinked.set(true, engine_.now());
    return;
  }
  --track.links;

  if (link.accepted) --track.accepted;
  for (Entry* entry : track.lanes[core::index_of(Direction::to_device)].unwritten_qos_0)
    entry->may_be_discarded = entry->may_be_discarded || link.accepted;
  track.last_absent = engine_.now();
}

void Oracle::on_batch_taken() {
  taken_event_ = event_;
  fullness.on_batch_taken();
}

void Oracle::on_applied(const core::Batch& batch) {
  if (batch.meta) ++commits;
  stories_.on_applied(batch);
  fullness.on_applied(batch);
  durable_event_ = std::max(durable_event_, taken_event_);
  for (const core::Message& message : batch.messages) {
    if (message.origin == core::Origin::notice)
      subject_of_notice(message.payload).note(Entry::Notice::stored);
    Entry* entry = entry_of(message.payload);
    if (entry == nullptr) continue;
    entry->stored = true;
    entry->marked_sent = message.progress.stage != core::Stage::fresh;
    rows_[message.key] = entry;
    // The notice of a drop is stored, and with it whatever must stay ahead of it.
    // A burst can also wait so long that a command is written too late for TCP, which ends the relaying.
    require(plan_.weather != Weather::steady || last_drop_ >= entry->arrivals.front().time ||
                tracks_[entry->device].was_reset,
            "relaying touches no disk", *entry, "was stored");
  }
  for (const auto& [key, progress] : batch.progress) {
    if (const auto row = rows_.find(key); row != rows_.end())
      row->second->marked_sent = progress.stage != core::Stage::fresh;
  }
}

void Oracle::on_settled() {
  if (!machine_.synchronised) incidents.clock_doubt = engine_.now();
  note_disk(machine_, engine_.now());
  if (plan_.has_tight_quotas() || plan_.has(Fault::disk_full)) watch_fullness();
  for (auto& [entry, record] : std::exchange(new_drops_, {})) check_drop(*entry, std::move(record));
  ++event_;
}

void Oracle::watch_fullness() {
  const core::StatusView status = machine_.gateway().status();
  const bool was_full = std::exchange(is_full_, status.disk_full || status.devices_full > 0);
  if (!was_full && !is_full_) return;
  if (!was_full) situations_.reach(status.disk_full ? "machine: disk full" : "machine: queue full");
  age.full.set(is_full_, engine_.now());
}

}  // namespace freshgate::sim
