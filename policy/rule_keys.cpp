// Which keys a rule has, which of them can be shared, and whose value wins.
#include "policy/rule_keys.hpp"

#include <algorithm>

#include "policy/names.hpp"

namespace freshgate::policy {
namespace {

constexpr auto identifying_keys = words("name", "description", "topics", "when", "direction", "kind");
constexpr auto shareable_keys =
    words("clients", "ttl", "sent_expiry", "require_expiry", "retain", "queue", "resend", "mailbox",
          "overtake", "unknown_age", "timestamp", "id", "reply", "notify", "mode");
// With null, a rule does without what it would inherit.
constexpr auto nullable_keys = words("timestamp", "id", "reply", "notify");

document::Object rule_object(const document::Node& rule) {
  std::vector<std::string_view> keys(identifying_keys.begin(), identifying_keys.end());
  keys.insert(keys.end(), shareable_keys.begin(), shareable_keys.end());
  return rule.object(keys);
}

std::optional<document::Node> take_from_first(const std::vector<SharedKeys*>& layers, std::string_view key) {
  for (SharedKeys* layer : layers) {
    if (auto node = layer->take(key)) return node;
  }
  return std::nullopt;
}

}  // namespace

SharedKeys::SharedKeys(const document::Node& node)
    : object_(node.object({shareable_keys.begin(), shareable_keys.end()})) {}

std::optional<document::Node> SharedKeys::take(std::string_view key) {
  auto node = object_.find(key);
  if (!node) return std::nullopt;
  taken_.emplace(key);
  bytes_taken_ += node->value().text.size() + (node->value().end - node->value().begin);
  return node;
}

std::vector<document::Node> SharedKeys::untaken() const {
  std::vector<document::Node> members = object_.node().members();
  std::erase_if(members, [&](const document::Node& member) { return taken_.contains(member.key()); });
  return members;
}

RuleKeys::RuleKeys(const document::Node& rule, const Inheritance& inheritance) : own_(rule_object(rule)) {
  const auto kind = own_.find("kind");
  if (kind && kind->value().text == "command") inheritance_ = &inheritance;
}

std::optional<document::Node> RuleKeys::find(std::string_view key) const {
  auto node = inheritance_ != nullptr ? take_from_first(inheritance_->overrides, key) : std::nullopt;
  if (!node) node = own_.find(key);
  if (!node && inheritance_ != nullptr) node = take_from_first(inheritance_->defaults, key);
  if (node && node->type() == document::Type::null && std::ranges::count(nullable_keys, key) > 0)
    return std::nullopt;
  return node;
}

}  // namespace freshgate::policy
