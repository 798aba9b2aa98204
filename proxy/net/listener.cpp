// Accepts connections on one address, within the limits on connections.
#include "proxy/net/listener.hpp"

#include <cerrno>

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proxy/net/framing.hpp"
#include "proxy/net/resolver.hpp"
#include "proxy/net/socket.hpp"

namespace freshgate::net {
namespace {

constexpr int listen_backlog = 65535;  // the kernel lowers it to net.core.somaxconn
// Messages wait for the end of the turn, and each login brings more work for the next.
constexpr int accepts_per_turn = 4;
constexpr Millis rest_after_error{100};

const char* listening_advice(int error) {
  switch (error) {
    case EADDRINUSE:
      return "; stop the program that has this port, or choose another";
    case EACCES:
      return "; a port below 1024 needs the capability CAP_NET_BIND_SERVICE";
    case EADDRNOTAVAIL:
      return "; no interface of this machine has that address";
    case EAFNOSUPPORT:
      return "; IPv6 is switched off on this machine";
    default:
      return "";
  }
}

int accept_from(int listener, Address& peer) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  const int fd = accept4(listener, address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (fd >= 0) peer = Address::from(*address);
  return fd;
}

// A reset tells the peer at once, and leaves nothing in TIME_WAIT here.
void turn_away(int fd) {
  set_reset_on_close(fd, true);
  close(fd);
}

}  // namespace

Result<std::unique_ptr<Listener>> Listener::open(Loop& loop, ListenOptions options) {
  const std::string failure = "cannot listen on " + host_and_port(options.host, options.port) + ": ";
  std::optional<Address> address = Address::parse(options.host);
  if (!address) {
    const Answer answer = look_up(options.host);
    if (!answer) return {.error = failure + answer.error};
    // For "localhost", more clients try IPv4 than IPv6.
    for (const Address& candidate : answer.value) {
      if (!address || (candidate.is_v4() && !address->is_v4())) address = candidate;
    }
  }
  address->port = options.port;
  std::unique_ptr<Listener> listener(new Listener(loop, std::move(options)));
  listener->address_ = *address;
  if (const int error = listener->bind_and_listen())
    return {.error = failure + error_text(error) + listening_advice(error)};
  return {.value = std::move(listener)};
}

Listener::Listener(Loop& loop, ListenOptions options)
    : loop_(loop), options_(std::move(options)), rest_(loop, [this] { resume(); }) {}

Listener::~Listener() {
  if (spare_fd_ >= 0) close(spare_fd_);
}

bool Listener::answers_at(const Address& target) const {
  if (target.port != address_.port) return false;
  if (address_.is_wildcard()) {
    const bool takes_family = address_.is_v4() ? target.is_v4() : !target.is_v4() || !options_.ipv6_only;
    return takes_family && target.is_local();
  }
  // Linux sends a connection for the wildcard address to the loopback address.
  if (target.is_wildcard()) return Address::parse(target.is_v4() ? "127.0.0.1" : "::1")->ip == address_.ip;
  return target.ip == address_.ip;
}

int Listener::bind_and_listen() {
  const int fd = open_socket(address_);
  if (fd < 0) return errno;
  if (const int error = socket_.open(loop_, fd, *this)) return error;
  set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (!address_.is_v4()) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, options_.ipv6_only ? 1 : 0);
  sockaddr_storage storage{};
  auto* bound = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = address_.store(storage);
  if (bind(fd, bound, size) != 0 || listen(fd, listen_backlog) != 0 || getsockname(fd, bound, &size) != 0) {
    return errno;
  }
  address_ = Address::from(*bound);
  resume();
  return 0;
}

void Listener::resume() {
  if (spare_fd_ < 0) spare_fd_ = fcntl(socket_.fd(), F_DUPFD_CLOEXEC, 0);
  socket_.watch(Watcher::readable);
}

void Listener::on_ready(unsigned events) {
  if ((events & Watcher::has_failed) != 0) return rest(take_socket_error(socket_.fd()));
  for (int count = 0; count < accepts_per_turn; ++count) {
    Address peer;
    const int fd = accept_from(socket_.fd(), peer);
    const int error = fd < 0 ? errno : 0;
    if (error == 0) {
      admit(fd, peer);
    } else if (error == EAGAIN) {
      return;
    } else if ((error == EMFILE || error == ENFILE) && spare_fd_ >= 0) {
      if (!shed(error)) return;
    } else if (error != ECONNABORTED && error != EINTR) {
      return rest(error);
    }
  }
}

void Listener::admit(int fd, const Address& peer) {
  if (options_.limits) {
    if (const std::string why = options_.limits->admit(peer); !why.empty()) {
      turn_away(fd);
      return report_refusal(peer, why);
    }
  }
  StreamPtr stream(new Stream(loop_));
  stream->peer_ = peer;
  stream->limits_ = options_.limits;
  if (const int error = stream->socket_.open(loop_, fd, *stream))
    return report_refusal(peer, error_text(error));

  std::unique_ptr<Framing> framing;
  if (options_.tls || options_.websocket) {
    const auto& websocket = options_.websocket;
    framing = std::make_unique<Framing>(
        loop_.buffers(), options_.tls ? std::make_unique<TlsSession>(options_.tls) : nullptr,
        websocket ? std::make_unique<WebSocket>(websocket->subprotocols, websocket->origins) : nullptr);
  }
  Stream& accepted = *stream;  // outlives this turn even if it is dropped
  options_.on_accept(std::move(stream));
  accepted.begin_accepted(std::move(framing), options_.handshake_timeout);
}

// Left in the backlog, a connection would keep the listener readable and its peer waiting.
bool Listener::shed(int error) {
  close(spare_fd_);
  spare_fd_ = -1;
  Address peer;
  const int fd = accept_from(socket_.fd(), peer);
  if (fd >= 0) turn_away(fd);
  resume();
  if (fd >= 0) report_refusal(peer, error_text(error) + ": raise the limit on open files");
  return fd >= 0;
}

void Listener::rest(int error) {
  socket_.watch(0);
  rest_.start(rest_after_error);
  report_refusal({}, "cannot accept connections: " + error_text(error));
}

void Listener::report_refusal(const Address& peer, const std::string& why) const {
  if (options_.on_refused) options_.on_refused(peer, why);
}

}  // namespace freshgate::net
