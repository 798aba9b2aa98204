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

 private:
  Duration failure_cost() const;

  const Clock& clock_;
  const Limits& limits_;
  std::uint64_t salt_;
  std::unordered_map<std::uint64_t, Instant> paid_off_at_;
};

}  // namespace freshgate::core
