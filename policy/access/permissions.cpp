// Fills in the patterns once, and walks the entries for each question.
#include "policy/access/permissions.hpp"

#include <algorithm>
#include <optional>

#include "codec/topic.hpp"

namespace freshgate::policy {
namespace {

bool has_wildcard(std::string_view name) {
  return name.find_first_of("+#") != std::string_view::npos;
}

// Nothing if the pattern does not apply. A name that would reach beyond its own level gains nothing, and
// escapes no denial.
std::optional<AclEntry> filled_in(const AclEntry& pattern, std::string_view user,
                                  std::string_view client_id) {
  AclEntry entry{pattern.right};
  for (std::string_view rest = pattern.filter; !rest.empty();) {
    if (!rest.starts_with("%u") && !rest.starts_with("%c")) {
      entry.filter += rest.front();
      rest.remove_prefix(1);
      continue;
    }
    const std::string_view name = rest[1] == 'u' ? user : client_id;
    const bool reaches_out =
        name.find('/') != std::string_view::npos || (entry.filter.empty() && name.starts_with('$'));
    if (name.empty() || (reaches_out && pattern.right != Right::deny)) return std::nullopt;
    entry.filter += name;
    rest.remove_prefix(2);
  }
  return entry;
}

bool grants(const AclEntry& entry, Right wanted) {
  return entry.right == wanted || entry.right == Right::read_write;
}

std::optional<bool> decision(const AclEntries& entries, Right wanted, std::string_view topic) {
  for (const AclEntry& entry : entries) {
    const bool denies = entry.right == Right::deny;
    if ((denies || grants(entry, wanted)) && codec::topic_matches(entry.filter, topic)) return !denies;
  }
  return std::nullopt;
}

bool share_a_topic(std::string_view one, std::string_view other) {
  if (one.starts_with('$') != other.starts_with('$')) return false;
  codec::Levels left(one);
  codec::Levels right(other);
  for (;;) {
    const auto first = left.next();
    const auto second = right.next();
    if (first == "#" || second == "#") return true;
    if (!first || !second) return first == second;
    if (first != second && first != "+" && second != "+") return false;
  }
}

// The server's own topics. A bridge that connects here reports its state under one of them.
bool is_reserved(std::string_view topic) {
  return topic.starts_with("$share") ||
         (topic.starts_with("$SYS") && !codec::topic_matches("$SYS/broker/connection/+/state", topic));
}

}  // namespace

Permissions::Permissions(const std::shared_ptr<const Acl>& acl, std::string_view user,
                         std::string_view client_id) {
  if (const auto own = acl->of_user.find(user); own != acl->of_user.end()) own_ = {acl, &own->second};
  if (has_wildcard(user) || has_wildcard(client_id)) return;
  for (const AclEntry& pattern : acl->patterns) {
    if (auto entry = filled_in(pattern, user, client_id)) patterns_.push_back(std::move(*entry));
  }
}

Permissions Permissions::everything() {
  Permissions permissions;
  permissions.unrestricted_ = true;
  return permissions;
}

bool Permissions::may_publish(std::string_view topic) const {
  return !is_reserved(topic) && has(Right::write, topic);
}

bool Permissions::may_receive(std::string_view topic) const {
  return has(Right::read, topic);
}

bool Permissions::may_subscribe(std::string_view filter) const {
  const auto reads = [plain = codec::shared_filter(filter).value_or(filter)](const AclEntry& entry) {
    return grants(entry, Right::read) && share_a_topic(entry.filter, plain);
  };
  return unrestricted_ || (own_ && std::ranges::any_of(*own_, reads)) ||
         std::ranges::any_of(patterns_, reads);
}

bool Permissions::has(Right wanted, std::string_view topic) const {
  if (unrestricted_) return true;
  if (const auto own = own_ ? decision(*own_, wanted, topic) : std::nullopt) return *own;
  return decision(patterns_, wanted, topic).value_or(false);
}

}  // namespace freshgate::policy
