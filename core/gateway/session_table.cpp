// Finds, adds and forgets sessions.
#include "core/gateway/session_table.hpp"

#include "core/runtime/invariant.hpp"

namespace freshgate::core {

Session* SessionTable::find(SessionId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

Session* SessionTable::find(std::string_view client_id, std::string_view upstream) const {
  const auto found = by_name_.find({client_id, upstream});
  return found == by_name_.end() ? nullptr : found->second.get();
}

Session& SessionTable::add(UpstreamHealth& upstream, const SessionRecord& record) {
  auto owned = std::make_unique<Session>(services_, upstream, record);
  Session& session = *owned;
  by_id_.emplace(session.id(), &session);
  by_name_.emplace(Name{session.client_id(), upstream.name()}, std::move(owned));
  session.handle().touch();
  return session;
}

void SessionTable::remove(Session& session) {
  by_id_.erase(session.id());
  services_.links.scheduler.retire(
      std::move(by_name_.extract({session.client_id(), session.upstream_name()}).mapped()));
}

Session* SessionTable::most_dispensable() const {
  const auto rank = [](const Session& session) {
    return std::tuple(session.lifetime().present(), session.device().absent_since(), session.id());
  };
  Session* best = nullptr;
  for (const auto& [id, session] : by_id_) {
    if (session->dispensable() && (best == nullptr || rank(*session) < rank(*best))) best = session;
  }
  return best;
}

bool SessionTable::has_room() const {
  return by_id_.size() < services_.links.limits.max_devices || most_dispensable() != nullptr;
}

bool SessionTable::make_room() {
  while (by_id_.size() >= services_.links.limits.max_devices) {
    Session* session = most_dispensable();
    if (session == nullptr) return false;
    remove(*session);
  }
  return true;
}

void SessionTable::touch_all() {
  for (const auto& [name, session] : by_name_) session->handle().touch();
}

bool SessionTable::take_turn(SessionId id) {
  Session* session = find(id);
  return session != nullptr && session->take_turn();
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
  std::size_t in_memory = 0;
  for (const auto& [name, session] : by_name_) {
    session->check_invariants();
    for (const Direction direction : {Direction::to_device, Direction::from_device}) {
      const MessageQueue& messages = session->flows()[direction].messages();
      stored += messages.usage().bytes;
      in_memory += messages.relayed_bytes() + messages.owned_bytes();
    }
  }
  const FlowServices& flows = services_.flows;
  require(stored == flows.quota.stored_bytes() && in_memory == flows.quota.memory_bytes(),
          "the quota is the sum of all flows");
  require(flows.under_review.empty(), "a review ends within its event");
}

}  // namespace freshgate::core
