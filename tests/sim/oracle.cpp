// The oracle's bookkeeping: who is connected, what arrived, and what the gateway acknowledged.
#include "tests/sim/oracle.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

namespace freshgate::sim {
namespace {

constexpr std::size_t common_window = 20;
// From when the disk has room until the store has noticed, and has written what waited.
constexpr Duration time_to_resume = 1s;
constexpr std::string_view payload_opening = R"({"n":)";

Direction written_on(const Hop& hop) {
  return hop.upstream ? Direction::from_device : Direction::to_device;
}

}  // namespace

Oracle::Oracle(Engine& engine, const Plan& plan, Machine& machine, Situations& situations)
    : engine_(engine), plan_(plan), machine_(machine), situations_(situations) {
  // Time for a slow device's message to be stored and acknowledged, and for two rounds of pings after that.
  const Duration quiet =
      1500ms + 10 * plan.uplink.delay + 4 * plan.machine.slowest_commit + plan.upstream.backlog_settle;
  tracks_.resize(plan.devices.size(), Track{.unseen = UnseenTime(quiet)});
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

// The longest stall that can end before a ping is overdue.
Duration Oracle::blind_spot() const {
  Duration probe_interval = 1s;
  for (const Rules& rules : history_) probe_interval = std::max(probe_interval, rules.command_ttl / 3);
  return probe_interval + 1s + 4 * plan_.uplink.delay;
}

void Oracle::require(bool holds, std::string_view invariant, const Entry& entry, std::string_view detail) {
  if (!holds) engine_.fail(invariant, entry.name() + " " + std::string(detail));
}

void Oracle::on_disk_filling() {
  if (machine_.disk_full_until + time_to_resume < engine_.now()) incidents.disk_filled = engine_.now();
}

void Oracle::on_death() {
  incidents.death = incidents.restart = engine_.now();
  const bool unwritable = machine_.disk_full_until + time_to_resume >= engine_.now();
  // A commit that began a moment before the disk filled is stuck too.
  const Time unwritten_since = (unwritable ? incidents.disk_filled : engine_.now()) - time_to_store();
  stories_.on_death(unwritten_since);
  for (Entry& entry : entries_) {
    if (unwritable && !entry.drops.empty() && entry.drops.back().time >= unwritten_since)
      entry.only_logged = true;
  }
  for (Track& track : tracks_) {
    track.unseen.on_death();
    if (track.logged_in >= unwritten_since) track.login_unwritten = true;
    if (std::max(track.denial_heard, incidents.full) + time_to_store() >= engine_.now())
      track.confused = true;
  }
}

void Oracle::on_session_created(const std::string& client_id) {
  Track& track = track_of(client_id);
  track.session_doubt = engine_.now();
  track.denial_unheard = true;
}

void Oracle::on_takeover(const std::string& client_id, bool by_gateway) {
  Track& track = track_of(client_id);
  track.taken_over = !by_gateway;
  if (!by_gateway) return;
  const Time excuse = std::max({incidents.death, incidents.broker_down, incidents.uplink_down});
  if (track.takeover_heard != far_future && excuse < track.takeover_heard) {
    engine_.fail("holding never fights", "the gateway took the session of " + client_id + " back");
  }
}

void Oracle::hear_takeover(const Hop& hop, Link& link) {
  if (!link.accepted || hop.shut_down || link.protocol.said_goodbye()) return;
  if (hop.number != link.track->newest_uplink || !std::exchange(link.track->taken_over, false)) return;
  link.track->takeover_heard = engine_.now();
  situations_.reach("device: moved, and the gateway let go");
}

void Oracle::on_connect(const Hop& hop, Link& link, const codec::Connect& connect) {
  if (connect.user_name && connect.password && connect.password != "secret") return;
  Track& track = track_of(hop.client_id);
  link.track = &track;
  link.opened = engine_.now();
  link.clean_start = connect.clean_start;
  if (hop.upstream) {
    track.unseen.on_unlinked(engine_.now());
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
  if (connack.reason != ReasonCode::success) return;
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
    track.unseen.on_linked(engine_.now(), link.opened, connack.session_present);
    if (std::exchange(track.denial_unheard, false) && connack.session_present) track.confused = true;
    if (!connack.session_present) track.denial_heard = engine_.now();
    return;
  }
  ++track.accepted;
  if (track.uplinks == 0) situations_.reach("device: logged in while cut off");
  if (!connack.session_present && !link.clean_start && track.logged_in > 0ms) {
    situations_.reach("device: told that its session was lost");
  }
  track.logged_in = track.last_absent = engine_.now();
  track.login_unwritten = false;
  if (!connack.session_present) on_session_denied(link.track - tracks_.data());
}

void Oracle::on_arrival(const Hop& hop, Link& link, const codec::Publish& publish) {
  const Time now = engine_.now();
  if (hop.upstream && link.unfinished.size() + 1 >= common_window) link.track->unseen.doubt(now);
  const Duration may_charge = hop.upstream ? far_future : 0ms;
  stories_.on_publish(publish.payload);
  Entry* entry = entry_of(publish.payload);
  if (entry == nullptr) return;
  const core::Clocks clocks = machine_.clocks();
  Arrival arrival{.time = now,
                  .wall = clocks.wall,
                  .clock_trusted = clocks.synchronised,
                  .letter = Letter::of(publish),
                  .dup = publish.dup,
                  .device_absent = link.track->links == 0,
                  .rules = history_.size() - 1,
                  .may_charge = may_charge};
  // Without command rules the gateway has no reason to look for stalls.
  const auto has_rules = [](const Rules& rules) { return rules.mode != Rules::Mode::none; };
  if (hop.upstream && !publish.retain && std::all_of(history_.begin(), history_.end(), has_rules)) {
    const Duration unseeable = std::min(now - std::max(entry->published, link.opened), blind_spot());
    // Nor can a wait behind a window smaller than any common broker's be told from a quiet broker.
    const bool hidden = entry->waited_for_window && plan_.broker.window < common_window;
    arrival.must_charge_ttl = hidden ? 0ms : now - entry->published - unseeable;
    arrival.must_charge_expiry = std::max(now - entry->left_broker - blind_spot(), 0ms);
  }
  if (entry->arrivals.empty()) entry->place = ++arrivals_;
  if (!entry->arrivals.empty() && publish.qos == QoS::exactly_once) {
    situations_.reach("message: QoS 2 came again from its sender");
  }
  entry->arrivals.push_back(std::move(arrival));
  if (publish.qos == QoS::at_most_once) return;
  link.unanswered[publish.packet_id] = entry;
  link.unfinished.insert(publish.packet_id);
}

void Oracle::on_read(const Hop& hop, const codec::Packet& packet) {
  Link& link = link_of(hop);
  link.protocol.on_read(packet);
  if (const auto* connect = std::get_if<codec::Connect>(&packet)) return on_connect(hop, link, *connect);
  if (const auto* connack = std::get_if<codec::Connack>(&packet)) return on_connack(hop, link, *connack);
  if (link.track == nullptr) return;
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) return on_arrival(hop, link, *publish);
  if (std::holds_alternative<codec::Subscribe>(packet)) link.track->subscribed = engine_.now();
  if (std::holds_alternative<codec::Pingresp>(packet)) return link.track->unseen.on_pong(engine_.now());
  if (hop.upstream && std::holds_alternative<codec::Disconnect>(packet)) return hear_takeover(hop, link);
  const auto* ack = std::get_if<codec::Ack>(&packet);
  if (ack == nullptr || ack->kind == AckKind::pubrel) return;
  auto& in_flight = link.track->lanes[static_cast<std::size_t>(written_on(hop))].in_flight;
  const auto found = in_flight.find(ack->packet_id);
  if (found == in_flight.end()) return;
  found->second->confirmed = std::min(found->second->confirmed, engine_.now());
  if (ack->kind != AckKind::pubrec || codec::is_failure(ack->reason)) in_flight.erase(found);
}

void Oracle::on_written(const Hop& hop, const codec::Packet& packet, std::size_t size) {
  Link& link = link_of(hop);
  if (const auto rule = link.protocol.on_written(packet, size, hop.upstream); !rule.empty()) {
    return engine_.fail("protocol", describe(packet) + " breaks the rule: " + std::string(rule));
  }
  if (const auto* connect = std::get_if<codec::Connect>(&packet)) return on_connect(hop, link, *connect);
  if (const auto* connack = std::get_if<codec::Connack>(&packet)) return on_connack(hop, link, *connack);
  if (link.track == nullptr) return;
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) return check_write(hop, link, *publish);
  if (const auto* ack = std::get_if<codec::Ack>(&packet)) return on_ack_written(hop, link, *ack);
  if (!std::holds_alternative<codec::Pingreq>(packet)) return;
  if (link.unfinished.size() >= common_window) link.track->unseen.doubt(engine_.now());
  Time covers = engine_.now();
  for (const auto& [id, entry] : link.unanswered) covers = std::min(covers, entry->arrivals.back().time);
  link.track->unseen.on_ping(engine_.now(), covers);
}

void Oracle::on_ack_written(const Hop& hop, Link& link, const codec::Ack& ack) {
  if (hop.upstream && codec::is_failure(ack.reason) && ack.kind < AckKind::pubrel) {
    engine_.fail("protocol", "a message from the broker was not acknowledged with success");
  }
  if (ack.kind == AckKind::puback || ack.kind == AckKind::pubcomp) link.unfinished.erase(ack.packet_id);
  if (ack.kind == AckKind::pubrel) {
    const auto& in_flight = link.track->lanes[static_cast<std::size_t>(written_on(hop))].in_flight;
    const auto found = in_flight.find(ack.packet_id);
    if (found == in_flight.end()) return;
    Entry& entry = *found->second;
    check_deadline(entry, true);
    if (is_live_command(entry) && entry.last_write < link.opened) {
      situations_.reach("command: released after a reconnect");
    }
  } else if (ack.kind != AckKind::pubcomp) {
    const auto answered = link.unanswered.extract(ack.packet_id);
    if (!answered || codec::is_failure(ack.reason)) return;
    Entry& entry = *answered.mapped();
    entry.acknowledged = std::min(entry.acknowledged, engine_.now());
    if (entry.arrivals.back().device_absent && entry.stored)
      situations_.reach("message: held for an absent device");
  }
}

void Oracle::on_closed(const Hop& hop, Closure /*closure*/) {
  Link& link = link_of(hop);
  // A bare close with a message in flight is also how a hosted broker refuses that message, which is tried
  // again.
  if (hop.upstream && link.track != nullptr && !link.protocol.awaits_answers()) hear_takeover(hop, link);
}

void Oracle::on_released(const Hop& hop) {
  Link& link = link_of(hop);
  if (link.track == nullptr) return;
  Track& track = *link.track;
  if (hop.socket->acknowledged() < link.commands_end && machine_.is_running()) {
    situations_.reach("command: reset out of a socket");
    track.was_reset = true;
  }
  if (hop.upstream) {
    if (link.accepted && --track.uplinks == 0) track.unseen.on_unlinked(engine_.now());
    return;
  }
  --track.links;
  if (link.accepted) --track.accepted;
  track.last_absent = engine_.now();
}

void Oracle::on_applied(const core::Batch& batch) {
  if (batch.meta) ++commits_;
  stories_.on_applied(batch);
  for (const core::Message& message : batch.messages) {
    Entry* entry = entry_of(message.payload);
    if (entry == nullptr) continue;
    entry->stored = true;
    // The notice of a drop is stored, and with it whatever must stay ahead of it.
    // A burst can also wait so long that a command is written too late for TCP, which ends the relaying.
    require(plan_.weather != Weather::steady || last_drop_ >= entry->arrivals.front().time ||
                tracks_[entry->device].was_reset,
            "relaying touches no disk", *entry, "was stored");
  }
}

void Oracle::on_settled() {
  if (!machine_.synchronised) incidents.clock_doubt = engine_.now();
  if (plan_.has_tight_quotas() || plan_.has(Fault::disk_full)) watch_fullness();
  for (const auto& [entry, reason] : std::exchange(new_drops_, {})) check_drop(*entry, reason);
}

void Oracle::watch_fullness() {
  const core::StatusView status = machine_.gateway().status();
  const bool was_full = std::exchange(is_full_, status.disk_full || status.devices_full > 0);
  if (!was_full && !is_full_) return;
  if (!was_full) situations_.reach(status.disk_full ? "machine: disk full" : "machine: queue full");
  incidents.full = engine_.now();
  for (Track& track : tracks_) track.unseen.doubt(engine_.now());
}

}  // namespace freshgate::sim
