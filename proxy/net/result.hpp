// The values in which this folder reports failure.
#pragma once

#include <cstdint>
#include <string>

namespace freshgate::net {

// `value`, or a sentence that says what to fix.
template <typename T>
struct Result {
  T value{};
  std::string error;

  explicit operator bool() const { return error.empty(); }
};

enum class CloseKind : std::uint8_t {
  peer_closed,  // the peer ended the connection in an orderly way
  reset,        // the peer reset it
  path_failed,  // this machine or a router gave up on it, so the peer may know nothing
  timeout,      // connecting, a handshake, finish() or TCP itself ran out of time
  unreachable,  // the name did not resolve, or no address accepted the connection
  tls,          // a certificate or the TLS protocol
  identity,     // the files named for this one connection
  websocket,    // the upgrade or a frame
  overflow,     // output passed the hard mark
};

// Of the peer's TLS, to this side's certificate or the lack of one.
enum class Objection : std::uint8_t { none, refused, revoked };

struct CloseReason {
  CloseKind kind = CloseKind::peer_closed;
  std::string text;  // printable ASCII apart from file and host names given by the caller
  Objection objection = Objection::none;
  bool interrupted = false;  // the peer hung up during the TLS or WebSocket handshake

  bool peer_hung_up() const { return kind == CloseKind::peer_closed || kind == CloseKind::reset; }
};

}  // namespace freshgate::net
