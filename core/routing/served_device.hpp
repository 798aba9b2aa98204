// The router's side of a device that is served here: its permissions, its place in the index, and the
// retained messages that it has yet to be sent.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/routing/router.hpp"
#include "core/routing/throttle.hpp"

namespace freshgate::core {

// Why a device was let in. A reload asks again.
struct Admittance {
  std::string user_name;  // from its CONNECT
  std::optional<policy::CertifiedNames> certified;
  policy::Identity identity;
};

class ServedDevice final : public LocalEnd {
 public:
  ServedDevice(SessionParts& session, Router& router);
  // Its session's role must be `served`.
  static ServedDevice& of(SessionParts& session) { return static_cast<ServedDevice&>(*session.local); }

  void on_login(Admittance admittance);

  void on_publish(const codec::Publish& publish) override;
  void on_subscribed(const SubscriptionRecord& subscription) override;
  std::vector<std::string_view> audience_of(std::string_view topic) const override {
    return router_.audience_of(topic, subscriber_);
  }
  void step(Alarm& alarm) override;
  bool overloaded() const override { return throttle_.is_closed(); }
  void on_reconfigured() override;
  void on_retired() override;

 private:
  struct Replay {
    std::string filter;
    std::optional<RetainedStore::Selection> selection;  // made when its turn comes
  };

  SessionParts& session() const { return subscriber_.session; }
  const policy::Access& access() const { return *session().services.flows.settings.access; }
  void read_permissions();
  void update_index();
  void refuse(const codec::Publish& publish);
  std::string_view what_forbids_will(std::string_view topic) const;
  void route_waiting(const codec::Publish* packet);
  void drop_unreadable();
  void replay_retained();

  Router& router_;
  Subscriber subscriber_;
  std::unique_ptr<const Admittance> admittance_;  // while it is connected
  std::vector<SubscriptionRecord> indexed_;       // sorted by filter
  std::vector<Replay> replays_;                   // at most one for each subscription
  std::uint32_t indexed_revision_ = 0;
  Throttle throttle_;
  bool may_hold_unreadable_ = true;  // its queue is older than its permissions
};

}  // namespace freshgate::core
