// Draws a plan.
#include "tests/sim/plan.hpp"

#include <algorithm>
#include <array>

namespace freshgate::sim {
namespace {

constexpr std::array fault_names{
    "device_stall", "device_cut", "device_deaf",  "device_wipe",   "device_move",    "device_rename",
    "lock_out",     "impostor",   "uplink_stall", "uplink_cut",    "broker_restart", "broker_wipe",
    "failover",     "crash",      "reboot",       "new_container", "clean_stop",     "hold_up",
    "clock_step",   "disk_full",  "reload",       "purge",         "cancel",         "throttle"};

Route draw_route(Random& random) {
  return {.delay = random.one_of({1ms, 1ms, 10ms, 50ms, 100ms}), .splits = random.chance(30)};
}

DeviceOptions draw_device(Random& random, const Plan& plan) {
  DeviceOptions device{
      .id = "d" + std::to_string(plan.devices.size()),
      .version = random.one_of({Version::v5, Version::v5, Version::v5, Version::v3_1_1, Version::v3_1}),
      .session_expiry_s = random.one_of({3600U, 3600U, 3600U, 3600U, 3600U, 0U, 6U}),
      .user_name = random.chance(30) ? "user" : "",
      .keep_alive_s = random.one_of<std::uint16_t>({5, 10, 30, 0}),
      .receive_maximum = random.one_of<std::uint16_t>({0, 0, 1, 2, 5}),
      .max_packet_size = random.one_of({0U, 0U, 0U, 256U}),
      .has_will = random.chance(60),
      .will_delay_s = random.one_of({0U, 0U, 0U, 0U, 0U, 3U}),
      .qos = random.chance(70) ? QoS::exactly_once : QoS::at_least_once,
      .always_subscribes = random.chance(50),
      .runs_on_pubrel = random.chance(50),
      .slowest_answer = random.one_of({0ms, 0ms, 0ms, 200ms, 2500ms}),
  };
  if (device.version != Version::v5) {
    device.session_expiry_s = device.session_expiry_s == 0 ? 0 : 3600;
    device.receive_maximum = 0;
    device.max_packet_size = 0;
    device.will_delay_s = 0;
    device.ignores_session_present = device.version == Version::v3_1 || random.chance(40);
    device.always_subscribes = device.always_subscribes || device.ignores_session_present;
  }
  // A QoS 2 exchange that was begun with the gateway cannot be finished with the broker.
  if (plan.weather == Weather::steady || plan.has(Fault::device_move) || plan.has(Fault::device_rename) ||
      plan.broker.make == BrokerOptions::Make::aws)
    device.qos = QoS::at_least_once;
  if (plan.weather == Weather::steady) {
    device.slowest_answer = 0ms;
    device.receive_maximum = 0;
  }
  return device;
}

BrokerOptions draw_broker(Random& random) {
  using enum BrokerOptions::Expired;
  using enum BrokerOptions::Identifiers;
  using enum BrokerOptions::Make;
  BrokerOptions broker{.make = random.one_of({other, other, other, other, other, mosquitto, mosquitto, aws}),
                       .speaks_v5 = random.chance(80),
                       .window = random.one_of({1U, 3U, 10U, 20U, 20U, 1024U}),
                       .receive_maximum = random.one_of<std::uint16_t>({0, 2, 20, 20}),
                       .announces_takeover = random.chance(50),
                       .will_on_takeover = random.chance(50),
                       .refuses_by_closing = random.chance(20),
                       .expired = random.one_of({forgotten, forgotten, forgotten, resent, revived}),
                       .rounds_expiry_down = random.chance(30),
                       .reuses_ids = random.chance(25),
                       .routes_on_pubrel = random.chance(50),
                       .identifiers = random.one_of({when_queued, when_sent}),
                       .handover = random.one_of({0ms, 5ms, 50ms})};
  if (broker.make == mosquitto) {
    broker.receive_maximum = static_cast<std::uint16_t>(broker.window);
    broker.handover = 0ms;
    broker.identifiers = when_queued;
  } else if (broker.make == aws) {
    broker.identifiers = never;
    broker.pace = 100ms;
    broker.speaks_v5 = true;
  }
  return broker;
}

void add_trouble(Random& random, Plan& plan) {
  for (std::size_t kinds = 1 + random.below(5); kinds > 0; --kinds) {
    plan.faults.push_back(static_cast<Fault>(random.below(fault_names.size())));
  }
  if (random.chance(25)) plan.faults.push_back(Fault::crash);
  if (plan.has(Fault::failover)) plan.upstream.url_tags = {1, 2};

  plan.fault_count = 1 + random.below(10);
  if (random.chance(20)) {
    random.chance(70) ? plan.limits.queue_messages = 4 + random.below(12) : plan.limits.queue_size = 2000;
    plan.limits.drop_oldest = random.chance(50);
  }
  plan.machine.slowest_commit = random.one_of({2ms, 20ms, 20ms, 300ms});
  plan.machine.send_buffer = random.one_of({150U, 65'536U, 65'536U});
  plan.upstream.hold_for = random.one_of<Duration>({plan.upstream.hold_for, 168h, 168h, 168h, 168h, 4s, 0s});
  if (random.chance(5)) plan.upstream.offline_login = 0s;
  if (random.chance(10)) plan.upstream.backlog_settle = 500ms;
  if (random.chance(10)) plan.clock = core::ClockMode::require_sync;
  plan.starts_synchronised = random.chance(85);
}

void make_site(Random& random, Plan& plan) {
  using enum core::BridgeDirection;
  const std::string prefix(site_prefix);
  plan.upstream.login = {.client_id = std::string(site_id),
                         .user_name = "user",
                         .password = "secret",
                         .keep_alive_s = random.one_of<std::uint16_t>({10, 60})};
  plan.upstream.bridge = {{"to/#", in, "", prefix, QoS::exactly_once},
                          {"from/#", out, "", prefix, QoS::exactly_once},
                          {"both/#", both, "", prefix, QoS::exactly_once},
                          {"notice/#", out, "", prefix}};
  for (DeviceOptions& device : plan.devices) {
    device.more_filters = {"to/all/#", "both/#", "to/" + device.id + "/+/+"};
    device.max_packet_size = 0;
  }
}

}  // namespace

Rules draw_rules(Random& random) {
  using enum Rules::Mode;
  return {.mode = random.chance(85) ? enforce : random.one_of({observe, observe, none}),
          .command_ttl = random.between(3s, 10s),
          .event_ttl = random.between(2s, 15s),
          .max_age = random.between(3s, 10s),
          .overtake = random.chance(20)};
}

Plan::Plan(Random& random, Kind its_kind)
    : kind(its_kind),
      weather(random.chance(80)
                  ? Weather::rough
                  : random.one_of({Weather::steady, Weather::calm, Weather::calm, Weather::calm})) {
  length = random.between(15s, 40s);
  mean_gap = random.one_of({150ms, 400ms, 1000ms});
  uplink = draw_route(random);
  broker = draw_broker(random);
  rules = draw_rules(random);
  // Before MQTT 5 nothing tells a paced backlog from steady traffic.
  if (random.chance(10) && broker.pace == 0ms) upstream.protocol = Version::v3_1_1;
  if (weather == Weather::rough) add_trouble(random, *this);
  // A site's devices have no login at the broker to move to, and another user name is refused.
  if (kind == Kind::site) {
    for (const Fault fault : {Fault::device_move, Fault::device_rename})
      std::ranges::replace(faults, fault, Fault::device_cut);
  }

  for (const Sort sort : {Sort::plain, Sort::event, Sort::command, Sort::dated}) {
    if (random.chance(65)) sorts.push_back(sort);
  }
  for (const Sort sort : {Sort::denied, Sort::state, Sort::live, Sort::once, Sort::toggle}) {
    if (weather != Weather::steady && random.chance(35)) sorts.push_back(sort);
  }
  if (sorts.empty()) sorts.push_back(Sort::command);
  for (std::size_t count = random.one_of({1, 1, 2, 3}) + (kind == Kind::site ? 1 : 0); count > 0; --count) {
    devices.push_back(draw_device(random, *this));
    device_routes.push_back(draw_route(random));
  }
  if (kind == Kind::site) make_site(random, *this);
}

bool Plan::has(Fault fault) const {
  return std::find(faults.begin(), faults.end(), fault) != faults.end();
}

std::string Plan::describe() const {
  std::string text = weather == Weather::rough ? "faults:" : "no faults;";
  const auto add = [&text](const char* name, auto value) {
    text += std::string(" ") + name + "=" + std::to_string(value);
  };
  for (const Fault fault : faults) text += std::string(" ") + fault_names.at(static_cast<std::size_t>(fault));
  text += kind == Kind::site ? "\nsite:" : "\ngateway:";
  add("queue_messages", limits.queue_messages);
  add("queue_size", limits.queue_size);
  add("drop_oldest", limits.drop_oldest);
  add("hold_for_ms", upstream.hold_for.count());
  add("offline_login_ms", upstream.offline_login.count());
  add("backlog_settle_ms", upstream.backlog_settle.count());
  add("require_sync", clock == core::ClockMode::require_sync);
  add("synchronised", starts_synchronised);
  add("send_buffer", machine.send_buffer);
  text += "\nbroker:";
  add("delay_ms", uplink.delay.count());
  add("make", static_cast<int>(broker.make));
  add("window", broker.window);
  add("handover_ms", broker.handover.count());
  add("receive_maximum", broker.receive_maximum);
  add("will_on_takeover", broker.will_on_takeover);
  add("expired", static_cast<int>(broker.expired));
  add("routes_on_pubrel", broker.routes_on_pubrel);
  for (std::size_t index = 0; index < devices.size(); ++index) {
    const DeviceOptions& device = devices[index];
    text += "\n" + device.id + ":";
    add("delay_ms", device_routes[index].delay.count());
    add("password", !device.user_name.empty());
    add("keep_alive_s", device.keep_alive_s);
    add("receive_maximum", device.receive_maximum);
    add("will_delay_s", device.will_delay_s);
    add("runs_on_pubrel", device.runs_on_pubrel);
    add("slowest_answer_ms", device.slowest_answer.count());
  }
  return text;
}

}  // namespace freshgate::sim
