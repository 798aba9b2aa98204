// Owns the connections that have not been let in yet, and counts failed logins.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <unordered_map>

#include "core/session/context.hpp"

namespace freshgate::core {

class Login;
class Connection;

class Lobby {
 public:
  explicit Lobby(Context& context);
  ~Lobby();

  Connection& admit(Transport& link, ClientInfo origin);
  void remove(Login& login);
  void stop();
  bool empty() const { return logins_.empty(); }

  // A login whose device has gone may still wait for the broker's answer, within a bound.
  bool adopt_orphan(Login& login);
  // Their CONNECT could displace the device that has just been let in.
  void cancel_orphans(std::string_view client_id);

  // Failures are counted for each pair of address and client id, so that a guesser locks nobody else out.
  bool is_locked_out(std::string_view address, std::string_view client_id) const;
  void charge(std::string_view address, std::string_view client_id);
  void refund(std::string_view address, std::string_view client_id);

 private:
  Duration failure_cost() const;

  Context& context_;
  std::uint64_t last_serial_ = 0;
  std::uint64_t salt_;
  std::map<std::uint64_t, std::unique_ptr<Login>> logins_;
  std::map<std::uint64_t, Login*> orphans_;
  std::unordered_map<std::uint64_t, Instant> paid_off_at_;
};

}  // namespace freshgate::core
