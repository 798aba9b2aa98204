// What stands in for one end of a session: the router for the broker of a device that is served here, or the
// gateway's own endpoints for the device of its own login.
#pragma once

#include <string_view>
#include <vector>

#include "core/runtime/scheduler.hpp"
#include "core/runtime/write_batch.hpp"
#include "core/session/views.hpp"

namespace freshgate::core {

struct Entry;

enum class Role : std::uint8_t { relayed, served, own_login };

inline Role role_of(const UpstreamSettings& upstream, std::string_view client_id) {
  if (upstream.has_own_session() && upstream.login && upstream.login->client_id == client_id)
    return Role::own_login;
  return upstream.bridge ? Role::served : Role::relayed;
}

class LocalEnd {
 public:
  virtual ~LocalEnd() = default;

  // From the one connection that the session has.
  virtual void on_publish(const codec::Publish& publish) = 0;
  // A subscription has been acknowledged, and wants the retained messages.
  virtual void on_subscribed(const SubscriptionRecord& /*subscription*/) {}
  // To that connection, if the recorder has been asked to tell. The first is as in OutcomeSink.
  virtual Ticket before_writing(const Entry& /*entry*/) { return 0; }
  virtual void on_written(const Entry& /*entry*/) {}
  // Who would get a message from that connection: client ids, and an empty one for the broker.
  virtual std::vector<std::string_view> audience_of(std::string_view /*topic*/) const { return {}; }
  // Before the flows take their step.
  virtual void step(Alarm& alarm) = 0;
  // Reading from that connection should pause.
  virtual bool overloaded() const = 0;
  // Returns whether it has used its turn to connect.
  virtual bool take_turn() { return false; }
  virtual void on_reconfigured() = 0;
  virtual void on_retired() {}
  virtual void describe(DeviceView& /*view*/) const {}
};

}  // namespace freshgate::core
