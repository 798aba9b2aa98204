// Sets the time, passes each event to its machine, and lets every machine that it touched take a step.
#include "core/gateway/gateway.hpp"

#include <algorithm>

#include "core/session/lobby.hpp"
#include "core/session/passwords.hpp"
#include "core/session/registry.hpp"
#include "core/session/session.hpp"
#include "core/session/state_values.hpp"
#include "core/session/sweeper.hpp"
#include "core/session/upstream.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

// How long a stop waits for the hashes of new passwords.
constexpr Duration time_for_hashes = 2s;

void touch_sessions(Context& context) {
  for (const auto& [name, session] : context.sessions->all()) context.scheduler.touch(*session);
}

// One event: the clocks are read in before it, and the machines run after it.
class Turn {
 public:
  Turn(Context& context, const Clocks& clocks) : context_(context) {
    context.now = std::max(context.now, context.timeline.at(clocks.since_boot));
    context.wall = clocks.wall;
    context.clock_trusted = context.trusts(clocks);
    if (!context.clock_trusted || !context.timeline.calibrate(clocks)) return;
    if (!context.sessions->all().empty()) context.journal.save_meta();
    if (context.timeline.boots().size() == 1) return;
    // The time that this machine was switched off has just become known.
    context.sweeper->review_all();
    touch_sessions(context);
  }
  ~Turn() { context_.scheduler.run(context_.now); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  Context& context_;
};

// What was stored under an upstream that is no longer configured stays, and keeps expiring.
Upstream& upstream_named(Context& context, const std::string& name) {
  for (const auto& upstream : context.upstreams) {
    if (upstream->name() == name) return *upstream;
  }
  context.host.report({Severity::warning,
                       "upstream no longer configured",
                       name,
                       {},
                       "its devices' stored messages stay until they expire or it is configured again"});
  return *context.upstreams.emplace_back(std::make_unique<Upstream>(
      context, context.upstreams.size(), UpstreamSettings{.name = name, .url_tags = {}}));
}

}  // namespace

Context::Context(Host& its_host, Settings its_settings, const Meta& meta, const std::string& boot_id,
                 const Clocks& clocks)
    : host(its_host),
      settings(std::move(its_settings)),
      timeline(meta, boot_id, clocks, trusts(clocks)),
      now(timeline.at(clocks.since_boot)),
      wall(clocks.wall),
      clock_trusted(trusts(clocks)),
      next_sequence(meta.next_sequence) {
  if (!settings.policy) settings.policy = std::make_shared<const policy::Policy>();
  for (const UpstreamSettings& upstream : settings.upstreams) {
    upstreams.push_back(std::make_unique<Upstream>(*this, upstreams.size(), upstream));
  }
  passwords = std::make_unique<Passwords>(*this);
  sessions = std::make_unique<Registry>(*this);
  lobby = std::make_unique<Lobby>(*this);
}

Context::~Context() = default;

Duration Context::jittered(Duration delay) const {
  return delay - Duration{host.random() % static_cast<std::uint64_t>(delay.count() / 2 + 1)};
}

Gateway::Gateway(Host& host, Settings settings, Snapshot snapshot, const std::string& boot_id,
                 const Clocks& clocks)
    : context_(std::make_unique<Context>(host, std::move(settings), snapshot.meta, boot_id, clocks)) {
  Context& context = *context_;
  context.state_values = std::make_unique<StateValues>(context, std::move(snapshot.state_values));
  context.sweeper = std::make_unique<Sweeper>(context, snapshot.next_due, snapshot.meta.policy_fingerprint);
  const Turn turn(context, clocks);
  for (SessionRecord& record : snapshot.sessions) {
    Upstream& upstream = upstream_named(context, record.upstream);
    context.sessions->add(upstream, std::move(record));
  }
  for (const FlowUsage& lane : snapshot.lanes) {
    if (Session* session = context.sessions->find(lane.session))
      session->lane(lane.direction).restore(lane.usage);
  }
  for (const auto& [name, session] : context.sessions->all()) session->recover();
  for (const Exchange& exchange : snapshot.exchanges) {
    if (Session* session = context.sessions->find(exchange.session)) {
      session->lane(exchange.direction).inbox().restore(exchange);
    }
  }
  for (const SeenId& id : snapshot.ids) {
    if (Session* session = context.sessions->find(id.session)) session->restore_id(id);
  }
  if (snapshot.meta.policy_fingerprint != context.settings.policy_fingerprint) context.sweeper->review_all();
}

Gateway::~Gateway() = default;

Connection& Gateway::accept(Transport& link, ClientInfo origin, const Clocks& clocks) {
  const Turn turn(*context_, clocks);
  return context_->lobby->admit(link, std::move(origin));
}

void Gateway::on_open(Connection& peer, const Clocks& clocks) {
  const Turn turn(*context_, clocks);
  peer.opened();
}

void Gateway::on_data(Connection& peer, std::string_view bytes, const Clocks& clocks) {
  const Turn turn(*context_, clocks);
  peer.feed(bytes);
}

void Gateway::on_drained(Connection& peer, const Clocks& clocks) {
  const Turn turn(*context_, clocks);
  peer.drained();
}

void Gateway::on_closed(Connection& peer, Closure closure, std::string_view why, const Clocks& clocks) {
  const Turn turn(*context_, clocks);
  peer.closed(closure, why);
}

std::optional<Duration> Gateway::next_deadline() const {
  Instant next = context_->scheduler.next();
  if (context_->stopping_since != never && context_->now < context_->stopping_since + time_for_hashes) {
    next = std::min(next, context_->stopping_since + time_for_hashes);
  }
  if (next == never) return std::nullopt;
  return context_->timeline.since_boot(next);
}

void Gateway::on_time(const Clocks& clocks) {
  const Turn turn(*context_, clocks);
  context_->scheduler.touch_due(context_->now);
}

std::optional<Batch> Gateway::take_batch() {
  Context& context = *context_;
  if (context.journal.in_flight() || !context.journal.has_work()) return std::nullopt;
  const bool writes = context.journal.writes();
  auto [batch, to_save] = context.journal.take();
  for (const SessionId id : to_save) {
    if (Session* session = context.sessions->find(id)) batch.sessions.push_back(session->snapshot());
  }
  if (writes) {
    batch.meta = {context.next_sequence, context.now, context.sweeper->reviewed_policy(),
                  context.timeline.boots()};
  }
  return std::move(batch);
}

void Gateway::on_committed(BatchResult outcome, const Clocks& clocks) {
  const Turn turn(*context_, clocks);
  for (const SessionId id : context_->journal.commit()) {
    if (Session* session = context_->sessions->find(id)) session->wake();
  }
  context_->sweeper->on_outcome(outcome);
}

void Gateway::on_disk_full(bool full, const Clocks& clocks) {
  const Turn turn(*context_, clocks);
  if (std::exchange(context_->disk_full, full) != full) touch_sessions(*context_);
}

void Gateway::on_hashed(JobId job, std::string hash, const Clocks& clocks) {
  const Turn turn(*context_, clocks);
  context_->passwords->on_hashed(job, std::move(hash));
}

void Gateway::on_verified(JobId job, bool matches, const Clocks& clocks) {
  const Turn turn(*context_, clocks);
  context_->passwords->on_verified(job, matches);
}

void Gateway::reconfigure(Settings settings, const Clocks& clocks) {
  Context& context = *context_;
  if (!settings.policy) settings.policy = std::make_shared<const policy::Policy>();
  // Entries point into the old policy until they have been judged again.
  const Settings old = std::exchange(context.settings, std::move(settings));
  const Turn turn(context, clocks);
  bool review = old.policy_fingerprint != context.settings.policy_fingerprint;
  for (std::size_t index = 0; index < old.upstreams.size(); ++index) {
    review = review || old.upstreams[index].spool_for != context.settings.upstreams[index].spool_for;
    context.upstreams[index]->reconfigure(context.settings.upstreams[index]);
  }
  for (const auto& [name, session] : context.sessions->all()) session->on_reconfigured();
  if (review) context.sweeper->review_all();
  context.scheduler.touch(*context.state_values);
}

void Gateway::stop(const Clocks& clocks) {
  Context& context = *context_;
  const Turn turn(context, clocks);
  if (context.stopping_since != never) return;
  context.stopping_since = context.now;
  context.lobby->stop();
  for (const auto& [name, session] : context.sessions->all()) session->stop();
  context.scheduler.touch(*context.state_values);
}

bool Gateway::stopped() const {
  const Context& context = *context_;
  return context.stopping_since != never && !context.journal.in_flight() && !context.journal.writes() &&
         context.state_values->saved() &&
         (!context.passwords->hashing() || context.now >= context.stopping_since + time_for_hashes) &&
         std::ranges::all_of(context.sessions->all(),
                             [](const auto& named) { return named.second->is_idle(); });
}

Instant Gateway::now() const {
  return context_->now;
}

StatusView Gateway::status() const {
  const Context& context = *context_;
  StatusView status{.clock_trusted = context.clock_trusted,
                    .disk_full = context.disk_full,
                    .state_values = context.state_values->size(),
                    .counters = context.counters};
  for (std::size_t index = 0; index < context.settings.upstreams.size(); ++index) {
    status.upstreams.push_back(context.upstreams[index]->view());
  }
  for (const auto& [name, session] : context.sessions->all()) session->count_into(status);
  return status;
}

std::vector<DeviceView> Gateway::devices(std::string_view after_id, std::string_view after_upstream,
                                         std::size_t limit) const {
  const Registry::Sessions& all = context_->sessions->all();
  std::vector<DeviceView> views;
  for (auto named = all.upper_bound({after_id, after_upstream}); named != all.end() && views.size() < limit;
       ++named) {
    views.push_back(named->second->view());
  }
  return views;
}

std::vector<DeviceView> Gateway::devices_named(std::string_view client_id) const {
  const Registry::Sessions& all = context_->sessions->all();
  std::vector<DeviceView> views;
  for (auto named = all.lower_bound({client_id, {}}); named != all.end() && named->first.first == client_id;
       ++named) {
    views.push_back(named->second->view());
  }
  return views;
}

std::uint64_t Gateway::purge(SessionId id, Direction direction, const Clocks& clocks) {
  const Turn turn(*context_, clocks);
  Session* session = context_->sessions->find(id);
  if (session == nullptr) return 0;
  context_->scheduler.touch(*session);
  return session->lane(direction).drop_all(DropReason::purged);
}

void Gateway::visit_state_values(const std::function<bool(const StateValue&)>& visit) const {
  context_->state_values->visit_all(visit);
}

}  // namespace freshgate::core
