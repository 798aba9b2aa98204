// Connects, hashes and logs for the gateway.
#include "proxy/app/system_host.hpp"

#include <array>
#include <bit>
#include <utility>

#include "proxy/app/password_hash.hpp"
#include "proxy/log/log.hpp"
#include "util/text.hpp"

namespace freshgate::app {
namespace {

// The gateway keeps its own, lower bounds.
constexpr std::size_t max_jobs = 128;

log::Level level_of(core::Severity severity) {
  constexpr std::array levels{log::Level::debug, log::Level::info, log::Level::warn, log::Level::error};
  return levels[static_cast<std::size_t>(severity)];
}

}  // namespace

SystemHost::SystemHost(net::Loop& loop, MachineClocks& clocks, Connections& connections, const Setup& setup)
    : clocks_(clocks),
      connections_(connections),
      setup_(setup),
      meters_(setup.config().upstreams.size()),
      hasher_(loop, max_jobs),
      checker_(loop, max_jobs) {}

core::Transport& SystemHost::connect(const core::Destination& destination, core::Connection& peer) {
  return connections_.connect(way_to(destination), peer);
}

net::ConnectOptions SystemHost::way_to(const core::Destination& destination) const {
  net::ConnectOptions options = connect_options(setup_, destination);
  options.meter = meters_[destination.upstream].sockets;
  return options;
}

core::DataUse SystemHost::data_use(std::size_t upstream) {
  return meters_[upstream].read(net::boot_now());
}

void SystemHost::read_meters() {
  for (DataMeter& meter : meters_) meter.keep_up(net::boot_now());
}

void SystemHost::submit(net::Worker& worker, std::function<void()> work, const std::function<void()>& done) {
  if (!worker.submit(std::move(work), done)) refused_jobs_.push_back(done);
}

void SystemHost::finish_refused_jobs() {
  while (!refused_jobs_.empty()) {
    for (const auto& done : std::exchange(refused_jobs_, {})) done();
  }
}

void SystemHost::hash_password(core::JobId job, std::string password) {
  auto hash = std::make_shared<std::string>();
  submit(
      hasher_, [hash, password = std::move(password)] { *hash = app::hash_password(password); },
      [this, job, hash] { gateway_->on_hashed(job, std::move(*hash), clocks_.read()); });
}

void SystemHost::verify_password(core::JobId job, std::string password, std::string hash) {
  auto matches = std::make_shared<bool>(false);
  submit(
      checker_,
      [matches, password = std::move(password), hash = std::move(hash)] {
        *matches = app::verify_password(password, hash);
      },
      [this, job, matches] { gateway_->on_verified(job, *matches, clocks_.read()); });
}

std::uint64_t SystemHost::random() {
  std::array<unsigned char, sizeof(std::uint64_t)> bytes{};
  net::fill_random(bytes);
  return std::bit_cast<std::uint64_t>(bytes);
}

void SystemHost::report(const core::Event& event) {
  log::write(level_of(event.severity), event.message,
             log::Fields{{"device", util::unless_empty(event.device)},
                         {"upstream", util::unless_empty(event.upstream)},
                         {"detail", util::unless_empty(event.detail)}});
}

void SystemHost::report_drop(const core::Drop& drop, std::string_view payload) {
  drop_counts_.add(drop);
  log::warn(drop.observed ? "would have dropped" : "dropped",
            {{"device", drop.device},
             {"topic", drop.topic},
             {"rule", drop.rule},
             {"reason", name_of(drop.reason)},
             {"age_ms", policy::known_age_ms(drop.age)},
             {"age_is_bound", drop.age_is_bound ? std::optional(true) : std::nullopt},
             {"direction", drop.direction == policy::Direction::to_device ? "to_device" : "from_device"},
             {"id", util::unless_empty(drop.id)},
             {"detail", util::unless_empty(drop.detail)},
             {"payload", setup_.config().log.payloads ? std::optional(payload) : std::nullopt}});
}

void SystemHost::report_state(std::string_view device, core::DeviceState state) {
  log::debug("device state", {{"device", device}, {"state", name_of(state)}});
}

void SystemHost::report_stored(std::string_view device, std::uint64_t queued, std::uint64_t spooled) {
  log::debug("queued", {{"device", device}, {"queue_messages", queued}, {"spool_messages", spooled}});
}

}  // namespace freshgate::app
