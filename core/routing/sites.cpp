// Builds the sites from the settings and the store.
#include "core/routing/sites.hpp"

#include <algorithm>
#include <utility>

#include "core/routing/bridge.hpp"
#include "core/routing/served_device.hpp"
#include "core/routing/uplink_state.hpp"

namespace freshgate::core {

Sites::Sites(LinkServices& links, FlowServices& flows, std::vector<StateValue>& stored) {
  for (const UpstreamSettings& upstream : flows.settings.upstreams) {
    if (!upstream.bridge) continue;
    std::vector<StateValue> retained;
    for (StateValue& value : stored) {
      if (value.upstream != upstream.name) continue;
      if (value.retainer == Retainer::none) {
        flows.writes.note(StateValue{.upstream = value.upstream, .topic = value.topic});
        value = {};
      } else {
        retained.push_back(std::exchange(value, {}));
      }
    }
    routers_.try_emplace(upstream.name, links, flows, upstream, std::move(retained));
  }
  // Those of a former site stay on the disk, for the day that it is one again.
  std::erase_if(stored, [](const StateValue& value) {
    return value.topic.empty() || value.retainer != Retainer::none;
  });
}

std::unique_ptr<LocalEnd> Sites::make_end(SessionParts& session) {
  if (session.role == Role::relayed) return nullptr;
  const UpstreamSettings& upstream = session.handle.upstream();
  if (session.role == Role::served)
    return std::make_unique<ServedDevice>(session, routers_.at(upstream.name));
  auto login = std::make_unique<OwnLogin>(session);
  if (upstream.control) {
    auto control = std::make_unique<ControlEndpoint>(*login, *upstream.control);
    control_ = control.get();
    login->add(std::move(control));
  }
  if (upstream.bridge) {
    login->add(std::make_unique<UplinkState>(*login, *upstream.login));
    login->add(std::make_unique<Bridge>(*login, routers_.at(upstream.name), *upstream.bridge));
  }
  return login;
}

RetainedStore* Sites::retained(std::string_view upstream) {
  const auto found = routers_.find(upstream);
  return found == routers_.end() ? nullptr : &found->second.retained();
}

void Sites::visit_retained(const std::function<void(const StateValue&)>& visit) const {
  for (const auto& [name, router] : routers_) router.retained().visit_all(visit);
}

std::size_t Sites::retained_count() const {
  std::size_t count = 0;
  for (const auto& [name, router] : routers_) count += router.retained().size();
  return count;
}

bool Sites::retained_full() const {
  return std::ranges::any_of(routers_, [](const auto& named) { return named.second.retained().is_full(); });
}

void Sites::review_retained() {
  for (auto& [name, router] : routers_) router.retained().review();
}

void Sites::stop() {
  for (auto& [name, router] : routers_) router.retained().stop();
}

bool Sites::saved() const {
  return std::ranges::all_of(routers_, [](const auto& named) { return named.second.retained().saved(); });
}

void Sites::check_invariants() const {
  for (const auto& [name, router] : routers_) router.retained().check_invariants();
}

void provide_own_logins(const Settings& settings, WriteBatch& writes, std::vector<SessionRecord>& records) {
  for (const UpstreamSettings& upstream : settings.upstreams) {
    if (!upstream.has_own_session()) continue;
    const std::string& client_id = upstream.login->client_id;
    const auto find = [&](const auto& test) {
      return std::ranges::find_if(records, [&](const SessionRecord& record) {
        return record.upstream == upstream.name && test(record);
      });
    };
    if (find([&](const SessionRecord& record) { return record.client_id == client_id; }) != records.end())
      continue;
    const auto former = find([](const SessionRecord& record) { return record.own_login; });
    SessionRecord record{.upstream = upstream.name, .client_id = client_id};
    if (former == records.end()) {
      record.id = writes.draw_sequence();
      records.push_back(std::move(record));
    } else {
      record.id = former->id;
      record.flows = former->flows;
      *former = std::move(record);
    }
  }
}

}  // namespace freshgate::core
