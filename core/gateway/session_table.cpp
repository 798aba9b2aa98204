// Finds, adds and forgets sessions.
#include "core/gateway/session_table.hpp"

#include <algorithm>

#include "core/runtime/invariant.hpp"

namespace freshgate::core {

namespace {

bool is_connected_to(const SessionParts& session, const UpstreamHealth& upstream, std::size_t url) {
  return session.broker.is_connected() && &session.broker.upstream() == &upstream &&
         session.broker.url() == url;
}

}  // namespace

Session* SessionTable::find(SessionId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

Session* SessionTable::find(std::string_view client_id, std::string_view upstream,
                            const Identity& identity) const {
  for (Session* session : named(client_id, upstream)) {
    if (session->parts().standing != Standing::apart && session->credentials().identity() == identity)
      return session;
  }
  return nullptr;
}

std::vector<Session*> SessionTable::named(std::string_view client_id, std::string_view upstream) const {
  std::vector<Session*> sessions;
  const auto end = by_name_.upper_bound({client_id, upstream, UINT64_MAX});
  for (auto found = by_name_.lower_bound({client_id, upstream, 0}); found != end; ++found)
    sessions.push_back(found->second.get());
  return sessions;
}

bool SessionTable::has_namesakes(const Session& session) const {
  return std::next(by_name_.lower_bound({session.client_id(), session.upstream_name(), 0})) !=
         by_name_.upper_bound({session.client_id(), session.upstream_name(), UINT64_MAX});
}

Session& SessionTable::add(UpstreamHealth& upstream, const SessionRecord& record) {
  auto owned = std::make_unique<Session>(services_, upstream, record);
  Session& session = *owned;
  by_id_.emplace(session.id(), &session);
  by_name_.emplace(Name{session.client_id(), upstream.name(), session.id()}, std::move(owned));
  session.handle().touch();
  return session;
}

void SessionTable::remove(Session& session) {
  by_id_.erase(session.id());
  services_.links.scheduler.retire(
      std::move(by_name_.extract({session.client_id(), session.upstream_name(), session.id()}).mapped()));
}

Session& SessionTable::begin(UpstreamHealth& upstream, const std::string& client_id, const Identity& identity,
                             Standing standing) {
  const SessionId id = services_.flows.writes.draw_sequence();
  return add(upstream, {.id = id,
                        .upstream = upstream.name(),
                        .client_id = client_id,
                        .identity = identity,
                        .identity_tag = id,
                        .left_at = services_.links.clock.now(),
                        .standing = standing});
}

MessageQueue& SessionTable::spool_of_heir(SessionId owner, SessionId heir) {
  Session* session = find(heir);
  if (session == nullptr) {
    Session& from = *find(owner);
    session = &begin(from.parts().broker.upstream(), from.client_id(), from.credentials().identity(),
                     Standing::apart);
  }
  return session->flows().spool->messages();
}

void SessionTable::ping_one(const UpstreamHealth& upstream, std::size_t url) {
  for (const auto& [name, session] : by_name_) {
    BrokerLink& broker = session->parts().broker;
    if (!is_connected_to(session->parts(), upstream, url) || broker.is_stalled() ||
        broker.connection()->paused())
      continue;
    broker.ping();
    return session->handle().touch();
  }
}

std::optional<SessionId> SessionTable::give_up_hold(const UpstreamHealth& upstream, std::size_t url,
                                                    std::string_view client_id) {
  const auto worth_of = [&](const SessionParts& held) {
    return std::tuple(!(held.device.is_logging_in() && held.handle.client_id() == client_id),
                      held.standing == Standing::regular, held.device.absent_since(), held.handle.id());
  };
  SessionParts* first = nullptr;
  for (const auto& [name, session] : by_name_) {
    SessionParts& held = session->parts();
    if (!is_connected_to(held, upstream, url) || held.local || held.device.is_connected() ||
        !held.flows.spool.empty())
      continue;
    if (first == nullptr || worth_of(held) < worth_of(*first)) first = &held;
  }
  if (first == nullptr) return std::nullopt;
  first->handle.report(Severity::warning, "holding stopped", why_not(Holding::crowded_out));
  first->ownership.crowd_out();
  first->broker.begin_draining({});
  return first->handle.id();
}

bool SessionTable::has_connection(SessionId id) const {
  const Session* session = find(id);
  return session != nullptr && session->parts().broker.is_open();
}

bool SessionTable::resume_hold(SessionId id) {
  Session* session = find(id);
  if (session == nullptr || session->parts().ownership.state() != Ownership::State::crowded_out) return false;
  session->parts().ownership.reclaim();
  session->handle().touch();
  return session->parts().holding() == Holding::held;
}

void SessionTable::touch_all() {
  for (const auto& [name, session] : by_name_) session->handle().touch();
}

bool SessionTable::take_turn(SessionId id) {
  Session* session = find(id);
  if (session == nullptr) return false;
  // Two logins can be answered in another order than the broker took them in, and then each looks the latest.
  SessionParts& parts = session->parts();
  const auto is_relaying = [](const Session* other) {
    return other->device().is_connected() && other->parts().broker.is_open();
  };
  if (parts.is_idle() && !parts.local && !parts.broker.upstream().keeps_identities_apart() &&
      std::ranges::any_of(named(session->client_id(), session->upstream_name()), is_relaying)) {
    parts.ownership.on_taken_over();
    parts.note_use_elsewhere();
    parts.handle.save();
  }
  return session->take_turn();
}

void SessionTable::on_probed(SessionId id, bool broker_was_down) {
  if (Session* session = find(id)) session->reconnector().on_probed(broker_was_down);
}

std::optional<std::string> SessionTable::password_to_hash(SessionId id) {
  Session* session = find(id);
  return session != nullptr ? session->credentials().password_to_hash() : std::nullopt;
}

void SessionTable::on_hashed(SessionId id, std::string_view password, std::string hash) {
  Session* session = find(id);
  if (session != nullptr && session->credentials().on_hashed(password, std::move(hash)))
    session->handle().save();
}

void SessionTable::check_invariants() const {
  require(by_id_.size() == by_name_.size(), "every session has one id and one name");
  std::uint64_t stored = 0;
  std::uint64_t charged = 0;
  std::size_t in_memory = 0;
  for (const auto& [name, session] : by_name_) {
    session->check_invariants();
    charged += session->parts().charged_bytes;
    for (const Direction direction : {Direction::to_device, Direction::from_device}) {
      const Flow* flow = session->flows()[direction].if_awake();
      if (flow == nullptr) continue;
      const MessageQueue& messages = flow->messages();
      stored += messages.charged().bytes;
      in_memory += messages.unshared_bytes();
    }
  }
  const FlowServices& flows = services_.flows;
  require(stored == flows.quota.stored_bytes() && in_memory == flows.quota.memory_bytes(),
          "the quota is the sum of all flows");
  require(charged == flows.quota.login_bytes(), "and of all logins");
  require(flows.under_review.empty(), "a review ends within its event");
}

}  // namespace freshgate::core
