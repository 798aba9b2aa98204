// Takes the place of the broker for one site: each message leaves the flow that it arrived in, and a copy of
// it enters the flow of every receiver, where that receiver's rules, deadlines and quotas apply.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/routing/retained_store.hpp"
#include "core/routing/subscription_index.hpp"

namespace freshgate::core {

class Router {
 public:
  // The way from the site to the broker.
  class Uplink {
   public:
    virtual SessionParts& session() = 0;
    // Fills in the name and QoS with which a local message crosses. False if it does not.
    virtual bool crosses(const Entry& message, Copy& copy) = 0;
    virtual bool would_cross(std::string_view topic) const = 0;

   protected:
    ~Uplink() = default;
  };

  enum class Source : std::uint8_t {
    site,
    broker,
    broker_replay,  // a retained message, which may be of any age
  };
  struct Sender {
    Inlet inlet;
    Source source = Source::site;
    const Subscriber* device = nullptr;
    const codec::Publish* packet = nullptr;
  };

  Router(LinkServices& links, FlowServices& flows, const UpstreamSettings& upstream,
         std::vector<StateValue> retained)
      : flows_(flows), retained_(links, flows, upstream, std::move(retained)) {}

  SubscriptionIndex& index() { return index_; }
  RetainedStore& retained() { return retained_; }
  const RetainedStore& retained() const { return retained_; }
  void set_uplink(Uplink* uplink) { uplink_ = uplink; }

  // Returns whether it has made work for a disk that is already behind.
  bool route(Position entry, const Sender& sender);
  // As a command is, to any receiver.
  bool is_never_retained(const Entry& entry) const {
    return flows_.settings.policy->forbids_retaining(entry.view({}));
  }
  bool is_command(const policy::Message& message, Direction direction) const {
    const policy::Rule* rule = flows_.settings.policy->match(message, direction);
    return rule != nullptr && rule->kind == policy::Kind::command;
  }
  // For a message that is dropped before it is routed. See LocalEnd.
  std::vector<std::string_view> audience_of(std::string_view topic, const Subscriber& sender) const;
  // For a replay that goes to nobody. If it is the value that is kept, it tells how long that has left.
  void renew_retained(const Entry& entry);
  // A sender that has done so is not read from while this holds. Unlike a slow receiver, the disk soon
  // catches up.
  bool disk_is_behind();
  void forget(const FlowSlot& receiver) { strained_.erase(&receiver); }

 private:
  struct Dispatch;

  Ticket retain_from_broker(const Message& message);
  bool retain_flag_for(const SubscriptionIndex::Match& match, const Entry& entry, Source source) const;
  bool record_refusals(const Entry& entry, std::string_view sender_id);
  void copy_to(SessionParts& session, FlowSlot& flow, const Copy& copy, Dispatch& dispatch);

  FlowServices& flows_;
  SubscriptionIndex index_;
  RetainedStore retained_;
  Uplink* uplink_ = nullptr;
  std::set<const FlowSlot*> strained_;  // receivers with too much in memory
};

}  // namespace freshgate::core
