// The load generator's connections: an MQTT 5 client, and a tap that counts a gateway's acknowledgements.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>

#include "codec/framer.hpp"
#include "codec/packets.hpp"
#include "proxy/net/listener.hpp"

namespace freshgate::bench {

// Has a persistent session, and subscribes when that is new. Throws if it is refused or loses its connection.
class Client final : net::StreamHandler {
 public:
  struct Events {
    std::function<void()> ready;  // logged in and subscribed, and after each later subscription
    std::function<void(const codec::Publish&)> message;
    std::function<void()> acknowledged;
  };

  Client(std::string id, std::string filter, Events events)
      : id_(std::move(id)), filter_(std::move(filter)), events_(std::move(events)) {}

  void connect(net::Loop& loop, const net::ConnectOptions& server);
  // Without a DISCONNECT, as when a link fails.
  void vanish() { stream_.reset(); }
  void publish(std::string_view topic, std::string_view payload, codec::QoS qos, bool retain = false);
  void subscribe(std::string_view filter);

 private:
  void on_data(std::string_view data) override;
  void on_closed(const net::CloseReason& reason) override;
  void handle(const codec::Packet& packet);
  codec::PacketId next_packet_id();
  void check(codec::ReasonCode reason) const;
  [[noreturn]] void fail(std::string_view why) const;

  std::string id_;
  std::string filter_;
  Events events_;
  net::StreamPtr stream_;
  codec::Framer framer_;
  codec::PacketId last_packet_id_ = 0;
  bool subscribed_ = false;
};

// Sits between a gateway and the broker. Only there can one see when the gateway has taken a message over.
class Tap {
 public:
  Tap(net::Loop& loop, std::uint16_t port, const net::ConnectOptions& broker);
  ~Tap();

  std::uint64_t acknowledged() const { return acknowledged_; }

 private:
  struct End;

  std::list<End> ends_;
  std::unique_ptr<net::Listener> listener_;
  std::uint64_t acknowledged_ = 0;
};

}  // namespace freshgate::bench
