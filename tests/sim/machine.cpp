// Feeds the real gateway and the real database from the simulated world.
#include "tests/sim/machine.hpp"

#include <algorithm>
#include <utility>

#include "codec/encode.hpp"
#include "core/runtime/invariant.hpp"

namespace freshgate::sim {
namespace {

constexpr Duration hashing_time = 60ms;
constexpr Duration disk_retry = 500ms;
constexpr Duration disk_review = 250ms;
constexpr unsigned most_timers_at_once = 3;

}  // namespace

std::string hash_of(const std::string& password) {
  return "hash of " + std::string(password.rbegin(), password.rend());
}

class Machine::Port final : public core::Transport, public Socket::Handler {
 public:
  Port(Machine& machine, bool upstream)
      : hop{.number = machine.ports_.size(), .upstream = upstream},
        machine_(machine),
        incoming_(upstream ? codec::Sender::server : codec::Sender::client),
        outgoing_(upstream ? codec::Sender::client : codec::Sender::server) {}

  void plug(Socket& socket) {
    hop.socket = &socket;
    socket.attach(*this);
    socket.track_acknowledgements();
  }

  void flush() {
    if (output_.empty()) return;
    show_output();
    hop.socket->send(output_);
    output_.clear();
    congested();
  }

  void show_output() {
    if (output_.empty()) return;
    if (hop.shut_down) machine_.engine_.fail("host contract", "a link was written to after shut_down()");
    const auto error =
        outgoing_.read(output_, hop.version, [this](const auto& packet, std::string_view frame) {
          overhear("->", packet);
          require_canonical(packet, frame);
          machine_.witness_.on_written(hop, packet, frame.size());
          return true;
        });
    if (error)
      machine_.engine_.fail("protocol", "the gateway wrote a bad packet: " + std::string(error->text));
  }

  bool is_released() const { return released_; }

  Hop hop;
  core::Connection* peer = nullptr;

 private:
  std::string& output() override {
    require_unreleased();
    return output_;
  }
  bool congested() const override {
    require_unreleased();
    owes_drained_ = owes_drained_ || is_over_mark();
    return owes_drained_;
  }
  std::uint64_t written() const override { return hop.socket->sent() + output_.size(); }
  bool acknowledged(std::uint64_t position) override { return hop.socket->acknowledged() >= position; }
  std::uint64_t progress() override {
    require_unreleased();
    return hop.socket->acknowledged();
  }
  bool has_input() const override {
    require_unreleased();
    return hop.socket->has_input();
  }
  std::optional<Duration> resend_timeout() override { return machine_.options.resend_timeout; }
  void discard_on_crash() override { discards_ = true; }
  void pause(bool paused) override {
    require_unreleased();
    note("  ", paused ? "paused" : "resumed");
    hop.socket->pause(paused);
  }
  void shut_down() override {
    require_unreleased();
    flush();
    hop.shut_down = true;
    note("->", "end of stream");
    hop.socket->shut_down();
  }

  void release(Ending ending) override {
    require_unreleased();
    if (machine_.death_ == Death::none) ending == Ending::flush ? flush() : show_output();
    if (machine_.death_ == Death::process) ending = discards_ ? Ending::reset : Ending::flush;
    released_ = true;
    if (machine_.death_ == Death::power) {
      hop.socket->vanish();
    } else {
      note("->", ending == Ending::flush ? "close" : "reset");
      ending == Ending::flush ? hop.socket->close() : hop.socket->reset();
    }
    machine_.witness_.on_released(hop);
  }

  void on_open() override {
    machine_.gateway_->on_open(*peer, machine_.clocks());
    machine_.settle();
  }
  void on_data(std::string_view bytes) override {
    // A test may send malformed packets on purpose; the gateway gets them all the same.
    incoming_.read(bytes, hop.version, [this](const auto& packet, std::string_view /*frame*/) {
      overhear("<-", packet);
      machine_.witness_.on_read(hop, packet);
      return true;
    });
    machine_.gateway_->on_data(*peer, bytes, machine_.clocks());
    machine_.settle();
  }
  void on_acknowledged() override {
    if (is_over_mark() || !std::exchange(owes_drained_, false)) return;
    note("  ", "drained");
    machine_.gateway_->on_drained(*peer, machine_.clocks());
    machine_.settle();
  }
  void on_closed(Closure closure) override {
    const std::string_view why = closure == Closure::closed  ? "closed"
                                 : closure == Closure::reset ? "reset"
                                                             : "failed";
    note("<-", why);
    machine_.witness_.on_closed(hop, closure);
    machine_.gateway_->on_closed(*peer, closure, why, machine_.clocks());
    machine_.settle();
  }

  bool is_over_mark() const { return written() - hop.socket->acknowledged() > machine_.options.send_buffer; }

  void require_unreleased() const {
    if (released_) machine_.engine_.fail("host contract", "a link was used after release()");
  }

  void require_canonical(const codec::Packet& packet, std::string_view frame) {
    again_.clear();
    codec::encode(packet, hop.version, again_);
    // The reader has filled in the topic that an alias stands for.
    if (const auto* publish = std::get_if<codec::Publish>(&packet); publish != nullptr && again_ != frame) {
      codec::Publish aliased = *publish;
      aliased.topic = {};
      again_.clear();
      codec::encode(aliased, hop.version, again_);
    }
    if (again_ != frame) machine_.engine_.fail("canonical bytes", describe(packet) + " has another encoding");
  }

  void overhear(std::string_view arrow, const codec::Packet& packet) {
    if (const auto* connect = std::get_if<codec::Connect>(&packet)) hop.client_id = connect->client_id;
    if (machine_.engine_.tracing()) note(arrow, describe(packet));
  }

  void note(std::string_view arrow, std::string_view what) const {
    if (!machine_.engine_.tracing()) return;
    machine_.engine_.note(hop.client_id + " " + std::string(arrow) +
                              (hop.upstream ? " broker/" : " device/") + std::to_string(hop.number),
                          what);
  }

  Machine& machine_;
  PacketReader incoming_;
  PacketReader outgoing_;
  std::string output_;
  std::string again_;
  mutable bool owes_drained_ = false;
  bool discards_ = false;
  bool released_ = false;
};

Machine::Machine(Engine& engine, Network& network, Route& uplink, Socket::Listener broker, Witness& witness,
                 store::Database& its_database)
    : database(its_database),
      engine_(engine),
      network_(network),
      uplink_(uplink),
      addresses_{std::move(broker)},
      witness_(witness) {
  settings.upstreams.push_back({.name = "main"});
  settings.policy = std::make_shared<const policy::Policy>();
}

Machine::~Machine() {
  end(Death::power, false);
}

core::Clocks Machine::clocks() const {
  return {engine_.now() - booted_at_, engine_.wall() + wall_error, synchronised};
}

void Machine::start() {
  engine_.note("machine", "start");
  booted_at_ = std::min(booted_at_, engine_.now());
  core::Host& host = *this;
  core::Snapshot snapshot = database.load();
  snapshot.last_commit_unheard = last_commit_unheard_;
  snapshot.was_stuck = commits_behind_ > 0;
  commits_behind_ = std::min(commits_behind_, 1U);
  gateway_ = std::make_unique<core::Gateway>(host, settings, std::move(snapshot),
                                             "boot " + std::to_string(boot_), clocks());
  gateway_->recall(notes_);
  review_disk();
  settle();
}

void Machine::stop(std::function<void()> then) {
  engine_.note("machine", "stop");
  when_stopped_ = std::move(then);
  gateway_->stop(clocks());
  settle();
}

bool Machine::crash(bool commit_survives) {
  engine_.note("machine", "crash");
  return end(Death::process, commit_survives);
}

bool Machine::cut_power(bool commit_survives) {
  engine_.note("machine", "power cut");
  change_boot_id();
  booted_at_ = engine_.now() + 1ms;
  return end(Death::power, commit_survives);
}

bool Machine::end(Death death, bool commit_survives) {
  const bool was_writing = batch_ && batch_->meta;
  const bool lands = batch_ && !batch_applied_ && commit_survives && disk_stuck_until <= engine_.now();
  if (lands) apply();
  last_commit_unheard_ = lands && was_writing;
  death_ = death;
  gateway_.reset();
  for (Port* port : std::exchange(unaccepted_, {}))
    static_cast<core::Transport&>(*port).release(core::Transport::Ending::reset);
  postponed_.clear();
  held_up_ = false;
  death_ = Death::none;
  if (!std::all_of(live_ports_.begin(), live_ports_.end(), std::mem_fn(&Port::is_released))) {
    engine_.fail("host contract", "a link outlived the gateway");
  }
  live_ports_.clear();
  ++life_;
  batch_.reset();
  tell(core::DiskState::has_room);
  timer_at_ = far_future;
  when_stopped_ = nullptr;
  return was_writing;
}

void Machine::change_boot_id() {
  ++boot_;
  notes_.clear();
}

void Machine::hold_up(Duration span) {
  engine_.note("machine", "held up until " + seconds_text(engine_.now() + span));
  held_up_ = true;
  for (Port* port : live_ports_) port->hop.socket->suspend(true);
  engine_.after(span, [this, life = life_] {
    if (life == life_) go_on();
  });
}

void Machine::go_on() {
  engine_.note("machine", "goes on");
  held_up_ = false;
  const auto run_postponed = [this] {
    for (auto& action : std::exchange(postponed_, {})) in_this_life(engine_.now(), std::move(action));
  };
  // The loop may have been stopped before its timers, or before its sockets.
  if (engine_.random.chance(50)) run_postponed();
  for (Port* port : std::exchange(unaccepted_, {})) welcome(*port);
  for (Port* port : live_ports_) port->hop.socket->suspend(false);
  run_postponed();
}

void Machine::after_events(std::size_t count, std::function<void()> action) {
  events_to_wait_ = count;
  when_events_passed_ = std::move(action);
}

void Machine::call(const std::function<void(core::Gateway&, const core::Clocks&)>& action) {
  action(*gateway_, clocks());
  settle();
}

void Machine::reload() {
  engine_.note("machine", "reload");
  gateway_->reconfigure(settings, clocks());
  settle();
}

Machine::Port& Machine::add_port(bool upstream) {
  ports_.push_back(std::make_unique<Port>(*this, upstream));
  return *live_ports_.emplace_back(ports_.back().get());
}

void Machine::accept(Socket& socket) {
  if (!is_running() || when_stopped_) return;
  Port& port = add_port(false);
  port.plug(socket);
  if (!held_up_) return welcome(port);
  socket.suspend(true);
  unaccepted_.push_back(&port);
}

void Machine::welcome(Port& port) {
  const std::string address = address_of_all.value_or("host " + std::to_string(port.hop.number));
  port.peer = &gateway_->accept(port, {.address = address}, clocks());
  settle();
}

core::Transport& Machine::connect(const core::Destination& destination, core::Connection& peer) {
  Port& port = add_port(true);
  port.peer = &peer;
  port.hop.url = destination.url;
  if (engine_.tracing()) {
    engine_.note("machine", "opens broker/" + std::to_string(port.hop.number) + " for " +
                                (destination.probe ? "a probe" : std::string(destination.client_id)));
  }
  port.plug(network_.connect(uplink_, port, addresses_.at(std::min(destination.url, addresses_.size() - 1))));
  return port;
}

template <class Action>
void Machine::in_this_life(Time time, Action action) {
  engine_.at(time, [this, life = life_, run = std::move(action)]() mutable {
    if (life != life_) return;
    if (!held_up_) return run();
    postponed_.emplace_back(std::move(run));
  });
}

template <class Action>
void Machine::later(Duration delay, Action action) {
  in_this_life(engine_.now() + delay, [this, run = std::move(action)]() mutable {
    run();
    settle();
  });
}

void Machine::hash_password(core::JobId job, std::string password) {
  later(hashing_time, [this, job, hash = hash_of(password)] { gateway_->on_hashed(job, hash, clocks()); });
}

void Machine::verify_password(core::JobId job, std::string password, std::string hash) {
  later(hashing_time,
        [this, job, matches = hash_of(password) == hash] { gateway_->on_verified(job, matches, clocks()); });
}

void Machine::report(const core::Event& event) {
  if (!engine_.tracing()) return;
  engine_.note(std::string(event.device) + " log",
               std::string(event.message) + " " + std::string(event.detail));
}

void Machine::report_drop(const core::Drop& drop, std::string_view payload) {
  if (engine_.tracing()) {
    engine_.note(drop.device + (drop.observed ? " observed" : " DROP"),
                 drop.topic + " " + std::string(name_of(drop.reason)) + " " + drop.detail);
  }
  witness_.on_drop(drop, payload);
}

void Machine::report_state(std::string_view device, core::DeviceState state) {
  if (engine_.tracing()) engine_.note(std::string(device) + " is", name_of(state));
}

void Machine::report_stored(std::string_view /*device*/, std::uint64_t /*queued*/,
                            std::uint64_t /*spooled*/) {}

void Machine::settle() {
  try {
    gateway_->check_invariants();
  } catch (const core::BrokenInvariant& broken) {
    engine_.fail("inner state", broken.what());
  }
  if (auto next = batch_ ? std::nullopt : gateway_->take_batch()) {
    batch_ = std::move(next);
    batch_applied_ = false;
    witness_.on_batch_taken();
    later(engine_.random.between(options.fastest_commit, options.slowest_commit), [this] { commit(); });
  }
  std::erase_if(live_ports_, std::mem_fn(&Port::is_released));
  for (Port* port : live_ports_) port->flush();
  witness_.on_settled();
  if (engine_.now() >= noted_at_ + options.note_interval) {
    noted_at_ = engine_.now();
    notes_ = gateway_->caught_up_notes();
    witness_.on_noted();
  }
  if (when_stopped_ && gateway_->stopped()) {
    engine_.note("machine", "stopped");
    engine_.after(0ms, std::exchange(when_stopped_, nullptr));
    end(Death::process, false);
    return;
  }
  arm_timer();
  if (when_events_passed_ && events_to_wait_-- == 0) {
    engine_.after(0ms, std::exchange(when_events_passed_, nullptr));
  }
}

void Machine::arm_timer() {
  const auto deadline = gateway_->next_deadline();
  if (!deadline) return;
  const Time time = std::max(engine_.now(), booted_at_ + *deadline);
  if (time >= timer_at_) return;
  timer_at_ = time;
  in_this_life(time, [this] {
    if (timer_at_ <= engine_.now()) on_timer();
  });
}

void Machine::on_timer() {
  timer_at_ = far_future;
  const auto deadline = gateway_->next_deadline();
  if (!deadline || *deadline > clocks().since_boot) return arm_timer();
  const bool again = std::exchange(last_timer_, engine_.now()) == engine_.now();
  gateway_->on_time(clocks());
  const bool still_due = gateway_->next_deadline().value_or(far_future) <= clocks().since_boot;
  timers_at_once_ = again && still_due ? timers_at_once_ + 1 : 0;
  if (timers_at_once_ > most_timers_at_once) engine_.fail("no spinning", "the deadline does not move on");
  settle();
}

void Machine::commit() {
  if (batch_->meta && disk_stuck_until > engine_.now()) {
    commits_behind_ = 2;
    later(disk_retry, [this] { commit(); });
    return tell(core::DiskState::stuck);
  }
  core::BatchResult outcome = apply();
  review_disk();
  later(0ms, [this, result = std::move(outcome)]() mutable {
    batch_.reset();
    gateway_->on_committed(std::move(result), clocks());
  });
}

// The store sees it after its next commit.
void Machine::fill_disk(Time until) {
  disk_full_until_ = std::max(disk_full_until_, until);
}

void Machine::review_disk() {
  using enum core::DiskState;
  const bool was_full = told_disk_ == full;
  tell(disk_full_until_ > engine_.now() ? full : has_room);
  if (told_disk_ == full && !was_full) await_room();
}

void Machine::await_room() {
  later(disk_review, [this] {
    if (told_disk_ != core::DiskState::full) return;
    disk_full_until_ > engine_.now() ? await_room() : tell(core::DiskState::has_room);
  });
}

void Machine::tell(core::DiskState disk) {
  last_stuck_ = last_stuck();
  last_full_ = last_full();
  if (std::exchange(told_disk_, disk) != disk && gateway_) gateway_->on_disk(disk, clocks());
}

core::BatchResult Machine::apply() {
  if (engine_.tracing()) {
    std::string text = batch_->meta ? "commit" : "read";
    const auto count = [&text](const auto& items, const char* name) {
      if (!items.empty()) text += " " + std::to_string(items.size()) + " " + name;
    };
    count(batch_->sessions, "sessions");
    count(batch_->messages, "messages");
    count(batch_->progress, "progress");
    count(batch_->erased, "erased");
    count(batch_->exchanges, "exchanges");
    count(batch_->ids, "ids");
    count(batch_->drops, "drops");
    count(batch_->ended, "ended");
    count(batch_->queries, "queries");
    engine_.note("disk", text);
  }
  batch_applied_ = true;
  if (batch_->meta && commits_behind_ > 0) --commits_behind_;
  witness_.on_applied(*batch_);
  return database.apply(*batch_);
}

}  // namespace freshgate::sim
