// One router for each upstream that has a bridge, and the local ends of the sessions that need one.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/routing/control_endpoint.hpp"
#include "core/routing/router.hpp"

namespace freshgate::core {

class Sites {
 public:
  // Takes its own values out of `stored`, and leaves those of the state cache.
  Sites(LinkServices& links, FlowServices& flows, std::vector<StateValue>& stored);

  // Null for a session that is relayed.
  std::unique_ptr<LocalEnd> make_end(SessionParts& session);
  // Null for an upstream without a bridge.
  RetainedStore* retained(std::string_view upstream);

  // Null if no upstream has it.
  ControlEndpoint* control() const { return control_; }

  void visit_retained(const std::function<void(const StateValue&)>& visit) const;
  std::size_t retained_count() const;
  bool retained_full() const;
  void review_retained();
  void stop();
  bool saved() const;
  void check_invariants() const;

 private:
  std::map<std::string, Router, std::less<>> routers_;
  ControlEndpoint* control_ = nullptr;  // its session lasts as long as the gateway
};

// Gives each upstream with a login its one session of the gateway's own, under today's client id, so that
// a spool outlasts a change of that id.
void provide_own_logins(const Settings& settings, WriteBatch& writes, std::vector<SessionRecord>& records);

}  // namespace freshgate::core
