// Sets the time, passes each event to its machine, and lets every machine that it touched take a step.
#include "core/gateway/gateway.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/flow/fanout.hpp"
#include "core/gateway/cancellations.hpp"
#include "core/gateway/caught_up_notes.hpp"
#include "core/gateway/expiry_sweeper.hpp"
#include "core/gateway/namesakes.hpp"
#include "core/gateway/pending_logins.hpp"
#include "core/routing/sites.hpp"
#include "core/runtime/commit_spacing.hpp"

namespace freshgate::core {
namespace {

// How long a stop waits for the hashes of new passwords.
constexpr Duration time_for_hashes = std::chrono::seconds(2);

Settings with_policy(Settings settings) {
  if (!settings.policy) settings.policy = std::make_shared<const policy::Policy>();
  return settings;
}

}  // namespace

// Only the gateway sees all of these. Each is given those that it needs.
struct Gateway::Parts {
  Parts(Host& host, Settings its_settings, Snapshot& snapshot, const std::string& boot_id,
        const Clocks& clocks)
      : settings(with_policy(std::move(its_settings))),
        clock(snapshot.meta, boot_id, clocks, settings.clock),
        writes(snapshot.meta.next_sequence),
        links{host, clock, scheduler, settings.limits, counters, quota.payloads()},
        age(links, writes, settings, snapshot.meta),
        sites(links, flows, snapshot.state_values),
        state_cache(host, clock, scheduler, writes, quota, settings, std::move(snapshot.state_values)),
        journal(
            clock, scheduler, writes, quota, settings, snapshot,
            [this](SessionId id, const policy::Occasion& occasion) {
              if (Session* session = sessions.find(id)) session->flows().recorder.notify(occasion);
            },
            [this](const Message& message) {
              const Session* session = sessions.find(message.key.session);
              const LocalEnd* end = session != nullptr ? session->parts().local.get() : nullptr;
              return end != nullptr ? end->audience_of(message.topic) : std::vector<std::string_view>();
            }),
        sweeper(flows, scheduler, sessions, snapshot.next_due, snapshot.meta.policy_fingerprint) {}

  Settings settings;
  Clock clock;
  Scheduler scheduler;
  WriteBatch writes;
  CommitSpacing spacing;
  Quota quota{settings};
  Counters counters;
  LinkServices links;
  AgeEvidence age;
  FlowServices flows{clock, settings, writes, quota, counters};
  Sites sites;
  StateCache state_cache;
  Journal journal;
  SessionServices services{
      links,
      flows,
      age,
      passwords,
      state_cache,
      journal,
      sessions,
      [this](std::uint64_t bytes, SessionId asker) { return eviction.make_room(bytes, asker); },
      [this](Session& session) { sessions.remove(session); },
      [this](SessionParts& session) { return sites.make_end(session); }};
  Upstreams upstreams{links, sessions, settings};  // before the sessions, which view their names
  SessionTable sessions{services};
  Eviction eviction{services, sessions};
  Passwords passwords{links.host, sessions};

  ExpirySweeper sweeper;
  Cancellations cancellations{flows, sessions};
  PendingLogins logins{services, sessions, eviction, upstreams};
  Instant stop_waiting_at = never;
};

// One event: the clocks are read in before it, and the machines run after it.
class Gateway::Turn {
 public:
  Turn(Parts& parts, const Clocks& clocks) : parts_(parts) {
    const bool was_trusted = parts.clock.trusted();
    const bool boot_is_dated = parts.clock.advance(clocks, parts.settings.clock);
    parts.links.hold_ups.on_event(parts.clock.now());
    if (parts.clock.trusted() != was_trusted) parts.age.refresh();
    if (!boot_is_dated) return;
    if (!parts.sessions.all().empty()) parts.writes.save_meta();
    if (parts.clock.timeline().boots().size() == 1) return;
    // The time that this machine was switched off has just become known.
    parts.sweeper.review_all();
    parts.sites.review_retained();
    parts.sessions.touch_all();
  }
  ~Turn() { parts_.scheduler.run(parts_.clock.now()); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  Parts& parts_;
};

Gateway::Gateway(Host& host, Settings settings, Snapshot snapshot, const std::string& boot_id,
                 const Clocks& clocks)
    : parts_(std::make_unique<Parts>(host, std::move(settings), snapshot, boot_id, clocks)) {
  const Turn turn(*parts_, clocks);
  SessionTable& sessions = parts_->sessions;
  parts_->flows.restored_before = snapshot.meta.restored_before;
  const bool just_restored = was_restored() && snapshot.meta.restored_before == snapshot.meta.next_sequence &&
                             snapshot.meta.policy_fingerprint == 0;
  if (just_restored) {
    host.report(
        {Severity::warning,
         "restored from a backup",
         {},
         {},
         "its commands and QoS 2 messages may have been delivered since, and are dropped as unconfirmed"});
  }
  provide_own_logins(parts_->settings, parts_->writes, snapshot.sessions);
  // After a reboot the store cannot tell how the last process ended.
  const std::vector<Boot>& boots = snapshot.meta.boots;
  const bool same_boot = !boot_id.empty() && !boots.empty() && boots.back().id == boot_id;
  // A new folder cannot say that it was not, but no process has run on a backup.
  const bool was_stuck = snapshot.was_stuck && !just_restored;
  for (const SessionRecord& record : snapshot.sessions) {
    Session& session = sessions.add(parts_->upstreams.named(record.upstream), record);
    session.recover(record, snapshot.was_stuck || !same_boot);
    // It may have been granted a subscription that the stuck disk never took, and no broker has that either.
    if (was_stuck && session.parts().role == Role::served && record.present && !record.mailbox)
      session.parts().deny_session();
  }
  for (const FlowUsage& flow : snapshot.flows) {
    if (Session* session = sessions.find(flow.session)) session->flows()[flow.direction]->restore(flow.usage);
  }
  for (const Exchange& exchange : snapshot.exchanges) {
    if (Session* session = sessions.find(exchange.session))
      session->flows()[exchange.direction]->acks().restore(exchange);
  }
  for (const SeenId& id : snapshot.ids) {
    if (Session* session = sessions.find(id.session)) session->flows().ids.restore(id);
  }
  // The last process did not live to do what it had put off until its last commit.
  if (snapshot.last_commit_unheard && same_boot) {
    for (const MessageKey& key : snapshot.meta.about_to_send) parts_->writes.unsend(key);
    for (const auto& [id, fingerprint] : snapshot.meta.about_to_acknowledge) {
      if (Session* session = sessions.find(id))
        session->flows().queue->acks().restore_unanswered(fingerprint);
    }
  }
  if (snapshot.meta.policy_fingerprint != parts_->settings.policy_fingerprint ||
      parts_->journal.stories().recovering())
    parts_->sweeper.review_all();
}

Gateway::~Gateway() = default;

Connection& Gateway::accept(Transport& transport, ClientInfo client, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  return parts_->logins.admit(transport, std::move(client));
}

void Gateway::on_open(Connection& connection, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  connection.opened();
}

void Gateway::on_data(Connection& connection, std::string_view bytes, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  connection.feed(bytes);
}

void Gateway::on_drained(Connection& connection, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  connection.drained();
}

void Gateway::on_closed(Connection& connection, Closure closure, std::string_view why, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  connection.closed(closure, why);
}

std::optional<Duration> Gateway::next_deadline() const {
  const Instant next = std::min({parts_->scheduler.next(), parts_->spacing.holds_until(),
                                 now() < parts_->stop_waiting_at ? parts_->stop_waiting_at : never});
  if (next == never) return std::nullopt;
  return parts_->clock.timeline().since_boot(next);
}

void Gateway::on_time(const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  parts_->links.hold_ups.on_timers();
  parts_->scheduler.touch_due(now());
}

std::optional<Batch> Gateway::take_batch() {
  WriteBatch& writes = parts_->writes;
  if (writes.in_flight() || !writes.has_work()) return std::nullopt;
  if (parts_->spacing.holds_back(writes.leisurely_messages(), now())) return std::nullopt;
  Fanout::write_unfinished(parts_->flows);
  const bool has_writes = writes.writes();
  auto [batch, to_save, about_to_send, about_to_acknowledge] = writes.take();
  for (const SessionId id : to_save) {
    if (Session* session = parts_->sessions.find(id)) batch.sessions.push_back(session->snapshot());
  }
  if (!parts_->sweeper.reviewing()) parts_->journal.stories().on_recovered();
  if (has_writes) {
    batch.meta = {writes.next_sequence(), now(), parts_->sweeper.reviewed_policy(),
                  parts_->clock.timeline().boots()};
    batch.meta->about_to_send = std::move(about_to_send);
    batch.meta->about_to_acknowledge = std::move(about_to_acknowledge);
    batch.meta->restored_before = parts_->flows.restored_before;
    parts_->age.write_to(*batch.meta);
    batch.meta->journal = parts_->journal.fill(batch.journal);
  }
  return std::move(batch);
}

void Gateway::on_committed(BatchResult result, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  for (const SessionId id : parts_->writes.commit()) {
    if (Session* session = parts_->sessions.find(id)) session->handle().on_committed();
  }
  parts_->quota.set_disk_room(result.disk_room, now());
  Gone gone;
  parts_->sweeper.on_result(result, gone);
  for (Answer& answer : result.answers) {
    if (answer.query.kind == Query::Kind::numbered) parts_->cancellations.on_answer(answer, gone);
  }
  parts_->cancellations.answer_settled();
}

void Gateway::on_disk(DiskState disk, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  if (parts_->quota.disk() == disk) return;
  // The store takes its note of a stuck disk back with the commit after the one that failed.
  if (parts_->quota.disk_stuck()) parts_->writes.save_meta();
  parts_->quota.set_disk(disk);
  if (disk == DiskState::has_room) parts_->journal.on_disk_has_room();
  parts_->cancellations.answer_settled();
  parts_->sessions.touch_all();
}

std::vector<CaughtUpNote> Gateway::caught_up_notes() const {
  return note_caught_up(parts_->sessions, parts_->clock.timeline());
}

void Gateway::recall(const std::vector<CaughtUpNote>& notes) {
  recall_caught_up(parts_->sessions, parts_->clock.timeline(), notes);
}

void Gateway::on_hashed(JobId job, std::string hash, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  parts_->passwords.on_hashed(job, std::move(hash));
}

void Gateway::on_verified(JobId job, bool matches, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  parts_->passwords.on_verified(job, matches);
}

void Gateway::publish_status(std::string status, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  if (ControlEndpoint* control = parts_->sites.control()) control->publish_status(std::move(status));
}

void Gateway::reconfigure(Settings settings, const Clocks& clocks) {
  // Entries point into the old policy until they have been judged again.
  const Settings old = std::exchange(parts_->settings, with_policy(std::move(settings)));
  const Turn turn(*parts_, clocks);
  parts_->upstreams.reconfigure();
  parts_->age.refresh();
  for (const auto& [name, session] : parts_->sessions.all()) session->on_reconfigured();
  const auto spool_for = &UpstreamSettings::spool_for;
  if (old.policy_fingerprint != parts_->settings.policy_fingerprint ||
      !std::ranges::equal(old.upstreams, parts_->settings.upstreams, {}, spool_for, spool_for)) {
    parts_->sweeper.review_all();
  }
  if (old.policy_fingerprint != parts_->settings.policy_fingerprint) parts_->sites.review_retained();
  if (parts_->settings.journal.enabled && !old.journal.enabled) {
    parts_->journal.stories().recover_all(parts_->writes.next_sequence());
    parts_->sweeper.review_all();
  }
  parts_->scheduler.touch(parts_->state_cache);
}

void Gateway::stop(const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  if (std::exchange(parts_->services.stopping, true)) return;
  parts_->stop_waiting_at = now() + time_for_hashes;
  parts_->sweeper.stop();
  parts_->logins.stop();
  for (const auto& [name, session] : parts_->sessions.all()) session->stop();
  parts_->state_cache.stop();
  parts_->sites.stop();
  parts_->journal.stop();
}

bool Gateway::stopped() const {
  const Parts& parts = *parts_;
  return parts.services.stopping && !parts.writes.in_flight() && !parts.writes.writes() &&
         parts.state_cache.saved() && parts.sites.saved() &&
         (!parts.passwords.hashing() || now() >= parts.stop_waiting_at) &&
         std::ranges::all_of(parts.sessions.all(), [](const auto& named) { return named.second->is_idle(); });
}

Instant Gateway::now() const {
  return parts_->clock.now();
}

StatusView Gateway::status() const {
  StatusView status{.upstreams = parts_->upstreams.views(),
                    .clock_trusted = parts_->clock.trusted(),
                    .disk_full = parts_->quota.disk_full(),
                    .state_values = parts_->state_cache.size() + parts_->sites.retained_count(),
                    .counters = parts_->counters};
  for (const auto& [name, session] : parts_->sessions.all()) session->count_into(status);
  for (const UpstreamSettings& upstream : parts_->settings.upstreams) {
    if (parts_->age.overrides_probe_interval(upstream))
      status.life_against_probe_interval = parts_->age.shortest_life();
  }
  status.at_device_limit = parts_->eviction.is_crowded();
  status.retained_full = parts_->sites.retained_full();
  return status;
}

std::vector<DeviceView> Gateway::devices(std::string_view after_id, std::string_view after_upstream,
                                         SessionId after_session, std::size_t limit) const {
  const SessionTable::ByName& all = parts_->sessions.all();
  std::vector<DeviceView> views;
  for (auto named = all.upper_bound({after_id, after_upstream, after_session});
       named != all.end() && views.size() < limit; ++named) {
    views.emplace_back(named->second->view()).has_namesakes = parts_->sessions.has_namesakes(*named->second);
  }
  return views;
}

std::vector<DeviceView> Gateway::devices_named(std::string_view client_id) const {
  const SessionTable::ByName& all = parts_->sessions.all();
  std::vector<DeviceView> views;
  for (auto named = all.lower_bound({client_id, {}, 0});
       named != all.end() && named->second->client_id() == client_id; ++named) {
    views.emplace_back(named->second->view()).has_namesakes = parts_->sessions.has_namesakes(*named->second);
  }
  return views;
}

bool Gateway::was_restored() const {
  return parts_->flows.restored_before != 0;
}

Sequence Gateway::next_number() const {
  return parts_->writes.next_sequence();
}

void Gateway::cancel(Sequence number, std::function<void(Cancellation)> done, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  parts_->cancellations.begin(number, std::move(done));
}

std::uint64_t Gateway::purge(SessionId id, Direction direction, const Clocks& clocks, Sequence before) {
  const Turn turn(*parts_, clocks);
  Session* session = parts_->sessions.find(id);
  if (session == nullptr) return 0;
  session->handle().touch();
  return session->flows()[direction]->drop_all(DropReason::purged, before);
}

std::uint64_t Gateway::release(SessionId id, SessionId heir_id, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  Session* session = parts_->sessions.find(id);
  Session* heir = parts_->sessions.find(heir_id);
  if (session == nullptr || heir == nullptr || !session->parts().spool_is_stranded()) return 0;
  return release_spool(*session, *heir);
}

bool Gateway::forget(SessionId id, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  Session* session = parts_->sessions.find(id);
  if (session == nullptr) return true;
  if (session->device().is_connected() || session->device().is_logging_in() ||
      session->parts().role == Role::own_login)
    return false;
  session->parts().forget(DropReason::purged);
  parts_->eviction.note_relief();
  return true;
}

void Gateway::visit_state_values(const std::function<bool(const StateValue&)>& visit) const {
  std::vector<const StateValue*> values;
  parts_->state_cache.visit_all([&](const StateValue& value) {
    values.push_back(&value);
    return true;
  });
  parts_->sites.visit_retained([&](const StateValue& value) { values.push_back(&value); });
  std::ranges::sort(values, {},
                    [](const StateValue* value) { return std::tie(value->topic, value->upstream); });
  for (const StateValue* value : values) {
    const Duration missed = parts_->clock.timeline().missed_since(value->arrived).value_or(Duration{0});
    std::optional<StateValue> corrected;
    if (missed != Duration{0}) {
      corrected = *value;
      corrected->arrived -= missed;
      if (value->deadline != never) corrected->deadline -= missed;
    }
    if (!visit(corrected ? *corrected : *value)) return;
  }
}

bool Gateway::clear_state_value(std::string_view upstream, std::string_view topic, const Clocks& clocks) {
  const Turn turn(*parts_, clocks);
  if (RetainedStore* retained = parts_->sites.retained(upstream)) return retained->clear(topic);
  return parts_->state_cache.clear(upstream, topic);
}

JournalCounts Gateway::journal_counts() const {
  return parts_->journal.totals();
}

UnwrittenStories Gateway::unwritten_stories() const {
  return parts_->journal.stories().unwritten();
}

void Gateway::check_invariants() const {
  parts_->journal.check_invariants();
  parts_->sessions.check_invariants();
  parts_->state_cache.check_invariants();
  parts_->sites.check_invariants();
}

}  // namespace freshgate::core
