// Adds up what some TCP connections cost on the link, from the kernel's counts of their bytes and segments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

#include "proxy/net/address.hpp"

namespace freshgate::net {

// Of IP packets: with TLS and WebSocket framing, headers, bare acknowledgements and retransmissions.
struct WireBytes {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
};

class Meter {
 public:
  // `fd` is connected. Its handshake counts too.
  void watch(int fd, const Address& peer);
  // Just before `fd` is closed.
  void forget(int fd);

  // Each open connection costs a system call, so beyond a few hundred they take turns.
  WireBytes read();
  bool takes_turns() const { return open_.size() > sockets_per_read; }

 private:
  static constexpr std::size_t sockets_per_read = 512;
  struct Counted {
    WireBytes payload;
    std::uint32_t segments_sent = 0;  // these wrap
    std::uint32_t segments_received = 0;
    std::uint32_t header = 0;
  };

  void catch_up(int fd, Counted& counted);

  std::map<int, Counted> open_;
  int last_read_ = -1;
  WireBytes total_;
};

}  // namespace freshgate::net
