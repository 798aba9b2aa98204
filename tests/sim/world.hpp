// One run: a site with traffic and faults, which then heals, drains and is audited.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "tests/sim/broker.hpp"
#include "tests/sim/device.hpp"
#include "tests/sim/machine.hpp"
#include "tests/sim/oracle.hpp"
#include "tests/sim/plan.hpp"

namespace freshgate::sim {

class World final : private Device::Listener {
 public:
  World(std::uint64_t seed, bool tracing, Situations& situations, store::Database& database);
  ~World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  // The first broken invariant, or nothing.
  std::string run();

 private:
  struct Resident {
    Resident(World& world, std::size_t number);
    Device device;
    std::size_t index;
    Time locked_out_until{0};  // the broker closes on its CONNECT
    bool left_politely = false;
    bool will_lost = false;  // by the broker, since it last said "online"
  };

  void on_connected(Device& device) override;
  void on_received(const Device& device, const codec::Publish& publish) override;
  void on_run(const Device& device, const Letter& letter) override;
  void on_forgotten(const Letter& letter) override;

  void listen_to_broker();
  void set_rules(const Rules& rules);
  bool is_busy() const { return engine_.now() < plan_.length; }
  Resident& any_resident() { return residents_[random_.below(residents_.size())]; }
  void make_traffic();
  void send_one(Resident& resident, Direction direction);
  void wander(Resident& resident);
  void depart(Resident& resident, Farewell farewell);

  void strike(Fault fault);
  void cut(Socket* socket);
  void impersonate(Resident& resident);
  void kill(Fault fault);
  bool is_responsive() const { return machine_.is_running() && !machine_.is_held_up() && !stopping_; }
  void stop_cleanly();
  void restart_after(Duration downtime);
  void step_clock();
  void purge(Resident& resident);
  bool has_stored_messages() const;

  bool is_missing_will_excused(const Resident& resident);
  void check_absent_statuses();
  void bring_everyone_back();
  void release_spools();
  bool is_drained();
  void check_fresh_commands();
  void check_idle();
  void check_final_statuses();

  Situations& situations_;
  Engine engine_;
  Random& random_;
  Plan plan_;
  Network network_;
  Route uplink_;
  Broker broker_;
  Oracle oracle_;
  std::deque<Resident> residents_;
  std::vector<std::unique_ptr<Wire>> impostors_;
  Machine machine_;  // last, as it reports to the others while it ends
  std::uint64_t last_id_ = 0;
  bool stopping_ = false;
};

}  // namespace freshgate::sim
