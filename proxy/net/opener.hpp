// Gets an outgoing connection as far as TCP: reads its own certificate, if it has one, dials, and sends any
// PROXY header.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "proxy/net/dialer.hpp"
#include "proxy/net/stream.hpp"
#include "proxy/net/tls_session.hpp"

namespace freshgate::net {

// Calls one callback, once and never from start(); that may destroy it. Destroy it to cancel.
class Opener {
 public:
  using OnFailed = std::function<void(const CloseReason& reason)>;

  Opener(Loop& loop, ConnectOptions options, Dialer::OnConnected on_connected, OnFailed on_failed);
  // False if too many certificates are waiting to be read.
  bool start();

  const ConnectOptions& options() const { return options_; }
  // For the handshakes that follow; null for plain TCP.
  std::unique_ptr<Framing> make_framing() const;
  // What has not happened `within` the time allowed.
  std::string why_late(const std::string& within) const;

 private:
  void dial();
  void on_dialed(Watcher& socket, const Address& address);

  Loop& loop_;
  ConnectOptions options_;
  Dialer::OnConnected on_connected_;
  OnFailed on_failed_;
  std::shared_ptr<Result<TlsIdentityPtr>> identity_;  // releasing it cancels the loading
  std::optional<Dialer> dialer_;
};

}  // namespace freshgate::net
