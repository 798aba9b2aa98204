// The parts of a session, what follows from several of them together, and the few changes that any event may
// bring. It handles no event itself.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "core/session/broker_link.hpp"
#include "core/session/device_link.hpp"
#include "core/session/holding.hpp"
#include "core/session/passwords.hpp"
#include "core/session/state_cache.hpp"
#include "core/session/will.hpp"

namespace freshgate::core {

class Session;

// What every session shares.
struct SessionServices {
  LinkServices& links;
  FlowServices& flows;
  AgeEvidence& age;
  Passwords& passwords;
  StateCache& state_cache;
  Journal& journal;
  SpoolHandover::Heirs& heirs;
  std::function<bool(std::uint64_t bytes, SessionId asker)> make_room;  // for logins and subscriptions
  std::function<void(Session&)> forget;                                 // it is of no more use
  std::function<std::unique_ptr<LocalEnd>(SessionParts&)> make_local_end;
  bool stopping = false;
};

struct SessionParts {
  SessionParts(SessionServices& shared, ConnectionOwner& session, UpstreamHealth& upstream,
               const SessionRecord& record);

  const Clock& clock() const { return services.links.clock; }
  StateCache::Reader reader() const { return {handle.upstream().name, credentials.identity_tag()}; }
  bool is_idle() const { return !device.is_connected() && broker.is_idle(); }
  Instant left_at() const { return clock().timeline().corrected(device.absent_since()); }
  Duration will_delay() const { return will.delay(profile.expiry_s); }
  Instant session_end() const;
  std::uint32_t remaining_expiry_s() const;
  Holding holding() const;
  // The gateway's own login takes only what it has subscribed to.
  Commands commands() const {
    return role == Role::relayed || subscriptions.commands() == Commands::expected ? subscriptions.commands()
                                                                                   : Commands::none;
  }
  bool could_connect() const;
  bool needs_broker() const;
  // To its subscriptions, a clean start included, of which the broker has yet to hear.
  bool has_untold_changes() const {
    return subscriptions.any_unsynced() || lifetime.state() == Lifetime::State::local_only;
  }
  bool wants_broker() const { return ownership.is_ours() && could_connect() && needs_broker(); }
  std::optional<Will> vetted_will() const;
  // `long_ago` unless it has a delay that may be running there.
  Instant will_waits_at_broker_until() const;
  bool login_would_cancel_will() const;
  // Its spool has messages that the gateway cannot send by itself, however long it waits.
  bool spool_is_stranded() const;

  // What a login and its subscriptions count against the quota. max_devices bounds those of a usual size.
  static std::uint64_t charge_for(std::uint64_t bytes);
  static std::uint64_t bytes_of(const Login& login);
  std::uint64_t login_bytes() const;
  void settle_charge();

  void end_session();
  // The next CONNACK says that there is no session.
  void deny_session();
  void spool_will();
  void expect_any_command();
  void note_use_elsewhere();
  // The broker has given the session to another identity. The spool stays, for its owner or an operator.
  void give_way();
  // For an absent device. The broker keeps its session, as it would without the gateway.
  void forget(DropReason reason);

  SessionServices& services;
  ConnectionOwner& owner;  // of both connections
  SessionHandle handle;
  Role role;
  ClientProfile profile;
  Credentials credentials;
  LastWill will;
  Subscriptions subscriptions;
  SubscribeRequests requests;
  Flows flows;
  DeviceLink device;
  BrokerLink broker;
  Lifetime lifetime;
  Ownership ownership;
  std::unique_ptr<LocalEnd> local;  // unless it is relayed
  struct Visit {
    Sequence first_message = 0;
    Instant last_subscribed = never;
  } visit;                                       // of a device with a mailbox
  std::unique_ptr<TopicAliases> broker_aliases;  // some brokers use them even if none were offered
  std::uint64_t charged_bytes = 0;
  DeviceState reported = DeviceState::gone;
  Standing standing;
};

}  // namespace freshgate::core
