// Counts failed logins for each pair of address and client id, so that a guesser locks nobody else out.
#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "core/runtime/clock.hpp"

namespace freshgate::core {

class LoginFailures {
 public:
  LoginFailures(const Clock& clock, const Limits& limits, std::uint64_t salt)
      : clock_(clock), limits_(limits), salt_(salt) {}

  bool is_locked_out(std::string_view address, std::string_view client_id) const;
  void charge(std::string_view address, std::string_view client_id);
  void refund(std::string_view address, std::string_view client_id);
  // At a site a password opens any client id, so a guesser could take a new one each time. Whole fleets share
  // an address and a user, though, so these have ten times the allowance. A password that is only out of date
  // is no new guess.
  bool is_user_locked_out(std::string_view address, std::string_view user) const;
  void charge_user(std::string_view address, std::string_view user, std::string_view password);

 private:
  Duration failure_cost() const;
  Duration user_failure_cost() const { return failure_cost() / 10; }
  bool is_in_debt(std::uint64_t debtor, Duration cost) const;
  void add_debt(std::uint64_t debtor, Duration cost);

  const Clock& clock_;
  const Limits& limits_;
  std::uint64_t salt_;
  std::unordered_map<std::uint64_t, Instant> paid_off_at_;
};

}  // namespace freshgate::core
