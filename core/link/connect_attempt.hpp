// One try at getting a CONNACK for a device: along the upstream's addresses, falling back to MQTT 3.1.1.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/link/close_inquiry.hpp"
#include "core/link/connection.hpp"
#include "core/link/upstream_health.hpp"

namespace freshgate::core {

// What goes into CONNECT.
struct ConnectRequest {
  std::string client_id;
  std::optional<std::string> user_name;
  std::optional<std::string> password;
  std::optional<Will> will;
  std::string properties;  // the device's own, without those that belong to one hop
  std::string address;     // from which the device logged in
  std::uint16_t port = 0;
  std::uint16_t keep_alive_s = 0;
  std::uint32_t expiry_s = 0;
  bool clean_start = false;
  bool resumes = false;  // a session is known to exist
  bool bridge = false;
  bool certificate_names_id = false;
  bool upgraded = false;  // the device itself does not speak MQTT 5
  bool urgent = false;    // a device or its messages wait for it, so it comes before held connections
};

// A connection that the broker has accepted.
struct AcceptedLink {
  std::unique_ptr<Connection> connection;
  std::size_t url = 0;
  Duration opening{0};  // until the connection was open
  Instant connect_sent_at;
  std::uint16_t keep_alive_s = 0;
  bool clean_start = false;
  bool has_will = false;

  bool outlives = false;                 // the broker keeps the session when this connection ends
  codec::Properties connack_properties;  // valid while the CONNACK is being handled
};

class ConnectAttempt final : public ConnectionOwner {
 public:
  // Each of the first three ends the attempt, and the caller retires it.
  class Caller {
   public:
    virtual void on_accepted(const codec::Connack& connack, AcceptedLink link) = 0;
    virtual void on_refused(const codec::Connack& connack) = 0;
    virtual void on_unreachable() = 0;
    virtual void on_challenge(const codec::Auth& /*auth*/) {}
    // A CONNECT went without an answer, so the broker may have begun a session for it.
    virtual void on_unanswered(std::string_view client_id) = 0;

   protected:
    ~Caller() = default;
  };

  ConnectAttempt(LinkServices& services, UpstreamHealth& upstream, ConnectRequest request, Caller& caller);

  void hand_to(Caller& caller) { caller_ = &caller; }
  const std::string& client_id() const { return request_.client_id; }
  // The broker may act on it, whatever happens here.
  bool has_sent_connect() const { return connect_sent_at_ != never; }
  // The other end has closed on its CONNECT, which may have been meant as a refusal.
  bool was_closed_on() const { return closed_at_ != long_ago; }
  Instant closed_at() const { return closed_at_; }
  void answer(const codec::Auth& auth);

  void step(Alarm& alarm) override;
  void on_open(Connection& connection) override;
  void on_packet(Connection& connection, const codec::Packet& packet, std::string_view frame) override;
  void on_fault(Connection& connection, const codec::Error& error) override;
  void on_lost(Connection& connection, Closure closure, std::string_view why) override;
  void on_retired() override;

 private:
  // 3.1.1 cannot say "start clean, then keep the session", so that takes two connections.
  enum class Wipe : std::uint8_t { not_begun, closing, done };

  // What is known of this address since it closed without an answer.
  enum class Broker : std::uint8_t { unexamined, answers };

  Destination destination() const;
  bool old_clean_session() const;
  bool wiping() const;
  void start_url();
  void attempt();
  void hang_up();
  void note_unanswered() { caller_->on_unanswered(request_.client_id); }
  Instant now() const { return services_.clock.now(); }
  bool in_conversation() const { return urls_tried_ >= upstream_.settings().url_count(); }
  void on_timeout();
  void on_nonsense(std::string_view why);
  void give_up_alone(std::string_view why);
  void next_url(std::string_view why);
  void on_connack(const codec::Connack& connack);
  void on_refusal(const codec::Connack& connack);
  void accept(const codec::Connack& connack);
  void refuse(codec::ReasonCode reason, std::string_view why);
  void on_closed_by_broker(std::string_view why);
  void on_finding(CloseInquiry::Finding finding);
  bool may_undo_upgrade() const;
  void undo_upgrade(codec::ReasonCode refusal);
  bool make_room();
  void await_room(Alarm& alarm);
  std::optional<codec::ReasonCode> beyond_old_broker() const;

  LinkServices& services_;
  UpstreamHealth& upstream_;
  ConnectRequest request_;
  Caller* caller_;
  std::unique_ptr<Connection> connection_;
  std::unique_ptr<CloseInquiry> inquiry_;
  std::string closed_how_;
  std::string early_;                      // frames that came before CONNACK
  std::vector<SessionId> holds_given_up_;  // with no connection and no inquiry, the last is closing
  std::optional<codec::ReasonCode> refusal_of_upgrade_;
  std::optional<std::uint64_t>
      pingresps_before_;  // once another connection has been asked for a sign of life
  std::size_t url_ = 0;
  std::size_t urls_tried_ = 0;
  Instant url_started_at_;
  Instant attempted_at_;
  Instant deadline_ = never;
  Instant connect_sent_at_ = never;
  Instant closed_at_ = long_ago;
  codec::Version version_ = codec::Version::v5;
  Wipe wipe_ = Wipe::not_begun;
  unsigned silent_closes_ = 0;
  Broker broker_ = Broker::unexamined;
  bool began_in_outage_;
  bool answered_ = false;
};

// With its Reason String, if it has one.
std::string describe_refusal(const codec::Connack& connack);
// True for a refusal that is about the credentials, and will be the same next time.
bool refuses_credentials(codec::ReasonCode reason);
// True for one that is about the broker's load, and may pass.
bool refuses_for_now(codec::ReasonCode reason);

}  // namespace freshgate::core
