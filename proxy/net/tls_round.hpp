// One round of a TLS handshake, run off the loop: its arithmetic takes milliseconds on a small machine.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "proxy/net/loop.hpp"
#include "proxy/net/tls_session.hpp"

namespace freshgate::net {

struct TlsRound {
  // Null if too many are waiting. Dropping the pointer cancels it. Until `done`, which runs on the loop, only
  // the session's status() may be used.
  static std::shared_ptr<TlsRound> start(Loop& loop, std::shared_ptr<TlsSession> session,
                                         std::string_view input, std::function<void()> done);

  std::shared_ptr<TlsSession> session;
  std::string input;  // in the end, what follows the handshake
  std::string wire;
  LayerStatus status;
};

}  // namespace freshgate::net
