// Sets the stage for the directed tests. With FRESHGATE_TRACE set, they print all that happens.
#include "tests/unit/core/rig.hpp"

#include <algorithm>
#include <cstdlib>

#include <doctest/doctest.h>

#include "tests/sim/rules.hpp"

namespace freshgate::sim {
namespace {

void append_word(std::string& text, std::string_view word) {
  text.append(text.empty() ? "" : " ").append(word);
}

}  // namespace

std::string Puppet::payloads() const {
  std::string text;
  for (const Letter& letter : letters) append_word(text, letter.payload);
  return text;
}

bool Puppet::has_heard(std::string_view start_of_description) const {
  return std::any_of(heard.begin(), heard.end(),
                     [&](const std::string& line) { return line.starts_with(start_of_description); });
}

void Puppet::on_packet(const codec::Packet& packet) {
  heard.push_back(describe(packet));
  const auto reply = [this](AckKind kind, PacketId id) {
    if (acknowledges) send(codec::Ack{.kind = kind, .packet_id = id});
  };
  if (const auto* connack = std::get_if<codec::Connack>(&packet)) {
    answer = connack->reason;
    session_present = connack->session_present;
  } else if (const auto* publish = std::get_if<codec::Publish>(&packet)) {
    letters.push_back(Letter::of(*publish));
    packet_ids.push_back(publish->packet_id);
    if (publish->qos == QoS::at_most_once) return;
    reply(publish->qos == QoS::exactly_once ? AckKind::pubrec : AckKind::puback, publish->packet_id);
  } else if (const auto* ack = std::get_if<codec::Ack>(&packet)) {
    if (ack->kind == AckKind::pubrel) reply(AckKind::pubcomp, ack->packet_id);
    if (ack->kind == AckKind::pubrec) reply(AckKind::pubrel, ack->packet_id);
  }
}

Rig::Rig(const std::string& more_keys) : engine(1, std::getenv("FRESHGATE_TRACE") != nullptr) {
  broker.passwords["user"] = "secret";
  broker.on_received = [this](const Letter& letter) { received.push_back(letter); };
  broker.on_throttled = broker.on_received;
  machine.options = {.fastest_commit = 0ms, .slowest_commit = 0ms};
  set_policy(machine.settings, R"({"rules": [
      {"name": "state", "topics": ["to/+/state"], "kind": "state"},
      {"name": "event", "topics": ["+/+/event"], "kind": "event", "ttl": "10s"},
      {"name": "command", "topics": ["+/+/cmd"], "kind": "command", "ttl": "10s", )" +
                                   more_keys + "}]}");
}

Rig::~Rig() = default;

void Rig::wait(Duration span) {
  engine.run_for(span);
  if (!engine.failure().empty()) FAIL(engine.failure());
}

void Rig::wait_until(const std::function<bool()>& done, Duration step) {
  for (const Time limit = engine.now() + 10min; !done(); wait(step)) {
    if (engine.now() >= limit) FAIL("the condition never came true");
  }
}

Puppet& Rig::open(bool direct) {
  if (!machine.is_running()) machine.start();
  Puppet& device = *puppets_.emplace_back(std::make_unique<Puppet>(engine));
  device.socket = &network.connect(lan, device, direct ? broker.listener(true) : machine.listener());
  wait(0ms);
  return device;
}

Puppet& Rig::greet(Puppet& device, const DeviceOptions& options, bool clean_start,
                   std::string_view password) {
  std::deque<std::string> storage;
  codec::Connect packet = options.connect(clean_start, storage);
  if (packet.password) packet.password = password;
  device.version = options.version;
  device.send(packet);
  wait(0ms);
  return device;
}

Puppet& Rig::connect(const DeviceOptions& options, bool clean_start, std::string_view password) {
  Puppet& device = greet(open(), options, clean_start, password);
  for (const Time limit = engine.now() + 4s; !device.answer && engine.now() < limit;) wait(1ms);
  return device;
}

Puppet& Rig::join(const DeviceOptions& options) {
  Puppet& device = connect(options);
  REQUIRE(device.is_accepted());
  subscribe(device, "to/" + options.id + "/#");
  wait(1s);
  return device;
}

Puppet& Rig::cut_off(Duration downtime, const DeviceOptions& options) {
  join(options);
  broker.go_down(downtime, true);
  wait(0ms);
  Puppet& device = connect(options);
  REQUIRE(device.is_accepted());
  return device;
}

void Rig::subscribe(Puppet& device, std::string_view filter) {
  device.send(codec::Subscribe{1, {{filter, {.qos = QoS::exactly_once}}}, {}});
  wait(0ms);
}

void Rig::leave(Puppet& device) {
  device.send(codec::Disconnect{});
  device.socket->close();
  wait(0ms);
}

void Rig::publish(const std::string& level, std::string payload, std::optional<std::uint32_t> expiry_s,
                  QoS qos) {
  broker.publish({"to/d0/" + level, std::move(payload), qos, expiry_s});
  wait(0ms);
}

std::string Rig::drops() {
  std::string text;
  for (const core::Drop& drop : machine.database.all_drops()) append_word(text, name_of(drop.reason));
  return text;
}

void Rig::on_written(const Hop& /*hop*/, const codec::Packet& packet, std::size_t /*size*/) {
  if (std::holds_alternative<codec::Pingreq>(packet)) pings.push_back(engine.now());
  if (std::holds_alternative<codec::Connect>(packet)) logins.push_back(engine.now());
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) {
    if (const auto topic = publish->properties.text(codec::PropertyId::response_topic))
      append_word(response_topics, *topic);
  }
}

}  // namespace freshgate::sim
