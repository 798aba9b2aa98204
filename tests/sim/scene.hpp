// What every run has: a gateway, a broker, devices that come and go, and faults.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "tests/sim/broker.hpp"
#include "tests/sim/device.hpp"
#include "tests/sim/judge.hpp"
#include "tests/sim/plan.hpp"

namespace freshgate::sim {

class Scene : public Device::Listener {
 public:
  Scene(const Scene&) = delete;
  Scene& operator=(const Scene&) = delete;

 protected:
  struct Resident {
    Resident(Scene& scene, std::size_t number);
    Device device;
    std::size_t index;
    Time locked_out_until{0};  // the broker closes on its CONNECT
    bool left_politely = false;
    bool was_last_direct = false;
    bool will_lost = false;  // by the broker, since it last said "online"
  };

  using JudgeMaker = std::unique_ptr<Judge> (*)(Engine&, const Plan&, Machine&, Situations&);
  template <class Kind>
  static std::unique_ptr<Judge> make_judge(Engine& engine, const Plan& plan, Machine& machine,
                                           Situations& situations) {
    return std::make_unique<Kind>(engine, plan, machine, situations);
  }

  Scene(std::uint64_t seed, bool tracing, Situations& situations, store::Database& database, Plan::Kind kind,
        JudgeMaker make);
  virtual ~Scene();

  virtual void send_one(Resident& resident, Direction direction) = 0;
  virtual bool is_drained() = 0;

  // Traffic and faults, until everything has healed.
  void play();
  void bring_everyone_back();
  // Nothing may be written meanwhile.
  void idle();
  void audit_quotas();
  void depart(Resident& resident, Farewell farewell);
  bool is_busy() const { return engine_.now() < plan_.length; }
  Resident& any_resident() { return residents_[random_.below(residents_.size())]; }
  Judge& judge() { return *judge_; }

  Situations& situations_;
  Engine engine_;
  Random& random_;
  Plan plan_;
  Network network_;
  Route uplink_;
  Broker broker_;
  std::unique_ptr<Judge> judge_;
  std::deque<Resident> residents_;
  std::vector<std::unique_ptr<Wire>> impostors_;
  Machine machine_;  // last, as it reports to the others while it ends
  std::uint64_t last_id_ = 0;
  bool stopping_ = false;

 private:
  void set_rules(const Rules& rules);
  void make_traffic();
  void wander(Resident& resident);

  void strike(Fault fault);
  void cut(Socket* socket);
  void impersonate(Resident& resident);
  void kill(Fault fault);
  bool is_responsive() const { return machine_.is_running() && !machine_.is_held_up() && !stopping_; }
  void stop_cleanly();
  void restart_after(Duration downtime);
  void step_clock();
  void purge(Resident& resident);
  void cancel_until(Time end);
  void throttle_until(Time end);
  bool has_stored_messages() const;
};

}  // namespace freshgate::sim
