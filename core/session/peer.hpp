// The gateway's end of one connection: bytes to packets, packets to bytes, and the watch on commands that
// have been written but may still sit in the socket.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "codec/encode.hpp"
#include "codec/framer.hpp"
#include "core/session/context.hpp"

namespace freshgate::core {

class Oversize;

// A machine that owns connections. It takes a step after each of these.
class Party : public Actor {
 public:
  virtual void on_open(Connection& /*peer*/) {}
  virtual void on_packet(Connection& peer, const codec::Packet& packet, std::string_view frame) = 0;
  // A PUBLISH from a broker that was too large to keep; it has no payload here.
  virtual void on_oversize(Connection& /*peer*/, const codec::Publish& /*publish*/, std::size_t /*size*/) {}
  // Nothing more is read from it.
  virtual void on_fault(Connection& peer, const codec::Error& error) = 0;
  virtual void on_lost(Connection& peer, Closure closure, std::string_view why) = 0;
};

class Connection final : public Part {
 public:
  Connection(Context& context, Party& owner, Transport& device);
  Connection(Context& context, Party& owner, const Destination& broker);
  ~Connection() override;

  // From the host.
  void opened();
  void feed(std::string_view bytes);
  void drained();
  void closed(Closure closure, std::string_view why);

  void hand_to(Party& owner);
  // A login keeps a copy of this much more of its input. That counts like an unfinished packet.
  void note_kept(std::size_t bytes) { kept_bytes_ += static_cast<std::uint32_t>(bytes); }
  // Handles whole frames that were set aside earlier.
  void replay(std::string_view frames);

  codec::Version version() const { return version_; }
  bool speaks_5() const { return version_ == codec::Version::v5; }
  void set_version(codec::Version version) { version_ = version; }
  void limit_input(std::size_t max_packet_size) {
    input_limit_ = static_cast<std::uint32_t>(max_packet_size);
  }
  // Takes the limits from the other end's CONNECT or CONNACK.
  void obey(codec::Properties properties);
  std::size_t output_limit() const { return output_limit_; }
  std::size_t window(codec::QoS qos) const;
  codec::QoS max_qos() const { return max_qos_; }
  bool takes_retain() const { return takes_retain_; }

  // Properties that the other end declined, or has no room for, are left out.
  template <class Packet>
  void send(const Packet& packet) {
    if (link_ == nullptr) return;
    std::string& out = link_->output();
    const std::size_t start = out.size();
    codec::encode(packet, version_, out);
    constexpr bool is_answer = std::is_same_v<Packet, codec::Ack> || std::is_same_v<Packet, codec::Suback> ||
                               std::is_same_v<Packet, codec::Unsuback>;
    if constexpr (is_answer || std::is_same_v<Packet, codec::Disconnect> ||
                  std::is_same_v<Packet, codec::Connack>) {
      if (packet.properties.empty()) return;
      if (out.size() - start <= output_limit_ && (takes_problems_ || !is_answer)) return;
      Packet bare = packet;
      bare.properties = {};
      out.resize(start);
      codec::encode(bare, version_, out);
    }
  }

  bool is_open() const { return link_ != nullptr; }
  bool congested() const { return link_ == nullptr || marks_.size() >= max_marks || link_->congested(); }
  bool paused() const { return paused_; }
  void pause(bool paused);
  Instant last_heard() const { return last_heard_; }
  // Silence counts from now: so far the other end was not expected to speak, or not listened to.
  void restart_silence() { last_heard_ = context_.now; }
  // Whether a packet, sent at `sent` and ending at `position`, has had no answer within `patience`. That does
  // not run while TCP is still carrying what was written before it.
  bool leaves_unanswered(Alarm& alarm, Instant sent, std::uint64_t position, Duration patience);
  // How long what is being read now may have waited because reading was paused.
  Duration unread_for() const { return std::max(context_.now - unread_since_, Duration{0}); }
  std::uint64_t written() const { return link_ == nullptr ? 0 : link_->written(); }
  bool all_acknowledged() { return link_ != nullptr && link_->acknowledged(link_->written()); }

  // What has been written so far must be out of the socket by `deadline`. Returns its position.
  std::uint64_t guard(Instant deadline);
  // The other end has answered the packet that ends at `position`.
  void confirm(std::uint64_t position);
  // True if guarded bytes have outstayed their deadline; the connection must then be reset.
  bool holds_stale_bytes(Alarm& alarm) { return !marks_.empty() && check_marks(alarm); }

  void shut_down();
  // Sends what is left, unless a command is among it.
  void close();
  void reset();
  void on_retired() override;

 private:
  class Unread;
  struct Mark {
    std::uint64_t position;
    Instant deadline;
  };
  static constexpr std::size_t max_marks = 4096;

  void read(std::string_view& bytes, std::size_t max_packets);
  void read_on(std::size_t max_packets);
  void notice_empty_socket();
  void dispatch(std::string_view frame);
  bool skip_oversize(std::string_view& bytes);
  InputBudget& budget() const { return let_in_ ? context_.device_input : context_.login_input; }
  void account_input();
  void leave_budget();
  void fail(const codec::Error& error);
  bool check_marks(Alarm& alarm);
  void prune_marks();
  void release(Transport::Ending ending);

  Context& context_;
  Party* owner_;
  Transport* link_ = nullptr;
  codec::Framer framer_;
  std::unique_ptr<Oversize> oversize_;
  std::unique_ptr<Unread> unread_;
  std::vector<Mark> marks_;
  Instant first_deadline_ = never;
  Instant last_heard_;
  Instant looked_at_ = long_ago;
  Instant unread_since_ = never;  // from a pause until the socket is next empty
  std::uint32_t progress_ = 0;    // as of looked_at_
  std::uint32_t input_limit_;
  std::uint32_t output_limit_ = codec::max_remaining_length;
  std::uint32_t kept_bytes_ = 0;
  std::uint16_t window_ = UINT16_MAX;
  codec::Sender sender_;
  codec::Version version_ = codec::Version::v3_1_1;
  codec::QoS max_qos_ = codec::QoS::exactly_once;
  bool takes_retain_ = true;
  bool takes_problems_ = true;
  bool paused_ = false;
  bool deaf_ = false;
  bool let_in_ = false;
  bool in_budget_ = false;
  bool discards_on_crash_ = false;
};

}  // namespace freshgate::core
