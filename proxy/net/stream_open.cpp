// How a stream opens, and the deadline on opening and finishing.
#include "proxy/net/framing.hpp"
#include "proxy/net/meter.hpp"
#include "proxy/net/transition.hpp"
#include "proxy/net/worker.hpp"

namespace freshgate::net {

Stream::Stream(Loop& loop) : loop_(loop) {}

Stream::~Stream() = default;

void StreamRelease::operator()(Stream* stream) const {
  stream->close();
  stream->loop_.defer_delete(std::unique_ptr<Stream>(stream));
}

StreamPtr Stream::connect(Loop& loop, ConnectOptions options, StreamHandler& handler) {
  StreamPtr stream(new Stream(loop));
  stream->handler_ = &handler;
  stream->set_deadline(options.timeout);
  const bool own_certificate = options.tls && !(options.cert.empty() && options.key.empty());
  stream->transition_->options = std::move(options);
  if (own_certificate) {
    stream->load_identity();
  } else {
    stream->dial();
  }
  return stream;
}

void Stream::load_identity() {
  transition_->identity = std::make_shared<Result<TlsIdentityPtr>>();
  const std::weak_ptr wanted = transition_->identity;
  auto loaded = std::make_shared<Result<TlsIdentityPtr>>();
  const bool queued = loop_.file_reader().submit(
      [wanted, loaded, cert = transition_->options.cert, key = transition_->options.key] {
        if (!wanted.expired()) *loaded = load_tls_identity(cert, key);
      },
      [this, wanted, loaded] {
        if (wanted.expired()) return;
        if (!*loaded) return fail({CloseKind::identity, loaded->error});
        *transition_->identity = *loaded;
        dial();
      });
  if (!queued) fail_soon({CloseKind::tls, "too many certificates are waiting to be read"});
}

void Stream::dial() {
  const ConnectOptions& options = transition_->options;
  transition_->dialer.emplace(
      loop_, options.host, options.port, options.timeout,
      [this](Watcher& socket, const Address& address) { on_connected(socket, address); },
      [this](const std::string& why) { fail({CloseKind::unreachable, why}); });
}

void Stream::on_connected(Watcher& socket, const Address& address) {
  socket_.adopt(socket, *this);
  peer_ = address;
  transition_->dialer.reset();
  if (reset_wanted_) apply_linger(true);
  const ConnectOptions& options = transition_->options;
  meter_ = options.meter;
  if (meter_) meter_->watch(socket_.fd(), address);
  if (!options.tls && !options.websocket) return become_open();

  std::unique_ptr<TlsSession> tls;
  if (options.tls) {
    const auto& identity = transition_->identity;
    tls = std::make_unique<TlsSession>(options.tls, options.host, options.port,
                                       identity ? identity->value.get() : nullptr);
  }
  std::unique_ptr<WebSocket> websocket;
  if (options.websocket) {
    // Some servers compare the Host header as text, and expect no default port in it.
    std::string host = host_and_port(tls ? tls->server_name() : options.host, options.port);
    if (options.port == (tls ? 443 : 80)) host.erase(host.rfind(':'));
    websocket = std::make_unique<WebSocket>(options.websocket->subprotocols, host, options.websocket->path);
  }
  framing_ = std::make_unique<Framing>(loop_.buffers(), std::move(tls), std::move(websocket));
  state_ = State::handshake;
  unwrap({});
}

void Stream::begin_accepted(std::unique_ptr<Framing> framing, Millis timeout) {
  if (state_ != State::connecting) return;
  if (handler_ == nullptr) return close();
  if (!framing) return become_open();
  framing_ = std::move(framing);
  state_ = State::handshake;
  set_deadline(timeout);
  mark_dirty();
}

void Stream::become_open() {
  transition_.reset();
  state_ = State::open;
  mark_dirty();
  handler_->on_open();
}

void Stream::finish(Millis timeout) {
  if (state_ == State::finishing || state_ == State::closed) return;
  if (state_ != State::open)
    return fail_soon({CloseKind::timeout, "the connection was given up before it opened"});
  state_ = State::finishing;
  paused_ = false;
  set_deadline(timeout);
  mark_dirty();
}

void Stream::set_deadline(Millis timeout) {
  if (!transition_) transition_ = std::make_unique<Transition>(*this);
  transition_->allowed = timeout;
  transition_->deadline.start(timeout);
}

// For a failure found within a call from the owner, who must not be called back from there.
void Stream::fail_soon(CloseReason reason) {
  close();
  state_ = State::finishing;
  set_deadline(Millis::zero());
  transition_->verdict = std::move(reason);
}

void Stream::on_deadline() {
  if (transition_->verdict) return fail(CloseReason(*transition_->verdict));
  const std::string within = " within " + std::to_string(transition_->allowed.count()) + " ms";
  const ConnectOptions& options = transition_->options;
  std::string text;
  if (state_ == State::finishing) {
    text = "the peer did not close the connection" + within;
  } else if (state_ == State::handshake) {
    text = std::string("the peer did not finish the ") + framing_->handshake_name() + within;
  } else if (!transition_->dialer) {
    text = "the certificate " + options.cert + " was not read" + within;
  } else if (transition_->dialer->resolving()) {
    text = "cannot resolve " + options.host + within + ": check this machine's DNS";
  } else {
    text = "no answer from " + host_and_port(options.host, options.port) + within +
           ": check the address, the link and any firewall";
  }
  reset_wanted_ = true;
  fail({CloseKind::timeout, text});
}

void Stream::end_transition() {
  transition_.reset();
}

std::optional<PeerCertificate> Stream::peer_certificate() const {
  return framing_ && framing_->tls() != nullptr ? framing_->tls()->peer_certificate() : std::nullopt;
}

std::string Stream::objection_of(const TlsContext& newer) const {
  return framing_->tls()->objection_of(newer);
}

bool Stream::tls_resumed() const {
  return framing_ && framing_->tls() != nullptr && framing_->tls()->resumed();
}

}  // namespace freshgate::net
