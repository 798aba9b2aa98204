// Stacks WebSocket and TLS between a stream's bytes and the wire. Does no I/O.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "proxy/net/buffers.hpp"
#include "proxy/net/result.hpp"
#include "proxy/net/tls_round.hpp"
#include "proxy/net/websocket.hpp"

namespace freshgate::net {

// Maps acknowledged wire bytes back to stream positions. A peer can use no part of a record or frame until it
// has all of it, so only their ends count.
class Checkpoints {
 public:
  void add(std::uint64_t position, std::uint64_t wire_position);
  // The last position that the first `wire_position` bytes complete, or 0 if they complete nothing new.
  std::uint64_t acknowledge(std::uint64_t wire_position);
  // The next add() will forget some, which makes answers later but never wrong.
  bool full() const { return points_.size() == fixed_capacity; }

 private:
  static constexpr std::size_t fixed_capacity = 32;
  struct Point {
    std::uint64_t position;
    std::uint64_t wire_position;
  };
  std::vector<Point> points_;
};

class Framing {
 public:
  // One of the layers may be null.
  Framing(BufferPool& pool, std::unique_ptr<TlsSession> tls, std::unique_ptr<WebSocket> websocket)
      : pool_(pool), tls_(std::move(tls)), websocket_(std::move(websocket)) {}

  // While this holds, input goes to a round instead of receive().
  bool needs_round() const { return in_tls_handshake() && !tls_->status().ended(); }
  void on_round(TlsRound& round);
  // Appends what `input` completes to `plain`. A client starts with empty input.
  void receive(std::string_view input, std::string& plain);
  // Frames any reply that is owed, and `plain`, which ends at `position`. `wire_sent` bytes have left wire().
  void seal(std::string_view plain, std::uint64_t position, std::uint64_t wire_sent);
  void say_farewell();

  SendBuffer& wire() { return wire_; }
  bool owes_reply() const { return websocket_ && websocket_->owes_reply(); }
  bool has_output() const { return !wire_.empty() || owes_reply(); }

  bool wants_acknowledgement() const { return checkpoints_.full(); }
  std::uint64_t acknowledge(std::uint64_t wire_position) { return checkpoints_.acknowledge(wire_position); }

  bool opened() const { return (websocket_ ? websocket_->status() : tls_->status()).opened; }
  bool peer_closed() const;
  std::optional<CloseReason> failure() const;
  const char* handshake_name() const { return in_tls_handshake() ? "TLS handshake" : "WebSocket upgrade"; }
  // The reason to give when the connection ends during a handshake.
  CloseReason interrupted() const;
  const std::shared_ptr<TlsSession>& tls() const { return tls_; }

 private:
  bool in_tls_handshake() const { return tls_ && !tls_->status().opened; }
  template <typename Step>
  void with_wire(const Step& step);
  template <typename Step>
  void send_frames(const Step& step);

  BufferPool& pool_;
  std::shared_ptr<TlsSession> tls_;
  std::unique_ptr<WebSocket> websocket_;
  SendBuffer wire_;
  Checkpoints checkpoints_;
};

}  // namespace freshgate::net
