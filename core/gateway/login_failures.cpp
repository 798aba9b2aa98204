// Each failure is a debt that time pays off.
#include "core/gateway/login_failures.hpp"

#include <algorithm>

#include "core/runtime/fingerprint.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_debtors = 16'384;

}  // namespace

Duration LoginFailures::failure_cost() const {
  return Duration{1min} / std::max<std::uint32_t>(limits_.login_failures_per_minute, 1);
}

bool LoginFailures::is_locked_out(std::string_view address, std::string_view client_id) const {
  return is_in_debt(fingerprint(salt_, {address, client_id}), failure_cost());
}

void LoginFailures::charge(std::string_view address, std::string_view client_id) {
  add_debt(fingerprint(salt_, {address, client_id}), failure_cost());
}

bool LoginFailures::is_user_locked_out(std::string_view address, std::string_view user) const {
  return is_in_debt(fingerprint(~salt_, {address, user}), user_failure_cost());
}

void LoginFailures::charge_user(std::string_view address, std::string_view user, std::string_view password) {
  const std::uint64_t guess = fingerprint(~salt_, {address, user, password});
  const auto earlier = paid_off_at_.find(guess);
  if (earlier != paid_off_at_.end() && earlier->second > clock_.now()) return;
  add_debt(guess, failure_cost());
  add_debt(fingerprint(~salt_, {address, user}), user_failure_cost());
}

bool LoginFailures::is_in_debt(std::uint64_t debtor, Duration cost) const {
  const auto debt = paid_off_at_.find(debtor);
  return debt != paid_off_at_.end() && debt->second + cost > clock_.now() + 1min;
}

void LoginFailures::add_debt(std::uint64_t debtor, Duration cost) {
  if (paid_off_at_.size() >= max_debtors) {
    // The smallest debts go first, so that many ids cannot wash out the one that is being guessed at.
    for (Duration small = failure_cost(); paid_off_at_.size() > max_debtors / 2; small = 2 * small + 1ms) {
      std::erase_if(paid_off_at_, [&](const auto& debt) { return debt.second <= clock_.now() + small; });
    }
  }
  Instant& paid_off = paid_off_at_.try_emplace(debtor, long_ago).first->second;
  paid_off = std::max(paid_off, clock_.now()) + cost;
}

void LoginFailures::refund(std::string_view address, std::string_view client_id) {
  const auto debt = paid_off_at_.find(fingerprint(salt_, {address, client_id}));
  if (debt == paid_off_at_.end()) return;
  debt->second -= failure_cost();
  if (debt->second <= clock_.now()) paid_off_at_.erase(debt);
}

}  // namespace freshgate::core
