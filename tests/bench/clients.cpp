// The client's side of MQTT, and the tap's relaying.
#include "tests/bench/clients.hpp"

#include <stdexcept>

#include "codec/decode.hpp"
#include "codec/encode.hpp"

namespace freshgate::bench {
namespace {

constexpr codec::Version version = codec::Version::v5;
// Longer than any workload, so that clients need not ping.
constexpr std::uint16_t keep_alive_s = 600;
constexpr std::uint32_t session_expiry_s = 3600;

template <class Visit>
void each_packet(codec::Framer& framer, std::string_view data, codec::Sender sender, const Visit& visit) {
  codec::Packet packet;
  while (true) {
    auto [frame, error] = framer.next(data, codec::max_remaining_length);
    if (!frame.empty()) error = codec::decode(frame, version, sender, packet);
    if (error) throw std::runtime_error("a malformed packet arrived: " + std::string(error->text));
    if (frame.empty()) return;
    visit(packet);
  }
}

}  // namespace

void Client::connect(net::Loop& loop, const net::ConnectOptions& server) {
  framer_ = {};
  stream_ = net::Stream::connect(loop, server, *this);
  std::string properties;
  codec::PropertyWriter(properties).add(codec::PropertyId::session_expiry_interval, session_expiry_s);
  encode(
      codec::Connect{
          .keep_alive_s = keep_alive_s, .client_id = id_, .properties = codec::Properties(properties)},
      version, stream_->output());
}

void Client::publish(std::string_view topic, std::string_view payload, codec::QoS qos, bool retain) {
  codec::Publish packet{.topic = topic, .payload = payload, .qos = qos, .retain = retain};
  if (qos != codec::QoS::at_most_once) packet.packet_id = next_packet_id();
  encode(packet, version, stream_->output());
}

void Client::subscribe(std::string_view filter) {
  encode(codec::Subscribe{.packet_id = next_packet_id(),
                          .subscriptions = {{filter, {.qos = codec::QoS::at_least_once}}}},
         version, stream_->output());
}

codec::PacketId Client::next_packet_id() {
  return last_packet_id_ = static_cast<codec::PacketId>(last_packet_id_ % UINT16_MAX + 1);
}

void Client::on_data(std::string_view data) {
  each_packet(framer_, data, codec::Sender::server, [this](const codec::Packet& packet) { handle(packet); });
}

void Client::handle(const codec::Packet& packet) {
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) {
    if (publish->qos != codec::QoS::at_most_once)
      encode(codec::Ack{.packet_id = publish->packet_id}, version, stream_->output());
    events_.message(*publish);
  } else if (const auto* ack = std::get_if<codec::Ack>(&packet)) {
    check(ack->reason);
    events_.acknowledged();
  } else if (const auto* connack = std::get_if<codec::Connack>(&packet)) {
    check(connack->reason);
    if (subscribed_ && !connack->session_present) fail("its session was lost");
    if (subscribed_) return events_.ready();
    subscribe(filter_);
  } else if (const auto* suback = std::get_if<codec::Suback>(&packet)) {
    check(suback->reasons.at(0));
    subscribed_ = true;
    events_.ready();
  } else if (const auto* disconnect = std::get_if<codec::Disconnect>(&packet)) {
    fail(describe(disconnect->reason));
  }
}

void Client::on_closed(const net::CloseReason& reason) {
  fail(reason.text);
}

void Client::check(codec::ReasonCode reason) const {
  if (is_failure(reason)) fail(describe(reason));
}

void Client::fail(std::string_view why) const {
  throw std::runtime_error(id_ + ": " + std::string(why));
}

struct Tap::End final : net::StreamHandler {
  void on_data(std::string_view data) override {
    other->stream->write(data);
    if (acknowledged == nullptr) return;
    each_packet(framer, data, codec::Sender::client, [this](const codec::Packet& packet) {
      if (std::holds_alternative<codec::Ack>(packet)) ++*acknowledged;
    });
  }
  void on_closed(const net::CloseReason& /*reason*/) override { other->stream->close(); }

  net::StreamPtr stream;
  End* other = nullptr;
  std::uint64_t* acknowledged = nullptr;  // set at the gateway's end
  codec::Framer framer;
};

Tap::Tap(net::Loop& loop, std::uint16_t port, const net::ConnectOptions& broker) {
  const auto join = [this, &loop, broker](net::StreamPtr accepted) {
    End& near = ends_.emplace_back();
    End& far = ends_.emplace_back();
    near.other = &far;
    far.other = &near;
    near.acknowledged = &acknowledged_;
    near.stream = std::move(accepted);
    near.stream->set_handler(near);
    far.stream = net::Stream::connect(loop, broker, far);
  };
  auto opened = net::Listener::open(loop, {.host = broker.host, .port = port, .on_accept = join});
  if (!opened) throw std::runtime_error(opened.error);
  listener_ = std::move(opened.value);
}

Tap::~Tap() = default;

}  // namespace freshgate::bench
