// Compares, replaces and revokes a session's login.
#include "core/session/credentials.hpp"

#include <utility>

#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

using CredentialsState = Credentials::State;

// Takes the same time wherever they differ.
bool same_secret(std::string_view offered, std::string_view known) {
  volatile unsigned difference = offered.size() == known.size() ? 0 : 1;
  for (std::size_t index = 0; index < offered.size(); ++index) {
    const char expected = known.empty() ? '\0' : known[index % known.size()];
    difference = difference | static_cast<unsigned char>(offered[index] ^ expected);
  }
  return difference == 0;
}

CredentialsState stored_state(const SessionRecord& record) {
  if (!record.login_valid) return CredentialsState::none;
  if (record.enhanced_auth) return CredentialsState::device_only;
  return record.has_password ? CredentialsState::hash_only : CredentialsState::in_memory;
}

}  // namespace

Credentials::Credentials(const SessionRecord& record)
    : identity_(record.identity),
      password_hash_(record.password_hash),
      identity_tag_(record.identity_tag),
      last_used_(record.login_ended),
      state_(stored_state(record)),
      unchecked_(record.login_unchecked) {}

void Credentials::write_to(SessionRecord& record) const {
  record.identity = identity_;
  record.identity_tag = identity_tag_;
  record.login_valid = state_ != State::none;
  record.enhanced_auth = state_ == State::device_only;
  record.has_password = has_password();
  record.password_hash = password_hash_;
  record.login_ended = last_used_;
  record.login_unchecked = unchecked_;
}

Credentials::Match Credentials::matches(const Login& login) const {
  if (state_ == State::none || state_ == State::device_only || login.enhanced_auth ||
      login.identity != identity_ || login.password.has_value() != has_password()) {
    return Match::no;
  }
  if (!login.password) return Match::yes;
  if (password_) return same_secret(*login.password, *password_) ? Match::yes : Match::no;
  return password_hash_.empty() ? Match::no : Match::ask_hash;
}

bool Credentials::accept(const Login& login, bool allows_offline_login) {
  const bool is_new = password_ != login.password || state_ == State::none;
  state_ = login.enhanced_auth ? State::device_only : State::in_memory;
  if (!is_new) return false;
  const bool worth_hashing = login.password && !login.id_assigned && allows_offline_login;
  // After a restart it is most likely the same password, so the stored hash serves until there is a new one.
  if (password_ || !worth_hashing) password_hash_.clear();
  password_ = login.password;
  return worth_hashing && !std::exchange(hash_requested_, true);
}

void Credentials::accept_offline(const Login& login) {
  recognise(login);
  unchecked_ = true;
}

void Credentials::recognise(const Login& login) {
  password_ = login.password;
  state_ = State::in_memory;
}

void Credentials::revoke() {
  state_ = State::none;
  password_hash_.clear();
  password_.reset();
}

std::optional<std::string> Credentials::password_to_hash() {
  hash_requested_ = false;
  return password_;
}

bool Credentials::on_hashed(std::string_view password, std::string hash) {
  if (password_ != password) return false;
  password_hash_ = std::move(hash);
  return true;
}

void Credentials::check_invariants() const {
  require(state_ != State::none || (!password_ && password_hash_.empty()), "refused credentials are erased");
  require(state_ != State::hash_only || !password_, "a password that is known is used");
}

}  // namespace freshgate::core
