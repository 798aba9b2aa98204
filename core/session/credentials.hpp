// The login that the broker last accepted: whose the session is, and what the gateway can do in its name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/session/client_profile.hpp"

namespace freshgate::core {

class Credentials {
 public:
  enum class State : std::uint8_t {
    none,         // never accepted, or refused since
    in_memory,    // the gateway can connect with them
    hash_only,    // passwords are never stored, so after a restart they can only be recognised
    device_only,  // enhanced authentication: only the device can answer the challenge
  };
  enum class Match : std::uint8_t { yes, no, ask_hash };

  explicit Credentials(const SessionRecord& record);
  void write_to(SessionRecord& record) const;

  State state() const { return state_; }
  const Identity& identity() const { return identity_; }
  // State values name their readers by it.
  std::uint64_t identity_tag() const { return identity_tag_; }
  const std::optional<std::string>& password() const { return password_; }
  const std::string& password_hash() const { return password_hash_; }
  Match matches(const Login& login) const;

  // By the broker. Returns whether to ask for a hash, with password_to_hash() and on_hashed().
  bool accept(const Login& login, bool allows_offline_login);
  // Its password has been found to match the hash.
  void recognise(const Login& login);
  // By their match with these. What the device publishes now, the broker has not allowed.
  void accept_offline(const Login& login);
  bool unchecked() const { return unchecked_; }
  void on_checked() { unchecked_ = false; }
  void revoke();
  std::optional<std::string> password_to_hash();
  // Returns whether it is still of use.
  bool on_hashed(std::string_view password, std::string hash);

  // When the broker last had a connection with them.
  Instant last_used() const { return last_used_; }
  void note_used(Instant now) { last_used_ = now; }

  void check_invariants() const;

 private:
  bool has_password() const { return password_.has_value() || state_ == State::hash_only; }

  Identity identity_;
  std::optional<std::string> password_;
  std::string password_hash_;  // empty until it has been computed
  std::uint64_t identity_tag_;
  Instant last_used_;
  State state_;
  bool unchecked_;
  bool hash_requested_ = false;
};

}  // namespace freshgate::core
