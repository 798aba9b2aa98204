// One try at getting a CONNACK for a device: along the upstream's addresses, falling back to MQTT 3.1.1.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/session/peer.hpp"

namespace freshgate::core {

// What the broker is told.
struct Greeting {
  std::string client_id;
  std::optional<std::string> user_name;
  std::optional<std::string> password;
  std::optional<Will> will;
  std::string properties;  // the device's own, without those that belong to one hop
  std::uint16_t keep_alive_s = 0;
  std::uint32_t expiry_s = 0;
  bool clean_start = false;
  bool resumes = false;  // a session is known to exist
  bool bridge = false;
  bool certificate_names_id = false;
};

// An accepted connection.
struct Uplink {
  std::unique_ptr<Connection> peer;
  std::size_t url = 0;
  Duration opening{0};  // until the connection was open
  Instant greeted_at;
  std::uint16_t keep_alive_s = 0;
  bool clean_start = false;
  bool has_will = false;
  bool outlives = false;  // the broker keeps the session when this connection ends
};

class Dial final : public Party {
 public:
  // Each call but on_challenge ends the dial, and the caller retires it.
  class Caller {
   public:
    virtual void on_accepted(const codec::Connack& connack, Uplink uplink) = 0;
    virtual void on_refused(const codec::Connack& connack) = 0;
    virtual void on_unreachable() = 0;
    virtual void on_challenge(const codec::Auth& /*auth*/) {}

   protected:
    ~Caller() = default;
  };

  Dial(Context& context, Upstream& upstream, Greeting greeting, Caller& caller);

  void hand_to(Caller& caller) { caller_ = &caller; }
  const std::string& client_id() const { return greeting_.client_id; }
  // The broker may act on it, whatever happens here.
  bool has_greeted() const { return greeted_at_ != never; }
  void answer(const codec::Auth& auth);

  void step(Alarm& alarm) override;
  void on_open(Connection& peer) override;
  void on_packet(Connection& peer, const codec::Packet& packet, std::string_view frame) override;
  void on_fault(Connection& peer, const codec::Error& error) override;
  void on_lost(Connection& peer, Closure closure, std::string_view why) override;
  void on_retired() override;

 private:
  // 3.1.1 cannot say "start clean, then keep the session", so that takes two connections.
  enum class Wipe : std::uint8_t { not_begun, closing, done };

  bool old_clean_session() const;
  bool wiping() const;
  void start_url();
  void attempt();
  void hang_up();
  void note_unanswered();
  void next_url(std::string_view why);
  void on_connack(const codec::Connack& connack);
  std::optional<codec::ReasonCode> beyond_old_broker() const;

  Context& context_;
  Upstream& upstream_;
  Greeting greeting_;
  Caller* caller_;
  std::unique_ptr<Connection> peer_;
  std::size_t url_ = 0;
  std::size_t urls_tried_ = 0;
  Instant url_started_at_;
  Instant attempted_at_;
  Instant deadline_ = never;
  Instant greeted_at_ = never;
  codec::Version version_ = codec::Version::v5;
  Wipe wipe_ = Wipe::not_begun;
  unsigned silent_closes_ = 0;
  bool answered_ = false;
};

// True for a refusal that is about the credentials, and will be the same next time.
bool refuses_credentials(codec::ReasonCode reason);

}  // namespace freshgate::core
