// Finds overlapping filters, and the copies that they cause.
#include "core/session/overlap.hpp"

#include <algorithm>

#include "codec/topic.hpp"
#include "core/runtime/fingerprint.hpp"

namespace freshgate::core {
namespace {

bool overlap(std::string_view one, std::string_view other) {
  while (true) {
    const std::string_view left = one.substr(0, one.find('/'));
    const std::string_view right = other.substr(0, other.find('/'));
    if (left == "#" || right == "#") return true;
    if (left != right && left != "+" && right != "+") return false;
    one.remove_prefix(left.size());
    other.remove_prefix(right.size());
    if (one.empty() || other.empty()) return one == other || one == "/#" || other == "/#";
    one.remove_prefix(1);
    other.remove_prefix(1);
  }
}

std::string_view plain(std::string_view filter) {
  return codec::shared_filter(filter).value_or(filter);
}

}  // namespace

std::uint32_t identifier_for(std::string_view filter, const std::vector<SubscriptionRecord>& known) {
  std::vector<std::uint32_t> taken;
  for (const SubscriptionRecord& other : known) {
    if (overlap(plain(filter), plain(other.filter))) taken.push_back(other.identifier);
  }
  std::ranges::sort(taken);
  std::uint32_t identifier = 0;
  while (std::ranges::binary_search(taken, identifier)) ++identifier;
  return identifier;
}

bool CopyDetector::is_copy(const codec::Publish& publish, const std::vector<SubscriptionRecord>& known) {
  std::vector<std::uint32_t> identifiers;
  for (const codec::Property& property : publish.properties) {
    if (property.id == codec::PropertyId::subscription_identifier)
      identifiers.push_back(property.number & ~replay_mark);
  }
  if (identifiers.empty()) identifiers.push_back(0);
  const auto still_matches = [&](std::uint32_t identifier) {
    return std::ranges::any_of(known, [&](const SubscriptionRecord& subscription) {
      return subscription.identifier == identifier &&
             codec::topic_matches(plain(subscription.filter), publish.topic);
    });
  };
  const std::uint64_t print = fingerprint(0, {publish.topic, publish.payload});
  const bool copy = print == fingerprint_ && !seen_.empty() && identifiers.size() == 1 &&
                    std::ranges::count(seen_, identifiers.front()) == 0 && still_matches(seen_.front()) &&
                    still_matches(identifiers.front());
  if (!copy) seen_.clear();
  fingerprint_ = print;
  // A broker that names several subscriptions in one packet sends no copies.
  if (identifiers.size() == 1) seen_.push_back(identifiers.front());
  return copy;
}

}  // namespace freshgate::core
