// Everything about one client id at one upstream: its device's connection, its broker connection, its queue
// and its spool. Either connection may be missing, which gives the four states:
//
//                 broker     no broker
//   device        relaying   cut off
//   no device     holding    parked
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/session/dial.hpp"
#include "core/session/lane.hpp"
#include "core/session/pulse.hpp"
#include "core/session/repeats.hpp"
#include "core/session/subscriptions.hpp"

namespace freshgate::core {

class SeenIds;

// A device's CONNECT, and where it came from.
struct Hello {
  std::string client_id;
  Identity identity;
  std::optional<std::string> password;
  std::optional<Will> will;
  std::string properties;  // without those that belong to one hop
  std::string address;
  codec::Version version = codec::Version::v5;
  std::uint16_t keep_alive_s = 0;
  std::uint32_t expiry_s = 0;
  bool clean_start = false;
  bool bridge = false;
  bool certificate_names_id = false;
  bool enhanced_auth = false;
  bool id_assigned = false;
};

class Session final : public Party, Dial::Caller {
 public:
  Session(Context& context, Upstream& upstream, SessionRecord record);
  ~Session() override;

  SessionId id() const { return record_.id; }
  const std::string& client_id() const { return record_.client_id; }
  const SessionRecord& record() const { return record_; }
  const UpstreamSettings& upstream_settings() const;
  Lane& lane(Direction direction) { return direction == Direction::to_device ? queue_ : spool_; }

  // Logging in (session_login.cpp).
  enum class Match : std::uint8_t { yes, no, ask_hash };
  // Whether these are the credentials that the broker last accepted.
  Match matches(const Hello& hello) const;
  bool allows_offline_login() const;
  // While a device with those credentials logs in, the proxy makes no connection that could displace it.
  void expect_device(Actor& login);
  void stop_expecting(const Actor& login);
  // An expected login takes a step when this is over.
  bool is_mid_handshake() const;
  bool owns(const Connection& device) const { return &device == device_.get(); }
  // Returns whether the device is told that its session goes on.
  bool welcome(Hello hello, std::unique_ptr<Connection> device, const codec::Connack& connack, Uplink uplink);
  // `dial`, if the device's own CONNECT may yet be answered.
  void welcome_cut_off(Hello hello, std::unique_ptr<Connection> device, std::unique_ptr<Dial> dial);
  void on_device_gone(const codec::Disconnect& goodbye, std::string_view why);
  void revoke_login();
  std::optional<std::string> password_to_hash();
  void on_hashed(std::string_view password, std::string hash);

  // The proxy's own connections (session_uplink.cpp).
  bool take_turn();
  void on_probed(bool broker_was_down);
  // For any CONNECT under its client id.
  void on_connect_unanswered();

  // Lifetime (session.cpp).
  void recover();
  void on_reconfigured();
  void stop();
  bool is_idle() const { return !device_ && !broker_ && !dial_; }
  bool dispensable() const;
  SessionRecord snapshot();
  void wake();
  DeviceState state() const;
  DeviceView view() const;
  void count_into(StatusView& status) const;

  // For its lanes and subscriptions (session_records.cpp).
  FlowRecord& lane_record(Direction direction) { return record_.lanes[index_of(direction)]; }
  Ticket save();
  void await_commit();
  void report(Severity severity, std::string_view message, std::string_view detail) const;
  Ticket record_drop(const Entry& entry, DropReason reason, std::string detail, bool observed);
  void note_stored(Ticket ticket);
  void deny_session();
  void restore_id(const SeenId& id);
  bool has_id(std::uint64_t id) const;
  void remember_id(std::uint64_t id, Duration window, bool on_disk);
  void forget_id(std::uint64_t id, bool on_disk);
  // For every message from the broker but a duplicate.
  void update_state(const Entry& entry, bool dropped);
  void outdate_state(std::string_view topic);
  void serve_state(const SubscriptionRecord& subscription);
  void on_subscriptions_changed();
  bool expects_commands() const { return brings_commands_; }
  // It has subscribed elsewhere, or may have: from now on, commands can come on any topic.
  void expect_any_command();

  void step(Alarm& alarm) override;
  void on_packet(Connection& peer, const codec::Packet& packet, std::string_view frame) override;
  void on_oversize(Connection& peer, const codec::Publish& publish, std::size_t size) override;
  void on_fault(Connection& peer, const codec::Error& error) override;
  void on_lost(Connection& peer, Closure closure, std::string_view why) override;
  void on_retired() override;

 private:
  // The orderly end of a broker connection: finish what is in progress, DISCONNECT, await the close.
  struct Farewell {
    codec::ReasonCode reason = codec::ReasonCode::success;
    std::string properties;
    Instant deadline;
    Instant ignoring_since = never;
    bool said = false;
  };
  enum class Doubt : std::uint8_t { none, unasked, asked };  // whether a bare close was a takeover

  // session.cpp
  void move_messages(Alarm& alarm);
  void tend_absence(Alarm& alarm);
  void end_session();
  Instant session_end() const;
  Instant forgettable_at() const;
  std::string_view why_not_held() const;

  // session_login.cpp
  bool acknowledgements_may_be_overtaken() const;
  bool adopt(Hello& hello, bool broker_has_session);
  void remember_limits(codec::Properties connack);
  void seat(Hello& hello, std::unique_ptr<Connection> device, bool session_present,
            codec::Properties from_broker);

  // session_device.cpp
  void on_device_packet(const codec::Packet& packet);
  void on_device_publish(codec::Publish publish);
  void on_device_disconnect(const codec::Disconnect& disconnect);
  void watch_device(Alarm& alarm);
  void reject_device(const codec::Error& error);
  void dismiss_device(codec::ReasonCode reason, std::string_view why);
  void part_with_device();
  Duration will_delay() const;
  void spool_will();

  // session_broker.cpp
  void attach_broker(Uplink uplink, bool session_present);
  void on_broker_packet(const codec::Packet& packet);
  bool ignores(const codec::Publish& publish);
  void on_broker_publish(codec::Publish publish);
  void on_pingresp();
  void watch_broker(Alarm& alarm);
  void ping();
  bool burst_needs_ping() const;
  Duration ping_interval() const;
  Duration patience() const;
  Duration backlog() const;
  void begin_farewell(const codec::Disconnect& goodbye);
  void continue_farewell(Alarm& alarm);
  void detach_lanes_from_broker();
  void part_with_broker();
  void on_broker_gone(Closure closure, const codec::Disconnect* goodbye, std::string_view why);
  void end_farewell(bool broker_closed);

  // session_uplink.cpp
  bool may_connect() const;
  bool wants_broker() const;
  void note_use_elsewhere();
  void steer_uplink(Alarm& alarm);
  std::uint32_t remaining_expiry_s() const;
  void back_off();
  void on_accepted(const codec::Connack& connack, Uplink uplink) override;
  void on_refused(const codec::Connack& connack) override;
  void on_unreachable() override;

  Context& context_;
  Upstream& upstream_;
  SessionRecord record_;
  std::optional<std::string> password_;  // never on disk, so unknown after a restart
  Lane queue_;
  Lane spool_;
  Subscriptions subscriptions_;
  std::unique_ptr<SeenIds> ids_;

  std::unique_ptr<Connection> device_;
  std::string address_;
  std::vector<std::string> aliases_;
  std::vector<Actor*> expected_;  // logins

  std::unique_ptr<Connection> broker_;
  std::unique_ptr<Dial> dial_;
  std::unique_ptr<Farewell> farewell_;
  Pulse pulse_;
  Repeats repeats_;
  Instant linked_at_ = long_ago;
  Instant retry_at_ = long_ago;
  Instant saved_caught_up_;
  Duration backoff_{0};
  Ticket save_ticket_ = 0;
  Ticket stored_ticket_ = 0;
  std::uint16_t broker_keep_alive_s_ = 0;
  std::uint16_t url_ = 0;
  std::uint8_t fruitless_drains_ = 0;
  std::uint8_t cut_bursts_ = 0;  // in a row: the gateway gave the broker up while one was on its way
  Doubt doubt_ = Doubt::none;
  DeviceState reported_ = DeviceState::gone;
  bool logins_wait_ = false;
  bool broker_has_will_ = false;
  bool broker_outlives_ = false;
  bool broker_spoke_5_ = true;
  bool reported_behind_ = false;
  bool wipe_due_ = false;  // a 3.1.1 broker keeps a session that has ended
  bool brings_commands_ = false;
  bool turn_requested_ = false;
  bool hash_requested_ = false;
  bool save_requested_ = false;
  bool awaiting_commit_ = false;
  bool on_disk_ = false;
  bool forget_when_empty_ = false;
};

// For a device's own CONNECT. `known` is its session, if the gateway has one.
Greeting greeting_for(const Context& context, const Hello& hello, const Session* known);

}  // namespace freshgate::core
