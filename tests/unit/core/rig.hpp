// The real gateway between the model broker and scripted devices. Links and commits take no time at all, so
// a test can name the very millisecond.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/sim/broker.hpp"
#include "tests/sim/device.hpp"
#include "tests/sim/machine.hpp"

namespace freshgate::sim {

// A device that does only what its test says, and acknowledges.
class Puppet final : public Wire {
 public:
  explicit Puppet(Engine& engine) : Wire(engine, codec::Sender::server) {}

  bool is_accepted() const { return answer == ReasonCode::success; }
  // Separated by spaces.
  std::string payloads() const;
  bool has_heard(std::string_view start_of_description) const;

  bool acknowledges = true;
  std::optional<ReasonCode> answer;
  bool session_present = false;
  std::vector<Letter> letters;
  std::vector<PacketId> packet_ids;
  std::vector<std::string> heard;

 private:
  void on_packet(const codec::Packet& packet) override;
  void on_lost() override {}
};

class Rig final : private Witness {
 public:
  // "to/+/cmd" and "from/+/cmd" are commands with a ttl of 10 s, and with whatever `more_keys` adds.
  explicit Rig(const std::string& more_keys = "");
  ~Rig();
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;

  // Fails the test if the gateway breaks its contract with the host meanwhile.
  void wait(Duration span);
  // Looks every `step`, and fails the test after ten minutes.
  void wait_until(const std::function<bool()>& done, Duration step);
  core::UpstreamSettings& upstream() { return machine.settings.upstreams.front(); }

  // Each of these first starts the gateway, unless it is running.
  Puppet& open(bool direct = false);
  // Sends CONNECT, and does not wait.
  Puppet& greet(Puppet& device, const DeviceOptions& options = {}, bool clean_start = false,
                std::string_view password = "secret");
  // Waits for the answer.
  Puppet& connect(const DeviceOptions& options = {}, bool clean_start = false,
                  std::string_view password = "secret");
  // Also subscribes to "to/ID/#", and waits until any backlog has ended.
  Puppet& join(const DeviceOptions& options = {});
  // Joins, takes the broker down, and logs in again.
  Puppet& cut_off(Duration downtime, const DeviceOptions& options = {});
  void subscribe(Puppet& device, std::string_view filter);
  void leave(Puppet& device);

  // To "to/d0/LEVEL".
  void publish(const std::string& level, std::string payload, std::optional<std::uint32_t> expiry_s = {},
               QoS qos = QoS::at_least_once);
  // The reasons of all drops on the disk, separated by spaces.
  std::string drops();
  std::size_t stored() { return machine.database.all_messages().size(); }
  bool is_linked(const std::string& client_id = "d0") const { return broker.socket_of(client_id) != nullptr; }

  Engine engine;
  Network network{engine};
  Route uplink{.delay = 0ms};
  Route lan{.delay = 0ms};
  Broker broker{engine};
  std::vector<Letter> received;  // by the broker, from the gateway
  std::vector<Time> pings;       // by the gateway
  std::string response_topics;   // that the gateway has written to either side, separated by spaces
  std::vector<Time> logins;      // by the gateway

 private:
  void on_written(const Hop& hop, const codec::Packet& packet, std::size_t size) override;

  std::vector<std::unique_ptr<Puppet>> puppets_;
  store::Database database_;

 public:
  Machine machine{engine, network, uplink, broker.listener(), *this, database_};
};

}  // namespace freshgate::sim
