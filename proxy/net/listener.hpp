// Accepts connections on one address.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "proxy/net/connection_limits.hpp"
#include "proxy/net/stream.hpp"
#include "proxy/net/timer.hpp"

namespace freshgate::net {

struct ListenOptions {
  std::string host;        // numeric, without brackets; a name is looked up at once, which blocks
  std::uint16_t port = 0;  // 0 takes a free one
  bool ipv6_only = false;  // otherwise "::" takes IPv4 as well
  TlsContextPtr tls;       // from make_tls_server
  std::optional<WebSocketOptions> websocket;
  Millis handshake_timeout{10'000};
  std::shared_ptr<ConnectionLimits> limits;  // none if null

  // Comes before any handshake. Keep the stream and call set_handler; on_open or on_closed follows.
  std::function<void(StreamPtr)> on_accept;
  // Optional. A limit was reached or descriptors ran out; `peer` is all zeros if it is not known.
  std::function<void(const Address& peer, const std::string& why)> on_refused;
};

// Streams outlive their listener. From within its own callbacks, destroy it with Loop::defer_delete.
class Listener final : private Watcher::Handler {
 public:
  static Result<std::unique_ptr<Listener>> open(Loop& loop, ListenOptions options);
  ~Listener();

  const Address& address() const { return address_; }
  std::uint16_t port() const { return address_.port; }
  // Whether a connection from this machine to `target` would arrive here.
  bool answers_at(const Address& target) const;

  // For connections accepted from now on.
  void set_tls(TlsContextPtr tls) { options_.tls = std::move(tls); }
  void set_origins(std::vector<std::string> origins) {
    if (options_.websocket) options_.websocket->origins = std::move(origins);
  }
  void set_handshake_timeout(Millis timeout) { options_.handshake_timeout = timeout; }

 private:
  Listener(Loop& loop, ListenOptions options);

  int bind_and_listen();
  void on_ready(unsigned events) override;
  void admit(int fd, const Address& peer);
  bool shed(int error);
  void rest(int error);
  void resume();
  void report_refusal(const Address& peer, const std::string& why) const;

  Loop& loop_;
  ListenOptions options_;
  Address address_;
  Watcher socket_;
  Timer rest_;
  int spare_fd_ = -1;  // given up to turn a connection away when descriptors run out
};

}  // namespace freshgate::net
