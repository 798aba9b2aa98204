// Keeps one PathWatch for each broker address, and works out the probe interval.
#include "core/age/age_evidence.hpp"

#include <algorithm>

#include "policy/lives.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

// A sender that has stopped using a short expiry should not cost pings for ever.
constexpr std::chrono::days remember_life{30};

}  // namespace

AgeEvidence::AgeEvidence(LinkServices& links, WriteBatch& writes, const Settings& settings, const Meta& meta)
    : clock_(links.clock),
      scheduler_(links.scheduler),
      hold_ups_(links.hold_ups),
      writes_(writes),
      settings_(settings),
      life_seen_(meta.shortest_expiry),
      life_seen_at_(meta.shortest_expiry_seen_at) {
  refresh();
}

void AgeEvidence::write_to(Meta& meta) const {
  meta.shortest_expiry = life_seen_;
  meta.shortest_expiry_seen_at = life_seen_at_;
}

PathWatch& AgeEvidence::path(const UpstreamSettings& upstream, std::size_t url) {
  const auto probe_interval = [this, &upstream] {
    return policy::probe_interval(shortest_life(), upstream.probe_interval);
  };
  const auto [found, is_new] =
      paths_.try_emplace({&upstream, url}, clock_, scheduler_, upstream.url_tags[url], probe_interval);
  if (is_new) in_order_.push_back(&found->second);
  return found->second;
}

void AgeEvidence::note_shared_sessions(const UpstreamSettings& upstream, PathWatch& here, std::uint32_t tag) {
  for (std::size_t url = 0; url < upstream.url_count(); ++url) {
    if (subscription_tag(upstream.url_tags[url]) == tag) here.cluster = path(upstream, url).cluster;
  }
}

bool AgeEvidence::shares_sessions(const UpstreamSettings& upstream, const PathWatch& here,
                                  std::uint64_t url_tag) {
  const auto url = std::ranges::find(upstream.url_tags, url_tag);
  return url != upstream.url_tags.end() &&
         path(upstream, url - upstream.url_tags.begin()).cluster == here.cluster;
}

void AgeEvidence::note_life(Duration life) {
  const bool remembered = life_seen_ && clock_.now() < life_seen_at_ + remember_life;
  if (remembered && life > *life_seen_) return;
  const std::optional<Duration> before = policy::probe_interval(shortest_life(), std::nullopt);
  life_seen_ = life;
  life_seen_at_ = clock_.now();
  if (policy::probe_interval(shortest_life(), std::nullopt) == before) return;
  writes_.save_meta();
  refresh();
}

std::optional<Duration> AgeEvidence::shortest_life() const {
  if (!life_seen_ || clock_.now() >= life_seen_at_ + remember_life) return life_by_policy_;
  return std::min(*life_seen_, life_by_policy_.value_or(*life_seen_));
}

bool AgeEvidence::overrides_probe_interval(const UpstreamSettings& upstream) const {
  return upstream.probe_interval &&
         policy::probe_interval(shortest_life(), upstream.probe_interval) != upstream.probe_interval;
}

void AgeEvidence::refresh() {
  life_by_policy_ = policy::shortest_undated_life(*settings_.policy, clock_.trusted());
  for (PathWatch* path : in_order_) scheduler_.touch(*path);
  const std::optional<Duration> life = shortest_life();
  const Duration beat = std::clamp<Duration>(life.value_or(policy::endless) / 6, 500ms, 5s);
  hold_ups_.set_beat(settings_.policy->has_commands() ? std::optional(beat) : std::nullopt);
}

}  // namespace freshgate::core
