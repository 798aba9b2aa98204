// One device connection from its first byte to its CONNACK. Until the broker, or while cut off the record of
// its last login, has accepted it, it has a broker connection of its own and changes no session.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/gateway/eviction.hpp"
#include "core/gateway/login_failures.hpp"
#include "core/gateway/session_table.hpp"
#include "core/gateway/site_login.hpp"
#include "core/gateway/upstreams.hpp"

namespace freshgate::core {

struct HandshakeServices {
  SessionServices& shared;
  SessionTable& sessions;
  Eviction& eviction;
  const Upstreams& upstreams;
  LoginFailures& failures;
};

class Handshake final : public ConnectionOwner, ConnectAttempt::Caller {
 public:
  class Owner {
   public:
    virtual void remove(Handshake& handshake) = 0;
    // One whose device has gone may still wait for the broker's answer, within a bound.
    virtual bool adopt_orphan(Handshake& handshake) = 0;
    // Their CONNECT could displace the device that has just been let in.
    virtual void cancel_orphans(std::string_view client_id) = 0;

   protected:
    ~Owner() = default;
  };

  Handshake(HandshakeServices& services, Owner& owner, std::uint64_t serial, Transport& transport,
            ClientInfo client);

  std::uint64_t serial() const { return serial_; }
  Connection& device() { return *device_; }
  const std::string& client_id() const { return login_.client_id; }
  bool has_early_packets() const { return !early_.empty(); }
  void stop();

  void step(Alarm& alarm) override;
  void on_packet(Connection& connection, const codec::Packet& packet, std::string_view frame) override;
  void on_fault(Connection& connection, const codec::Error& error) override;
  void on_lost(Connection& connection, Closure closure, std::string_view why) override;
  void on_retired() override;

 private:
  enum class Step : std::uint8_t { awaiting_connect, recognising, awaiting_turn, connecting };

  void on_connect(const codec::Connect& connect);
  LinkServices& links() const { return services_.shared.links; }
  Instant now() const { return links().clock.now(); }
  ConnectRequest connect_request() const;
  Session* known_session() const;
  void serve_here(Alarm& alarm);
  void expect_at(Session& session);
  bool verify(Session& session, void (Handshake::*then)(Session* recognised));
  void on_recognised(Session* session);
  Session* make_room();
  void consider_cut_off();
  void on_verified(Session* session);
  void let_in_cut_off(Session& session);
  void finish(Session& session, Connection& device);
  void turn_away(std::string_view why);
  void refuse(codec::ReasonCode reason, std::string_view why);
  void refuse(const codec::Connack& connack, std::string_view why);
  void revoke_if_known();
  void leave();

  void on_accepted(const codec::Connack& connack, AcceptedLink link) override;
  void on_refused(const codec::Connack& connack) override;
  void on_unreachable() override;
  void on_challenge(const codec::Auth& auth) override;
  void on_unanswered(std::string_view client_id) override;

  HandshakeServices& services_;
  Owner& owner_;
  std::uint64_t serial_;
  ClientInfo client_;
  std::unique_ptr<Connection> device_;
  std::unique_ptr<ConnectAttempt> attempt_;
  UpstreamHealth* upstream_ = nullptr;
  Login login_;
  std::unique_ptr<SiteLogin> site_login_;
  std::string early_;  // frames that came before CONNACK
  std::optional<codec::Error> early_fault_;
  std::optional<JobId> verifying_;
  std::string wrong_hash_;  // the password is known not to match it
  SessionId expecting_ = 0;
  Instant began_;
  Instant early_since_ = never;
  Instant cut_off_at_ = never;
  Step step_ = Step::awaiting_connect;
  codec::ReasonCode if_turned_away_ = codec::ReasonCode::success;  // for its DISCONNECT at the broker
  bool refused_ = false;
  bool closed_on_ = false;
};

}  // namespace freshgate::core
