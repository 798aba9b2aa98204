// Puts the loop, the gateway, the store and the HTTP server together.
#include "proxy/app/proxy.hpp"

#include <csignal>
#include <utility>

#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "proxy/app/caught_up_file.hpp"
#include "proxy/app/commit_watch.hpp"
#include "proxy/app/control/control.hpp"
#include "proxy/app/listeners.hpp"
#include "proxy/app/machine_limits.hpp"
#include "proxy/app/reloader.hpp"
#include "proxy/app/service_manager.hpp"
#include "proxy/app/system_host.hpp"
#include "proxy/cli/cli.hpp"
#include "proxy/config/control.hpp"
#include "proxy/log/log.hpp"
#include "proxy/net/events.hpp"
#include "proxy/store/store.hpp"

namespace freshgate::app {
namespace {

using namespace std::chrono_literals;

constexpr net::Millis housekeeping_interval = 2s;
constexpr net::Millis lull = 7s;  // by then idle flows have gone to rest
constexpr net::Millis longest_wait_for_lull = 60s;
constexpr net::Millis note_interval = 1s;
constexpr net::Millis time_to_stop = 5s;
// Once everything is safe, for the last DISCONNECTs to be read.
constexpr net::Millis time_to_part = 200ms;

std::uint64_t bytes_stored_in(const core::Gateway& gateway) {
  const auto stored = gateway.status().stored;
  return stored[0].bytes + stored[1].bytes;
}

class Proxy final : admin::Backend {
 public:
  explicit Proxy(const config::Source& source, Setup setup);

  int run();

  core::Gateway& gateway() override { return gateway_; }
  core::Clocks clocks() override { return clocks_.read(); }
  store::Store& store() override { return store_; }
  const config::Loaded& loaded() const override { return setup_.loaded; }
  const admin::DropCounts& drop_counts() const override { return host_.drop_counts(); }
  const traffic::Census& census() const override { return host_.census(); }
  const std::vector<config::Url>& listener_urls() const override { return listeners_.urls(); }
  admin::ConnectionCounts connections() const override { return listeners_.counts(); }
  net::ConnectOptions way_to_broker(std::size_t upstream, std::size_t url) const override {
    return host_.way_to({.upstream = upstream, .url = url});
  }
  core::DataUse data_use(std::size_t upstream) override { return host_.data_use(upstream); }
  bool stopping() const override { return stopping_; }
  void after_commit(std::function<void(bool)> done) override { commits_.await(std::move(done)); }
  void reload(std::function<void(const admin::ReloadResult&)> done) override {
    reloader_.request(std::move(done));
  }

 private:
  void open_admin();
  void open_control();
  void apply(Setup setup);
  bool fit_store();
  void on_store();
  void end_turn();
  void keep_house();
  void note_busy();
  void give_memory_back();
  void note_caught_up();
  void stop();

  // In the order in which they depend on each other.
  Setup setup_;
  net::Loop loop_;
  MachineClocks clocks_;
  net::Waker store_waker_{loop_, [this] { on_store(); }};
  store::Store store_;
  core::DiskState disk_ = core::DiskState::has_room;
  CommitWatch commits_;
  Connections connections_{loop_, clocks_};
  Listeners listeners_{loop_, connections_, setup_};
  SystemHost host_{loop_, clocks_, connections_, setup_};
  core::Gateway gateway_;
  StoreLimit store_limit_{bytes_stored_in(gateway_)};
  CaughtUpFile caught_up_{setup_.config().state_dir};
  Reloader reloader_;
  std::optional<admin::Server> admin_;
  std::shared_ptr<admin::Context> context_;  // of the server and of `control`; null with neither
  std::optional<Control> control_;

  net::Timer deadline_{loop_, [this] { gateway_.on_time(clocks()); }};
  net::Timer housekeeping_{loop_, [this] { keep_house(); }};
  net::Timer noting_{loop_, [this] { note_caught_up(); }};
  net::Timer exit_{loop_, [this] { loop_.stop(); }};
  net::Signal hangup_{loop_, SIGHUP, [this] { reload(nullptr); }};
  net::Signal terminate_{loop_, SIGTERM, [this] { stop(); }};
  net::Signal interrupt_{loop_, SIGINT, [this] { stop(); }};

  std::optional<bool> clock_trusted_;
  net::Millis busy_at_{0};
  net::Millis trim_by_ = net::Millis::max();
  bool stopping_ = false;
  int status_ = 0;
};

Proxy::Proxy(const config::Source& source, Setup setup)
    : setup_(std::move(setup)),
      store_(
          {setup_.config().state_dir, setup_.config().limits.drop_history, setup_.config().journal.history},
          [this] { store_waker_.wake(); }),
      gateway_(host_, session_settings(setup_.loaded), store_.take_snapshot(), net::boot_id(),
               clocks_.read()),
      reloader_(
          loop_, source, setup_, [this](Setup next) { apply(std::move(next)); },
          [this](const admin::ReloadResult& result) {
            if (context_) context_->note_reload(result);
          }) {
  if (const auto& damaged = store_.set_aside())
    log::error("damaged database set aside", {{"detail", damaged->sentence()}});
  gateway_.recall(caught_up_.read());
  connections_.serve(gateway_);
  connections_.set_max_packet_size(setup_.config().limits.max_packet_size);
  host_.serve(gateway_);
  open_admin();
  open_control();
  // Each login there would open another connection, without end.
  loop_.before_dial([this](const net::Address& target) { return listeners_.objection_to(target); });
  loop_.before_flush([this] { end_turn(); });
  // Flushing can close streams, and so give the gateway more to do.
  loop_.after_flush([this] { end_turn(); });
}

void Proxy::open_admin() {
  const config::Admin& settings = setup_.config().admin;
  if (!settings.enabled) return;
  try {
    admin_.emplace(loop_, static_cast<admin::Backend&>(*this), settings, setup_.admin_tls,
                   setup_.config().state_dir);
    context_ = admin_->context();
  } catch (const std::runtime_error& error) {
    // Devices matter more than a dashboard that nobody asked for.
    if (settings.listen_given) throw;
    log::warn("no HTTP interface", {{"detail", error.what()}});
  }
}

void Proxy::open_control() {
  if (config::control_of(setup_.config()) == nullptr) return;
  if (!context_) context_ = std::make_shared<admin::Context>(loop_, static_cast<admin::Backend&>(*this));
  Control& control = control_.emplace(*context_);
  host_.pass_control_to([&control](const core::ControlEvent& event) { control.on_event(event); });
}

int Proxy::run() {
  on_store();
  listeners_.announce();
  keep_house();
  note_caught_up();
  log::info("ready", {{"version", cli::version()},
                      {"rules", setup_.loaded.policy->rules().size()},
                      {"admin", admin_ ? std::optional(admin_->url()) : std::nullopt}});
  notify_service_manager("READY=1");
  end_turn();
  loop_.run();
  if (status_ == 0 && !gateway_.stopped()) log::warn("stopped before every broker connection had closed");
  log::info("stopped");
  return status_;
}

void Proxy::apply(Setup setup) {
  setup_ = std::move(setup);
  const config::Config& config = setup_.config();
  log::configure(config.log.level, config.log.format);
  listeners_.on_reloaded();
  connections_.set_max_packet_size(config.limits.max_packet_size);
  store_.set_drop_history(config.limits.drop_history);
  store_.set_journal_history(config.journal.history);
  if (admin_) admin_->reconfigure(config.admin, setup_.admin_tls);
  fit_store();
  gateway_.reconfigure(session_settings(setup_.loaded), clocks());
  note_busy();
}

// Returns whether the gateway must be told.
bool Proxy::fit_store() {
  config::Config& config = setup_.loaded.config;
  if (!store_limit_.follows_disk(config.limits)) return false;
  const std::uint64_t space = net::free_disk_space(config.state_dir) + store_.size_on_disk();
  if (!store_limit_.fit(config.limits, space)) return false;
  log::info("store_size fitted to the disk", {{"bytes", config.limits.store_size}});
  return true;
}

void Proxy::on_store() {
  store::Events events = store_.collect();
  if (events.condition) {
    const store::Condition& condition = *events.condition;
    condition.full() ? log::error("disk full", {{"detail", condition.cause}}) : log::info("disk has room");
    gateway_.on_disk(disk_ = condition.disk, clocks());
  }
  if (events.outcome) {
    gateway_.on_committed(std::move(*events.outcome), clocks());
    commits_.on_committed();
  }
  note_busy();
  if (!events.fatal) return;
  log::error("storage failed", {{"detail", *events.fatal}});
  status_ = 1;
  loop_.stop();
}

void Proxy::end_turn() {
  host_.finish_refused_jobs();
  connections_.collect();
  if (status_ != 0) return;
  if (std::optional<core::Batch> batch = gateway_.take_batch()) {
    store_.submit(std::move(*batch));
    commits_.on_submitted();
  } else {
    commits_.on_no_batch();
  }
  if (disk_ == core::DiskState::stuck) commits_.give_up();
  if (const auto deadline = gateway_.next_deadline()) deadline_.start_no_later_than(*deadline);
  if (stopping_ && gateway_.stopped())
    exit_.start_no_later_than(loop_.now() + (connections_.empty() ? 0ms : time_to_part));
}

void Proxy::keep_house() {
  const core::Clocks now = clocks();
  gateway_.on_time(now);  // so that it learns of a change in the clock, however quiet things are
  host_.read_meters();
  if (fit_store()) gateway_.reconfigure(session_settings(setup_.loaded), now);
  const bool trusted = now.synchronised || setup_.config().clock == config::ClockMode::assume_correct;
  if (std::exchange(clock_trusted_, trusted) != trusted) {
    trusted ? log::info("clock trusted")
            : log::warn("clock not trusted",
                        {{"detail", "the kernel does not report it synchronised; see the clock setting"}});
  }
  give_memory_back();
  const std::optional<net::Millis> watchdog = watchdog_interval();
  if (watchdog) notify_service_manager("WATCHDOG=1");
  housekeeping_.start(std::min(housekeeping_interval, watchdog.value_or(housekeeping_interval)));
}

// A burst of logins or a long queue leaves holes that the allocator would otherwise keep. Finding them takes
// milliseconds, so that waits for a lull.
void Proxy::note_busy() {
  busy_at_ = loop_.now();
  trim_by_ = std::min(trim_by_, busy_at_ + longest_wait_for_lull);
}

void Proxy::give_memory_back() {
  if (trim_by_ == net::Millis::max() || loop_.now() < std::min(trim_by_, busy_at_ + lull)) return;
  trim_by_ = net::Millis::max();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void Proxy::note_caught_up() {
  gateway_.on_time(clocks());
  caught_up_.write(gateway_.caught_up_notes());
  noting_.start(note_interval);
}

void Proxy::stop() {
  if (std::exchange(stopping_, true)) return loop_.stop();  // asked twice
  log::info("stopping");
  notify_service_manager("STOPPING=1");
  listeners_.close();
  gateway_.stop(clocks());
  exit_.start(time_to_stop);
}

void prepare_process(const config::Config& config) {
  log::configure(config.log.level, config.log.format);
  umask(S_IRWXG | S_IRWXO);
  // Passwords are in memory, and must not reach the disk in a core dump.
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  if (!config.limits.max_connections_given &&
      config.limits.max_connections < config::Limits{}.max_connections)
    log::info("max_connections fitted to the memory", {{"limit", config.limits.max_connections}});
  // Each device takes two descriptors.
  const std::uint64_t descriptors = net::raise_descriptor_limit();
  if (descriptors < 2 * config.limits.max_devices) {
    log::info("few file descriptors", {{"limit", descriptors}, {"enough_for_devices", descriptors / 2}});
  }
}

}  // namespace

int run(const config::Source& source) {
  // A reload that is asked for while the store is still opening must not kill the process.
  std::signal(SIGHUP, SIG_IGN);
  Setup setup = prepare(source);
  prepare_process(setup.config());
  for (const std::string& warning : setup.loaded.warnings)
    log::warn("configuration warning", {{"detail", warning}});
  Proxy proxy(source, std::move(setup));
  try {
    return proxy.run();
  } catch (const std::exception& error) {
    log::error("internal error", {{"detail", error.what()}});
    return 1;
  }
}

}  // namespace freshgate::app
