// The load generator. Reads one order a line (see Load::begin), and answers each with a line of JSON when it
// is done. Exits with 1 if a message is lost, repeated, changed or out of order.
#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <deque>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <vector>

#include <unistd.h>

#include "tests/bench/clients.hpp"
#include "tests/bench/payloads.hpp"

namespace freshgate::bench {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using codec::QoS;

// For any sign of progress.
constexpr net::Millis patience = 60s;

// One device's messages in one direction.
struct Flow {
  std::string topic;
  std::uint64_t sent = 0;
  std::uint64_t arrived = 0;
};

struct Device {
  Flow commands;
  Flow telemetry;
  std::optional<Client> client;
  bool draining = false;
};

double seconds(Clock::duration span) {
  return std::chrono::duration<double>(span).count();
}

class Load final : net::Watcher::Handler {
 public:
  void run() {
    if (orders_.open(loop_, dup(STDIN_FILENO), *this) != 0)
      throw std::runtime_error("orders must be piped in");
    orders_.watch(net::Watcher::readable);
    loop_.before_flush([this] {
      if (step_ && step_()) answer();
    });
    loop_.run();
  }

 private:
  // Called every turn. Does what it can, and returns true when its order is done.
  using Step = std::function<bool()>;
  // Devices `first` to `first + count - 1`.
  struct Range {
    std::size_t first = 0;
    std::size_t count = 0;
  };
  enum class Route : std::uint8_t { down, up, across, to_all };
  // What has happened since the order began.
  struct Tally {
    std::uint64_t sent = 0;
    std::uint64_t arrived = 0;
    std::uint64_t acknowledged = 0;
    std::uint64_t drained = 0;
    std::uint64_t dialled = 0;
    std::uint64_t ready = 0;
    std::uint64_t progress = 0;  // when it was last checked
    std::uint64_t total = 0;     // to be sent
    bool paced = false;          // messages are sent whether or not any arrive
    Clock::time_point began = Clock::now();
    Clock::time_point first_drained;
    std::vector<Clock::duration> latencies;
  };

  void on_ready(unsigned /*events*/) override {
    // A pipe keeps a short write whole.
    std::array<char, 4096> bytes{};
    if (read(orders_.fd(), bytes.data(), bytes.size() - 1) <= 0) return loop_.stop();
    std::istringstream lines(bytes.data());
    for (std::string line; std::getline(lines, line);) {
      if (line == "enough") {
        tally_.total = tally_.sent;
        continue;
      }
      tally_ = {};
      step_ = begin(std::istringstream(line));
      watchdog_.start(patience);
    }
  }

  // service PORT                        connects the sender of commands and reader of telemetry to the broker
  // tap PORT BROKER_PORT                listens for the gateway, and passes it on to the broker
  // fleet COUNT GROUPED PORT [CA_FILE]  makes devices that will connect there, with TLS if there is a CA;
  //                                     if GROUPED is 1, they have one topic for commands between them
  // connect FIRST COUNT AT_ONCE         connects devices, and subscribes those that have no session yet
  // vanish FIRST COUNT                  closes their connections
  // subscribe FIRST COUNT TOTAL         they subscribe in turn to further filters, which match no message
  // retain FIRST COUNT TOTAL            they publish in turn a retained value on a new topic
  // rate PER_SECOND                     the following traffic is sent no faster than this; 0 for no limit
  // commands FIRST COUNT TOTAL WINDOW   QoS 1 to them in turn, until all have arrived
  // local FIRST COUNT TOTAL WINDOW      the same, but each comes from the next device
  // broadcast FIRST COUNT TOTAL WINDOW  the same, but each goes from the first of a group to all of it
  // telemetry FIRST COUNT TOTAL WINDOW  QoS 0 from them in turn, until all have arrived
  // queue FIRST COUNT TOTAL WINDOW      commands, until the gateway (without a tap, the broker) has taken all
  // enough                              ends such an order early, and has no answer of its own
  // drain FIRST COUNT LIVE              connects them and takes their queues; meanwhile one command a
  //                                     millisecond goes to the first LIVE devices in turn
  Step begin(std::istringstream order) {
    const auto number = [&order] {
      std::size_t value = 0;
      if (!(order >> value)) throw std::runtime_error("a number is missing from the order " + order.str());
      return value;
    };
    const auto server = [&] {
      return net::ConnectOptions{
          .host = "127.0.0.1", .port = static_cast<std::uint16_t>(number()), .timeout = patience};
    };
    const auto done = [] { return true; };
    std::string verb;
    order >> verb;
    if (verb == "service") {
      service_.connect(loop_, server());
      return [this] { return tally_.ready == 1; };
    }
    if (verb == "tap") {
      const std::uint16_t port = server().port;
      tap_.emplace(loop_, port, server());
      return done;
    }
    if (verb == "fleet") {
      const std::size_t count = number();
      const bool grouped = number() == 1;
      while (devices_.size() < count) add_device(grouped);
      gateway_ = server();
      if (std::string ca; std::getline(order >> std::ws, ca)) trust(ca);
      return done;
    }
    if (verb == "rate") {
      rate_ = number();
      return done;
    }
    const Range range{number(), number()};
    if (verb == "vanish") {
      for (std::size_t i = 0; i < range.count; ++i) device(range, i).client->vanish();
      return done;
    }
    const std::size_t amount = number();
    if (verb == "connect") return [=, this] { return connect(range, amount); };
    if (verb == "subscribe" || verb == "retain") return furnish(range, amount, verb == "retain");
    if (verb == "drain") return drain(range, {0, amount});
    return traffic(verb, range, amount, number());
  }

  void trust(const std::string& ca) {
    const auto context = net::make_tls_client({.ca = ca});
    if (!context) throw std::runtime_error(context.error);
    gateway_.tls = context.value;
  }

  void add_device(bool grouped) {
    const std::string name = std::to_string(devices_.size());
    Device& added = devices_.emplace_back();
    added.commands.topic = "site/" + (grouped ? "all" : name) + "/gate/cmd";
    added.telemetry.topic = "site/" + name + "/telemetry";
    const auto on_command = [this, &added](const codec::Publish& publish) {
      receive(added.commands, publish, added.draining);
    };
    added.client.emplace("device-" + name, added.commands.topic,
                         Client::Events{.ready = [this] { ++tally_.ready; },
                                        .message = on_command,
                                        .acknowledged = [this] { ++tally_.acknowledged; }});
  }

  Device& device(Range range, std::uint64_t turn) { return devices_.at(range.first + turn % range.count); }

  bool connect(Range range, std::size_t at_once) {
    while (tally_.dialled < std::min<std::uint64_t>(range.count, tally_.ready + at_once))
      device(range, tally_.dialled++).client->connect(loop_, gateway_);
    return tally_.ready == range.count;
  }

  Step furnish(Range range, std::uint64_t total, bool retained) {
    return [=, this] {
      const std::uint64_t finished = tally_.ready + tally_.acknowledged;
      for (; tally_.sent < std::min<std::uint64_t>(total, finished + range.count); ++tally_.sent) {
        Client& client = *device(range, tally_.sent).client;
        const std::string name = "site/" + std::to_string(tally_.sent % range.count) + "/value-" +
                                 std::to_string(tally_.sent / range.count);
        retained ? client.publish(name, "21.5", QoS::at_least_once, true) : client.subscribe(name + "/+");
      }
      return finished == total;
    };
  }

  static Route route_of(const std::string& verb) {
    if (verb == "commands" || verb == "queue") return Route::down;
    if (verb == "telemetry") return Route::up;
    if (verb == "local") return Route::across;
    if (verb == "broadcast") return Route::to_all;
    throw std::runtime_error("unknown order " + verb);
  }

  Step traffic(const std::string& verb, Range range, std::uint64_t total, std::uint64_t window) {
    const Route route = route_of(verb);
    const bool queueing = verb == "queue";
    const std::uint64_t copies = route == Route::to_all ? range.count : 1;
    const std::uint64_t tapped_before = tap_ ? tap_->acknowledged() : 0;
    tally_.total = total;
    return [=, this] {
      const std::uint64_t taken = tap_ ? tap_->acknowledged() - tapped_before : tally_.acknowledged;
      const std::uint64_t finished = queueing ? taken : tally_.arrived / copies;
      const std::uint64_t allowed = std::min({tally_.total, finished + window, due_by_rate()});
      while (tally_.sent < allowed) send_next(range, route);
      if (rate_ > 0 && !pace_.active()) pace_.start(1ms);
      return finished == tally_.total && (route == Route::up || tally_.acknowledged == tally_.total);
    };
  }

  std::uint64_t due_by_rate() const {
    if (rate_ == 0) return UINT64_MAX;
    return 1 + static_cast<std::uint64_t>(seconds(Clock::now() - tally_.began) * static_cast<double>(rate_));
  }

  Step drain(Range range, Range live) {
    tally_.paced = true;
    std::uint64_t queued = 0;
    for (std::size_t i = 0; i < range.count; ++i) {
      Device& returning = device(range, i);
      returning.draining = true;
      queued += returning.commands.sent - returning.commands.arrived;
    }
    return [=, this] {
      const bool drained = connect(range, range.count) && tally_.drained == queued;
      // By the clock, not by the answers, or a stall would be sampled only once.
      if (!drained && live.count > 0 && !pace_.active()) {
        send_next(live, Route::down);
        pace_.start(1ms);
      }
      return drained && tally_.arrived == tally_.sent && tally_.acknowledged == tally_.sent;
    };
  }

  void send_next(Range range, Route route) {
    const std::uint64_t turn = tally_.sent++;
    Device& next = device(range, route == Route::to_all ? 0 : turn);
    Flow& flow = route == Route::up ? next.telemetry : next.commands;
    Client& sender = route == Route::down     ? service_
                     : route == Route::across ? *device(range, turn + 1).client
                                              : *next.client;
    sender.publish(flow.topic, payloads_.make(flow.sent++),
                   route == Route::up ? QoS::at_most_once : QoS::at_least_once);
  }

  void on_telemetry(const codec::Publish& publish) {
    const std::string_view level = publish.topic.substr(publish.topic.find('/') + 1);
    std::size_t index = 0;
    std::from_chars(level.begin(), level.end(), index);
    receive(devices_.at(index).telemetry, publish, false);
  }

  void receive(Flow& flow, const codec::Publish& publish, bool from_queue) {
    if (publish.topic != flow.topic || !Payloads::intact(publish.payload) ||
        Payloads::get(publish.payload, id_field) != flow.arrived) {
      throw std::runtime_error("expected message " + std::to_string(flow.arrived) + " on " + flow.topic +
                               ", but got " + std::string(publish.payload) + " on " +
                               std::string(publish.topic));
    }
    ++flow.arrived;
    if (from_queue) {
      if (tally_.drained++ == 0) tally_.first_drained = Clock::now();
      return;
    }
    ++tally_.arrived;
    const Clock::duration sent(Payloads::get(publish.payload, sent_field));
    tally_.latencies.push_back(Clock::now().time_since_epoch() - sent);
  }

  double latency_us(std::size_t percentile) {
    std::vector<Clock::duration>& all = tally_.latencies;
    if (all.empty()) return 0;
    const auto place = all.begin() + static_cast<std::ptrdiff_t>(all.size() * percentile / 100);
    std::ranges::nth_element(all, place);
    return seconds(*place) * 1e6;
  }

  void answer() {
    const double taken = seconds(Clock::now() - tally_.began);
    std::printf(R"({"seconds": %.6f, "median_us": %.2f, "p99_us": %.2f, "sent": %.0f, )"
                R"("first_drained_at": %.6f})"
                "\n",
                taken, latency_us(50), latency_us(99), static_cast<double>(tally_.sent),
                seconds(tally_.first_drained.time_since_epoch()));
    std::fflush(stdout);
    step_ = nullptr;
    watchdog_.stop();
  }

  void check_progress() {
    const std::uint64_t progress = tally_.ready + tally_.drained + (tally_.paced ? 0 : tally_.sent);
    if (std::exchange(tally_.progress, progress) != progress) return watchdog_.start(patience);
    throw std::runtime_error("timed out with " + std::to_string(tally_.ready) + " clients connected, " +
                             std::to_string(tally_.sent) + " messages sent, " +
                             std::to_string(tally_.arrived) + " arrived and " +
                             std::to_string(tally_.drained) + " drained");
  }

  net::Loop loop_;
  net::Watcher orders_;
  net::Timer watchdog_{loop_, [this] { check_progress(); }};
  net::Timer pace_{loop_, [] {}};
  net::ConnectOptions gateway_;
  Client service_{"service",
                  "site/+/telemetry",
                  {.ready = [this] { ++tally_.ready; },
                   .message = [this](const codec::Publish& publish) { on_telemetry(publish); },
                   .acknowledged = [this] { ++tally_.acknowledged; }}};
  std::deque<Device> devices_;
  std::optional<Tap> tap_;
  Payloads payloads_;
  std::uint64_t rate_ = 0;
  Tally tally_;
  Step step_;
};

}  // namespace
}  // namespace freshgate::bench

int main() try { freshgate::bench::Load().run(); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
