// The things that go wrong in a run. Each heals by itself.
#include <algorithm>

#include "tests/sim/world.hpp"

namespace freshgate::sim {
namespace {

// Claims a device's client id and user name, with a wrong password and a Clean Start.
class Impostor final : public Wire {
 public:
  Impostor(Engine& engine, const DeviceOptions& victim)
      : Wire(engine, codec::Sender::server), victim_(victim) {
    version = victim.version;
  }

 private:
  void on_open() override {
    std::deque<std::string> storage;
    codec::Connect connect = victim_.connect(true, storage);
    connect.password = "guess";
    send(connect);
  }
  void on_packet(const codec::Packet& /*packet*/) override { socket->close(); }
  void on_lost() override {}

  const DeviceOptions& victim_;
};

void extend(Time& until, Time time) {
  until = std::max(until, time);
}

}  // namespace

void World::strike(Fault fault) {
  Resident& resident = any_resident();
  Device& device = resident.device;
  const Duration span = random_.chance(30) ? random_.between(10ms, 2s) : random_.between(2s, 15s);
  const Time end = engine_.now() + span;
  Incidents& incidents = oracle_.incidents;
  const auto announce = [&](const std::string& what) {
    engine_.note("fault", what + " until " + seconds_text(end));
  };

  // A crash with bytes stuck in a socket is too rare to be left to chance.
  const bool is_stall = fault == Fault::device_stall || fault == Fault::uplink_stall;
  if (is_stall && plan_.has(Fault::crash) && end < plan_.length && random_.chance(50)) {
    engine_.after(span / 4, [this] { kill(Fault::crash); });
  }

  switch (fault) {
    case Fault::device_stall:
      announce("the link of " + device.options.id + " is down");
      return extend(device.route.down_until, end);
    case Fault::device_cut:
      return cut(device.socket());
    case Fault::device_deaf:
      engine_.note("fault", device.options.id + " stops acknowledging");
      return device.go_deaf();
    case Fault::device_wipe:
      // Before MQTT 5 a Clean Start also means that the session does not persist.
      if (device.options.version == Version::v5) device.wipe();
      return;
    case Fault::device_move:

      depart(resident, random_.one_of({Farewell::disconnect, Farewell::close, Farewell::silence}));
      return engine_.after(span / 4, [this, &device] { device.go_to(broker_.listener(true), true); });
    case Fault::device_rename:
      depart(resident, random_.one_of({Farewell::disconnect, Farewell::close, Farewell::silence}));
      device.rename(device.options.user_name == "user" ? "user/2" : "user");
      engine_.note("fault", device.options.id + " is now " + device.options.user_name);
      return engine_.after(span / 4, [this, &device] { device.go_to(machine_.listener(), false); });
    case Fault::lock_out:
      announce("the broker closes on " + device.options.id);
      extend(resident.locked_out_until, end);
      return;
    case Fault::impostor:
      return impersonate(resident);
    case Fault::uplink_stall:
      announce("the uplink is down");
      extend(incidents.uplink_down, end);
      oracle_.age.stalls.add(engine_.now(), end);
      return extend(uplink_.down_until, end);
    case Fault::uplink_cut: {
      Socket* far_end = broker_.socket_of(device.options.id);
      if (far_end == nullptr) return;
      oracle_.age.ways[resident.index].unlinked.set(true, engine_.now());
      return cut(&far_end->other_end());
    }
    case Fault::broker_restart:
    case Fault::broker_wipe:
      announce("the broker is down");
      extend(incidents.broker_down, end);
      if (plan_.has(Fault::impostor)) engine_.after(span / 2, [this, &resident] { impersonate(resident); });
      return broker_.go_down(incidents.broker_down - engine_.now(), fault == Fault::broker_restart);
    case Fault::failover:
      extend(incidents.broker_down, end);
      return broker_.lose_node(random_.below(2), span);
    case Fault::hold_up:
      if (!is_responsive()) return;
      oracle_.age.hold_ups.add(engine_.now(), end);
      return machine_.hold_up(span);
    case Fault::crash:
    case Fault::reboot:
    case Fault::new_container:
      return machine_.after_events(random_.below(12), [this, fault] { kill(fault); });
    case Fault::clean_stop:
      return stop_cleanly();
    case Fault::clock_step:
      return step_clock();
    case Fault::disk_full:
      announce("the disk is full");

      oracle_.on_disk_filling();
      return extend(machine_.disk_full_until, end);
    case Fault::reload:
      if (stopping_ || machine_.is_held_up()) return;
      if (has_stored_messages()) situations_.reach("machine: reloaded with messages stored");
      set_rules(draw_rules(random_));
      if (machine_.is_running()) machine_.reload();
      return;
    case Fault::purge:
      return purge(resident);
  }
}

bool World::has_stored_messages() const {
  return machine_.is_running() && machine_.gateway().status().stored[0].messages > 0;
}

// As a NAT that forgets a connection: either end may be told, or both.
void World::cut(Socket* socket) {
  if (socket == nullptr) return;
  engine_.note("fault", "a connection is cut");
  const std::size_t told = random_.below(3);
  const Closure closure = random_.chance(50) ? Closure::reset : Closure::failed;
  if (told != 0) socket->sever(closure);
  if (told != 1) socket->other_end().sever(closure);
}

void World::impersonate(Resident& resident) {
  if (resident.device.options.user_name.empty()) return;
  engine_.note("fault", "a wrong password is tried for " + resident.device.options.id);
  Wire& impostor = *impostors_.emplace_back(std::make_unique<Impostor>(engine_, resident.device.options));
  impostor.socket = &network_.connect(resident.device.route, impostor, machine_.listener());
}

void World::kill(Fault fault) {
  const bool power = fault == Fault::reboot;
  if (!machine_.is_running()) return;
  stopping_ = false;

  const bool commit_survives = random_.chance(50);
  if (power ? machine_.cut_power(commit_survives) : machine_.crash(commit_survives)) {
    situations_.reach("machine: crashed with a batch out");
  }
  oracle_.on_death();
  oracle_.age.hold_ups.set(false, engine_.now());
  const Duration downtime = random_.chance(50) ? random_.between(10ms, 1s) : random_.between(1s, 12s);
  restart_after(downtime);
  if (fault == Fault::crash) return;
  oracle_.age.memory_lost = engine_.now();
  oracle_.incidents.reboot = engine_.now() + downtime;
  if (!machine_.synchronised) oracle_.incidents.clock_doubt = engine_.now();
  if (!power) return machine_.change_boot_id();
  machine_.synchronised = random_.chance(50);
  // Without a battery the clock goes on from where it stopped, or from long ago.
  machine_.wall_error = machine_.synchronised
                            ? 0ms
                            : random_.one_of<Duration>({machine_.wall_error - downtime, -24h * 400, 1h});
  if (machine_.synchronised || random_.chance(30)) return;
  engine_.after(downtime + random_.between(0ms, 10s), [this] {
    engine_.note("machine", "the clock is synchronised");
    machine_.wall_error = 0ms;
    machine_.synchronised = true;
  });
}

void World::stop_cleanly() {
  if (!is_responsive()) return;
  stopping_ = true;
  oracle_.incidents.restart = far_future;
  machine_.stop([this] {
    situations_.reach("machine: clean stop");
    stopping_ = false;
    oracle_.incidents.restart = engine_.now();
    restart_after(random_.between(10ms, 8s));
  });
}

void World::restart_after(Duration downtime) {
  engine_.after(downtime, [this] { machine_.start(); });
}

void World::step_clock() {
  if (has_stored_messages()) situations_.reach("machine: clock stepped with messages stored");
  machine_.wall_error = random_.one_of<Duration>({0s, 0s, -3s, 3s, -1h, 1h});
  // A clock that is wrong and says that it is right can bridge no reboot, and the design does not claim so.
  machine_.synchronised =
      machine_.wall_error == 0ms ||
      (!plan_.has(Fault::reboot) && !plan_.has(Fault::new_container) && random_.chance(50));
  if (!machine_.synchronised) oracle_.incidents.clock_doubt = engine_.now();
  engine_.note("fault", "the clock is now off by " + seconds_text(machine_.wall_error));
}

void World::purge(Resident& resident) {
  if (!is_responsive()) return;
  const Direction direction = random_.chance(70) ? Direction::to_device : Direction::from_device;
  engine_.note("fault", "purge of " + resident.device.options.id);
  oracle_.on_purge(resident.index);
  machine_.call([&](core::Gateway& gateway, const core::Clocks& clocks) {
    for (const auto& view : gateway.devices_named(resident.device.options.id)) {
      gateway.purge(view.id, direction, clocks);
    }
  });
}

}  // namespace freshgate::sim
