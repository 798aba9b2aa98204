// A session's side towards the broker. It needs no device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "core/age/backlog_watch.hpp"
#include "core/link/connect_attempt.hpp"
#include "core/link/keep_alive.hpp"
#include "core/link/upstream_health.hpp"
#include "core/session/flows.hpp"
#include "core/session/repeats.hpp"
#include "core/session/subscribe_requests.hpp"

namespace freshgate::core {

class BrokerLink {
 public:
  // What becomes of the session at the broker when a connection ends.
  enum class Persistence : std::uint8_t { none, until_it_expires, until_wiped };

  BrokerLink(LinkServices& services, SessionHandle& session, UpstreamHealth& upstream, Flows& flows,
             SubscribeRequests& requests, const SessionRecord& record);
  void write_to(SessionRecord& record);

  UpstreamHealth& upstream() const { return upstream_; }
  Connection* connection() const { return connection_.get(); }
  bool is_open() const { return connection_ != nullptr; }
  bool is_idle() const { return std::holds_alternative<Idle>(state_); }
  bool is_connected() const { return std::holds_alternative<Connected>(state_); }
  bool is_draining() const { return std::holds_alternative<Draining>(state_); }
  bool has_sent_disconnect() const { return std::holds_alternative<DisconnectSent>(state_); }
  bool is_closing() const { return is_draining() || has_sent_disconnect(); }
  ConnectAttempt* attempt() const;
  // These are of the last connection.
  Persistence persistence() const { return persistence_; }
  std::size_t url() const { return url_; }
  bool has_will() const { return is_open() && has_will_; }

  // Connecting. The upstream gives turns, so that a fleet does not connect all at once.
  void request_turn(Alarm& alarm, Instant not_before);
  bool awaits_turn() const { return awaits_turn_; }
  // Returns whether it may connect now.
  bool take_turn();
  void connect(std::unique_ptr<ConnectAttempt> attempt);
  void cancel_attempt();
  void retry_after(Duration delay) { retry_at_ = now() + delay; }
  void back_off();
  void reset_backoff() { backoff_ = Duration{0}; }
  void attach(AcceptedLink link, ConnectionOwner& owner, bool session_present);

  // Connected.
  void heard() { keep_alive_.heard(now()); }
  // While closing, the broker keeps what comes: it sends it again on the next connection.
  bool ignores(const codec::Publish& publish);
  Screening receive(const codec::Publish& publish);
  void on_pingresp();
  void ping();
  // Messages may have reached the device by another way, or before a restart.
  void assume_repeats() { repeats_.assume_all(); }
  // A nearby broker can read a new CONNECT before this connection's last acknowledgements.
  bool acks_may_be_overtaken() const;
  bool awaits_pingresp() const { return keep_alive_.awaiting(); }
  bool is_stalled() const { return is_open() && keep_alive_.stalled(now()); }
  bool is_behind() const { return is_open() && backlog_.behind(); }
  Duration backlog() const { return backlog_.bound(services_.clock); }
  // Steps the spool and the requests, whatever the state.
  void send(Alarm& alarm);
  // Returns why the connection has been reset, if it has.
  std::optional<std::string_view> watch(Alarm& alarm, bool brings_commands);

  // Closing in order: finish what is in progress, DISCONNECT, await the close.
  void begin_draining(const codec::Disconnect& disconnect);
  bool is_drained(Alarm& alarm, bool session_present);
  codec::ReasonCode disconnect_reason() const;
  void send_disconnect(codec::ReasonCode reason, bool session_present, std::uint32_t expiry_s);
  bool close_is_overdue(Alarm& alarm) { return alarm.reached(std::get<DisconnectSent>(state_).deadline); }
  void detach();
  // After a loss. One that had lasted starts its back-off anew.
  void detach_and_back_off();

  void check_invariants() const;

 private:
  struct Idle {};  // and backing off until retry_at_
  struct Connecting {
    std::unique_ptr<ConnectAttempt> attempt;
  };
  struct Connected {};
  struct Draining {
    codec::ReasonCode reason;
    Instant deadline;
    Instant ignoring_since = never;
    std::string properties;
  };
  struct DisconnectSent {
    codec::ReasonCode reason;
    Instant deadline;
  };

  Instant now() const { return services_.clock.now(); }
  const policy::Policy& policy() const { return *flows_.queue.messages().services().settings.policy; }
  Duration ping_interval(bool brings_commands) const;
  Duration patience() const;
  void ping_if_wanted(Alarm& alarm, bool finished);
  std::string_view give_up(std::string_view why);
  void detach_flows();

  LinkServices& services_;
  SessionHandle& session_;
  UpstreamHealth& upstream_;
  Flows& flows_;
  SubscribeRequests& requests_;
  std::variant<Idle, Connecting, Connected, Draining, DisconnectSent> state_;
  std::unique_ptr<Connection> connection_;  // from Connected on
  KeepAlive keep_alive_;
  BacklogWatch backlog_;
  Repeats repeats_;
  Instant connected_at_ = long_ago;
  Instant retry_at_ = long_ago;
  Instant saved_caught_up_;
  Duration backoff_{0};
  std::uint16_t keep_alive_s_ = 0;
  std::uint16_t url_ = 0;
  std::uint8_t cut_bursts_ = 0;  // in a row: the gateway gave the broker up while one was on its way
  Persistence persistence_ = Persistence::none;
  bool has_will_ = false;
  bool awaits_turn_ = false;  // its place in the upstream's line outlasts any state
  bool reported_behind_ = false;
};

}  // namespace freshgate::core
