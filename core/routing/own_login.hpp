// The gateway's own connection to a broker: a session with no device, which stays connected whatever happens.
// Its endpoints say what it subscribes to, take what arrives, and publish through its spool.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/session/session_parts.hpp"

namespace freshgate::core {

class OwnLogin final : public LocalEnd, ConnectAttempt::Caller {
 public:
  class Endpoint {
   public:
    virtual ~Endpoint() = default;

    // Its subscriptions are repeated on every connection, and so bring their retained messages again.
    virtual void add_subscriptions(std::vector<SubscriptionRecord>& all) const = 0;
    // In a resumed session it does that later, with subscribe_also().
    virtual bool repeats_subscriptions_itself() const { return false; }
    // Through those. If none does, the connection needs no probes.
    virtual bool brings_commands() const = 0;
    // The first endpoint's that has one counts. A stop discards it.
    virtual std::optional<Will> will() const { return std::nullopt; }
    // The subscriptions are on their way.
    virtual void on_connected() {}
    // Returns whether the topic is its own. It then calls receive(), or skips the message.
    virtual bool on_publish(const codec::Publish& publish) = 0;
    // A message from the spool. The first is as in OutcomeSink.
    virtual Ticket before_writing(const Entry& /*entry*/) { return 0; }
    virtual void on_written(const Entry& /*entry*/) {}
    virtual void step(Alarm& /*alarm*/) {}
    virtual bool overloaded() const { return false; }
  };

  explicit OwnLogin(SessionParts& session);
  // Before the first step. Earlier ones are asked first.
  void add(std::unique_ptr<Endpoint> endpoint) { endpoints_.push_back(std::move(endpoint)); }

  SessionParts& session() const { return session_; }
  // Whether the broker still had the session when it last accepted a connection.
  bool has_resumed() const { return resumed_; }
  // The message with what is known of its age, in the session's queue, from where the endpoint must pass it
  // on or drop it. Nothing for a repeat.
  std::optional<Position> receive(const codec::Publish& publish);
  // Makes the subscriptions `wanted` as well as the endpoints' own, and ends all others.
  void subscribe_also(const std::vector<std::string>& wanted);

  void on_publish(const codec::Publish& publish) override;
  Ticket before_writing(const Entry& entry) override;
  void on_written(const Entry& entry) override;
  void step(Alarm& alarm) override;
  bool overloaded() const override;
  bool take_turn() override;
  void on_reconfigured() override;
  void describe(DeviceView& view) const override;

 private:
  const LoginSettings& settings() const { return *session_.handle.upstream().login; }
  std::vector<SubscriptionRecord> endpoints_subscriptions() const;
  bool lacks_no_local() const;
  void change_subscriptions(const std::vector<SubscriptionRecord>& kept,
                            const std::vector<SubscriptionRecord>& sent, const Connection& broker);
  void steer(Alarm& alarm);

  void on_accepted(const codec::Connack& connack, AcceptedLink link) override;
  void on_refused(const codec::Connack& connack) override;
  void on_unreachable() override;
  // The next CONNACK may tell of an empty session that this CONNECT began.
  void on_unanswered(std::string_view /*client_id*/) override { session_.subscriptions.set_doubted(true); }

  SessionParts& session_;
  std::vector<std::unique_ptr<Endpoint>> endpoints_;

  Instant leave_at_ = never;
  bool resumed_ = false;
};

}  // namespace freshgate::core
