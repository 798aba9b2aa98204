// Runs the loop only while a call waits.
#include "proxy/cli/fleet/broker_client.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "codec/decode.hpp"
#include "codec/encode.hpp"
#include "proxy/cli/remote/text.hpp"
#include "proxy/config/site.hpp"
#include "util/text.hpp"

namespace freshgate::cli {
namespace {

using codec::ReasonCode;

constexpr std::uint16_t client_keep_alive_s = 60;
constexpr std::uint32_t max_client_packet = 32U << 20U;
constexpr std::size_t max_in_flight = 16;
constexpr std::size_t filters_in_a_packet = 8;  // AWS IoT takes no more
constexpr net::Millis retained_gap{300};

net::ConnectOptions way_to(const BrokerLogin& login, net::Millis timeout) {
  const config::Url& url = login.url;
  net::ConnectOptions options{.host = url.host, .port = url.port, .timeout = timeout};
  if (url.uses_websocket()) options.websocket = {.subprotocols = {"mqtt"}, .path = url.path};
  const net::TlsClientOptions& tls = login.tls;
  if (tls.cert.empty() != tls.key.empty()) throw std::invalid_argument("--cert and --cert-key go together");
  if (url.uses_tls()) {
    auto context = net::make_tls_client(tls);
    if (!context) throw std::runtime_error(context.error);
    options.tls = std::move(context.value);
  } else if (!tls.ca.empty() || !tls.cert.empty() || !tls.alpn.empty() || !tls.server_name.empty()) {
    throw std::invalid_argument("the TLS options need a --broker that begins with mqtts:// or wss://");
  }
  return options;
}

std::string random_client_id() {
  std::array<unsigned char, 7> bytes{};
  net::fill_random(bytes);
  return "freshgate" + util::to_hex(bytes, util::Letters::lower);
}

}  // namespace

BrokerClient::BrokerClient(const BrokerLogin& login, net::Millis patience, Receiver receiver)
    : broker_name_(login.url.to_string()), patience_(patience), receiver_(std::move(receiver)) {
  log_in(login);
  // An older broker says no to MQTT 5, or just closes.
  if (connack_ == ReasonCode::unsupported_protocol_version || (!connack_ && lost_ && lost_->peer_hung_up())) {
    version_ = codec::Version::v3_1_1;
    log_in(login);
  }
  if (!connack_) {
    const bool may_want_tls = lost_ && lost_->peer_hung_up() && login.url.scheme == config::Scheme::mqtt;
    throw std::runtime_error(
        "no connection to " + broker_name_ + ": " + (lost_ ? lost_->text : "no answer to CONNECT") +
        (may_want_tls ? "; if that port expects TLS or WebSocket, change the URL's scheme" : ""));
  }
  if (is_failure(*connack_))
    throw std::runtime_error(broker_name_ + " refuses the login: " + std::string(describe(*connack_)));
  keep_alive_.start(ping_interval_);
}

BrokerClient::~BrokerClient() {
  if (lost_) return;
  send(codec::Disconnect{});
  stream_->finish(std::chrono::seconds(1));
  receiver_ = nullptr;
  in_flight_.clear();
  try {
    run_until(loop_.now() + std::chrono::seconds(1), [] { return false; });
  } catch (const std::exception&) {
    stream_->reset();
  }
}

void BrokerClient::log_in(const BrokerLogin& login) {
  const std::string client_id = login.client_id.empty() ? random_client_id() : login.client_id;
  const std::string password = login.password_file.empty() ? "" : config::load_password(login.password_file);
  connack_.reset();
  lost_.reset();
  framer_ = {};
  stream_ = net::Stream::connect(loop_, way_to(login, patience_), *this);
  stream_->set_marks({.hard = 2 * max_client_packet});
  codec::Connect connect{
      .version = version_, .clean_start = true, .keep_alive_s = client_keep_alive_s, .client_id = client_id};
  if (!login.user_name.empty()) connect.user_name = login.user_name;
  if (!password.empty()) connect.password = password;
  send(connect);
  // A little longer than the stream's own limit, whose failure names the step that hung.
  run_until(loop_.now() + patience_ + net::Millis(100), [this] { return connack_.has_value(); });
}

std::vector<std::string> BrokerClient::subscribe(const std::vector<std::string>& filters) {
  std::vector<std::string> refused;
  for (std::size_t first = 0; first < filters.size(); first += filters_in_a_packet) {
    codec::Subscribe request{.packet_id = next_id()};
    for (std::size_t i = first; i < std::min(first + filters_in_a_packet, filters.size()); ++i)
      request.subscriptions.push_back({filters[i]});
    suback_.reset();
    send(request);
    await_broker([this] { return suback_.has_value(); });
    const std::vector<ReasonCode> reasons = suback_.value_or(std::vector<ReasonCode>{});
    for (std::size_t i = 0; i < request.subscriptions.size(); ++i) {
      if (i >= reasons.size() || is_failure(reasons[i])) refused.push_back(filters[first + i]);
    }
  }
  return refused;
}

void BrokerClient::await_retained() {
  const net::Millis deadline = loop_.now() + patience_;
  std::size_t before = 0;
  do {
    const net::Millis sent = loop_.now();
    ping();
    await_broker([this] { return pings_unanswered_ == 0; });
    before = retained_count_;
    wait(retained_gap + (loop_.now() - sent), [] { return false; });
  } while (retained_count_ != before && loop_.now() < deadline);
}

void BrokerClient::publish(std::string_view topic, std::string_view payload, bool retain, Refused refused) {
  await_broker([this] {
    return in_flight_.size() < std::min<std::size_t>(max_in_flight, limits_.receive_maximum) &&
           !stream_->congested();
  });
  codec::Publish packet{.topic = topic,
                        .payload = payload,
                        .qos = std::min(codec::QoS::at_least_once, limits_.max_qos),
                        .retain = retain};
  if (retain && !limits_.retain_available) return refused("the broker has no retained messages");
  if (codec::encoded_size(packet, version_) > limits_.max_packet_size)
    return refused("it is larger than the broker's Maximum Packet Size of " +
                   size_text(limits_.max_packet_size));
  if (packet.qos != codec::QoS::at_most_once) in_flight_[packet.packet_id = next_id()] = std::move(refused);
  send(packet);
}

void BrokerClient::await_acknowledgements() {
  await_broker([this] { return in_flight_.empty(); });
}

bool BrokerClient::wait(net::Millis at_most, const std::function<bool()>& done) {
  run_until(loop_.now() + at_most, done);
  if (done()) return true;
  if (lost_) throw std::runtime_error("lost the connection to " + broker_name_ + ": " + lost_->text);
  return false;
}

// An upload over a slow link is no silence.
void BrokerClient::await_broker(const std::function<bool()>& done) {
  for (auto progress = stream_->wire_acknowledged(); !wait(patience_, done);) {
    constexpr std::uint64_t more_than_pings = 1024;
    const auto earlier = std::exchange(progress, stream_->wire_acknowledged());
    if (progress.value_or(0) < earlier.value_or(0) + more_than_pings)
      throw std::runtime_error(broker_name_ + " has stopped answering");
  }
}

void BrokerClient::run_until(net::Millis deadline, const std::function<bool()>& done) {
  wake_.start_at(deadline);
  while (!done() && !lost_ && wake_.active()) loop_.run();
}

void BrokerClient::send(const codec::Packet& packet) {
  codec::encode(packet, version_, stream_->output());
  loop_.turn_again();
}

void BrokerClient::ping() {
  ++pings_unanswered_;
  send(codec::Pingreq{});
  keep_alive_.start(ping_interval_);
}

void BrokerClient::on_data(std::string_view data) {
  loop_.stop();
  while (!lost_) {
    auto [frame, error] = framer_.next(data, max_client_packet);
    if (frame.empty() && !error) return;
    codec::Packet packet;
    if (!error) error = codec::decode(frame, version_, codec::Sender::server, packet);
    if (error)
      return on_closed({net::CloseKind::overflow, "its answer is not MQTT: " + std::string(error->text)});
    on_packet(packet);
  }
}

void BrokerClient::on_closed(const net::CloseReason& reason) {
  if (!lost_) lost_ = reason;
  loop_.stop();
}

void BrokerClient::on_packet(const codec::Packet& packet) {
  if (const auto* publish = std::get_if<codec::Publish>(&packet)) {
    retained_count_ += publish->retain ? 1 : 0;
    if (publish->qos == codec::QoS::at_least_once) send(codec::Ack{.packet_id = publish->packet_id});
    if (receiver_) receiver_(*publish);
  } else if (const auto* ack = std::get_if<codec::Ack>(&packet)) {
    const auto sent = in_flight_.extract(ack->packet_id);
    if (sent && is_failure(ack->reason))
      sent.mapped()("the broker says: " + std::string(describe(ack->reason)));
  } else if (const auto* connack = std::get_if<codec::Connack>(&packet)) {
    connack_ = connack->reason;
    limits_.read(connack->properties);
    const std::uint32_t demanded =
        connack->properties.number(codec::PropertyId::server_keep_alive).value_or(0);
    ping_interval_ = net::Millis(std::chrono::seconds(demanded != 0 ? demanded : client_keep_alive_s)) / 2;
  } else if (const auto* suback = std::get_if<codec::Suback>(&packet)) {
    suback_ = suback->reasons;
  } else if (const auto* disconnect = std::get_if<codec::Disconnect>(&packet)) {
    on_closed({net::CloseKind::peer_closed, "the broker said: " + std::string(describe(disconnect->reason))});
  } else if (std::holds_alternative<codec::Pingresp>(packet) && pings_unanswered_ > 0) {
    --pings_unanswered_;
  }
}

}  // namespace freshgate::cli
