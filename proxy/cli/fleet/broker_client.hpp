// An MQTT client for one command: a clean session, MQTT 5 or else 3.1.1, and calls that wait.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codec/framer.hpp"
#include "core/link/peer_limits.hpp"
#include "proxy/cli/fleet/fleet.hpp"
#include "proxy/net/stream.hpp"
#include "proxy/net/timer.hpp"

namespace freshgate::cli {

// Every call throws std::runtime_error if the connection is lost, or the broker is silent for `patience`.
class BrokerClient final : net::StreamHandler {
 public:
  using Receiver = std::function<void(const codec::Publish&)>;
  using Refused = std::function<void(const std::string& why)>;

  BrokerClient(const BrokerLogin& login, net::Millis patience, Receiver receiver);
  ~BrokerClient();
  BrokerClient(const BrokerClient&) = delete;
  BrokerClient& operator=(const BrokerClient&) = delete;

  // Returns the filters that the broker refuses.
  std::vector<std::string> subscribe(const std::vector<std::string>& filters);
  // Until the retained messages have stopped coming. Not every broker sends them before it answers a ping.
  void await_retained();
  // At QoS 1. `refused` may be called now or during any later wait.
  void publish(std::string_view topic, std::string_view payload, bool retain, Refused refused);
  void await_acknowledgements();
  // Returns whether `done` holds.
  bool wait(net::Millis at_most, const std::function<bool()>& done);

 private:
  void log_in(const BrokerLogin& login);
  void await_broker(const std::function<bool()>& done);
  void run_until(net::Millis deadline, const std::function<bool()>& done);
  void send(const codec::Packet& packet);
  void ping();
  codec::PacketId next_id() { return last_id_ = static_cast<codec::PacketId>(last_id_ % UINT16_MAX + 1); }

  void on_data(std::string_view data) override;
  void on_drained() override { loop_.stop(); }
  void on_closed(const net::CloseReason& reason) override;
  void on_packet(const codec::Packet& packet);

  std::string broker_name_;
  net::Millis patience_;
  Receiver receiver_;
  net::Loop loop_;
  net::Timer wake_{loop_, [this] { loop_.stop(); }};
  net::Timer keep_alive_{loop_, [this] { ping(); }};
  net::StreamPtr stream_;
  codec::Framer framer_;
  codec::Version version_ = codec::Version::v5;
  core::PeerLimits limits_;
  net::Millis ping_interval_{0};

  std::optional<codec::ReasonCode> connack_;
  std::optional<std::vector<codec::ReasonCode>> suback_;
  std::optional<net::CloseReason> lost_;
  std::map<codec::PacketId, Refused> in_flight_;
  std::size_t pings_unanswered_ = 0;
  std::size_t retained_count_ = 0;
  codec::PacketId last_id_ = 0;
};

}  // namespace freshgate::cli
