// One run of a site: the cloud and the devices send to one device, to all, and to the broker.
#pragma once

#include <cstdint>
#include <string>

#include "tests/sim/scene.hpp"
#include "tests/sim/site/site_oracle.hpp"

namespace freshgate::sim {

class SiteWorld final : private Scene {
 public:
  SiteWorld(std::uint64_t seed, bool tracing, Situations& situations, store::Database& database);

  // The first broken invariant, or nothing.
  std::string run();

 private:
  void on_connected(Device& device) override;
  void on_received(const Device& device, const codec::Publish& publish) override;
  void on_run(const Device& device, const Letter& letter) override;
  void on_forgotten(const Letter& letter) override;
  void send_one(Resident& resident, Direction direction) override;
  bool is_drained() override;

  void listen_to_broker();
  Post& send(std::size_t sender, Address address, Entry entry);
  Entry draw_message(QoS most);
  void check_fresh_commands();
  void check_idle();
  void check_retained();
  void check_statuses();

  SiteOracle& oracle_;
};

}  // namespace freshgate::sim
