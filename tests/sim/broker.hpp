// A model of the user's broker: two nodes that share their sessions.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tests/sim/outbox.hpp"

namespace freshgate::sim {

class Broker {
 public:
  explicit Broker(Engine& engine);
  ~Broker();
  Broker(const Broker&) = delete;
  Broker& operator=(const Broker&) = delete;

  // `direct` marks the connections that do not come from the gateway.
  Socket::Listener listener(bool direct = false, std::size_t node = 0);
  // From the back end, which is always connected.
  void publish(Letter letter);
  // Without wills, as after a crash.
  void go_down(Duration downtime, bool keeps_sessions);
  // The other node goes on, and publishes the wills.
  void lose_node(std::size_t node, Duration downtime);

  bool has_session(const std::string& client_id) const { return sessions_.contains(client_id); }
  bool is_subscribed(const std::string& client_id) const;
  bool has_will(const std::string& client_id) const;
  std::size_t waiting_for(const std::string& client_id) const;
  std::size_t connections() const;
  Socket* socket_of(const std::string& client_id) const;
  std::string retained(const std::string& topic) const;

  BrokerOptions options;
  std::map<std::string, std::string> passwords;  // by user name
  std::string denied_filter;                     // a publish here is answered "not authorized"
  std::string fatal_filter;  // a publish here, or a subscription to it, closes the connection

  std::function<bool(const codec::Connect&)> closes_on;
  std::function<bool(const codec::Connect&, Wire&)> leaves_open_on;  // without a CONNACK
  std::function<ReasonCode(const codec::Connect&)> objects_to;
  bool scopes_ids_by_user = false;

  template <class... Arguments>
  struct Hook : std::function<void(Arguments...)> {
    using std::function<void(Arguments...)>::operator=;
    void tell(Arguments... arguments) const {
      if (*this) (*this)(arguments...);
    }
  };
  Hook<const Letter&> on_sent;       // to the gateway
  Hook<const Letter&> on_received;   // a PUBLISH from the gateway
  Hook<const Letter&> on_throttled;  // one that it refuses or ignores for its rate instead
  Hook<const Letter&> on_routed;     // from the gateway, to the back end
  Hook<const Letter&> on_forgotten;  // from the gateway, lost with its session before PUBREL
  Hook<const std::string&> on_session_created;
  Hook<const std::string&> on_direct_session_created;
  Hook<const std::string&> on_will_lost;  // in a crash, or of a direct connection in a takeover
  Hook<const std::string&, const Outbox&> on_pumped;
  Hook<const std::string&, bool> on_takeover;  // true if the gateway takes it from a direct connection

 private:
  class Client;
  struct Grant {
    QoS qos = QoS::at_most_once;
    std::uint32_t identifier = 0;
    bool no_local = false;
    bool retain_as_published = false;
  };
  struct Session {
    Client* client = nullptr;
    std::uint64_t visit = 0;  // changes with each connection, which cancels the timers of an absence
    std::uint32_t expiry_s = 0;
    std::optional<Letter> will;
    std::uint32_t will_delay_s = 0;
    bool direct = false;  // its last connection
    std::map<std::string, Grant, std::less<>> subscriptions;
    Outbox outgoing;
    std::map<PacketId, Letter> incoming;

    const Grant* grant_for(std::string_view topic) const;
  };

  ReasonCode admit(const codec::Connect& connect) const;
  std::string connack_properties() const;
  void log_in(Client& client, const codec::Connect& connect);
  void take_over(Session& session, const Client& newcomer);
  void leave(Client& client, bool with_will);
  void begin_absence(const std::string& client_id);
  void publish_will(Session& session);
  void end_session(const std::string& client_id);

  void handle(Client& client, const codec::Packet& packet);
  void take(Client& client, const codec::Publish& publish);
  void settle(Client& client, const codec::Ack& ack);
  void subscribe(Client& client, const codec::Subscribe& subscribe);
  void route(const Client& client, const Letter& letter);
  void distribute(Letter letter, const Session* from);
  void offer(Session& session, Parcel parcel, const Grant& grant);
  void hand_over(Session& session);
  void pump_at(Client& client, Time time);
  void pump(Client& client);
  void transmit(Client& client, const Parcel& parcel, bool dup);

  Engine& engine_;
  std::vector<std::unique_ptr<Client>> clients_;
  std::map<std::string, Session> sessions_;
  std::map<std::string, Parcel> retained_;
  std::uint64_t visits_ = 0;
  std::array<Time, 2> down_until_{};  // by node
};

}  // namespace freshgate::sim
