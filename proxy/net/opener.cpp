// The certificate is read off the loop.
#include "proxy/net/opener.hpp"

#include <utility>

#include "proxy/net/framing.hpp"
#include "proxy/net/worker.hpp"

namespace freshgate::net {

Opener::Opener(Loop& loop, ConnectOptions options, Dialer::OnConnected on_connected, OnFailed on_failed)
    : loop_(loop),
      options_(std::move(options)),
      on_connected_(std::move(on_connected)),
      on_failed_(std::move(on_failed)) {}

bool Opener::start() {
  if (!options_.tls || (options_.cert.empty() && options_.key.empty())) {
    dial();
    return true;
  }
  identity_ = std::make_shared<Result<TlsIdentityPtr>>();
  const std::weak_ptr wanted = identity_;
  auto loaded = std::make_shared<Result<TlsIdentityPtr>>();
  return loop_.file_reader().submit(
      [wanted, loaded, cert = options_.cert, key = options_.key] {
        if (!wanted.expired()) *loaded = load_tls_identity(cert, key);
      },
      [this, wanted, loaded] {
        if (wanted.expired()) return;
        if (!*loaded) return std::exchange(on_failed_, nullptr)({CloseKind::identity, loaded->error});
        *identity_ = *loaded;
        dial();
      });
}

void Opener::dial() {
  dialer_.emplace(
      loop_, options_.host, options_.port, options_.timeout,
      [this](Watcher& socket, const Address& address) { on_dialed(socket, address); },
      [this](const std::string& why) { std::exchange(on_failed_, nullptr)({CloseKind::unreachable, why}); });
}

void Opener::on_dialed(Watcher& socket, const Address& address) {
  const int error =
      options_.proxy_header ? send_proxy_header(socket.fd(), *options_.proxy_header, address) : 0;
  if (error == 0) return std::exchange(on_connected_, nullptr)(socket, address);
  std::exchange(on_failed_,
                nullptr)({CloseKind::unreachable, "cannot send the PROXY header to " + address.to_string() +
                                                      ": " + error_text(error)});
}

std::unique_ptr<Framing> Opener::make_framing() const {
  if (!options_.tls && !options_.websocket) return nullptr;
  std::unique_ptr<TlsSession> tls;
  if (options_.tls) {
    tls = std::make_unique<TlsSession>(options_.tls, options_.host, options_.port,
                                       identity_ ? identity_->value.get() : nullptr);
  }
  std::unique_ptr<WebSocket> websocket;
  if (options_.websocket) {
    // Some servers compare the Host header as text, and expect no default port in it.
    std::string host = host_and_port(tls ? tls->server_name() : options_.host, options_.port);
    if (options_.port == (tls ? 443 : 80)) host.erase(host.rfind(':'));
    websocket = std::make_unique<WebSocket>(options_.websocket->subprotocols, host, options_.websocket->path);
  }
  return std::make_unique<Framing>(loop_.buffers(), std::move(tls), std::move(websocket));
}

std::string Opener::why_late(const std::string& within) const {
  if (!dialer_) return "the certificate " + options_.cert + " was not read" + within;
  if (dialer_->resolving()) return "cannot resolve " + options_.host + within + ": check this machine's DNS";
  return "no answer from " + host_and_port(options_.host, options_.port) + within +
         ": check the address, the link and any firewall";
}

}  // namespace freshgate::net
