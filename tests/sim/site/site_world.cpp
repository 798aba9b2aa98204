// A site's traffic, and the checks at the end of its run.
#include "tests/sim/site/site_world.hpp"

#include <algorithm>
#include <map>
#include <vector>

namespace freshgate::sim {
namespace {

std::size_t number_of(const Device& device) {
  return device.options.id.back() - '0';
}

}  // namespace

SiteWorld::SiteWorld(std::uint64_t seed, bool tracing, Situations& situations, store::Database& database)
    : Scene(seed, tracing, situations, database, Plan::Kind::site, make_judge<SiteOracle>),
      oracle_(static_cast<SiteOracle&>(judge())) {
  machine_.settings.access = std::make_shared<policy::Access>(
      policy::Access{.anonymous = true, .passwords = policy::PasswordHashes{{"user", hash_of("secret")}}});
  broker_.denied_filter = std::string(site_prefix) + broker_.denied_filter;
  listen_to_broker();
}

void SiteWorld::listen_to_broker() {
  broker_.on_sent = [this](const Letter& letter) {
    if (Post* post = oracle_.posts().find(letter.payload)) post->common.left_broker = engine_.now();
  };
  broker_.on_pumped = [this](const std::string& /*id*/, const Outbox& outbox) {
    TrueAge::Way& way = oracle_.age.ways.front();
    way.kept_back.set(outbox.kept_back(), engine_.now());
    way.busy.set(outbox.size() > 0, engine_.now());
  };
  broker_.on_received = [this](const Letter& letter) { oracle_.checks().on_received(cloud, letter, false); };
  broker_.on_routed = [this](const Letter& letter) {
    if (letter.topic.starts_with(std::string(site_prefix) + "notice/")) oracle_.checks().on_notice(letter);
    oracle_.checks().on_run(cloud, letter);
  };
  broker_.on_throttled = [this](const Letter& letter) {
    if (Entry* copy = oracle_.posts().find(letter.payload, cloud)) ++copy->throttled;
  };
  broker_.on_forgotten = [this](const Letter& letter) {
    if (Entry* copy = oracle_.posts().find(letter.payload, cloud)) copy->forgotten = true;
  };
  broker_.on_session_created = [this](const std::string& /*id*/) { oracle_.on_session_created(); };
}

std::string SiteWorld::run() {
  play();
  for (const auto step : std::initializer_list<void (SiteWorld::*)()>{
           &SiteWorld::bring_everyone_back, &SiteWorld::check_retained, &SiteWorld::check_fresh_commands,
           &SiteWorld::check_idle, &SiteWorld::check_statuses}) {
    if (engine_.failure().empty()) (this->*step)();
  }
  return engine_.failure();
}

void SiteWorld::on_connected(Device& device) {
  const std::size_t number = number_of(device);
  if (!device.options.has_will) return;
  send(number, Address::broker, {.device = number, .sort = Sort::status, .letter = {.retain = true}});
}

void SiteWorld::on_received(const Device& device, const codec::Publish& publish) {
  oracle_.checks().on_received(number_of(device), Letter::of(publish), publish.dup);
}

void SiteWorld::on_run(const Device& device, const Letter& letter) {
  const Entry* copy = oracle_.posts().find(letter.payload, number_of(device));
  if (const std::optional<Letter> answer = copy != nullptr ? answer_to(*copy) : std::nullopt)
    residents_[copy->device].device.publish(*answer);
  oracle_.checks().on_run(number_of(device), letter);
}

// It does not say which device has forgotten it, so it counts for each that has received it.
void SiteWorld::on_forgotten(const Letter& letter) {
  Post* post = oracle_.posts().find(letter.payload);
  if (post == nullptr) return;
  for (auto& [receiver, copy] : post->copies) copy.forgotten = copy.forgotten || copy.receipts > 0;
}

Post& SiteWorld::send(std::size_t sender, Address address, Entry entry) {
  Post& post = oracle_.posts().compose(sender, address, std::move(entry), engine_.now());
  Letter letter = post.common.letter;
  if (sender == cloud) letter.topic.insert(0, site_prefix);
  sender == cloud ? broker_.publish(letter) : residents_[sender].device.publish(letter);
  return post;
}

Entry SiteWorld::draw_message(QoS most) {
  using enum codec::QoS;
  Entry entry{.sort = plan_.sorts[random_.below(plan_.sorts.size())]};
  Letter& letter = entry.letter;
  letter.qos = std::min(random_.one_of({at_most_once, at_least_once, at_least_once, exactly_once}), most);
  const bool steady = plan_.weather == Weather::steady;
  if (random_.chance(35)) letter.expiry_s = steady ? 30 : random_.one_of({1U, 2U, 4U, 8U, 30U, 3000U});
  letter.retain = entry.sort == Sort::state || (entry.sort == Sort::command && !steady && random_.chance(5));
  if (letter.retain) letter.qos = std::min(letter.qos, at_least_once);
  if (entry.sort == Sort::state) letter.expiry_s.reset();
  if (entry.sort == Sort::dated && random_.chance(95))
    entry.issued = engine_.wall() - (steady ? 0s : random_.one_of<Duration>({0s, 0s, 0s, 2s, 2h, -1min}));
  if (entry.sort == Sort::once)
    entry.id = random_.chance(70) || last_id_ < 3 ? ++last_id_ : last_id_ - random_.below(3);
  return entry;
}

// `resident` sends if the direction is from a device, and the cloud otherwise.
void SiteWorld::send_one(Resident& resident, Direction direction) {
  using enum Address;
  const bool is_local = direction == Direction::from_device || random_.chance(30);
  if (is_local && !resident.device.is_connected()) return;
  const Address address = is_local ? random_.one_of({one_device, all_devices, broker, everyone})
                                   : random_.one_of({one_device, one_device, all_devices, everyone});
  Entry entry = draw_message(resident.device.options.qos);
  entry.device = address == broker ? resident.index : any_resident().index;
  if (entry.sort == Sort::denied && address != broker) entry.sort = Sort::plain;
  if (entry.sort == Sort::state && !is_local && random_.chance(20)) {
    // A clear, which the broker does not queue.
    const std::string topic =
        oracle_.posts().compose(cloud, address, entry, engine_.now()).common.letter.topic;
    return broker_.publish({std::string(site_prefix) + topic, "", QoS::at_most_once, {}, true});
  }
  send(is_local ? resident.index : cloud, address, std::move(entry));
}

bool SiteWorld::is_drained() {
  const core::StatusView status = machine_.gateway().status();
  const auto is_served = [](const Resident& resident) {
    return resident.device.is_connected() && !resident.device.has_unfinished_publishes();
  };
  const std::string id(site_id);
  return std::ranges::all_of(residents_, is_served) && broker_.socket_of(id) != nullptr &&
         broker_.waiting_for(id) == 0 && status.stored[0].messages == 0 && status.stored[1].messages == 0;
}

void SiteWorld::check_retained() {
  engine_.run_for(30s);
  std::map<std::string, std::string> kept;
  machine_.gateway().visit_state_values([&](const core::StateValue& value) {
    kept[value.topic] = value.payload;
    return true;
  });
  std::map<std::string, const Post*> last;
  for (const Post& post : oracle_.posts().all()) {
    if (post.common.sort == Sort::state) last[post.common.letter.topic] = &post;
  }
  const bool speaks_5 = !oracle_.party(cloud).spoke_3_1_1;
  for (const auto& [topic, post] : last) {
    const Entry& entry = post->common;
    if (post->sender == cloud) {
      // Before MQTT 5 only a state rule tells that a live message is a value.
      if (!speaks_5 && oracle_.age.unwatched.touches(0ms, engine_.now())) continue;
      const std::string there = broker_.retained(std::string(site_prefix) + topic);
      if (kept[topic] != there)
        engine_.fail("the broker's values", (topic + " is " + kept[topic]).append(", not ").append(there));
      situations_.reach("site: the broker's value was right in the end");
    } else if (entry.acknowledged != far_future && kept[topic] != entry.letter.payload) {
      const bool had_no_room = oracle_.no_commits.touches(entry.published, oracle_.incidents.restart);
      const bool was_not_sent = std::ranges::any_of(
          post->copies, [](const auto& copy) { return copy.first == cloud && copy.second.runs == 0; });
      if (!situations_.excuse(Excuse::copy_without_room, had_no_room) && !was_not_sent)
        engine_.fail("retained values last", topic + " is " + kept[topic] + ", not " + entry.letter.payload);
    }
  }
}

// A guard that stays shut after the trouble is over would pass every other check.
void SiteWorld::check_fresh_commands() {
  for (const std::size_t sender : {cloud, std::size_t{0}}) {
    const Post& post = send(sender, Address::everyone, {.sort = Sort::command});
    engine_.run_for(12s);
    for (const auto& [receiver, copy] : post.copies) {
      if (copy.runs != 1)
        engine_.fail("fresh commands arrive", copy.name() + " ran " + std::to_string(copy.runs) +
                                                  " times at " + std::to_string(receiver));
    }
  }
}

void SiteWorld::check_idle() {
  idle();
  oracle_.audit();
}

void SiteWorld::check_statuses() {
  const auto check = [this](bool online) {
    for (const Resident& resident : residents_) {
      const DeviceOptions& options = resident.device.options;
      if (!options.has_will || (online && oracle_.party(resident.index).status_dropped)) continue;
      const std::string status = broker_.retained(std::string(site_prefix) + options.status_topic());
      if ((status == "offline") == online) engine_.fail("truthful status", options.id + " ends as " + status);
    }
  };
  check(true);
  for (Resident& resident : residents_) depart(resident, Farewell::close);
  engine_.run_for(5s);
  check(false);
}

}  // namespace freshgate::sim
