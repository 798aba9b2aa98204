// Every upstream: the configured ones, then those that only stored sessions name.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/link/upstream_health.hpp"

namespace freshgate::core {

class Upstreams {
 public:
  Upstreams(LinkServices& services, UpstreamHealth::Sessions& sessions, const Settings& settings);

  // Null if none takes this client.
  UpstreamHealth* route(const ClientInfo& client, std::string_view client_id) const;
  // What was stored under an upstream that is no longer configured stays, and keeps expiring.
  UpstreamHealth& named(const std::string& name);
  void reconfigure();
  std::vector<UpstreamView> views() const;

 private:
  LinkServices& services_;
  UpstreamHealth::Sessions& sessions_;
  const Settings& settings_;
  std::vector<std::unique_ptr<UpstreamHealth>> all_;
};

}  // namespace freshgate::core
