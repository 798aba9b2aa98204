// One device connection from its first byte to its CONNACK. Until the broker, or while cut off the record of
// its last login, has accepted it, it has a broker connection of its own and changes no session.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/session/session.hpp"

namespace freshgate::core {

class Login final : public Party, Dial::Caller {
 public:
  Login(Context& context, std::uint64_t serial, Transport& link, ClientInfo origin);

  std::uint64_t serial() const { return serial_; }
  Connection& device() { return *device_; }
  const std::string& client_id() const { return hello_.client_id; }
  bool has_early_packets() const { return !early_.empty(); }
  void stop();

  void step(Alarm& alarm) override;
  void on_packet(Connection& peer, const codec::Packet& packet, std::string_view frame) override;
  void on_fault(Connection& peer, const codec::Error& error) override;
  void on_lost(Connection& peer, Closure closure, std::string_view why) override;
  void on_retired() override;

 private:
  enum class Phase : std::uint8_t { awaiting_connect, awaiting_turn, dialling };

  void on_connect(const codec::Connect& connect);
  Upstream* route() const;
  Session* known_session() const;
  void consider_cut_off();
  void on_verified(bool matches);
  void let_in_cut_off(Session& session);
  void finish(Session& session, Connection& device);
  void turn_away(std::string_view why);
  void refuse(codec::ReasonCode reason, std::string_view why);
  void refuse(const codec::Connack& connack, std::string_view why);
  void revoke_if_known();
  void leave();

  void on_accepted(const codec::Connack& connack, Uplink uplink) override;
  void on_refused(const codec::Connack& connack) override;
  void on_unreachable() override;
  void on_challenge(const codec::Auth& auth) override;

  Context& context_;
  std::uint64_t serial_;
  ClientInfo origin_;
  std::unique_ptr<Connection> device_;
  std::unique_ptr<Dial> dial_;
  Upstream* upstream_ = nullptr;
  Hello hello_;
  std::string early_;  // frames that came before CONNACK
  std::optional<codec::Error> early_fault_;
  std::optional<JobId> verifying_;
  std::string verified_hash_;
  SessionId expecting_ = 0;
  Instant began_;
  Instant cut_off_at_ = never;
  Phase phase_ = Phase::awaiting_connect;
  bool refused_ = false;
};

}  // namespace freshgate::core
