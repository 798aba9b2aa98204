// The client side of MQTT, as the model device speaks it.
#include "tests/sim/device.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::sim {
namespace {

constexpr Duration connack_patience = 4s;  // Tasmota's
constexpr PacketId subscribe_id = 60'000;

}  // namespace

codec::Connect DeviceOptions::connect(bool clean_start, std::deque<std::string>& storage) const {
  std::string& block = storage.emplace_back();
  const auto add = [](std::string& to, PropertyId property, std::uint32_t number) {
    if (number != 0) codec::PropertyWriter(to).add(property, number);
  };
  add(block, PropertyId::session_expiry_interval, session_expiry_s);
  add(block, PropertyId::receive_maximum, receive_maximum);
  add(block, PropertyId::maximum_packet_size, max_packet_size);
  codec::Connect packet{.version = version,
                        .clean_start = clean_start || session_expiry_s == 0,
                        .keep_alive_s = keep_alive_s,
                        .client_id = id,
                        .properties = codec::Properties(block)};
  if (!user_name.empty()) {
    packet.user_name = user_name;
    packet.password = "secret";
  }
  if (has_will) {
    std::string& will_block = storage.emplace_back();
    add(will_block, PropertyId::will_delay_interval, will_delay_s);
    packet.will = {storage.emplace_back(status_topic()), "offline", codec::Properties(will_block), will_qos,
                   true};
  }
  return packet;
}

class Device::Connection final : public Wire {
 public:
  explicit Connection(Device& device) : Wire(device.engine_, codec::Sender::server), device_(device) {
    version = device.options.version;
  }

 private:
  void on_open() override {
    std::deque<std::string> storage;
    send(device_.options.connect(device_.wants_clean_start_, storage));
  }
  void on_packet(const codec::Packet& packet) override { device_.handle(packet); }
  void on_lost() override { device_.retry(); }

  Device& device_;
};

Device::Device(Engine& engine, Network& network, Listener& listener, DeviceOptions device_options)
    : options(std::move(device_options)), engine_(engine), network_(network), listener_(listener) {}

Device::~Device() = default;

Socket* Device::socket() const {
  return connected_ ? connection_->socket : nullptr;
}

void Device::go_to(Socket::Listener server, bool direct) {
  engine_.note(options.id, direct ? "goes to the broker" : "goes to the gateway");
  server_ = std::move(server);
  direct_ = direct;
  connect();
}

void Device::leave(Farewell farewell) {
  engine_.note(options.id, farewell == Farewell::silence ? "vanishes" : "leaves");
  server_ = nullptr;
  drop_connection(farewell);
}

void Device::connect() {
  drop_connection(Farewell::reset);
  connection_ = connections_.emplace_back(std::make_unique<Connection>(*this)).get();
  connection_->socket = &network_.connect(route, *connection_, server_);
  later(connack_patience, [this] {
    if (!connected_) retry();
  });
}

void Device::drop_connection(Farewell farewell) {
  if (connection_ != nullptr && connection_->is_open()) {
    Socket& socket = *connection_->socket;
    if (farewell == Farewell::disconnect && connected_) connection_->send(codec::Disconnect{});
    if (farewell == Farewell::silence) {
      socket.vanish();
    } else {
      farewell == Farewell::reset || !connected_ ? socket.reset() : socket.close();
    }
  }
  connection_ = nullptr;
  connected_ = deaf_ = awaits_pong_ = false;
  ++generation_;
}

void Device::retry() {
  drop_connection(Farewell::reset);
  later(engine_.random.between(50ms, 1500ms), [this] { connect(); });
}

void Device::later(Duration delay, std::function<void()> action) {
  engine_.after(delay, [this, generation = generation_, run = std::move(action)] {
    if (generation == generation_) run();
  });
}

void Device::keep_alive() {
  if (options.keep_alive_s == 0) return;
  later(std::chrono::seconds(options.keep_alive_s), [this] {
    if (std::exchange(awaits_pong_, true)) return retry();
    connection_->send(codec::Pingreq{});
    keep_alive();
  });
}

void Device::handle(const codec::Packet& packet) {
  if (const auto* connack = std::get_if<codec::Connack>(&packet)) return on_connack(*connack);
  if (const auto* message = std::get_if<codec::Publish>(&packet)) return on_publish(*message);
  if (const auto* ack = std::get_if<codec::Ack>(&packet)) return on_ack(*ack);
  if (std::holds_alternative<codec::Suback>(packet)) subscribed_ = true;
  if (std::holds_alternative<codec::Pingresp>(packet)) awaits_pong_ = false;
  if (std::holds_alternative<codec::Disconnect>(packet)) retry();
}

void Device::on_connack(const codec::Connack& connack) {
  if (connack.reason != ReasonCode::success) return retry();
  connected_ = true;
  wants_clean_start_ = false;
  answers_at_ = engine_.now();
  window_ = connack.properties.number(PropertyId::receive_maximum).value_or(20);
  const bool denied = std::exchange(session_lost_, false) || !connack.session_present;
  if (options.ignores_session_present ? options.session_expiry_s == 0 : denied) {
    for (const auto& [id, letter] : incoming_) listener_.on_forgotten(letter);
    incoming_.clear();
    outgoing_.clear();
    subscribed_ = false;
    last_id_ = 0;
  }
  if (!subscribed_ || options.always_subscribes) {
    const std::string filter = "to/" + options.id + "/#";
    codec::Subscribe request{subscribe_id, {{filter, {.qos = options.qos}}}, {}};
    for (const std::string& more : options.more_filters)
      request.subscriptions.push_back({more, {.qos = options.qos}});
    connection_->send(request);
  }
  for (Outgoing& message : outgoing_) message.in_flight = false;
  pump();
  keep_alive();
  listener_.on_connected(*this);
}

void Device::on_publish(const codec::Publish& publish) {
  listener_.on_received(*this, publish);
  const Letter letter = Letter::of(publish);
  if (publish.qos != QoS::exactly_once) {
    listener_.on_run(*this, letter);
    if (publish.qos == QoS::at_least_once) answer(AckKind::puback, publish.packet_id);
    return;
  }
  if (incoming_.emplace(publish.packet_id, letter).second && !options.runs_on_pubrel) {
    listener_.on_run(*this, letter);
  }
  answer(AckKind::pubrec, publish.packet_id);
}

void Device::on_ack(const codec::Ack& ack) {
  if (ack.kind == AckKind::pubrel) {
    const auto held = incoming_.extract(ack.packet_id);
    if (held && options.runs_on_pubrel) listener_.on_run(*this, held.mapped());
    return answer(AckKind::pubcomp, ack.packet_id);
  }
  const auto found = std::find_if(outgoing_.begin(), outgoing_.end(),
                                  [&](const Outgoing& message) { return message.id == ack.packet_id; });
  if (found == outgoing_.end()) return;
  if (ack.kind == AckKind::pubrec && !codec::is_failure(ack.reason)) {
    found->released = true;
    return connection_->send(codec::Ack{.kind = AckKind::pubrel, .packet_id = ack.packet_id});
  }
  outgoing_.erase(found);
  pump();
}

void Device::answer(AckKind kind, PacketId id) {
  if (deaf_) return;
  const codec::Ack ack{.kind = kind, .packet_id = id};
  if (options.slowest_answer == 0ms) return connection_->send(ack);
  answers_at_ = std::max(answers_at_, engine_.now() + engine_.random.between(0ms, options.slowest_answer));
  later(answers_at_ - engine_.now(), [this, ack] { connection_->send(ack); });
}

void Device::publish(Letter letter) {
  if (letter.qos == QoS::at_most_once) return connection_->send(letter, 0);
  outgoing_.push_back({.letter = std::move(letter)});
  pump();
}

void Device::pump() {
  for (std::size_t index = 0; index < std::min(outgoing_.size(), window_); ++index) {
    Outgoing& message = outgoing_[index];
    if (std::exchange(message.in_flight, true)) continue;
    if (message.released) {
      connection_->send(codec::Ack{.kind = AckKind::pubrel, .packet_id = message.id});
      continue;
    }
    const bool dup = message.id != 0;
    if (!dup) message.id = ++last_id_;
    connection_->send(message.letter, message.id, dup);
  }
}

}  // namespace freshgate::sim
