// One client id at one upstream. It joins a DeviceLink and a BrokerLink by two flows, and tells its other
// parts what each link's comings and goings mean for them. Either link may be missing:
//
//                 broker     no broker
//   device        relaying   cut off
//   no device     holding    parked
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/session/broker_link.hpp"
#include "core/session/device_link.hpp"
#include "core/session/holding.hpp"
#include "core/session/passwords.hpp"
#include "core/session/state_cache.hpp"
#include "core/session/views.hpp"
#include "core/session/will.hpp"

namespace freshgate::core {

class Session;

// What every session shares.
struct SessionServices {
  LinkServices& links;
  FlowServices& flows;
  Passwords& passwords;
  StateCache& state_cache;
  std::function<void(Session&)> forget;  // it is of no more use
  bool stopping = false;
};

class Session final : public ConnectionOwner, ConnectAttempt::Caller {
 public:
  Session(SessionServices& services, UpstreamHealth& upstream, const SessionRecord& record);

  SessionId id() const { return handle_.id(); }
  const std::string& client_id() const { return handle_.client_id(); }
  const std::string& upstream_name() const { return handle_.upstream().name; }
  SessionHandle& handle() { return handle_; }
  Flows& flows() { return flows_; }
  Credentials& credentials() { return credentials_; }
  const Lifetime& lifetime() const { return lifetime_; }
  const DeviceLink& device() const { return device_; }

  // Logging in.
  bool allows_offline_login() const;
  // While a device with its credentials logs in, the gateway makes no connection that could displace it.
  void expect_device(Actor& handshake);
  void stop_expecting(const Actor& handshake);
  // An expected handshake takes a step when this is over.
  bool is_mid_handshake() const;
  // Returns whether the device is told that its session goes on.
  bool accept(Login login, std::unique_ptr<Connection> device, const codec::Connack& connack,
              AcceptedLink link);
  // `attempt`, if the device's own CONNECT may yet be answered.
  void accept_cut_off(Login login, std::unique_ptr<Connection> device,
                      std::unique_ptr<ConnectAttempt> attempt);
  void on_device_gone(const codec::Disconnect& disconnect, std::string_view why);
  void revoke_login();
  // The next CONNACK says that there is no session.
  void deny_session();

  // The gateway's own connections.
  bool take_turn();
  void on_probed(bool broker_was_down);
  void on_unanswered(std::string_view client_id) override;

  // For a session from disk, with the record that it was made from.
  void recover(const SessionRecord& record);
  SessionRecord snapshot();
  void on_reconfigured();
  void stop();
  bool is_idle() const { return !device_.is_connected() && broker_.is_idle(); }
  bool dispensable() const;

  DeviceView view() const;
  void count_into(StatusView& status) const;
  void check_invariants() const;

  void step(Alarm& alarm) override;
  void on_packet(Connection& connection, const codec::Packet& packet, std::string_view frame) override;
  void on_oversize(Connection& connection, const codec::Publish& publish, std::size_t size) override;
  void on_fault(Connection& connection, const codec::Error& error) override;
  void on_lost(Connection& connection, Closure closure, std::string_view why) override;
  void on_retired() override;

 private:
  const Clock& clock() const { return services_.links.clock; }
  StateCache::Reader reader() const { return {upstream_name(), credentials_.identity_tag()}; }
  Instant left_at() const { return clock().timeline().corrected(device_.absent_since()); }
  Duration will_delay() const { return will_.delay(profile_.expiry_s); }
  Instant session_end() const;
  std::uint32_t remaining_expiry_s() const;
  Instant forgettable_at() const;
  Holding holding() const;
  DeviceState state() const;
  bool could_connect() const;
  bool needs_broker() const;
  bool wants_broker() const { return ownership_.is_ours() && could_connect() && needs_broker(); }
  std::optional<Will> vetted_will() const;

  void move_messages(Alarm& alarm);
  void tend_absence(Alarm& alarm);
  void tend_broker(Alarm& alarm);
  void steer_broker(Alarm& alarm);
  void end_session();
  void spool_will();
  void expect_any_command();
  void note_use_elsewhere();

  bool make_way_for(const Login& login, bool session_exists);
  void attach_device(Login login, std::unique_ptr<Connection> device, bool session_present,
                     codec::Properties connack);
  void on_device_packet(const codec::Packet& packet);
  void on_device_disconnect(const codec::Disconnect& disconnect);
  void reject_device(const codec::Error& error);
  void dismiss_device(codec::ReasonCode reason, std::string_view why);
  void displace_device(const codec::Disconnect* disconnect, std::string_view why);

  void attach_broker(AcceptedLink link, bool session_present);
  void on_broker_packet(const codec::Packet& packet);
  void on_broker_publish(codec::Publish publish);
  void on_broker_gone(Closure closure, const codec::Disconnect* disconnect, std::string_view why);
  bool blames_own_packets();
  void on_broker_closed(bool in_order);
  void after_broker();
  void on_accepted(const codec::Connack& connack, AcceptedLink link) override;
  void on_refused(const codec::Connack& connack) override;
  void on_unreachable() override;

  SessionServices& services_;
  SessionHandle handle_;
  ClientProfile profile_;
  Credentials credentials_;
  LastWill will_;
  Subscriptions subscriptions_;
  SubscribeRequests requests_;
  Flows flows_;
  DeviceLink device_;
  BrokerLink broker_;
  Lifetime lifetime_;
  Ownership ownership_;
  DeviceState reported_ = DeviceState::gone;
  bool disposable_ = false;  // nobody comes back for an assigned id without a session
};

}  // namespace freshgate::core
