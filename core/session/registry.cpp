// Finds, adds and forgets sessions.
#include "core/session/registry.hpp"

#include "core/session/session.hpp"

namespace freshgate::core {

Registry::Registry(Context& context) : context_(context) {}
Registry::~Registry() = default;

Session* Registry::find(SessionId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

Session* Registry::find(std::string_view client_id, std::string_view upstream) const {
  const auto found = by_name_.find({client_id, upstream});
  return found == by_name_.end() ? nullptr : found->second.get();
}

Session& Registry::add(Upstream& upstream, SessionRecord record) {
  auto owned = std::make_unique<Session>(context_, upstream, std::move(record));
  Session& session = *owned;
  by_id_.emplace(session.id(), &session);
  by_name_.emplace(Name{session.client_id(), session.record().upstream}, std::move(owned));
  context_.scheduler.touch(session);
  return session;
}

void Registry::remove(Session& session) {
  by_id_.erase(session.id());
  context_.scheduler.retire(
      std::move(by_name_.extract({session.client_id(), session.record().upstream}).mapped()));
}

Session* Registry::most_dispensable() const {
  const auto rank = [](const Session& session) {
    return std::pair(session.record().present, session.record().left_at);
  };
  Session* best = nullptr;
  for (const auto& [id, session] : by_id_) {
    if (!session->dispensable()) continue;
    if (best == nullptr || std::pair(rank(*session), id) < std::pair(rank(*best), best->id())) best = session;
  }
  return best;
}

bool Registry::has_room() const {
  return by_id_.size() < context_.limits().max_devices || most_dispensable() != nullptr;
}

bool Registry::make_room() {
  while (by_id_.size() >= context_.limits().max_devices) {
    Session* session = most_dispensable();
    if (session == nullptr) return false;
    remove(*session);
  }
  return true;
}

}  // namespace freshgate::core
