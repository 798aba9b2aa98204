// Merges a subscriber's overlapping filters, and deals shared messages in turn.
#include "core/routing/subscription_index.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace freshgate::core {
namespace {

std::pair<std::string_view, std::string_view> share_and_filter(std::string_view whole) {
  const std::string_view filter = codec::shared_filter(whole).value_or(whole);
  return {whole.substr(0, whole.size() - filter.size()), filter};
}

bool has_wildcard(std::string_view filter) {
  return filter.find_first_of("+#") != std::string_view::npos;
}

enum class Readiness : std::uint8_t { absent, behind, ready };

Readiness readiness_of(const SessionParts& session) {
  if (!session.device.is_connected()) return Readiness::absent;
  const Flow* queue = session.flows.queue.if_awake();
  return queue != nullptr && queue->messages().receiver_lags() ? Readiness::behind : Readiness::ready;
}

}  // namespace

void SubscriptionIndex::add(Subscriber& subscriber, const SubscriptionRecord& subscription) {
  const auto [share, filter] = share_and_filter(subscription.filter);
  if (codec::is_too_deep(filter)) return;
  const bool sifts = has_wildcard(filter) && subscriber.permissions.may_subscribe(filter);
  Groups& groups = has_wildcard(filter) ? wildcards_[filter] : exact_[std::string(filter)];
  groups[std::string(share)].members.insert_or_assign(
      subscriber.session.handle.id(),
      Member{&subscriber, subscription.options, subscription.identifier, sifts});
}

void SubscriptionIndex::remove(const Subscriber& subscriber, std::string_view whole) {
  const auto [share, filter] = share_and_filter(whole);
  const auto exact = exact_.find(filter);
  Groups* groups = exact != exact_.end() ? &exact->second : wildcards_.find(filter);
  if (groups == nullptr) return;
  const auto group = groups->find(share);
  if (group == groups->end()) return;
  group->second.members.erase(subscriber.session.handle.id());
  if (group->second.members.empty()) groups->erase(group);
  if (!groups->empty()) return;
  if (exact == exact_.end()) return wildcards_.erase(filter);
  exact_.erase(exact);
}

template <class Index, class Visit>
void SubscriptionIndex::visit(Index& index, std::string_view topic, const Visit& visit_groups) {
  if (const auto exact = index.exact_.find(topic); exact != index.exact_.end()) visit_groups(exact->second);
  index.wildcards_.visit_filters(topic, visit_groups);
}

const std::vector<SubscriptionIndex::Match>& SubscriptionIndex::match(std::string_view topic,
                                                                      const Subscriber* sender) {
  matches_.clear();
  refused_.clear();
  ++search_;
  visit(*this, topic, [&](Groups& groups) {
    for (auto& [share, group] : groups) {
      if (!share.empty()) {
        if (const Member* member = choose(group, topic)) merge(*member, matches_.emplace_back());
        continue;
      }
      for (const auto& [id, member] : group.members) {
        if (!member.options.no_local || member.subscriber != sender) include(member, topic);
      }
    }
  });
  return matches_;
}

std::vector<std::string_view> SubscriptionIndex::client_ids_for(std::string_view topic,
                                                                const Subscriber& sender) const {
  std::set<std::string_view> ids;
  visit(*this, topic, [&](const Groups& groups) {
    for (const auto& [share, group] : groups) {
      for (const auto& [id, member] : group.members) {
        const Subscriber& subscriber = *member.subscriber;
        if ((!member.options.no_local || &subscriber != &sender) && subscriber.permissions.may_receive(topic))
          ids.insert(subscriber.session.handle.client_id());
      }
    }
  });
  return {ids.begin(), ids.end()};
}

void SubscriptionIndex::include(const Member& member, std::string_view topic) {
  Subscriber& subscriber = *member.subscriber;
  if (subscriber.search != search_) {
    if (!subscriber.permissions.may_receive(topic)) {
      if (!member.sifts && std::ranges::count(refused_, &subscriber) == 0) refused_.push_back(&subscriber);
      return;
    }
    subscriber.search = search_;
    subscriber.place = matches_.size();
    matches_.emplace_back();
  }
  merge(member, matches_[subscriber.place]);
}

void SubscriptionIndex::merge(const Member& member, Match& match) {
  match.subscriber = member.subscriber;
  match.qos = std::max(match.qos, member.options.qos);
  match.retain_as_published = match.retain_as_published || member.options.retain_as_published;
  if (member.identifier != 0) {
    codec::PropertyWriter(match.identifiers)
        .add(codec::PropertyId::subscription_identifier, member.identifier);
  }
}

// The next in turn among those who can take it soonest.
const SubscriptionIndex::Member* SubscriptionIndex::choose(Group& group, std::string_view topic) {
  const Member* best = nullptr;
  Readiness best_readiness = Readiness::absent;
  auto next = group.members.upper_bound(group.last_chosen);
  for (std::size_t left = group.members.size(); left > 0 && best_readiness != Readiness::ready; --left) {
    if (next == group.members.end()) next = group.members.begin();
    const Member& member = next++->second;
    const Readiness readiness = readiness_of(member.subscriber->session);
    if (best != nullptr && readiness <= best_readiness) continue;
    if (!member.subscriber->permissions.may_receive(topic)) continue;
    best = &member;
    best_readiness = readiness;
  }
  if (best != nullptr) group.last_chosen = best->subscriber->session.handle.id();
  return best;
}

}  // namespace freshgate::core
