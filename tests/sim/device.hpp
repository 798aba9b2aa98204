// A model of a field device: it obeys MQTT, reconnects by itself, and may be slow or stop answering.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/sim/wire.hpp"

namespace freshgate::sim {

struct DeviceOptions {
  std::string id = "d0";
  Version version = Version::v5;
  std::uint32_t session_expiry_s = 3600;  // before MQTT 5, only whether it is 0 counts
  std::string user_name;                  // the password is "secret"
  std::uint16_t keep_alive_s = 0;
  std::uint16_t receive_maximum = 0;  // 0 leaves a property out
  std::uint32_t max_packet_size = 0;
  bool has_will = false;  // a retained "offline" on its status topic
  std::uint32_t will_delay_s = 0;
  QoS will_qos = QoS::at_least_once;
  QoS qos = QoS::exactly_once;  // of its subscription
  bool always_subscribes = false;
  bool runs_on_pubrel = false;
  bool ignores_session_present = false;  // as many do before MQTT 5
  Duration slowest_answer{0};
  std::vector<std::string> more_filters;  // beside "to/ID/#"

  std::string status_topic() const { return "from/" + id + "/status"; }
  // The result views these options and `storage`.
  codec::Connect connect(bool clean_start, std::deque<std::string>& storage) const;
};

enum class Farewell : std::uint8_t { disconnect, close, reset, silence };

class Device {
 public:
  // What a device tells of itself. The oracle trusts nothing else about deliveries.
  class Listener {
   public:
    virtual void on_connected(Device& device) = 0;
    virtual void on_received(const Device& device, const codec::Publish& publish) = 0;
    virtual void on_run(const Device& device, const Letter& letter) = 0;
    virtual void on_forgotten(const Letter& letter) = 0;  // with its session, before PUBREL

   protected:
    ~Listener() = default;
  };

  Device(Engine& engine, Network& network, Listener& listener, DeviceOptions device_options);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  // Connects there, and keeps doing so until leave().
  void go_to(Socket::Listener server, bool direct);
  void leave(Farewell farewell);
  void publish(Letter letter);
  // Its next connection asks for a Clean Start.
  void wipe() { wants_clean_start_ = true; }
  // A CONNACK that denied the session may never arrive. MQTT has no remedy, so the model is simply told.
  void hear_of_lost_session() { session_lost_ = true; }
  // As with new firmware, which subscribes afresh.
  void rename(std::string user_name) {
    options.user_name = std::move(user_name);
    subscribed_ = false;
  }
  // Acknowledges no message until its next connection.
  void go_deaf() { deaf_ = true; }

  Socket* socket() const;
  bool is_connected() const { return connected_; }
  bool is_away() const { return server_ == nullptr; }
  bool is_direct() const { return direct_; }
  bool is_deaf() const { return deaf_; }
  bool has_unfinished_publishes() const { return !outgoing_.empty(); }

  DeviceOptions options;
  Route route;

 private:
  class Connection;
  struct Outgoing {
    Letter letter;
    PacketId id = 0;
    bool released = false;
    bool in_flight = false;
  };

  void connect();
  void drop_connection(Farewell farewell);
  void retry();
  // Forgotten if the connection ends first.
  void later(Duration delay, std::function<void()> action);
  void keep_alive();
  void handle(const codec::Packet& packet);
  void on_connack(const codec::Connack& connack);
  void on_publish(const codec::Publish& publish);
  void on_ack(const codec::Ack& ack);
  void answer(AckKind kind, PacketId id);
  void pump();

  Engine& engine_;
  Network& network_;
  Listener& listener_;
  Socket::Listener server_;
  std::vector<std::unique_ptr<Connection>> connections_;
  Connection* connection_ = nullptr;
  std::uint64_t generation_ = 0;
  bool direct_ = false;
  bool connected_ = false;
  bool deaf_ = false;
  bool awaits_pong_ = false;
  bool subscribed_ = false;
  bool wants_clean_start_ = false;
  bool session_lost_ = false;
  std::size_t window_ = 0;
  Time answers_at_{0};
  std::deque<Outgoing> outgoing_;
  std::map<PacketId, Letter> incoming_;
  PacketId last_id_ = 0;
};

}  // namespace freshgate::sim
