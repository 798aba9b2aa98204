// Says whether the uplink is connected, as a Mosquitto bridge does: a retained "1" or "0", at the broker and
// at the site.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/routing/own_login.hpp"

namespace freshgate::core {

// What it says at the site is routed by the Bridge, which must come after it.
class UplinkState final : public OwnLogin::Endpoint {
 public:
  UplinkState(OwnLogin& login, const LoginSettings& settings)
      : login_(login), topic_(settings.state_topic), local_topic_(settings.local_state_topic) {}

  void add_subscriptions(std::vector<SubscriptionRecord>& /*all*/) const override {}
  bool brings_commands() const override { return false; }
  std::optional<Will> will() const override;
  void on_connected() override { said_there_ = {}; }
  bool on_publish(const codec::Publish& /*publish*/) override { return false; }
  void step(Alarm& alarm) override;

 private:
  void say_there(std::string_view state);
  void say_here(std::string_view state);

  OwnLogin& login_;
  std::string topic_;
  std::string local_topic_;
  std::string_view said_there_;  // on this connection
  std::string_view said_here_;
};

}  // namespace freshgate::core
