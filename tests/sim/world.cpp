// A relay's traffic, and the checks at the end of its run.
#include "tests/sim/world.hpp"

#include <algorithm>

namespace freshgate::sim {

World::World(std::uint64_t seed, bool tracing, Situations& situations, store::Database& database)
    : Scene(seed, tracing, situations, database, Plan::Kind::relay, make_judge<Oracle>),
      oracle_(static_cast<Oracle&>(judge())) {
  listen_to_broker();
}

std::string World::run() {
  play();
  for (const auto step : std::initializer_list<void (World::*)()>{
           &World::check_absent_statuses, &World::bring_everyone_back, &World::check_fresh_commands,
           &World::check_idle, &World::check_final_statuses}) {
    if (engine_.failure().empty()) (this->*step)();
  }
  return engine_.failure();
}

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
  broker_.on_throttled = [this](const Letter& letter) {
    if (Entry* entry = oracle_.entry_of(letter.payload)) ++entry->throttled;
  };
  broker_.on_forgotten = [this](const Letter& letter) { on_forgotten(letter); };
  broker_.on_session_created = [this](const std::string& id) { oracle_.on_session_created(id); };
  broker_.on_direct_session_created = [this](const std::string& id) {
    residents_[id.back() - '0'].device.hear_of_lost_session();
  };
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

void World::on_connected(Device& device) {
  Resident& resident = residents_[device.options.id.back() - '0'];
  resident.left_politely = false;
  resident.was_last_direct = device.is_direct();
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

// It follows the spool, which a narrow window or a broker's throttling can make last for minutes.
void World::await_will(const DeviceOptions& options) {
  const Time limit = engine_.now() + 10min;
  while (broker_.retained(options.status_topic()) != "offline" && broker_.socket_of(options.id) != nullptr &&
         machine_.gateway().status().stored[1].messages > 0 && engine_.now() < limit &&
         engine_.failure().empty())
    engine_.run_for(3s);
}

void World::check_absent_statuses() {
  if (!machine_.is_committing()) audit_quotas();
  for (const Resident& resident : residents_) {
    const DeviceOptions& options = resident.device.options;
    if (!resident.device.is_away() || !options.has_will || resident.left_politely) continue;
    await_will(options);
    const std::string status = broker_.retained(options.status_topic());
    if (status.empty() || status == "offline" || oracle_.dropped_status(resident.index)) continue;
    if (!is_missing_will_excused(resident))
      engine_.fail("truthful status", options.id + " is gone, and its status is still online");
  }
}

bool World::is_missing_will_excused(const Resident& resident) {
  const DeviceOptions& options = resident.device.options;
  const bool looks_connected = oracle_.has_link(resident.index) || broker_.has_will(options.id);
  const Entry* status = oracle_.entry_of(broker_.retained(options.status_topic()));
  const auto is_its_will = [&](const core::Message& message) {
    return message.origin == core::Origin::will && message.topic == options.status_topic();
  };
  const bool has_alarm = machine_.gateway().status().devices_stranded > 0;
  return situations_.excuse(Excuse::gone_without_keep_alive, options.keep_alive_s == 0 && looks_connected) ||
         situations_.excuse(
             Excuse::spool_followed_will,
             (resident.was_last_direct || resident.device.is_direct()) && !status->arrivals.empty()) ||
         situations_.excuse(Excuse::will_lost_by_broker, resident.will_lost) ||
         situations_.excuse(Excuse::login_unwritten, oracle_.lost_login(resident.index)) ||
         situations_.excuse(Excuse::will_needs_password,
                            has_alarm && std::ranges::any_of(machine_.database.all_messages(), is_its_will));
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
  release_spools();
  const core::StatusView status = machine_.gateway().status();
  const auto is_served = [this](const Resident& resident) {
    const std::string& id = resident.device.options.id;
    return resident.device.is_connected() && !resident.device.has_unfinished_publishes() &&
           broker_.socket_of(id) != nullptr && broker_.waiting_for(id) == 0;
  };
  return std::all_of(residents_.begin(), residents_.end(), is_served) && status.stored[0].messages == 0 &&
         status.stored[1].messages == 0;
}

void World::check_idle() {
  idle();
  oracle_.audit();
}

// A guard that stays shut after the trouble is over would pass every other check.
void World::check_fresh_commands() {
  std::vector<const Entry*> commands;
  for (const Resident& resident : residents_) {
    const DeviceOptions& options = resident.device.options;
    const bool may_have_ended = options.session_expiry_s < 3600 && oracle_.lost_denial(resident.index);
    if (!broker_.is_subscribed(options.id) &&
        (situations_.excuse(Excuse::denial_lost_of_ended_session, may_have_ended) ||
         situations_.excuse(Excuse::clean_start_late, oracle_.wiped_moved_session(resident.index))))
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
