// What all of a gateway's connections know about the age of messages: the way to each broker, and the
// shortest life that commands really have, which sets how often that is probed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "core/age/path_watch.hpp"
#include "core/link/link_services.hpp"
#include "core/runtime/write_batch.hpp"

namespace freshgate::core {

class AgeEvidence {
 public:
  AgeEvidence(LinkServices& links, WriteBatch& writes, const Settings& settings, const Meta& meta);
  void write_to(Meta& meta) const;

  PathWatch& path(const UpstreamSettings& upstream, std::size_t url);
  // The subscription that a message came by was made at that address, so the two share sessions.
  void note_shared_sessions(const UpstreamSettings& upstream, PathWatch& here,
                            std::uint32_t subscription_tag);
  bool shares_sessions(const UpstreamSettings& upstream, const PathWatch& here, std::uint64_t url_tag);

  // A command has come that had only this long to live, and no timestamp to vouch for it.
  void note_life(Duration life);
  std::optional<Duration> shortest_life() const;
  // The setting is longer than commands can afford, and is not obeyed.
  bool overrides_probe_interval(const UpstreamSettings& upstream) const;

  // After a change of settings, or of the trust in the clock.
  void refresh();

 private:
  const Clock& clock_;
  Scheduler& scheduler_;
  HoldUpWatch& hold_ups_;
  WriteBatch& writes_;
  const Settings& settings_;
  std::map<std::pair<const UpstreamSettings*, std::size_t>, PathWatch> paths_;
  std::vector<PathWatch*> in_order_;  // of their first use, so that a run can be replayed
  std::optional<Duration> life_by_policy_;
  std::optional<Duration> life_seen_;
  Instant life_seen_at_;
};

// A Subscription Identifier that names the address at which a subscription was made.

constexpr std::uint32_t subscription_tag(std::uint64_t url_tag) {
  return 0x0F00'0000U | static_cast<std::uint32_t>(url_tag & 0xFF'FFFFU);
}

}  // namespace freshgate::core
