// Follows a site's connections, arrivals, commits and deaths.
#include "tests/sim/site/site_oracle.hpp"

#include <algorithm>

namespace freshgate::sim {
namespace {

std::size_t party_named(std::string_view client_id) {
  return client_id == site_id ? cloud : client_id.back() - '0';
}

}  // namespace

SiteOracle::SiteOracle(Engine& engine, const Plan& plan, Machine& machine, Situations& situations)
    : Judge(engine, plan),
      engine_(engine),
      plan_(plan),
      machine_(machine),
      situations_(situations),
      facts_{Posts(plan)},
      checks_(engine, plan, situations, *this, facts_) {
  for (std::size_t device = 0; device < plan.devices.size(); ++device) facts_.parties[device];
  facts_.parties[cloud].subscribed = true;
  age.ways.front().unlinked.set(true, 0ms);
}

void SiteOracle::on_rules(const Rules& rules) {
  facts_.history.push_back(rules);
  age.unwatched.set(rules.mode == Rules::Mode::none, engine_.now());
}

void SiteOracle::on_purge(std::size_t device) {
  facts_.parties[device].purged = facts_.parties[cloud].purged = engine_.now();
}

void SiteOracle::on_session_created() {
  facts_.parties[cloud].session_ended = engine_.now();
  facts_.parties[cloud].denial_unheard = true;
}

// Each copy has its own story. So has each that was not made, because the original was dropped.
const Entry* SiteOracle::subject_of(const store::Story& story, std::size_t serial) const {
  if (serial >= facts_.posts.all().size()) return nullptr;
  const Post& post = facts_.posts.all()[serial];
  const bool from_its_sender = story.sender == (post.sender == cloud ? "" : plan_.devices[post.sender].id);
  if (!from_its_sender && !(story.sender.empty() && !post.echoes.empty())) return nullptr;
  const std::size_t receiver = story.direction == Direction::to_device ? party_named(story.receiver) : cloud;
  const auto is_told = [&](const ReportedDrop& drop) {
    return drop.reason == story.drop->reason && drop.record.direction == story.direction &&
           drop.record.time == story.events.back().time;
  };
  if (receiver == cloud && story.drop && story.events.size() == 1 &&
      std::ranges::any_of(post.common.drops, is_told))
    return &post.common;
  const auto copy = post.copies.find(receiver);
  return copy == post.copies.end() ? nullptr : &copy->second;
}

void SiteOracle::audit() {
  fullness.audit();
  checks_.audit(machine_.database.all_drops());
  std::vector<const Entry*> ledger;
  for (const Post& post : facts_.posts.all()) {
    ledger.push_back(&post.common);
    for (const auto& [receiver, copy] : post.copies) ledger.push_back(&copy);
  }
  stories_.audit(ledger);
}

SiteLink& SiteOracle::link_of(const Hop& hop) {
  if (hop.number >= links_.size()) links_.resize(hop.number + 1);
  return links_[hop.number];
}

bool SiteOracle::has_no_room(Time time) const {
  return is_unwritable(machine_, time) || machine_.last_full() + 1s >= time;
}

void SiteOracle::on_death() {
  const Time now = engine_.now();
  note_death(machine_, now);
  const bool unwritable = is_unwritable(machine_, now);
  stories_.on_death(unwritten_since(machine_, now));
  // Room is looked for four times a second.
  const bool had_no_room = has_no_room(now - 250ms - plan_.machine.slowest_commit);
  const auto is_unwritten = [&](std::uint64_t event) { return event > durable_event_; };
  for (Post& post : facts_.posts.all()) {
    if (post.common.arrivals.empty()) continue;
    // The repeat of QoS 2 is known as one before its sender has been told.
    const bool is_taken = post.common.acknowledged != far_future || post.common.is_qos(QoS::exactly_once);
    for (auto& [receiver, copy] : post.copies) {
      const bool drop_is_lost = !copy.drops.empty() && is_unwritten(copy.drops.back().event);
      for (ReportedDrop& drop : copy.drops) drop.lost = drop.lost || is_unwritten(drop.event);
      if ((drop_is_lost || copy.throttled > 0) && unwritable) copy.drop_undone = true;
      if (copy.stored && copy.marked_sent && copy.letter.qos == QoS::at_most_once)
        copy.loss_excuse = Excuse::qos_0_in_dead_gateway;
      if (copy.stored || !std::ranges::all_of(copy.drops, &ReportedDrop::lost)) continue;
      if (copy.letter.qos == QoS::at_most_once) {
        copy.loss_excuse = Excuse::qos_0_in_dead_gateway;
      } else if (drop_is_lost && unwritable) {
        copy.loss_excuse = Excuse::drop_only_logged;
      } else if (is_taken && had_no_room) {
        copy.loss_excuse = Excuse::copy_without_room;
      }
    }
  }
  for (auto& [number, party] : facts_.parties) {
    if (is_unwritten(party.denial_event)) {
      party.denial_lost = now;
      age.ways.front().beginning_forgotten = true;
    }
    if (number == cloud) continue;
    if (unwritable && is_unwritten(party.new_session_event)) party.end_undone = now;
    if (!is_unwritten(party.subscribe_event) && !is_unwritten(party.login_event)) continue;
    party.subscribed = false;
    party.session_ended = now;
  }
  durable_event_ = facts_.event++;
}

void SiteOracle::on_connect(const Hop& hop, SiteLink& link, const codec::Connect& connect) {
  // An impostor, or the gateway asking why a broker closes.
  if (connect.client_id.empty() || (connect.password && connect.password != "secret")) return;
  link.party = party_named(hop.client_id);
  link.clean_start = connect.clean_start;
  link.opened = engine_.now();
  Party& party = facts_.parties[*link.party];
  ++party.logins;
  party.last_absent = engine_.now();
  if (connect.clean_start) {
    ++party.clean_starts;
    party.session_ended = engine_.now();
    party.subscribed = hop.upstream;
  }
  if (hop.upstream != (link.party == cloud)) engine_.fail("one login", hop.client_id + " went to the broker");
}

void SiteOracle::on_connack(const Hop& hop, SiteLink& link, const codec::Connack& connack) {
  if (connack.reason != ReasonCode::success) return;
  if (!link.party && hop.upstream) return;
  if (!link.party) return engine_.fail("login", "a wrong password was accepted");
  Party& party = facts_.parties[*link.party];
  const Time now = engine_.now();
  link.accepted = true;
  if (link.clean_start) --party.clean_starts;
  ++party.links;
  party.spoke_3_1_1 = party.spoke_3_1_1 || hop.version != Version::v5;
  party.last_absent = now;
  // An MQTT 3.1 CONNACK cannot say that the session is present.
  const bool is_new = hop.version == Version::v3_1 ? link.clean_start : !connack.session_present;
  if (is_new) {
    party.session_ended = now;
    party.in_flight.clear();
  }
  if (!hop.upstream) {
    if (is_new) party.subscribed = false;
    if (!connack.session_present) party.new_session_event = facts_.event;
    party.login_event = facts_.event;
    if (!connack.session_present) on_session_denied(*link.party);
    if (facts_.parties[cloud].links == 0) situations_.reach("site: login without the uplink");
    return;
  }
  age.ways.front().on_linked(hop.url, now);
  TrueAge::Way& way = age.ways.front();
  if (is_new) way.session_began = link.opened;
  way.beginning_forgotten = !is_new && (way.beginning_forgotten || party.denial_unheard);
  way.heard = now;
  if (std::exchange(party.denial_unheard, false) && !is_new) party.denial_lost = now;
  if (is_new) party.denial_event = facts_.event;
}

void SiteOracle::on_arrival(const Hop& hop, SiteLink& link, const codec::Publish& publish) {
  stories_.on_publish(publish);
  if (hop.upstream) age.ways.front().on_message(publish, plan_.upstream.url_tags);
  Post* post = facts_.posts.find(publish.payload);
  if (post == nullptr) return;
  const core::Clocks clocks = machine_.clocks();
  Arrival arrival{.time = engine_.now(),
                  .wall = clocks.wall,
                  .clock_trusted = clocks.synchronised,
                  .letter = Letter::of(publish),
                  .dup = publish.dup,
                  .rules = facts_.history.size() - 1};
  if (hop.upstream) {
    Entry by_the_uplink = post->common;
    by_the_uplink.device = 0;
    age.charge_from_broker(by_the_uplink, arrival, link.opened, facts_.history);
  } else {
    age.charge_from_device(post->common, arrival, hop.socket->input_arrived(), facts_.history);
  }
  if (hop.upstream && post->sender != cloud) {
    situations_.reach("site: own message came back");
    post->echoes.push_back(arrival);
    ++post->common.replays;
    for (auto& [receiver, copy] : post->copies) ++copy.replays;
    return;
  }
  if (post->common.arrivals.empty()) {
    post->common.place = ++arrivals_;
    for (const auto& [receiver, copy] : post->copies) {
      if (facts_.parties[receiver].subscribed) post->subscribed.push_back(receiver);
    }
  }
  post->common.arrivals.push_back(arrival);
  if (post->common.sort == Sort::status) facts_.parties[post->sender].status_dropped = false;
  for (auto& [receiver, copy] : post->copies) {
    arrival.device_absent = facts_.parties[receiver].logins == 0;
    copy.arrivals.push_back(arrival);
    copy.place = post->common.place;
    if (receiver != cloud && facts_.parties[receiver].links == 0) copy.may_be_discarded = true;
  }
  if (publish.qos != QoS::at_most_once) link.unanswered[publish.packet_id] = post;
}

void SiteOracle::on_read(const Hop& hop, const codec::Packet& packet) {
  SiteLink& link = link_of(hop);
  link.protocol.on_read(packet);
  if (const auto* connect = std::get_if<codec::Connect>(&packet)) return on_connect(hop, link, *connect);
  if (const auto* connack = std::get_if<codec::Connack>(&packet)) return on_connack(hop, link, *connack);
  if (!link.party) return;
  if (hop.upstream) age.ways.front().heard = engine_.now();
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) return on_arrival(hop, link, *publish);
  Party& party = facts_.parties[*link.party];
  if (std::holds_alternative<codec::Subscribe>(packet) && !party.subscribed)
    party.subscribe_event = facts_.event;
  const auto* ack = std::get_if<codec::Ack>(&packet);
  if (ack == nullptr || ack->kind == AckKind::pubrel) return;
  const auto found = party.in_flight.find(ack->packet_id);
  if (found == party.in_flight.end()) return;
  found->second->note_confirmed(engine_.now());
  if (ack->kind != AckKind::pubrec || codec::is_failure(ack->reason)) party.in_flight.erase(found);
}

void SiteOracle::on_written(const Hop& hop, const codec::Packet& packet, std::size_t size) {
  SiteLink& link = link_of(hop);
  link.written += size;
  if (const auto rule = link.protocol.on_written(packet, size, hop.upstream); !rule.empty())
    return engine_.fail("protocol", describe(packet) + " breaks the rule: " + std::string(rule));
  if (const auto* connect = std::get_if<codec::Connect>(&packet)) return on_connect(hop, link, *connect);
  if (const auto* connack = std::get_if<codec::Connack>(&packet)) return on_connack(hop, link, *connack);
  if (!link.party) return;
  Party& party = facts_.parties[*link.party];
  if (std::holds_alternative<codec::Suback>(packet)) party.subscribed = true;
  if (const auto* ack = std::get_if<codec::Ack>(&packet)) return on_ack_written(link, *ack);
  const auto* publish = std::get_if<codec::Publish>(&packet);
  if (publish == nullptr) return;
  party.in_flight.erase(publish->packet_id);
  Entry* copy = checks_.on_write(*link.party, *publish, hop.version);
  if (copy == nullptr) return;
  if (publish->qos != QoS::at_most_once) {
    party.in_flight[publish->packet_id] = copy;
  } else {
    copy->socket = hop.socket;
    copy->end_in_stream = link.written;
    link.qos_0.push_back(copy);
  }
}

void SiteOracle::on_ack_written(SiteLink& link, const codec::Ack& ack) {
  if (ack.kind == AckKind::pubrel) {
    const auto& in_flight = facts_.parties[link.party.value_or(cloud)].in_flight;
    const auto found = in_flight.find(ack.packet_id);
    if (found != in_flight.end() && found->second->letter.qos == QoS::exactly_once)
      checks_.check_deadline(*found->second, true);
    return;
  }
  if (ack.kind == AckKind::pubcomp) return;
  if (link.party == cloud && codec::is_failure(ack.reason))
    engine_.fail("protocol", "a message from the broker was not acknowledged with success");
  const auto answered = link.unanswered.extract(ack.packet_id);
  if (!answered) return;
  Post& post = *answered.mapped();
  checks_.check_wait(post);
  if (codec::is_failure(ack.reason)) return;
  post.common.acknowledged = std::min(post.common.acknowledged, engine_.now());
  for (auto& [receiver, copy] : post.copies) copy.acknowledged = post.common.acknowledged;
}

void SiteOracle::on_closed(const Hop& hop, Closure closure) {
  const SiteLink& link = link_of(hop);
  if (link.party != cloud || !core::by_other_end(closure)) return;
  for (const auto& [id, copy] : facts_.parties[cloud].in_flight) {
    if (copy->last_write >= link.opened) ++copy->closed_on;
  }
}

void SiteOracle::on_released(const Hop& hop) {
  SiteLink& link = link_of(hop);
  for (Entry* copy : link.qos_0) {
    // A command that the gateway knows may not have left needs its record.
    if (!copy->is_in_socket() || !machine_.is_running() || !is_command(copy->sort) ||
        !checks_.enforced(*copy, true))
      copy->loss_excuse = Excuse::qos_0_in_dead_connection;
  }
  if (link.party && link.clean_start && !link.accepted) {
    --facts_.parties[*link.party].clean_starts;
    facts_.parties[*link.party].session_ended = engine_.now();
  }
  if (link.party) on_party_gone(*link.party, link.accepted);
}

void SiteOracle::on_party_gone(std::size_t number, bool was_accepted) {
  Party& party = facts_.parties[number];
  --party.logins;
  if (was_accepted) --party.links;
  party.last_absent = engine_.now();
  if (number == cloud) return age.ways.front().unlinked.set(party.links == 0, engine_.now());
  for (Post& post : facts_.posts.all()) {
    const auto copy = post.copies.find(number);
    if (copy != post.copies.end() && !copy->second.arrivals.empty() && !copy->second.was_written())
      copy->second.may_be_discarded = true;
  }
  if (plan_.devices[number].session_expiry_s >= 3600) return;
  party.session_ended = engine_.now();
  party.subscribed = false;
}

void SiteOracle::on_drop(const core::Drop& drop, std::string_view payload) {
  note_drop(machine_, drop, engine_.now());
  if (drop.observed) return;
  // Of a retained value, which is no copy. No plan limits their number or size.
  if (drop.detail.find("not retained") != std::string::npos) {
    if (!has_no_room(engine_.now())) engine_.fail("a drop has grounds", drop.topic + " was not retained");
    return;
  }
  if (drop.topic.starts_with("notice/"))
    facts_.posts.note_notice(drop.topic, payload, Entry::Notice::dropped);
  if (drop.topic.ends_with("/status"))
    facts_.parties[party_named(drop.topic.substr(0, drop.topic.rfind('/')))].status_dropped = true;
  if (payload.empty() && drop.command) facts_.posts.on_topic(drop.topic).clear_dropped = true;
  if (Post* post = facts_.posts.find(payload)) new_drops_.emplace_back(post, drop);
}

void SiteOracle::on_batch_taken() {
  taken_event_ = facts_.event;
  fullness.on_batch_taken();
}

void SiteOracle::on_applied(const core::Batch& batch) {
  if (batch.meta) ++commits;
  stories_.on_applied(batch);
  fullness.on_applied(batch);
  durable_event_ = std::max(durable_event_, taken_event_);
  for (const core::SessionRecord& record : batch.sessions) owners_[record.id] = party_named(record.client_id);
  for (const core::Message& message : batch.messages) {
    const auto owner = owners_.find(message.key.session);
    // A session can come and go within one batch, and its messages with it.
    if (owner == owners_.end() && std::ranges::count(batch.erased, message.key) > 0) continue;
    if (owner == owners_.end())
      return engine_.fail("storage", message.topic + " is stored without its session");
    if (message.topic.starts_with("notice/") && owner->second == cloud)
      facts_.posts.note_notice(message.topic, message.payload, Entry::Notice::stored);
    Entry* copy = facts_.posts.find(message.payload, owner->second);
    if (copy == nullptr) continue;
    copy->stored = true;
    copy->marked_sent = message.progress.stage != core::Stage::fresh;
    rows_[message.key] = copy;
    checks_.check_storing(*copy);
  }
  for (const auto& [key, progress] : batch.progress) {
    if (const auto row = rows_.find(key); row != rows_.end())
      row->second->marked_sent = progress.stage != core::Stage::fresh;
  }
}

void SiteOracle::on_settled() {
  if (!machine_.synchronised) incidents.clock_doubt = engine_.now();
  note_disk(machine_, engine_.now());
  if (plan_.has(Fault::disk_full)) age.full.set(has_no_room(engine_.now()), engine_.now());
  for (auto& [post, drop] : std::exchange(new_drops_, {})) {
    const std::size_t party = party_named(drop.device);
    // A message can be dropped before it is copied.
    const bool before_copying = (party == cloud) == (drop.direction == Direction::to_device);
    const bool of_an_echo = party == cloud && !post->echoes.empty();
    using Story = ReportedDrop::Story;
    if (before_copying) {
      post->common.drops.push_back({engine_.now(), facts_.event, drop.reason, false, drop, of_an_echo,
                                    of_an_echo ? Story::maybe_none : Story::any_receivers});
    }
    if (before_copying && of_an_echo) continue;
    for (auto& [receiver, copy] : post->copies) {
      if (before_copying || receiver == party) checks_.on_drop(*post, copy, drop, before_copying);
      const bool was_to_get_it = party != cloud && receiver != cloud && copy.arrivals.size() == 1 &&
                                 std::ranges::count(post->subscribed, receiver) > 0;
      if (before_copying && !was_to_get_it && !copy.drops.empty())
        copy.drops.back().told_in = Story::maybe_none;
    }
  }
  ++facts_.event;
}

}  // namespace freshgate::sim
