// A certificate decides first, then the password file, then `anonymous`.
#include "policy/access/access.hpp"

#include "codec/topic.hpp"

namespace freshgate::policy {

Identity Access::identify(std::string_view user_name,
                          const std::optional<CertifiedNames>& certificate) const {
  using enum Identity::Standing;
  if (certificate && certificate_user != CertificateUser::none) {
    const std::string& name =
        certificate_user == CertificateUser::subject ? certificate->subject : certificate->common_name;
    if (name.empty() || !codec::is_valid_string(name)) return {.refusal = "its certificate names no user"};
    return {admitted, name};
  }
  if (passwords && !user_name.empty()) {
    const auto entry = passwords->find(user_name);
    if (entry == passwords->end()) return {.refusal = "the user is not in the password file"};
    return {needs_password, entry->first, entry->second};
  }
  if (!anonymous) return {.refusal = passwords ? "it gave no user name" : "it showed no certificate"};
  // Like Mosquitto, take a name on trust where nothing checks names; but not one that a certificate may own.
  return {admitted, std::string(certificate_user == CertificateUser::none ? user_name : "")};
}

Permissions Access::for_client(std::string_view user, std::string_view client_id) const {
  return acl ? Permissions(acl, user, client_id) : Permissions::everything();
}

}  // namespace freshgate::policy
