// Chooses the absent device that is least likely to be missed.
#include "core/gateway/eviction.hpp"

#include <algorithm>
#include <tuple>

namespace freshgate::core {
namespace {

constexpr Duration crowded_for = std::chrono::hours(1);

// What a device has published is never given up for another, nor the queue of one that is known to return.
bool may_go(const SessionParts& session) {
  return session.standing != Standing::forgotten && session.role != Role::own_login &&
         !session.device.is_connected() && !session.device.is_logging_in() && session.flows.spool.empty() &&
         !session.will.is_due() && (session.flows.queue.empty() || session.standing != Standing::regular);
}

auto worth_of(const SessionParts& session) {
  return std::tuple(!session.flows.queue.empty(), session.standing == Standing::regular,
                    session.lifetime.present(), session.device.absent_since(), session.handle.id());
}

}  // namespace

template <class Test>
Session* Eviction::first_to_go(Test helps) const {
  Session* first = nullptr;
  for (const auto& [name, session] : sessions_.all()) {
    const SessionParts& parts = session->parts();
    if (may_go(parts) && helps(parts) && (first == nullptr || worth_of(parts) < worth_of(first->parts())))
      first = session.get();
  }
  return first;
}

bool Eviction::is_full() const {
  const std::size_t limit = services_.links.limits.max_devices;
  const auto stays = [](const auto& named) { return named.second->parts().standing != Standing::forgotten; };
  return sessions_.all().size() >= limit &&
         static_cast<std::size_t>(std::ranges::count_if(sessions_.all(), stays)) >= limit;
}

bool Eviction::has_place() const {
  return !is_full() || std::ranges::any_of(sessions_.all(),
                                           [](const auto& named) { return may_go(named.second->parts()); });
}

std::variant<Session*, std::string_view> Eviction::session_for(const Login& login, UpstreamHealth& upstream) {
  Session* session = sessions_.find(login.client_id, upstream.name(), login.identity);
  const std::uint64_t charged = session != nullptr ? session->parts().charged_bytes : 0;
  const std::uint64_t charge = SessionParts::charge_for(
      SessionParts::bytes_of(login) + (session != nullptr ? session->parts().subscriptions.bytes() : 0));
  if (charge > charged && !make_room(charge - charged, session != nullptr ? session->id() : 0))
    return std::string_view("logins and subscriptions have used up their part of limits.store_size");
  if (session != nullptr) {
    session->parts().standing = Standing::regular;
    return session;
  }
  if (make_place()) return &sessions_.begin(upstream, login.client_id, login.identity, Standing::first_visit);
  note_refusal();
  return std::string_view("limits.max_devices is reached");
}

bool Eviction::make_place() {
  while (is_full()) {
    Session* session = first_to_go([](const SessionParts&) { return true; });
    if (session == nullptr) return false;
    evict(*session, "limits.max_devices is reached, and another device has logged in");
  }
  return true;
}

bool Eviction::make_room(std::uint64_t bytes, SessionId asker) {
  const Quota& quota = services_.flows.quota;
  const auto fits_without = [&](std::uint64_t freed) {
    return bytes == 0 || quota.login_bytes() - freed + bytes <= quota.max_login_bytes();
  };
  if (fits_without(0)) return true;
  const auto helps = [&](const SessionParts& session) {
    return session.charged_bytes > 0 && session.handle.id() != asker;
  };
  std::uint64_t to_be_had = 0;
  for (const auto& [name, session] : sessions_.all()) {
    if (may_go(session->parts()) && helps(session->parts())) to_be_had += session->parts().charged_bytes;
  }
  if (!fits_without(to_be_had)) {
    note_refusal();
    return false;
  }
  while (!fits_without(0))
    evict(*first_to_go(helps), "logins and subscriptions have used up their part of limits.store_size");
  return true;
}

void Eviction::evict(Session& session, std::string_view why) {
  if (session.lifetime().present()) {
    note_refusal();
    session.handle().report(Severity::warning, "device forgotten", why);
  }
  session.parts().forget(DropReason::session_ended);
}

bool Eviction::is_crowded() const {
  return services_.links.clock.now() < crowded_at_ + crowded_for;
}

}  // namespace freshgate::core
