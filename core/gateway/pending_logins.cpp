// Keeps handshakes until they end, also those whose device has gone.
#include "core/gateway/pending_logins.hpp"

#include <utility>

namespace freshgate::core {
namespace {

constexpr std::size_t max_orphans = 128;

}  // namespace

PendingLogins::PendingLogins(SessionServices& services, SessionTable& sessions, Eviction& eviction,
                             const Upstreams& upstreams)
    : failures_(services.links.clock, services.links.limits, services.links.host.random()),
      services_{services, sessions, eviction, upstreams, failures_} {}

Connection& PendingLogins::admit(Transport& transport, ClientInfo client) {
  Handshake::Owner& owner = *this;
  auto handshake =
      std::make_unique<Handshake>(services_, owner, ++last_serial_, transport, std::move(client));
  services_.shared.links.scheduler.touch(*handshake);
  return handshakes_.emplace(last_serial_, std::move(handshake)).first->second->device();
}

void PendingLogins::stop() {
  while (!handshakes_.empty()) handshakes_.begin()->second->stop();
}

void PendingLogins::remove(Handshake& handshake) {
  orphans_.erase(handshake.serial());
  if (auto node = handshakes_.extract(handshake.serial()))
    services_.shared.links.scheduler.retire(std::move(node.mapped()));
}

bool PendingLogins::adopt_orphan(Handshake& handshake) {
  if (orphans_.size() >= max_orphans) return false;
  orphans_.emplace(handshake.serial(), &handshake);
  return true;
}

void PendingLogins::cancel_orphans(std::string_view client_id) {
  for (auto position = orphans_.begin(); position != orphans_.end();) {
    Handshake& orphan = *position++->second;
    if (orphan.client_id() == client_id && !orphan.has_early_packets()) remove(orphan);
  }
}

}  // namespace freshgate::core
