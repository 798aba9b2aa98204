// Feeds the gateway any events, and any packets or bytes from both sides. Whatever they are, it must keep
// its contract with the host, write only valid packets, and count exactly what the disk holds.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>

#include <fuzzer/FuzzedDataProvider.h>

#include "codec/encode.hpp"
#include "tests/sim/device.hpp"
#include "tests/sim/machine.hpp"
#include "tests/sim/rules.hpp"

namespace freshgate::sim {
namespace {

constexpr std::size_t most_steps = 200;
constexpr std::array topics{"to/d0/plain/1", "to/d0/command/1", "to/d0/once/1",  "to/d0/toggle/1",
                            "to/d0/state/1", "to/d0/live/1",    "to/d0/event/1", "to/d0/dated/1"};
constexpr std::array filters{"#", "to/d0/#", "to/+/state/+", "$share/group/#"};
constexpr std::array payloads{"", "x", R"({"id":1})", R"({"id":2,"at":1800000000000})"};

const core::Settings& settings_with(Rules::Mode mode) {
  static const auto all = [] {
    std::array<core::Settings, 3> settings;
    for (std::size_t index = 0; index < settings.size(); ++index) {
      set_policy(settings[index], Rules{.mode = static_cast<Rules::Mode>(index)}.text());
    }
    return settings;
  }();
  return all[static_cast<std::size_t>(mode)];
}

// The far end of one of the gateway's connections.
struct End final : Socket::Handler {
  void on_data(std::string_view /*bytes*/) override {}
  void on_closed(Closure /*closure*/) override { socket->close(); }

  Socket* socket = nullptr;
  Version version = Version::v5;
  PacketId last_id = 1;  // that the gateway used
};

class Run final : private Witness {
 public:
  explicit Run(FuzzedDataProvider& input) : input_(input) {
    core::Settings& settings = machine_.settings;
    settings.upstreams[0].hold_for = pick<Duration>({1h, 3s, 0s});
    settings.upstreams[0].spool_for = pick<Duration>({1h, 5s});
    settings.limits = {.max_packet_size = 2000,
                       .max_devices = 3,
                       .queue_messages = pick({1000U, 4U, 1U}),
                       .drop_oldest = flag(),
                       .max_subscriptions = 3,
                       .max_ids = 1,
                       .max_state_values = 2};
    machine_.options.send_buffer = pick({65'536U, 20U});
    choose_policy();
    machine_.start();
  }

  void play() {
    for (std::size_t count = 0; count < most_steps && input_.remaining_bytes() > 0; ++count) {
      step();
      wait(pick<Duration>({5ms, 0ms, 5ms, 1100ms}));
      if (!machine_.is_running()) machine_.start();
    }
    machine_.disk_stuck_until = 0ms;
    wait(1s);
    if (machine_.is_running() && !machine_.is_committing()) check_counts();
  }

 private:
  template <class Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[input_.ConsumeIntegralInRange<std::size_t>(0, values.size() - 1)];
  }
  bool flag() { return input_.ConsumeBool(); }
  QoS qos() { return pick({QoS::at_least_once, QoS::exactly_once, QoS::at_most_once}); }
  ReasonCode reason() {
    using enum codec::ReasonCode;
    return pick({success, success, success, not_authorized, unspecified_error, session_taken_over,
                 unsupported_protocol_version, disconnect_with_will, continue_authentication});
  }

  void wait(Duration span) {
    engine_.run_for(span);
    if (engine_.failure().empty()) return;
    std::fprintf(stderr, "%s\n", engine_.failure().c_str());
    std::abort();
  }

  void check_counts() {
    const auto counted = machine_.gateway().status().stored;
    if (counted[0].messages + counted[1].messages != machine_.database.all_messages().size()) {
      engine_.fail("quotas", "the gateway's count differs from the disk's");
    }
    wait(0ms);
  }

  void choose_policy() {
    const auto& chosen = settings_with(pick({Rules::Mode::enforce, Rules::Mode::observe, Rules::Mode::none}));
    machine_.settings.policy = chosen.policy;
    machine_.settings.policy_fingerprint = chosen.policy_fingerprint;
  }

  void step() {
    const int choice = input_.ConsumeIntegralInRange(0, 15);
    if (choice == 0) return add_device();
    if (choice == 1) return disturb();
    if (choice == 2) return wait(pick<Duration>({2s, 6s, 40s}));
    const bool from_broker = choice % 2 == 0;
    auto& ends = from_broker ? broker_ends_ : device_ends_;
    const std::size_t age = pick({0U, 0U, 0U, 1U, 2U});
    if (age < ends.size()) act(ends[ends.size() - 1 - age], from_broker);
  }

  void add_device() {
    End& end = device_ends_.emplace_back();
    end.socket = &network_.connect(lan_, end, machine_.listener());
    if (pick({false, false, false, true})) return;
    const DeviceOptions options{.id = pick({"d0", "d0", "d1", ""}),
                                .version = pick({Version::v5, Version::v3_1_1, Version::v3_1}),
                                .session_expiry_s = pick({3600U, 0U, 5U}),
                                .user_name = pick({"", "", "user"}),
                                .keep_alive_s = pick<std::uint16_t>({0, 2}),
                                .receive_maximum = pick<std::uint16_t>({0, 1, 2}),
                                .max_packet_size = pick({0U, 0U, 30U}),
                                .has_will = flag(),
                                .will_delay_s = pick({0U, 3U})};
    end.version = options.version;
    std::deque<std::string> storage;
    send(end, options.connect(flag(), storage));
  }

  void disturb() {
    const Time later = engine_.now() + 7s;
    switch (input_.ConsumeIntegralInRange(0, 9)) {
      case 0:
        machine_.crash(flag());
        break;
      case 1:
        machine_.cut_power(flag());
        break;
      case 2:
        machine_.stop([] {});
        break;
      case 3:
        machine_.disk_stuck_until = later;
        break;
      case 4:
        uplink_.down_until = later;
        break;
      case 5:
        lan_.down_until = later;
        break;
      case 6:
        refuses_ = !refuses_;
        break;
      case 7:
        machine_.synchronised = flag();
        machine_.wall_error = pick<Duration>({0s, -24h, 24h});
        break;
      case 8:
        choose_policy();
        machine_.reload();
        break;
      default:
        machine_.call([this](core::Gateway& gateway, const core::Clocks& clocks) {
          for (const auto& view : gateway.devices("", "", 0, 3)) {
            gateway.purge(view.id, flag() ? core::Direction::from_device : core::Direction::to_device,
                          clocks);
          }
        });
    }
  }

  // Mostly none or few, so that most packets are valid.
  codec::Properties properties(std::string& block) {
    using enum codec::PropertyId;
    codec::PropertyWriter writer(block);
    while (block.size() < 30 && pick({false, false, true})) {
      const auto id =
          pick({message_expiry_interval, topic_alias, topic_alias_maximum, receive_maximum, maximum_qos,
                session_expiry_interval, server_keep_alive, maximum_packet_size, retain_available,
                subscription_identifier, assigned_client_identifier, authentication_method});
      const bool is_text = id == assigned_client_identifier || id == authentication_method;
      is_text ? writer.add(id, "d1") : writer.add(id, pick({1U, 0U, 2U, 40U}));
    }
    return codec::Properties(block);
  }

  void act(End& end, bool from_broker) {
    if (!end.socket->is_open()) return;
    std::string block;
    const PacketId id = pick<PacketId>({end.last_id, end.last_id, 1, 2, 3});
    switch (input_.ConsumeIntegralInRange(0, 11)) {
      case 0:
        return send(end, codec::Connack{flag(), reason(), properties(block)});
      case 1:
      case 2:
      case 3: {
        codec::Publish publish{.topic = input_.PickValueInArray(topics),
                               .payload = input_.PickValueInArray(payloads),
                               .properties = properties(block),
                               .qos = qos(),
                               .retain = flag()};
        if (publish.qos != QoS::at_most_once) publish.packet_id = id;
        publish.dup = publish.packet_id != 0 && flag();
        return send(end, publish);
      }
      case 4:
      case 5:
        return send(end,
                    codec::Ack{pick({AckKind::puback, AckKind::pubrec, AckKind::pubrel, AckKind::pubcomp}),
                               id,
                               reason(),
                               {}});
      case 6:
        if (from_broker) return send(end, codec::Suback{id, {reason()}, {}});
        return send(end,
                    codec::Subscribe{id, {{input_.PickValueInArray(filters), {qos()}}}, properties(block)});
      case 7:
        if (from_broker) return send(end, codec::Unsuback{id, {reason()}, {}});
        return send(end, codec::Unsubscribe{id, {input_.PickValueInArray(filters)}, {}});
      case 8:
        return from_broker ? send(end, codec::Pingresp{}) : send(end, codec::Pingreq{});
      case 9:
        if (flag()) return send(end, codec::Auth{reason(), properties(block)});
        return send(end, codec::Disconnect{reason(), properties(block)});
      case 10:
        return flag() ? end.socket->reset() : end.socket->close();
      default:
        return end.socket->send(input_.ConsumeRandomLengthString(300));
    }
  }

  static void send(End& end, const codec::Packet& packet) {
    std::string bytes;
    codec::encode(packet, end.version, bytes);
    end.socket->send(bytes);
  }

  void accept(Socket& socket) {
    if (refuses_) return;
    End& end = broker_ends_.emplace_back();
    end.socket = &socket;
    socket.attach(end);
  }

  void on_written(const Hop& hop, const codec::Packet& packet, std::size_t /*size*/) override {
    for (End& end : hop.upstream ? broker_ends_ : device_ends_) {
      if (end.socket != &hop.socket->other_end()) continue;
      end.version = hop.version;
      std::visit(
          [&end](const auto& written) {
            if constexpr (requires { written.packet_id; })
              end.last_id = std::max<PacketId>(written.packet_id, 1);
          },
          packet);
      // Without this help, few inputs would get past the login.
      const bool is_login = std::holds_alternative<codec::Connect>(packet);
      if (is_login && !pick({false, false, true})) send(end, codec::Connack{.session_present = flag()});
    }
  }

  FuzzedDataProvider& input_;
  Engine engine_{1, std::getenv("FRESHGATE_TRACE") != nullptr};
  Network network_{engine_};
  Route uplink_{.delay = 0ms};
  Route lan_{.delay = 0ms};
  bool refuses_ = false;
  std::deque<End> device_ends_;
  std::deque<End> broker_ends_;
  store::Database database_;
  Machine machine_{engine_, network_, uplink_, [this](Socket& socket) { accept(socket); }, *this, database_};
};

}  // namespace
}  // namespace freshgate::sim

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  freshgate::sim::Run(input).play();
  return 0;
}
