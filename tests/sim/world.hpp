// One run of a gateway that relays: traffic and faults, which then heals, drains and is audited.
#pragma once

#include <cstdint>
#include <string>

#include "tests/sim/oracle.hpp"
#include "tests/sim/scene.hpp"

namespace freshgate::sim {

class World final : private Scene {
 public:
  World(std::uint64_t seed, bool tracing, Situations& situations, store::Database& database);

  // The first broken invariant, or nothing.
  std::string run();

 private:
  void on_connected(Device& device) override;
  void on_received(const Device& device, const codec::Publish& publish) override;
  void on_run(const Device& device, const Letter& letter) override;
  void on_forgotten(const Letter& letter) override;

  void listen_to_broker();
  void send_one(Resident& resident, Direction direction) override;

  bool is_missing_will_excused(const Resident& resident);
  void await_will(const DeviceOptions& options);
  void check_absent_statuses();

  void release_spools();
  bool is_drained() override;
  void check_fresh_commands();
  void check_idle();
  void check_final_statuses();

  Oracle& oracle_;
};

}  // namespace freshgate::sim
