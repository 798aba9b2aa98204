// MQTT over a socket, for the models and for whoever listens in.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "codec/framer.hpp"
#include "codec/packets.hpp"
#include "tests/sim/network.hpp"

namespace freshgate::sim {

using codec::AckKind;
using codec::PacketId;
using codec::PropertyId;
using codec::QoS;
using codec::ReasonCode;
using codec::Version;

// A message with text of its own.
struct Letter {
  std::string topic;
  std::string payload;
  QoS qos = QoS::at_least_once;
  std::optional<std::uint32_t> expiry_s;
  bool retain = false;
  std::uint32_t identifier = 0;  // of the subscription that it came by

  static Letter of(const codec::Publish& publish);
  static Letter of(const codec::Will& will);
  // The result views this letter and `properties`.
  codec::Publish packet(PacketId id, bool dup, std::string& properties) const;
};

// One line, such as "PUBACK #3 quota exceeded".
std::string describe(const codec::Packet& packet);

// Cuts one direction of a connection into packets. A CONNECT sets the version.
class PacketReader {
 public:
  explicit PacketReader(codec::Sender sender) : sender_(sender) {}

  // Reads until `visit` returns false, or up to the first fault. A topic that an alias stands for is filled
  // in.
  std::optional<codec::Error> read(
      std::string_view bytes, Version& version,
      const std::function<bool(const codec::Packet&, std::string_view frame)>& visit);

 private:
  std::optional<codec::Error> resolve_alias(codec::Publish& publish);

  codec::Sender sender_;
  codec::Framer framer_;
  std::map<std::uint32_t, std::string> aliases_;
};

// One end of an MQTT connection.
class Wire : public Socket::Handler {
 public:
  Wire(Engine& engine, codec::Sender other_end) : engine_(engine), reader_(other_end) {}
  virtual ~Wire() = default;
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;

  bool is_open() const { return socket != nullptr && socket->is_open(); }
  void send(const codec::Packet& packet);
  void send(const Letter& letter, PacketId id, bool dup = false);

  Socket* socket = nullptr;
  Version version = Version::v5;

 protected:
  virtual void on_packet(const codec::Packet& packet) = 0;
  virtual void on_lost() = 0;

 private:
  void on_data(std::string_view bytes) final;
  void on_closed(Closure closure) final;

  Engine& engine_;
  PacketReader reader_;
};

}  // namespace freshgate::sim
