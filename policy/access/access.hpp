// Who may log in to be served here, and what each may do. A default Access lets nobody in.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "policy/access/password_file.hpp"
#include "policy/access/permissions.hpp"

namespace freshgate::policy {

// Of a client certificate that TLS has verified.
struct CertifiedNames {
  std::string common_name;
  std::string subject;  // RFC 2253
};

// Which of them is the user name.
enum class CertificateUser : std::uint8_t { none, common_name, subject };

// What a login amounts to.
struct Identity {
  enum class Standing : std::uint8_t { refused, needs_password, admitted };

  Standing standing = Standing::refused;
  std::string user;          // for Access::for_client; empty for an anonymous client
  std::string hash;          // that the password must match
  std::string_view refusal;  // a fixed phrase for the log

  // If a reload changes it, the login no longer stands.
  bool operator==(const Identity&) const = default;
};

struct Access {
  bool anonymous = false;  // a client needs no user name
  CertificateUser certificate_user = CertificateUser::none;
  std::optional<PasswordHashes> passwords;
  std::shared_ptr<const Acl> acl;  // null: whoever is let in may do everything

  // `user_name` is the CONNECT's, or empty.
  Identity identify(std::string_view user_name, const std::optional<CertifiedNames>& certificate) const;
  // Whether a client can log in as this user, and only by proving to be it.
  bool vouches_for(std::string_view user) const {
    return certificate_user != CertificateUser::none || (passwords && passwords->contains(user));
  }
  // Whether it can in any way. An anonymous client's is empty.
  bool knows(std::string_view user) const {
    return (!user.empty() && vouches_for(user)) || identify(user, {}).standing != Identity::Standing::refused;
  }
  Permissions for_client(std::string_view user, std::string_view client_id) const;
};

}  // namespace freshgate::policy
