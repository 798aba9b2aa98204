// The course of a run, its ordinary traffic, and the checks at its end.
#include "tests/sim/world.hpp"

#include <algorithm>

namespace freshgate::sim {
namespace {

// Longer than any fault, and than the longest keep-alive takes to run out after it.
constexpr Duration time_to_heal = 75s;
constexpr Duration time_to_drain = 10min;

}  // namespace

World::Resident::Resident(World& world, std::size_t number)
    : device(world.engine_, world.network_, world, world.plan_.devices[number]), index(number) {
  device.route = world.plan_.device_routes[number];
}

World::World(std::uint64_t seed, bool tracing, Situations& situations, store::Database& database)
    : situations_(situations),
      engine_(seed, tracing),
      random_(engine_.random),
      plan_(random_),
      network_(engine_),
      uplink_(plan_.uplink),
      broker_(engine_),
      oracle_(engine_, plan_, machine_, situations),
      machine_(engine_, network_, uplink_, broker_.listener(), oracle_, database) {
  if (tracing) engine_.note("plan", plan_.describe());
  for (std::size_t index = 0; index < plan_.devices.size(); ++index) residents_.emplace_back(*this, index);
  oracle_.on_session_denied = [this](std::size_t index) { residents_[index].device.hear_of_lost_session(); };
  broker_.options = plan_.broker;
  broker_.passwords = {{"user", "secret"}, {"user/2", "secret"}};
  broker_.closes_on = [this](const codec::Connect& connect) {
    return !connect.client_id.empty() &&
           engine_.now() < residents_[connect.client_id.back() - '0'].locked_out_until;
  };
  broker_.denied_filter = "from/+/denied/+";
  listen_to_broker();
  machine_.add_address(broker_.listener(false, 1));
  machine_.options = plan_.machine;
  machine_.settings.upstreams = {plan_.upstream};
  machine_.settings.limits = plan_.limits;
  machine_.settings.clock = plan_.clock;
  machine_.synchronised = plan_.starts_synchronised;
  if (!machine_.synchronised) machine_.wall_error = random_.one_of<Duration>({0s, -3s, -1h});
  set_rules(plan_.rules);
}

World::~World() = default;

void World::listen_to_broker() {
  broker_.on_sent = [this](const Letter& letter) {
    if (Entry* entry = oracle_.entry_of(letter.payload)) entry->left_broker = engine_.now();
  };
  broker_.on_pumped = [this](const std::string& id, const Outbox& outbox) {
    TrueAge::Way& way = oracle_.age.ways[id.back() - '0'];
    way.kept_back.set(outbox.kept_back(), engine_.now());
    way.busy.set(outbox.size() > 0, engine_.now());
  };
  broker_.on_received = [this](const Letter& letter) { oracle_.on_received(letter, false); };
  broker_.on_forgotten = [this](const Letter& letter) { on_forgotten(letter); };
  broker_.on_session_created = [this](const std::string& id) { oracle_.on_session_created(id); };
  broker_.on_will_lost = [this](const std::string& id) { residents_[id.back() - '0'].will_lost = true; };
  broker_.on_takeover = [this](const std::string& id, bool by_gateway) {
    oracle_.on_takeover(id, by_gateway);
  };
  broker_.on_routed = [this](const Letter& letter) {
    oracle_.on_run(letter);
    const Entry* entry = oracle_.entry_of(letter.payload);
    if (entry == nullptr || entry->sort != Sort::status) return;
    Resident& resident = residents_[entry->device];
    if (!resident.device.is_direct()) resident.will_lost = false;
    if (!is_busy() || random_.chance(50)) return;
    engine_.after(0ms, [this, device = entry->device] {
      situations_.reach("command: sent in answer to online");
      broker_.publish(oracle_.compose({.device = device, .sort = Sort::command}, 0).letter);
    });
  };
}

void World::set_rules(const Rules& rules) {
  if (engine_.tracing()) engine_.note("policy", rules.text());
  oracle_.on_rules(rules);
  set_policy(machine_.settings, rules.text());
}

std::string World::run() {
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

  for (const auto step : {&World::check_absent_statuses, &World::bring_everyone_back,
                          &World::check_fresh_commands, &World::check_idle, &World::check_final_statuses}) {
    if (engine_.failure().empty()) (this->*step)();
  }
  return engine_.failure();
}

void World::on_connected(Device& device) {
  Resident& resident = residents_[device.options.id.back() - '0'];
  resident.left_politely = false;
  if (!device.options.has_will) return;
  const Entry online{.device = resident.index,
                     .direction = Direction::from_device,
                     .sort = Sort::status,
                     .letter = {.retain = true}};
  device.publish(oracle_.compose(online, 0).letter);
}

void World::on_received(const Device& device, const codec::Publish& publish) {
  if (!device.is_direct()) oracle_.on_received(Letter::of(publish), publish.dup);
}

void World::on_run(const Device& device, const Letter& letter) {
  const Entry* run = oracle_.entry_of(letter.payload);
  if (const std::optional<Letter> answer =
          run != nullptr && !device.is_direct() ? answer_to(*run) : std::nullopt)
    residents_[run->device].device.publish(*answer);
  if (!device.is_direct()) return oracle_.on_run(letter);
  if (Entry* entry = oracle_.entry_of(letter.payload)) entry->ran_elsewhere = true;
}

void World::on_forgotten(const Letter& letter) {
  if (Entry* entry = oracle_.entry_of(letter.payload)) entry->forgotten = true;
}

void World::make_traffic() {
  if (!is_busy()) return;
  Resident& resident = any_resident();
  const Direction direction = random_.chance(65) ? Direction::to_device : Direction::from_device;
  const std::size_t burst = random_.chance(5) ? random_.one_of({2, 3, 5, 8, 13, 13, 50}) : 1;
  for (std::size_t count = 0; count < burst; ++count) send_one(resident, direction);
  engine_.after(random_.between(0ms, 2 * plan_.mean_gap), [this] { make_traffic(); });
}

void World::send_one(Resident& resident, Direction direction) {
  Device& device = resident.device;
  const bool to_device = direction == Direction::to_device;
  if (!to_device && !device.is_connected()) return;
  Entry entry{.device = resident.index,
              .direction = direction,
              .sort = plan_.sorts[random_.below(plan_.sorts.size())]};
  const bool only_to_devices =
      entry.sort == Sort::state || entry.sort == Sort::live || entry.sort > Sort::dated;
  if (to_device ? entry.sort == Sort::denied : only_to_devices) entry.sort = Sort::plain;

  Letter& letter = entry.letter;
  using enum codec::QoS;
  letter.qos =
      std::min(random_.one_of({at_most_once, at_least_once, at_least_once, exactly_once, exactly_once}),
               device.options.qos);
  if (random_.chance(35)) letter.expiry_s = random_.one_of({1U, 2U, 4U, 8U, 30U, 3000U});
  if (!to_device && entry.sort == Sort::plain && random_.chance(5)) letter.expiry_s = 0;
  letter.retain =
      entry.sort == Sort::state ? random_.chance(50) : entry.sort == Sort::command && random_.chance(5);
  if (letter.retain) letter.qos = std::min(letter.qos, at_least_once);
  if (entry.sort == Sort::dated && random_.chance(95)) {
    entry.issued = engine_.wall() - random_.one_of<Duration>({0s, 0s, 0s, 0s, 2s, 4s, 2h, -2s, -1min});
  }
  if (plan_.weather == Weather::steady) {
    // A command with less than a round trip to live gets even a sound connection reset.
    if (entry.issued) entry.issued = engine_.wall();
    if (letter.expiry_s) letter.expiry_s = 30;
  }
  if (entry.sort == Sort::once) {
    entry.id = random_.chance(70) || last_id_ < 3 ? ++last_id_ : last_id_ - random_.below(3);
  }
  const Letter& composed = oracle_.compose(std::move(entry), random_.chance(5) ? 300 : 0).letter;
  to_device ? broker_.publish(composed) : device.publish(composed);
}

void World::wander(Resident& resident) {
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

void World::depart(Resident& resident, Farewell farewell) {
  if (resident.device.is_connected()) resident.left_politely = farewell == Farewell::disconnect;
  resident.device.leave(farewell);
}

void World::check_absent_statuses() {
  if (!machine_.is_committing()) oracle_.audit_quotas();
  for (const Resident& resident : residents_) {
    const DeviceOptions& options = resident.device.options;
    if (!resident.device.is_away() || !options.has_will || resident.left_politely) continue;
    const std::string status = broker_.retained(options.status_topic());
    if (status.empty() || status == "offline" || oracle_.dropped_status(resident.index)) continue;
    if (!is_missing_will_excused(resident))
      engine_.fail("truthful status", options.id + " is gone, and its status is still online");
  }
}

bool World::is_missing_will_excused(const Resident& resident) {
  const Device& device = resident.device;
  const DeviceOptions& options = device.options;
  const bool looks_connected = oracle_.has_link(resident.index) || broker_.has_will(options.id);
  const Entry* status = oracle_.entry_of(broker_.retained(options.status_topic()));
  const auto is_its_will = [&](const core::Message& message) {
    return message.origin == core::Origin::will && message.topic == options.status_topic();
  };
  const bool has_alarm = machine_.gateway().status().devices_stranded > 0;
  return situations_.excuse(Excuse::gone_without_keep_alive, options.keep_alive_s == 0 && looks_connected) ||
         situations_.excuse(Excuse::spool_followed_will, device.is_direct() && !status->arrivals.empty()) ||
         situations_.excuse(Excuse::will_lost_by_broker, resident.will_lost) ||
         situations_.excuse(Excuse::login_unwritten, oracle_.lost_login(resident.index)) ||
         situations_.excuse(Excuse::will_needs_password,
                            has_alarm && std::ranges::any_of(machine_.database.all_messages(), is_its_will));
}

void World::bring_everyone_back() {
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
  const Time limit = engine_.now() + time_to_drain;
  unsigned calm_rounds = 0;
  while (calm_rounds < 3 && engine_.failure().empty()) {
    engine_.run_for(3s);
    release_spools();
    calm_rounds = is_drained() ? calm_rounds + 1 : 0;
    if (engine_.now() > limit)
      engine_.fail("drains", "messages are still waiting, or a device is not served");
  }
}

// As an operator would, who has seen the alarm.
void World::release_spools() {
  for (const Resident& resident : residents_) {
    const auto views = machine_.gateway().devices_named(resident.device.options.id);
    const auto heir = std::ranges::find(views, core::DeviceState::relaying, &core::DeviceView::state);
    for (const core::DeviceView& view : views) {
      if (heir == views.end() || view.id == heir->id) continue;
      // The queue of a former user name waits for a device that will not come back.
      oracle_.on_purge(resident.index);
      machine_.call([&](core::Gateway& gateway, const core::Clocks& clocks) {
        gateway.purge(view.id, Direction::to_device, clocks);
      });
      if (!view.stranded) continue;
      engine_.note("world", "releases a spool of " + resident.device.options.id);
      situations_.reach("message: released from a stranded spool");
      oracle_.on_release(resident.index);
      machine_.call([&](core::Gateway& gateway, const core::Clocks& clocks) {
        gateway.release(view.id, heir->id, clocks);
      });
    }
  }
}

bool World::is_drained() {
  const core::StatusView status = machine_.gateway().status();
  const auto is_served = [this](const Resident& resident) {
    const std::string& id = resident.device.options.id;
    return resident.device.is_connected() && !resident.device.has_unfinished_publishes() &&
           broker_.socket_of(id) != nullptr && broker_.waiting_for(id) == 0;
  };
  return std::all_of(residents_.begin(), residents_.end(), is_served) && status.stored[0].messages == 0 &&
         status.stored[1].messages == 0;
}

// A guard that stays shut after the trouble is over would pass every other check.
void World::check_fresh_commands() {
  std::vector<const Entry*> commands;
  for (const Resident& resident : residents_) {
    const DeviceOptions& options = resident.device.options;
    const bool may_have_ended = options.session_expiry_s < 3600 && oracle_.lost_denial(resident.index);
    if (!broker_.is_subscribed(options.id) &&
        situations_.excuse(Excuse::denial_lost_of_ended_session, may_have_ended))
      continue;
    const Entry command{
        .device = resident.index, .sort = Sort::command, .letter = {.qos = resident.device.options.qos}};
    commands.push_back(&oracle_.compose(command, 0));
    broker_.publish(commands.back()->letter);
  }
  engine_.run_for(12s);
  for (const Entry* command : commands) {
    const bool too_slow = residents_[command->device].device.options.slowest_answer > 1s;
    if (command->runs == 1 || (too_slow && command->receipts > 0)) continue;
    engine_.fail("fresh commands arrive", command->name() + " did not, although all is well");
  }
}

void World::check_idle() {
  const std::uint64_t commits = oracle_.commits();
  engine_.run_for(10s);
  if (oracle_.commits() != commits) engine_.fail("an idle gateway writes nothing", "it did");
  oracle_.audit();
}

void World::check_final_statuses() {
  const auto check = [this](bool online) {
    for (const Resident& resident : residents_) {
      const DeviceOptions& options = resident.device.options;
      if (!options.has_will || (online && oracle_.dropped_status(resident.index))) continue;
      const std::string status = broker_.retained(options.status_topic());
      if ((status == "offline") == online) engine_.fail("truthful status", options.id + " ends as " + status);
      situations_.reach(online ? "status: ended online" : "status: ended offline");
    }
  };
  check(true);
  for (Resident& resident : residents_) depart(resident, Farewell::close);
  engine_.run_for(5s);
  check(false);
}

}  // namespace freshgate::sim
