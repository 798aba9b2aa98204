// The computer that the gateway runs on: its sockets, disk and clocks, and the ways in which they fail.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/gateway/gateway.hpp"
#include "proxy/store/database.hpp"
#include "tests/sim/network.hpp"
#include "tests/sim/wire.hpp"

namespace freshgate::sim {

// One of the gateway's connections, as seen from outside.
struct Hop {
  std::size_t number = 0;
  bool upstream = false;
  std::size_t url = 0;
  std::string client_id;  // once there has been a CONNECT
  Version version = Version::v5;
  Socket* socket = nullptr;
  bool shut_down = false;
};

// Sees all that goes into the gateway, just before it does, and all that comes out.
class Witness {
 public:
  virtual void on_read(const Hop& /*hop*/, const codec::Packet& /*packet*/) {}
  virtual void on_written(const Hop& /*hop*/, const codec::Packet& /*packet*/, std::size_t /*size*/) {}
  virtual void on_closed(const Hop& /*hop*/, Closure /*closure*/) {}
  virtual void on_released(const Hop& /*hop*/) {}
  virtual void on_drop(const core::Drop& /*drop*/, std::string_view /*payload*/) {}
  virtual void on_noted() {}        // when each session was caught up
  virtual void on_batch_taken() {}  // it holds all that has happened so far
  virtual void on_applied(const core::Batch& /*batch*/) {}
  virtual void on_settled() {}  // after each event

 protected:
  ~Witness() = default;
};

// What the machine's password hash makes of it.
std::string hash_of(const std::string& password);

struct MachineOptions {
  Duration fastest_commit = 2ms;
  Duration slowest_commit = 2ms;
  std::size_t send_buffer = 1U << 16U;     // a link is congested while more than this is unacknowledged
  Duration note_interval = far_future;     // of when each session was caught up
  std::optional<Duration> resend_timeout;  // of TCP, if it will say
};

class Machine final : private core::Host {
 public:
  Machine(Engine& engine, Network& network, Route& uplink, Socket::Listener broker, Witness& witness,
          store::Database& its_database);
  ~Machine();
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  void start();
  // As SIGTERM. `then` runs once the process has ended, unless it is killed first.
  void stop(std::function<void()> then);
  // As SIGKILL. A batch that is out may or may not reach the disk. Returns whether there was one.
  bool crash(bool commit_survives);
  // The same, but no socket says goodbye, and the next start() is in a new boot.
  bool cut_power(bool commit_survives);
  // The next start() has another boot id but the same boot-time clock, as a restarted container has.
  void change_boot_id();
  // As SIGSTOP and SIGCONT. Sockets go on filling meanwhile.
  void hold_up(Duration span);
  bool is_held_up() const { return held_up_; }
  bool is_running() const { return gateway_ != nullptr; }

  // Runs `action` between two of the gateway's events, and so most likely at a busy moment.
  void after_events(std::size_t count, std::function<void()> action);
  // Makes a call of the caller's choice, and then acts on what came out.
  void call(const std::function<void(core::Gateway&, const core::Clocks&)>& action);
  void reload();

  // For the upstream's next `url`.
  void add_address(Socket::Listener broker) { addresses_.push_back(std::move(broker)); }
  void accept(Socket& socket);
  Socket::Listener listener() {
    return [this](Socket& socket) { accept(socket); };
  }

  core::Clocks clocks() const;
  const core::Gateway& gateway() const { return *gateway_; }
  // Until then the disk takes no new messages, but every commit.
  void fill_disk(Time until);
  // The gateway last took the disk for stuck then; or for full, which that includes.
  Time last_stuck() const { return told_disk_ == core::DiskState::stuck ? engine_.now() : last_stuck_; }
  Time last_full() const { return told_disk_ != core::DiskState::has_room ? engine_.now() : last_full_; }
  bool is_committing() const { return batch_.has_value(); }
  bool is_about_to_send() const { return batch_ && batch_->meta && !batch_->meta->about_to_send.empty(); }

  core::Settings settings;  // read by start() and reload()
  MachineOptions options;
  store::Database& database;
  Duration wall_error{0};
  bool synchronised = true;
  Time disk_stuck_until{0};
  // Otherwise each connection has its own, so that the limit on failed logins stays out of the way.
  std::optional<std::string> address_of_all;
  std::function<void(const core::ControlEvent&)> on_control;

 private:
  class Port;
  enum class Death : std::uint8_t { none, process, power };

  core::Transport& connect(const core::Destination& destination, core::Connection& peer) override;
  void hash_password(core::JobId job, std::string password) override;
  void verify_password(core::JobId job, std::string password, std::string hash) override;
  std::uint64_t random() override { return engine_.random.next(); }
  void report(const core::Event& event) override;
  void report_drop(const core::Drop& drop, std::string_view payload) override;
  void report_control(const core::ControlEvent& event) override { on_control(event); }
  void report_state(std::string_view device, core::DeviceState state) override;
  void report_stored(std::string_view device, std::uint64_t queued, std::uint64_t spooled) override;

  Port& add_port(bool upstream);
  // Both are forgotten if the process ends first, and wait while it is held up.
  template <class Action>
  void in_this_life(Time time, Action action);
  template <class Action>
  void later(Duration delay, Action action);
  void welcome(Port& port);
  void go_on();
  void settle();
  void arm_timer();
  void on_timer();
  void commit();
  void review_disk();
  void await_room();
  void tell(core::DiskState disk);
  core::BatchResult apply();
  bool end(Death death, bool commit_survives);

  Engine& engine_;
  Network& network_;
  Route& uplink_;
  std::vector<Socket::Listener> addresses_;
  Witness& witness_;

  std::vector<std::unique_ptr<Port>> ports_;
  std::vector<Port*> live_ports_;
  std::unique_ptr<core::Gateway> gateway_;
  bool held_up_ = false;
  std::vector<Port*> unaccepted_;
  std::vector<std::function<void()>> postponed_;
  Death death_ = Death::none;
  std::uint64_t life_ = 0;
  std::uint64_t boot_ = 0;
  Time booted_at_ = -30s;

  std::vector<core::CaughtUpNote> notes_;  // a file in memory
  Time noted_at_{0};
  std::optional<core::Batch> batch_;
  bool batch_applied_ = false;
  bool last_commit_unheard_ = false;
  unsigned commits_behind_ = 0;  // as store::Witness counts them
  Time disk_full_until_{0};
  core::DiskState told_disk_ = core::DiskState::has_room;
  Time last_stuck_ = -far_future;
  Time last_full_ = -far_future;
  Time timer_at_ = far_future;
  Time last_timer_ = -1ms;
  unsigned timers_at_once_ = 0;
  std::function<void()> when_stopped_;
  std::size_t events_to_wait_ = 0;
  std::function<void()> when_events_passed_;
};

}  // namespace freshgate::sim
