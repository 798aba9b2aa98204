// Keeps logins in progress, and the debt that failed ones leave.
#include "core/session/lobby.hpp"

#include <algorithm>

#include "core/runtime/fingerprint.hpp"
#include "core/session/login.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_orphans = 128;
constexpr std::size_t max_debtors = 16'384;

}  // namespace

Lobby::Lobby(Context& context) : context_(context), salt_(context.host.random()) {}
Lobby::~Lobby() = default;

Connection& Lobby::admit(Transport& link, ClientInfo origin) {
  auto login = std::make_unique<Login>(context_, ++last_serial_, link, std::move(origin));
  context_.scheduler.touch(*login);
  return logins_.emplace(last_serial_, std::move(login)).first->second->device();
}

void Lobby::remove(Login& login) {
  orphans_.erase(login.serial());
  if (auto node = logins_.extract(login.serial())) context_.scheduler.retire(std::move(node.mapped()));
}

void Lobby::stop() {
  while (!logins_.empty()) logins_.begin()->second->stop();
}

bool Lobby::adopt_orphan(Login& login) {
  if (orphans_.size() >= max_orphans) return false;
  orphans_.emplace(login.serial(), &login);
  return true;
}

void Lobby::cancel_orphans(std::string_view client_id) {
  for (auto position = orphans_.begin(); position != orphans_.end();) {
    Login& orphan = *position++->second;
    if (orphan.client_id() == client_id && !orphan.has_early_packets()) remove(orphan);
  }
}

Duration Lobby::failure_cost() const {
  return Duration{1min} / std::max<std::uint32_t>(context_.limits().login_failures_per_minute, 1);
}

bool Lobby::is_locked_out(std::string_view address, std::string_view client_id) const {
  const auto debt = paid_off_at_.find(fingerprint(salt_, {address, client_id}));
  return debt != paid_off_at_.end() && debt->second + failure_cost() > context_.now + 1min;
}

void Lobby::charge(std::string_view address, std::string_view client_id) {
  if (paid_off_at_.size() >= max_debtors) {
    // The smallest debts go first, so that many ids cannot wash out the one that is being guessed at.
    for (Duration small = failure_cost(); paid_off_at_.size() > max_debtors / 2; small = 2 * small + 1ms) {
      std::erase_if(paid_off_at_, [&](const auto& debt) { return debt.second <= context_.now + small; });
    }
  }
  Instant& paid_off =
      paid_off_at_.try_emplace(fingerprint(salt_, {address, client_id}), long_ago).first->second;
  paid_off = std::max(paid_off, context_.now) + failure_cost();
}

void Lobby::refund(std::string_view address, std::string_view client_id) {
  const auto debt = paid_off_at_.find(fingerprint(salt_, {address, client_id}));
  if (debt == paid_off_at_.end()) return;
  debt->second -= failure_cost();
  if (debt->second <= context_.now) paid_off_at_.erase(debt);
}

}  // namespace freshgate::core
