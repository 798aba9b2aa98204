// The course of a run, and the things that go wrong in it. Each heals by itself.
#include "tests/sim/scene.hpp"

#include <algorithm>
#include <array>

namespace freshgate::sim {
namespace {

// Longer than any fault, and than the longest keep-alive takes to run out after it.
constexpr Duration time_to_heal = 75s;
constexpr Duration time_to_drain = 10min;
constexpr Duration time_for_each = 5s;  // stored message, at the slowest device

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

Scene::Resident::Resident(Scene& scene, std::size_t number)
    : device(scene.engine_, scene.network_, scene, scene.plan_.devices[number]), index(number) {
  device.route = scene.plan_.device_routes[number];
}

Scene::Scene(std::uint64_t seed, bool tracing, Situations& situations, store::Database& database,
             Plan::Kind kind, JudgeMaker make)
    : situations_(situations),
      engine_(seed, tracing),
      random_(engine_.random),
      plan_(random_, kind),
      network_(engine_),
      uplink_(plan_.uplink),
      broker_(engine_),
      judge_(make(engine_, plan_, machine_, situations)),
      machine_(engine_, network_, uplink_, broker_.listener(), *judge_, database) {
  if (tracing) engine_.note("plan", plan_.describe());
  for (std::size_t index = 0; index < plan_.devices.size(); ++index) residents_.emplace_back(*this, index);
  judge_->on_session_denied = [this](std::size_t index) { residents_[index].device.hear_of_lost_session(); };
  broker_.options = plan_.broker;
  broker_.passwords = {{"user", "secret"}, {"user/2", "secret"}};
  broker_.closes_on = [this](const codec::Connect& connect) {
    const auto is_locked_out = [this](const Resident& resident) {
      return engine_.now() < resident.locked_out_until;
    };
    if (connect.client_id == site_id) return std::ranges::any_of(residents_, is_locked_out);
    return !connect.client_id.empty() && is_locked_out(residents_[connect.client_id.back() - '0']);
  };
  broker_.denied_filter = "from/+/denied/+";

  machine_.add_address(broker_.listener(false, 1));
  machine_.options = plan_.machine;
  machine_.settings.upstreams = {plan_.upstream};
  machine_.settings.limits = plan_.limits;
  machine_.settings.clock = plan_.clock;
  machine_.synchronised = plan_.starts_synchronised;
  if (!machine_.synchronised) machine_.wall_error = random_.one_of<Duration>({0s, -3s, -1h});
  set_rules(plan_.rules);
}

Scene::~Scene() = default;

void Scene::set_rules(const Rules& rules) {
  if (engine_.tracing()) engine_.note("policy", rules.text());
  judge_->on_rules(rules);
  set_policy(machine_.settings, rules.text());
}

void Scene::play() {
  machine_.start();
  for (Resident& resident : residents_) {
    resident.device.go_to(machine_.listener(), false);
    if (plan_.weather == Weather::steady || random_.chance(15)) continue;
    engine_.after(random_.between(2s, 10s), [this, &resident] { wander(resident); });
  }
  engine_.at(1500ms, [this] { make_traffic(); });
  for (std::size_t count = 0; count < plan_.fault_count; ++count) {
    const Fault fault = plan_.faults[random_.below(plan_.faults.size())];
    engine_.at(random_.between(1s, plan_.length), [this, fault] { strike(fault); });
  }
  engine_.run_for(plan_.length);
  machine_.after_events(0, nullptr);
  engine_.run_for(time_to_heal);
  if (!machine_.is_running() || stopping_) engine_.fail("clean stop", "the gateway did not stop");
}

void Scene::make_traffic() {
  if (!is_busy()) return;
  Resident& resident = any_resident();
  const Direction direction = random_.chance(65) ? Direction::to_device : Direction::from_device;
  const std::size_t burst = random_.chance(5) ? random_.one_of({2, 3, 5, 8, 13, 13, 50}) : 1;
  for (std::size_t count = 0; count < burst; ++count) send_one(resident, direction);
  engine_.after(random_.between(0ms, 2 * plan_.mean_gap), [this] { make_traffic(); });
}

void Scene::wander(Resident& resident) {
  if (!is_busy()) return;
  Device& device = resident.device;
  Duration stay = random_.between(1s, 12s);
  if (device.is_away()) {
    device.go_to(machine_.listener(), false);
  } else {
    stay = random_.chance(40) ? random_.between(0ms, 1s) : stay;
    using enum Farewell;
    const Farewell farewell = random_.one_of({disconnect, close, reset, silence});
    depart(resident, farewell);
    if (farewell == silence)
      device.route.down_until = std::max(device.route.down_until, engine_.now() + stay);
  }
  engine_.after(stay, [this, &resident] { wander(resident); });
}

void Scene::depart(Resident& resident, Farewell farewell) {
  if (resident.device.is_connected()) resident.left_politely = farewell == Farewell::disconnect;
  resident.device.leave(farewell);
}

void Scene::bring_everyone_back() {
  engine_.note("world", "everyone comes back");
  for (Resident& resident : residents_) {
    Device& device = resident.device;
    if (!device.is_away() && !device.is_direct() && !device.is_deaf() && device.options.keep_alive_s != 0)
      continue;
    // Without a keep-alive, a device may never notice that its connection has died.
    if (plan_.weather == Weather::steady) continue;
    depart(resident, Farewell::disconnect);
    engine_.after(1s, [this, &device] { device.go_to(machine_.listener(), false); });
  }
  const auto waiting = static_cast<Duration::rep>(machine_.gateway().status().stored[0].messages);
  const Time limit = engine_.now() + time_to_drain + waiting * time_for_each;
  unsigned calm_rounds = 0;
  while (calm_rounds < 3 && engine_.failure().empty()) {
    engine_.run_for(3s);

    calm_rounds = is_drained() ? calm_rounds + 1 : 0;
    if (engine_.now() > limit)
      engine_.fail("drains", "messages are still waiting, or a device is not served");
  }
}

void Scene::idle() {
  const std::uint64_t commits = judge_->commits;
  engine_.run_for(10s);
  if (judge_->commits != commits) engine_.fail("an idle gateway writes nothing", "it did");
  audit_quotas();
}

void Scene::audit_quotas() {
  std::array<core::Usage, 2> on_disk;
  for (const core::Message& message : machine_.database.all_messages()) {
    core::Usage& usage = on_disk[static_cast<std::size_t>(message.key.direction)];
    ++usage.messages;
    usage.bytes += message.size();
  }
  const auto counted = machine_.gateway().status().stored;
  for (const std::size_t lane : {0, 1}) {
    if (counted[lane].messages == on_disk[lane].messages && counted[lane].bytes == on_disk[lane].bytes)
      continue;
    engine_.fail("quotas", "the gateway counts " + std::to_string(counted[lane].messages) + " messages of " +
                               std::to_string(counted[lane].bytes) + " bytes, the disk has " +
                               std::to_string(on_disk[lane].messages) + " of " +
                               std::to_string(on_disk[lane].bytes));
  }
}

void Scene::strike(Fault fault) {
  Resident& resident = any_resident();
  Device& device = resident.device;
  const Duration span = random_.chance(30) ? random_.between(10ms, 2s) : random_.between(2s, 15s);
  const Time end = engine_.now() + span;
  Incidents& incidents = judge_->incidents;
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
      judge_->age.stalls.add(engine_.now(), end);
      return extend(uplink_.down_until, end);
    case Fault::uplink_cut: {
      const bool is_site = plan_.kind == Plan::Kind::site;
      Socket* far_end = broker_.socket_of(is_site ? std::string(site_id) : device.options.id);
      if (far_end == nullptr) return;
      judge_->age.ways[is_site ? 0 : resident.index].unlinked.set(true, engine_.now());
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
      judge_->age.hold_ups.add(engine_.now(), end);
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
      judge_->full_disk.add(engine_.now(), end);
      if (random_.chance(40)) {
        announce("the disk is full");
        return machine_.fill_disk(end);
      }
      announce("the disk is stuck");
      return extend(machine_.disk_stuck_until, end);
    case Fault::reload:
      if (stopping_ || machine_.is_held_up()) return;
      if (has_stored_messages()) situations_.reach("machine: reloaded with messages stored");
      set_rules(draw_rules(random_));
      if (machine_.is_running()) machine_.reload();
      return;
    case Fault::purge:
      return purge(resident);
    case Fault::cancel:
      return cancel_until(end);
    case Fault::throttle:
      announce("the broker throttles");
      return throttle_until(end);
  }
}

bool Scene::has_stored_messages() const {
  return machine_.is_running() && machine_.gateway().status().stored[0].messages > 0;
}

// As a NAT that forgets a connection: either end may be told, or both.
void Scene::cut(Socket* socket) {
  if (socket == nullptr) return;
  engine_.note("fault", "a connection is cut");
  const std::size_t told = random_.below(3);
  const Closure closure = random_.chance(50) ? Closure::reset : Closure::failed;
  if (told != 0) socket->sever(closure);
  if (told != 1) socket->other_end().sever(closure);
}

void Scene::impersonate(Resident& resident) {
  if (resident.device.options.user_name.empty()) return;
  engine_.note("fault", "a wrong password is tried for " + resident.device.options.id);
  Wire& impostor = *impostors_.emplace_back(std::make_unique<Impostor>(engine_, resident.device.options));
  impostor.socket = &network_.connect(resident.device.route, impostor, machine_.listener());
}

void Scene::kill(Fault fault) {
  const bool power = fault == Fault::reboot;
  if (!machine_.is_running()) return;
  stopping_ = false;

  const bool commit_survives = random_.chance(50);
  if (power ? machine_.cut_power(commit_survives) : machine_.crash(commit_survives)) {
    situations_.reach("machine: crashed with a batch out");
  }
  judge_->on_death();
  judge_->age.on_death(engine_.now());
  const Duration downtime = random_.chance(50) ? random_.between(10ms, 1s) : random_.between(1s, 12s);
  restart_after(downtime);
  if (fault == Fault::crash) return;
  judge_->age.memory_lost = engine_.now();
  judge_->incidents.reboot = engine_.now() + downtime;
  if (!machine_.synchronised) judge_->incidents.clock_doubt = engine_.now();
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

void Scene::stop_cleanly() {
  if (!is_responsive()) return;
  stopping_ = true;
  judge_->incidents.restart = far_future;
  machine_.stop([this] {
    situations_.reach("machine: clean stop");
    stopping_ = false;
    judge_->incidents.restart = engine_.now();
    restart_after(random_.between(10ms, 8s));
  });
}

void Scene::restart_after(Duration downtime) {
  engine_.after(downtime, [this] { machine_.start(); });
}

void Scene::step_clock() {
  if (has_stored_messages()) situations_.reach("machine: clock stepped with messages stored");
  machine_.wall_error = random_.one_of<Duration>({0s, 0s, -3s, 3s, -1h, 1h});
  // A clock that is wrong and says that it is right can bridge no reboot, and the design does not claim so.
  machine_.synchronised =
      machine_.wall_error == 0ms ||
      (!plan_.has(Fault::reboot) && !plan_.has(Fault::new_container) && random_.chance(50));
  if (!machine_.synchronised) judge_->incidents.clock_doubt = engine_.now();
  engine_.note("fault", "the clock is now off by " + seconds_text(machine_.wall_error));
}

void Scene::purge(Resident& resident) {
  if (!is_responsive()) return;
  const Direction direction = random_.chance(70) ? Direction::to_device : Direction::from_device;
  engine_.note("fault", "purge of " + resident.device.options.id);
  judge_->on_purge(resident.index);
  const bool is_uplink = plan_.kind == Plan::Kind::site && direction == Direction::from_device;
  machine_.call([&](core::Gateway& gateway, const core::Clocks& clocks) {
    for (const auto& view :
         gateway.devices_named(is_uplink ? std::string(site_id) : resident.device.options.id)) {
      gateway.purge(view.id, direction, clocks);
    }
  });
}

// An operator who watches the queues, and now and then cancels a command.
void Scene::cancel_until(Time end) {
  if (engine_.now() >= end || !is_busy()) return;
  engine_.after(random_.between(0ms, 2s), [this, end] { cancel_until(end); });
  if (!is_responsive()) return;
  std::vector<core::Message> commands = machine_.database.all_messages();
  std::erase_if(commands, [](const core::Message& message) { return !message.progress.command; });
  if (commands.empty()) return;
  const core::Message& command = commands[random_.below(commands.size())];
  Entry* entry = judge_->entry_in(command.key);
  if (entry == nullptr) return;
  engine_.note("fault", "cancel of " + entry->name());
  entry->cancel = std::max(entry->cancel, Entry::Cancel::asked);
  const auto judge_answer = [this, entry](core::Cancellation answer) {
    engine_.note("operator", describe(answer));
    if (answer != core::Cancellation::cancelled) return;
    entry->cancel = Entry::Cancel::promised;
    if (entry->receipts > 0 && !entry->has_other_copies())
      engine_.fail("cancel", entry->name() + " is said never to have been sent");
    situations_.reach("command: cancelled in time");
  };
  machine_.call([&](core::Gateway& gateway, const core::Clocks& clocks) {
    gateway.cancel(command.number != 0 ? command.number : command.key.sequence, judge_answer, clocks);
  });
}

void Scene::throttle_until(Time end) {
  broker_.options.publishes_per_second = random_.one_of({1U, 2U, 5U});
  engine_.at(end, [this] { broker_.options.publishes_per_second = 0; });
}

}  // namespace freshgate::sim
