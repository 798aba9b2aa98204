// What one client may publish and receive. No question allocates.
#pragma once

#include <memory>
#include <string_view>

#include "policy/access/acl_file.hpp"

namespace freshgate::policy {

class Permissions {
 public:
  // Nothing.
  Permissions() = default;
  // `user` is empty for an anonymous client.
  Permissions(const std::shared_ptr<const Acl>& acl, std::string_view user, std::string_view client_id);
  static Permissions everything();

  // Also for a will.
  bool may_publish(std::string_view topic) const;
  bool may_receive(std::string_view topic) const;
  // False if no entry lets the client read a topic under `filter`. That is only worth a hint: Mosquitto
  // grants every subscription, and asks may_receive for each message.
  bool may_subscribe(std::string_view filter) const;

 private:
  bool has(Right wanted, std::string_view topic) const;

  std::shared_ptr<const AclEntries> own_;  // the user's `topic` lines, which decide first; may be null
  AclEntries patterns_;                    // filled in
  bool unrestricted_ = false;
};

}  // namespace freshgate::policy
