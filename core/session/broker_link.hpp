// A session's side towards the broker. It needs no device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "core/age/age_watch.hpp"
#include "core/link/connect_attempt.hpp"
#include "core/link/upstream_health.hpp"
#include "core/session/flows.hpp"
#include "core/session/repeats.hpp"
#include "core/session/subscribe_requests.hpp"

namespace freshgate::core {

class BrokerLink {
 public:
  // What becomes of the session at the broker when a connection ends.
  enum class Persistence : std::uint8_t { none, until_it_expires, until_wiped };

  BrokerLink(LinkServices& services, AgeEvidence& evidence, SessionHandle& session, UpstreamHealth& upstream,
             Flows& flows, SubscribeRequests& requests, const SessionRecord& record);
  void write_to(SessionRecord& record);
  CaughtUp caught_up() const { return is_open() ? age_->caught_up() : caught_up_; }
  // From a process that has died, and that knew better than its last write says.
  void recall_caught_up(Instant moment);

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
  // Only once between two connections, or a stranger's logins could keep it away.
  void stand_aside(Duration span);
  void back_off();
  void reset_backoff() { backoff_ = Duration{0}; }
  void attach(AcceptedLink link, ConnectionOwner& owner, bool session_present);

  // Connected.
  void heard() { age_->heard(); }
  // While closing, the broker keeps what comes: it sends it again on the next connection.
  bool ignores(const codec::Publish& publish);
  // Takes the gateway's own Subscription Identifier off a message. Its properties may then live in `scratch`.
  void read_tag(codec::Publish& publish, std::string& scratch);
  Screening receive(const codec::Publish& publish);
  void on_pubrel(codec::PacketId id);
  // After the queue's step, and before anything else is written.
  void note_acknowledgements();
  bool holds_acks(Alarm& alarm) const { return is_connected() && age_->holds_acks(alarm); }
  void on_pingresp();
  void ping();
  // Messages may have reached the device by another way, or before a restart.
  void assume_repeats(std::uint64_t bits = UINT64_MAX) { repeats_.assume(bits); }
  // A nearby broker can read a new CONNECT before this connection's last acknowledgements.
  bool acks_may_be_overtaken() const;
  bool awaits_pingresp() const { return is_open() && keep_alive().awaiting(); }
  bool is_stalled() const { return is_open() && age_->stalled(); }
  // While it is open: whether every retained message that a subscription brings has the `replay_mark`.
  bool marks_replays() const;
  // Also where no command makes that worth a ping.
  bool may_be_behind() const { return is_open() && age_->backlog().behind(); }
  bool is_behind() const { return is_open() && age_->is_catching_up(); }
  Duration backlog() const { return age_->backlog_bound(); }
  // A request that is made now will be answered by the broker, if slowly.
  bool will_answer() const { return upstream_.is_far_away() && (attempt() != nullptr || is_connected()); }
  // Steps the spool and the requests, whatever the state.
  void send(Alarm& alarm);
  // Returns why the connection has been reset, if it has.
  std::optional<std::string_view> watch(Alarm& alarm, Commands commands);

  // Closing in order: finish what is in progress, DISCONNECT, await the close.
  void begin_draining(const codec::Disconnect& disconnect);
  bool is_drained(Alarm& alarm, bool session_present);
  codec::ReasonCode disconnect_reason() const;
  void send_disconnect(codec::ReasonCode reason, bool session_present, std::uint32_t expiry_s);
  bool close_is_overdue(Alarm& alarm) { return alarm.reached(std::get<DisconnectSent>(state_).deadline); }
  void detach();
  // After a loss. One that had lasted starts its back-off anew.
  void detach_and_back_off(Closure closure);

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

    std::string properties;
  };
  struct DisconnectSent {
    codec::ReasonCode reason;
    Instant deadline;
  };

  Instant now() const { return services_.clock.now(); }
  const KeepAlive& keep_alive() const { return age_->keep_alive(); }
  AgeWatch::Owed owed() const;
  std::uint32_t tag() const;
  bool holds_back_messages(Alarm& alarm) const;

  Duration patience() const;
  void ping_if_wanted(Alarm& alarm);
  std::string_view give_up(std::string_view why);
  void detach_flows();
  void release();

  LinkServices& services_;
  AgeEvidence& evidence_;
  SessionHandle& session_;
  UpstreamHealth& upstream_;
  Flows& flows_;
  SubscribeRequests& requests_;
  std::variant<Idle, Connecting, Connected, Draining, DisconnectSent> state_;
  std::unique_ptr<Connection> connection_;  // from Connected on
  std::unique_ptr<AgeWatch> age_;           // as long as the connection
  CaughtUp caught_up_;                      // as the last connection left it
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
  bool stood_aside_ = false;
  bool reported_behind_ = false;
};

}  // namespace freshgate::core
