// Does for one flow what a session and the gateway would, and checks its invariants after every step.
#include "tests/unit/core/lone_flow.hpp"

#include <doctest/doctest.h>

#include "tests/sim/rules.hpp"

namespace freshgate::core::test {
namespace {

constexpr SessionId lone_session = 1;

void feed(Connection& connection, const codec::Packet& packet) {
  std::string bytes;
  codec::encode(packet, connection.version(), bytes);
  connection.feed(bytes);
}

}  // namespace

bool FarEnd::take_output() {
  if (!reads || output_.empty()) return false;
  const std::string bytes = std::exchange(output_, {});
  taken_ += bytes.size();
  const auto error = reader_.read(bytes, version, [&](const codec::Packet& packet, std::string_view) {
    if (const auto* publish = std::get_if<codec::Publish>(&packet)) {
      all.push_back({std::string(publish->topic), std::string(publish->payload), publish->qos,
                     publish->packet_id, publish->dup});
      if (publish->qos != QoS::at_most_once) unanswered.push_back(all.back());
    } else if (const auto* ack = std::get_if<codec::Ack>(&packet)) {
      acks.push_back({ack->kind, ack->packet_id, ack->reason});
    } else {
      ++pings;
    }
    return true;
  });
  if (error) FAIL(error->text);
  return true;
}

LoneFlow::Process::Process(LoneFlow& its_test, const Meta& meta)
    : test(its_test),
      clock(meta, "boot", test.clocks(), ClockMode::automatic),
      writes(std::max<Sequence>(meta.next_sequence, lone_session + 1)),
      quota(test.settings),
      links{test, clock, scheduler, test.settings.limits, counters, quota.payloads()},
      flows{clock, test.settings, writes, quota, counters},
      session(test, scheduler, writes, *this, lone_session, test.settings.upstreams.front(), "d0"),
      ids(flows, session) {}

LoneFlow::LoneFlow(const FlowTraits& traits) : traits_(traits) {
  settings.upstreams.resize(1);
  sim::set_policy(settings, R"({"rules": [
      {"name": "urgent", "topics": ["urgent/#"], "kind": "command", "ttl": "1h", "overtake": true},
      {"name": "stop", "topics": ["robot/#"], "when": {"field": "/do", "in": ["stop"]}, "kind": "command",
       "ttl": "1h", "overtake": true},
      {"name": "command", "topics": ["cmd/#"], "kind": "command", "ttl": "1h"},
      {"name": "state", "topics": ["state/#"], "kind": "state"}]})");
  start();
}

LoneFlow::~LoneFlow() = default;

void LoneFlow::start() {
  const Snapshot snapshot = database.load();
  process_ = std::make_unique<Process>(*this, snapshot.meta);
  const FlowRecord record = snapshot.sessions.empty() ? FlowRecord{} : snapshot.sessions[0].flows[0];
  OutcomeSink& sink = *this;
  flow_ = std::make_unique<Flow>(process_->flows, traits_, process_->session, process_->ids, sink, record);
  for (const FlowUsage& stored : snapshot.flows) flow_->restore(stored.usage);
  connect_sender();
}

void LoneFlow::crash() {
  flow_.reset();
  to_sender_.reset();
  to_receiver_.reset();
  receiver = nullptr;
  process_.reset();

  start();
}

Transport& LoneFlow::connect(const Destination& /*destination*/, Connection& /*connection*/) {
  return ends_.back();
}

void LoneFlow::connect_sender(codec::Version version) {
  if (to_sender_) flow_->detach_sender();
  sender = &ends_.emplace_back(version, codec::Sender::client);
  ConnectionOwner& owner = *process_;
  to_sender_ = std::make_unique<Connection>(process_->links, owner, Destination{});
  to_sender_->set_version(version);
  to_sender_->hand_to(owner);
  flow_->acks().attach(*to_sender_);
}

void LoneFlow::connect_receiver(codec::Version version, std::uint16_t window) {
  receiver = &ends_.emplace_back(version, codec::Sender::client);
  ConnectionOwner& owner = *process_;
  to_receiver_ = std::make_unique<Connection>(process_->links, owner, Destination{});
  to_receiver_->set_version(version);
  to_receiver_->hand_to(owner);
  std::string limits;
  codec::PropertyWriter(limits).add(codec::PropertyId::receive_maximum, window);
  to_receiver_->obey(codec::Properties(limits));
  flow_->delivery().attach(*to_receiver_);
  settle();
}

void LoneFlow::disconnect_receiver() {
  to_receiver_->reset();
  flow_->detach_receiver();
  to_receiver_.reset();
  receiver = nullptr;
  settle();
}

Sequence LoneFlow::publish(std::string_view topic, std::string_view payload, QoS qos) {
  const Sequence number = process_->writes.next_sequence();
  last_id_ = static_cast<codec::PacketId>(last_id_ % UINT16_MAX + 1);
  const codec::PacketId id = qos == QoS::at_most_once ? codec::PacketId{0} : last_id_;
  flow_->receive({.topic = topic, .payload = payload, .packet_id = id, .qos = qos}, {}, false);
  settle();
  return number;
}

void LoneFlow::publish_events(std::size_t count, QoS qos) {
  const bool works = std::exchange(disk_works, false);
  for (std::size_t number = 0; number < count; ++number) {
    publish("event", std::to_string(number), qos);
    if (works && number % 200 == 199) commit();
  }
  disk_works = works;
  settle();
}

void LoneFlow::answer(ReasonCode reason) {
  const FarEnd::Received oldest = receiver->unanswered.at(0);
  receiver->unanswered.pop_front();
  const bool twice = oldest.qos == QoS::exactly_once;
  feed(*to_receiver_, codec::Ack{twice ? AckKind::pubrec : AckKind::puback, oldest.id, reason});
  settle();
}

void LoneFlow::answer_all() {
  while (!receiver->unanswered.empty()) answer();
}

// PUBREL and PINGREQ are answered at once.
bool LoneFlow::exchange() {
  bool any = sender->take_output();
  if (receiver == nullptr || !receiver->take_output()) return any;
  to_receiver_->drained();
  for (const codec::Ack& ack : std::exchange(receiver->acks, {}))
    feed(*to_receiver_, codec::Ack{AckKind::pubcomp, ack.packet_id});
  for (; receiver->pings > 0; --receiver->pings) feed(*to_receiver_, codec::Pingresp{});
  return true;
}

void LoneFlow::settle() {
  do {
    process_->session.touch();
    process_->scheduler.touch_due(now());
    process_->scheduler.run(now());
    flow_->messages().check_invariants();
  } while (exchange() || (disk_works && commit()));
}

void LoneFlow::wait(Duration span) {
  for (const Instant end = now() + span; now() < end; settle()) {
    since_boot_ += std::max<Duration>(std::min(process_->scheduler.next(), end) - now(), 1ms);
    process_->clock.advance(clocks(), ClockMode::automatic);
  }
}

bool LoneFlow::commit() {
  WriteBatch& writes = process_->writes;
  if (!writes.has_work()) return false;
  const bool has_writes = writes.writes();
  WriteBatch::Taken taken = writes.take();
  if (!taken.to_save.empty()) {
    process_->session.on_record_read();
    flow_->messages().write_to(taken.batch.sessions.emplace_back(SessionRecord{.id = lone_session}).flows[0]);
  }
  if (has_writes) taken.batch.meta = {writes.next_sequence(), now(), 0, process_->clock.timeline().boots()};
  queries.insert(queries.end(), taken.batch.queries.begin(), taken.batch.queries.end());
  BatchResult result = database.apply(std::exchange(taken.batch, {}));
  writes.commit();
  process_->session.on_committed();
  process_->quota.set_disk_room(disk_room, now());
  Flow::sort_for_handling(result.answers);
  Gone gone;
  for (Answer& answer : result.answers) flow_->on_answer(answer, gone);
  return true;
}

void LoneFlow::Process::step(Alarm& alarm) {
  test.flow_->step(alarm);
  Delivery& delivery = test.flow_->delivery();
  if (!test.to_receiver_ || !delivery.wants_round_trip()) return;
  test.to_receiver_->send(codec::Pingreq{});
  if (const auto burst = delivery.end_burst()) delivery.on_round_trip(*burst, 0ms);
}

void LoneFlow::Process::on_packet(Connection& /*connection*/, const codec::Packet& packet,
                                  std::string_view /*frame*/) {
  if (const auto* ack = std::get_if<codec::Ack>(&packet)) test.flow_->delivery().on_ack(*ack);
}

void LoneFlow::Process::on_fault(Connection& /*connection*/, const codec::Error& error) {
  FAIL(error.text);
}

Ticket LoneFlow::on_outcome(Entry& entry, const Outcome& outcome) {
  outcomes.emplace_back(entry.payload.substr(0, 20), outcome);
  return outcome.kind == Outcome::Kind::dropped ? process_->writes.note(Drop{.reason = outcome.reason}) : 0;
}

std::string LoneFlow::payloads(std::size_t at_most) const {
  std::string text;
  for (std::size_t index = 0; index < std::min(at_most, receiver->all.size()); ++index)
    text.append(index == 0 ? "" : " ").append(receiver->all[index].payload);
  return text;
}

std::string LoneFlow::drops() const {
  std::string text;
  for (const auto& [payload, outcome] : outcomes) {
    if (outcome.kind == Outcome::Kind::dropped)
      text.append(text.empty() ? "" : " ").append(payload).append(":").append(name_of(outcome.reason));
  }
  return text;
}

}  // namespace freshgate::core::test
