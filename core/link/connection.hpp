// The gateway's end of one connection: bytes to packets, and packets to bytes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "codec/encode.hpp"
#include "codec/framer.hpp"
#include "core/link/link_services.hpp"
#include "core/link/peer_limits.hpp"
#include "core/link/socket_watch.hpp"
#include "core/model/payload.hpp"

namespace freshgate::core {

class OutgoingAliases;
class LargeOutput;
class Oversize;

// It takes a step after each of these.
class ConnectionOwner : public Actor {
 public:
  virtual void on_open(Connection& /*connection*/) {}
  virtual void on_packet(Connection& connection, const codec::Packet& packet, std::string_view frame) = 0;
  // A PUBLISH from a broker that was too large to keep; it has no payload here.
  virtual void on_oversize(Connection& /*connection*/, const codec::Publish& /*publish*/,
                           std::size_t /*size*/) {}
  // The same, for one that cannot be decoded.
  virtual void on_malformed(Connection& /*connection*/, const codec::Publish& /*publish*/,
                            std::string_view /*fault*/) {}
  // Nothing more is read from it.
  virtual void on_fault(Connection& connection, const codec::Error& error) = 0;
  virtual void on_lost(Connection& connection, Closure closure, std::string_view why) = 0;
};

class Connection final : public Part {
 public:
  // For another end that knows topics by other names. The result is valid until the next call.
  class Renamer {
   public:
    virtual codec::Properties renamed(codec::Properties of_publish) = 0;

   protected:
    ~Renamer() = default;
  };

  Connection(LinkServices& services, ConnectionOwner& owner, Transport& device);
  Connection(LinkServices& services, ConnectionOwner& owner, const Destination& broker);
  ~Connection() override;

  // From the host.
  void opened();
  void feed(std::string_view bytes);
  void drained();
  void closed(Closure closure, std::string_view why);

  // Once it has been accepted.
  void hand_to(ConnectionOwner& owner);
  // A handshake keeps a copy of this much more of its input. That counts like an unfinished packet.
  void note_kept(std::size_t bytes) { kept_bytes_ += static_cast<std::uint32_t>(bytes); }
  // Handles whole frames that have been set aside since that moment.
  void replay(std::string_view frames, Instant since);

  codec::Version version() const { return version_; }
  bool speaks_5() const { return version_ == codec::Version::v5; }
  void set_version(codec::Version version) { version_ = version; }
  void limit_input(std::size_t max_packet_size) {
    input_limit_ = static_cast<std::uint32_t>(max_packet_size);
  }
  // Takes the limits from the other end's CONNECT or CONNACK.
  void obey(codec::Properties properties) { limits_.read(properties); }
  const PeerLimits& limits() const { return limits_; }
  // How many messages may be in flight when one of this QoS is sent.
  std::size_t window(codec::QoS qos) const;

  // From now on, as many as the other end has `offered`.
  void use_topic_aliases(std::uint32_t offered);
  void rename_with(Renamer& renamer) { renamer_ = &renamer; }
  codec::Properties renamed(codec::Properties of_publish) {
    return renamer_ != nullptr ? renamer_->renamed(of_publish) : of_publish;
  }
  void send(const codec::Publish& publish);
  // Properties that the other end declined, or has no room for, are left out.
  template <class Packet>
  void send(const Packet& packet) {
    if (transport_ == nullptr) return;
    std::string& out = held_back_ ? *held_back_ : transport_->output();
    const std::size_t start = out.size();
    codec::encode(packet, version_, out);
    if constexpr (std::is_same_v<Packet, codec::Pingreq>) ++pings_sent_;
    constexpr bool is_answer = std::is_same_v<Packet, codec::Ack> || std::is_same_v<Packet, codec::Suback> ||
                               std::is_same_v<Packet, codec::Unsuback>;
    if constexpr (is_answer || std::is_same_v<Packet, codec::Disconnect> ||
                  std::is_same_v<Packet, codec::Connack>) {
      if (packet.properties.empty()) return;
      if (out.size() - start <= limits_.max_packet_size && (limits_.problem_information || !is_answer))
        return;
      Packet bare = packet;
      bare.properties = {};
      out.resize(start);
      codec::encode(bare, version_, out);
    }
  }

  // `publish` views `payload`, which is not copied if it is large.
  void send(const codec::Publish& publish, const Payload& payload);
  bool is_sending_large() const { return large_output_ != nullptr; }
  // These counts wrap.
  std::uint16_t pings_sent() const { return pings_sent_; }
  bool has_answered_ping_after(std::uint16_t sent) const {
    return static_cast<std::int16_t>(pings_answered_ - sent) > 0;
  }

  // A large packet of which only the start has been read. Without one, `size` is 0.
  struct Upcoming {
    std::size_t size = 0;
    codec::QoS qos = codec::QoS::at_most_once;
  };
  Upcoming upcoming_large() const;

  // For its ReadingTurn.
  std::size_t unfinished_input() const { return framer_.buffered(); }
  void apply_pause();
  void on_turn();
  void give_way();

  // What is sent waits here, and the connection counts as congested, until it is let go or closed.
  void hold_back() { held_back_ = std::make_unique<std::string>(); }
  std::size_t held_back() const { return held_back_ ? held_back_->size() : 0; }
  void let_go() {
    const std::unique_ptr<std::string> bytes = std::move(held_back_);
    if (bytes && transport_ != nullptr) transport_->output().append(*bytes);
  }

  bool is_open() const { return transport_ != nullptr; }
  bool congested() const {
    return transport_ == nullptr || held_back_ || watch_.is_crowded() || transport_->congested();
  }
  // By its owner, or until its turn.
  bool paused() const { return paused_ || awaits_turn(); }
  void pause(bool paused);

  Instant last_heard() const { return awaits_turn() ? now() : last_heard_; }
  // Silence counts from now: so far the other end was not expected to speak, or not listened to.
  void restart_silence() { last_heard_ = now(); }
  // Whether a packet, sent at `sent` and ending at `position`, has had no answer within `patience`. That does
  // not run while TCP is still carrying what was written before it.
  bool leaves_unanswered(Alarm& alarm, Instant sent, std::uint64_t position, Duration patience);
  // How long what is being read now may have waited because reading was paused or held up.
  Duration unread_for() const { return std::max(now() - unread_since_, Duration{0}); }

  std::uint64_t written() const { return transport_ == nullptr ? 0 : transport_->written(); }
  bool acknowledged(std::uint64_t position) {
    return transport_ != nullptr && transport_->acknowledged(position);
  }
  bool all_acknowledged() { return acknowledged(written()); }
  std::uint64_t progress() { return transport_ == nullptr ? 0 : transport_->progress(); }
  // See SocketWatch. A connection that holds stale bytes must be reset.
  std::uint64_t guard(Instant deadline);
  // Also after the connection has ended.
  bool has_left(std::uint64_t guarded) {
    return transport_ != nullptr ? transport_->acknowledged(guarded) : guarded <= left_in_the_end_;
  }
  void confirm(std::uint64_t position) { watch_.confirm(position); }
  bool holds_stale_bytes(Alarm& alarm) {
    return !watch_.empty() && watch_.holds_stale_bytes(*transport_, alarm, now());
  }

  void shut_down();
  // Sends what is left, unless a command is among it.
  void close();
  void reset();
  void on_retired() override;

  void check_invariants() const;

 private:
  class Unread;

  Instant now() const { return services_.clock.now(); }
  void read(std::string_view& bytes, std::size_t max_packets);
  void read_on(std::size_t max_packets);
  void notice_empty_socket();
  void dispatch(std::string_view frame);
  bool skip_oversize(std::string_view& bytes);
  bool awaits_turn() const { return turn_ && !turn_->has_come(); }
  void take_turn_if_large();

  void pump_large_output();
  void account_input();
  void leave_budget();
  void fail(const codec::Error& error);
  void release(Transport::Ending ending);

  LinkServices& services_;
  ConnectionOwner* owner_;
  Transport* transport_ = nullptr;
  codec::Framer framer_;
  std::unique_ptr<Oversize> oversize_;
  std::unique_ptr<OutgoingAliases> aliases_;
  Renamer* renamer_ = nullptr;
  std::unique_ptr<Unread> unread_;
  std::unique_ptr<std::string> held_back_;
  std::unique_ptr<ReadingTurn> turn_;
  std::unique_ptr<LargeOutput> large_output_;  // `transport_` points to it
  SocketWatch watch_;
  std::uint64_t left_in_the_end_ = UINT64_MAX;
  Instant last_heard_;
  Instant dialled_at_ = long_ago;  // nothing can have come before; one that is accepted may have waited
  Instant looked_at_ = long_ago;
  Instant unread_since_ = never;  // from a pause until the socket is next empty
  std::uint32_t progress_ = 0;    // as of looked_at_
  std::uint32_t input_limit_;
  std::uint32_t kept_bytes_ = 0;
  std::uint16_t pings_sent_ = 0;
  std::uint16_t pings_answered_ = 0;
  PeerLimits limits_;
  codec::Sender sender_;
  codec::Version version_ = codec::Version::v3_1_1;
  enum class Budget : std::uint8_t { logins, devices } budget_ = Budget::logins;
  bool in_budget_ = false;
  bool paused_ = false;
  bool deaf_ = false;
  bool discards_on_crash_ = false;
};

}  // namespace freshgate::core
