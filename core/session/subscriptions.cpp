// The table of subscriptions.
#include "core/session/subscriptions.hpp"

#include <algorithm>

#include "codec/topic.hpp"
#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

// Filters can be 64 KiB each, so their number alone is no bound.
constexpr std::size_t bytes_per_subscription = 256;
constexpr std::size_t bytes_per_record = 48;

}  // namespace

void Subscriptions::write_to(SessionRecord& record) const {
  record.subscriptions = all_;
  record.subscriptions_unknown = incomplete_;
  record.subscriptions_doubted = doubted_;
}

SubscriptionRecord* Subscriptions::find(std::string_view filter) {
  const auto found = std::ranges::find(all_, filter, &SubscriptionRecord::filter);
  return found == all_.end() ? nullptr : &*found;
}

bool Subscriptions::has_room_for(const codec::Subscribe& packet, const Limits& limits) {
  const std::size_t limit = limits.max_subscriptions;
  if (packet.subscriptions.size() > limit) return false;
  std::size_t count = all_.size();
  std::size_t bytes = 0;
  for (const SubscriptionRecord& known : all_) bytes += known.filter.size();
  for (const codec::Subscription& wanted : packet.subscriptions) {
    if (find(wanted.filter) != nullptr) continue;
    ++count;
    bytes += wanted.filter.size();
  }
  return count == all_.size() ||
         (count <= limit && bytes <= limit * bytes_per_subscription + codec::max_string_size);
}

std::uint64_t Subscriptions::bytes() const {
  std::uint64_t bytes = 0;
  for (const SubscriptionRecord& known : all_) bytes += known.filter.size() + bytes_per_record;
  return bytes;
}

std::uint64_t Subscriptions::bytes_added_by(const codec::Subscribe& packet) {
  std::uint64_t bytes = 0;
  for (const codec::Subscription& wanted : packet.subscriptions) {
    if (find(wanted.filter) == nullptr) bytes += wanted.filter.size() + bytes_per_record;
  }
  return bytes;
}

bool Subscriptions::any_unsynced() const {
  return std::ranges::any_of(all_, [](const SubscriptionRecord& known) { return known.sync != Sync::done; });
}

bool Subscriptions::any_shared() const {
  return std::ranges::any_of(all_, [](const SubscriptionRecord& known) {
    return known.sync != Sync::unsubscribe && codec::shared_filter(known.filter);
  });
}

void Subscriptions::put(SubscriptionRecord subscription) {
  SubscriptionRecord* known = find(subscription.filter);
  (known != nullptr ? *known : all_.emplace_back()) = std::move(subscription);
}

void Subscriptions::erase(std::string_view filter) {
  std::erase_if(all_, [&](const SubscriptionRecord& known) { return known.filter == filter; });
}

void Subscriptions::erase_unsynced() {
  std::erase_if(all_, [](const SubscriptionRecord& known) { return known.sync != Sync::done; });
}

void Subscriptions::clear() {
  all_ = {};
  incomplete_ = doubted_ = false;
}

void Subscriptions::refresh(const policy::Policy& policy, std::string_view client_id,
                            const ClientProfile& profile) {
  ++revision_;
  const auto has_identifier = [](const SubscriptionRecord& known) { return known.identifier != 0; };
  const auto names_commands = [&](const SubscriptionRecord& known) {
    return policy.names_commands(client_id, known.filter);
  };
  const bool overlaps = !profile.speaks_5() && std::ranges::any_of(all_, has_identifier);
  copies_ = overlaps ? std::make_unique<CopyDetector>() : nullptr;
  if (policy.has_commands() && (incomplete_ || std::ranges::any_of(all_, names_commands))) {
    commands_ = Commands::expected;
  } else {
    commands_ = policy.names_commands(client_id) ? Commands::possible : Commands::none;
  }
}

bool Subscriptions::emulate_options(const codec::Publish& publish, std::string& properties) const {
  bool matched = false;
  bool wants_retained = false;
  for (const SubscriptionRecord& known : all_) {
    if (!codec::topic_matches(codec::shared_filter(known.filter).value_or(known.filter), publish.topic))
      continue;
    matched = true;
    wants_retained = wants_retained || known.options.retain_handling != codec::RetainHandling::do_not_send;
    if (known.identifier != 0)
      codec::PropertyWriter(properties).add(codec::PropertyId::subscription_identifier, known.identifier);
  }
  return !publish.retain || !matched || wants_retained;
}

void Subscriptions::check_invariants() const {
  for (const SubscriptionRecord& known : all_) {
    require(std::ranges::count(all_, known.filter, &SubscriptionRecord::filter) == 1,
            "a filter has one subscription");
  }
}

}  // namespace freshgate::core
