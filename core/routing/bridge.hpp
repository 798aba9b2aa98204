// Joins a site's router to the gateway's own login. What comes from the broker never goes back to it.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "core/routing/echo_filter.hpp"
#include "core/routing/retained_sync.hpp"
#include "core/routing/throttle.hpp"

namespace freshgate::core {

class Bridge final : public OwnLogin::Endpoint, Router::Uplink, Connection::Renamer {
 public:
  Bridge(OwnLogin& login, Router& router, const std::vector<BridgedTopic>& topics);

  void add_subscriptions(std::vector<SubscriptionRecord>& all) const override;
  bool repeats_subscriptions_itself() const override { return true; }
  bool brings_commands() const override { return !map_.remote_filters().empty(); }
  void on_connected() override;
  bool on_publish(const codec::Publish& publish) override;
  Ticket before_writing(const Entry& entry) override;
  void on_written(const Entry& entry) override;
  void step(Alarm& alarm) override;
  bool overloaded() const override { return throttle_.is_closed(); }

 private:
  SessionParts& session() override { return login_.session(); }
  bool crosses(const Entry& message, Copy& copy) override;
  bool would_cross(std::string_view topic) const override { return map_.to_remote(topic).has_value(); }
  codec::Properties renamed(codec::Properties properties) override;
  Inlet inlet() { return session().flows.queue->inlet(); }
  bool speaks_5() { return session().broker.connection()->speaks_5(); }
  bool will_echo(const Entry& entry) { return !speaks_5() && map_.to_local(entry.wire_topic()); }
  bool replaces_a_value(const Entry& entry) const;
  void route_from_broker(Position entry, const codec::Publish& packet);
  void route_waiting();
  void clear_retained(std::string topic);
  bool is_the_gateways(std::string_view remote_topic);
  void send_own_values();

  OwnLogin& login_;
  Router& router_;
  BridgeMap map_;
  RetainedSync sync_;
  EchoFilter echoes_;
  std::set<std::string, std::less<>> own_values_;  // retained here, on topics that the broker may have lost
  Instant last_behind_ = long_ago;
  std::string remote_topic_;  // of the copy that is being made
  std::string renamed_;       // the properties of the message that is being written
  Throttle throttle_;
  bool has_caught_up_ = false;  // since the gateway started
};

}  // namespace freshgate::core
