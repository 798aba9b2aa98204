// Finds a device's upstream.
#include "core/gateway/upstreams.hpp"

#include <algorithm>

#include "policy/glob.hpp"

namespace freshgate::core {

Upstreams::Upstreams(LinkServices& services, UpstreamHealth::Sessions& sessions, const Settings& settings)
    : services_(services), sessions_(sessions), settings_(settings) {
  for (const UpstreamSettings& upstream : settings.upstreams) {
    all_.push_back(std::make_unique<UpstreamHealth>(services, sessions, all_.size(), upstream));
  }
}

UpstreamHealth* Upstreams::route(const ClientInfo& client, std::string_view client_id) const {
  if (client.upstream) return all_[*client.upstream].get();
  const auto matches = [&](const std::string& glob) { return policy::glob_matches(glob, client_id); };
  for (std::size_t index = 0; index < settings_.upstreams.size(); ++index) {
    const std::vector<std::string>& globs = settings_.upstreams[index].clients;
    if (globs.empty() || std::ranges::any_of(globs, matches)) return all_[index].get();
  }
  return nullptr;
}

UpstreamHealth& Upstreams::named(const std::string& name) {
  for (const auto& upstream : all_) {
    if (upstream->name() == name) return *upstream;
  }
  services_.host.report({Severity::warning,
                         "upstream no longer configured",
                         name,
                         {},
                         "its devices' stored messages stay until they expire or it is configured again"});
  return *all_.emplace_back(std::make_unique<UpstreamHealth>(services_, sessions_, all_.size(),
                                                             UpstreamSettings{.name = name, .url_tags = {}}));
}

void Upstreams::reconfigure() {
  for (std::size_t index = 0; index < settings_.upstreams.size(); ++index)
    all_[index]->reconfigure(settings_.upstreams[index]);
}

std::vector<UpstreamView> Upstreams::views() const {
  std::vector<UpstreamView> views(settings_.upstreams.size());
  for (std::size_t index = 0; index < views.size(); ++index) views[index] = all_[index]->view();
  return views;
}

}  // namespace freshgate::core
