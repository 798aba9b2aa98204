// Carries the gateway's status and its orders over its own login. What they say is the host's business.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/routing/own_login.hpp"
#include "core/runtime/control.hpp"

namespace freshgate::core {

class ControlEndpoint final : public OwnLogin::Endpoint {
 public:
  ControlEndpoint(OwnLogin& login, ControlTopics topics) : login_(login), topics_(std::move(topics)) {}

  // For this connection only. A status never enters the spool, where it would wait and grow old.
  void publish_status(std::string status);

  void add_subscriptions(std::vector<SubscriptionRecord>& all) const override;
  bool brings_commands() const override { return false; }
  std::optional<Will> will() const override;
  void on_connected() override;
  bool on_publish(const codec::Publish& publish) override;
  void step(Alarm& alarm) override;

 private:
  void tell_host(const ControlEvent& event) const {
    login_.session().services.links.host.report_control(event);
  }

  OwnLogin& login_;
  ControlTopics topics_;
  std::optional<std::string> unsent_;
  bool has_said_goodbye_ = false;
};

}  // namespace freshgate::core
