// What the networking tests share.
#include "tests/unit/net/harness.hpp"

#include <array>
#include <cerrno>

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace freshgate::net::test {
namespace {

template <typename Call>
void call_with_address(Call call, int fd, const std::string& host, std::uint16_t port) {
  sockaddr_storage storage{};
  const socklen_t size = Address::parse(host, port)->store(storage);
  REQUIRE(call(fd, reinterpret_cast<sockaddr*>(&storage), size) == 0);
}

}  // namespace

void run_for(Loop& loop, Millis duration) {
  Timer timer(loop, [&] { loop.stop(); });
  timer.start(duration);
  loop.run();
}

void run_until(Loop& loop, const std::function<bool()>& condition) {
  const Millis deadline = boot_now() + longest_wait;
  while (!condition() && boot_now() < deadline) run_for(loop, 1ms);
  REQUIRE(condition());
}

void feed(TlsSession& session, std::string_view input, std::string& plain, std::string& wire) {
  if (!session.status().opened) session.on_shaken(session.shake(input, wire));
  if (session.status().opened) session.receive(input, plain, wire);
}

std::string pattern(std::size_t size) {
  std::string bytes;
  for (std::size_t count = 0; bytes.size() < size; ++count) bytes += std::to_string(count) + "\xff-";
  bytes.resize(size);
  return bytes;
}

void Peer::on_open() {
  CHECK_FALSE(settled());
  opened = true;
  if (after_callback) after_callback();
}

void Peer::on_data(std::string_view data) {
  CHECK((opened && !closed && !data.empty()));
  received += data;
  if (after_callback) after_callback();
}

void Peer::on_drained() {
  ++drained;
  if (after_callback) after_callback();
}

void Peer::on_closed(const CloseReason& reason) {
  CHECK_FALSE(closed.has_value());
  closed = reason;
  if (after_callback) after_callback();
}

Server::Server(Loop& loop, ListenOptions options) {
  if (options.host.empty()) options.host = "127.0.0.1";
  options.handshake_timeout = longest_wait;
  options.on_accept = [this](StreamPtr stream) {
    Peer& peer = peers.emplace_back();
    stream->set_handler(peer);
    peer.stream = std::move(stream);
  };
  options.on_refused = [this](const Address&, const std::string& why) { refusals.push_back(why); };
  auto opened = Listener::open(loop, std::move(options));
  REQUIRE_MESSAGE(opened, opened.error);
  listener = std::move(opened.value);
}

RawSocket::RawSocket() : fd(socket(AF_INET, SOCK_STREAM, 0)) {
  REQUIRE(fd >= 0);
}

void RawSocket::connect(std::uint16_t port) const {
  call_with_address(::connect, fd, "127.0.0.1", port);
}

std::uint16_t RawSocket::bind(const std::string& host, std::uint16_t port) const {
  call_with_address(::bind, fd, host, port);
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  REQUIRE(getsockname(fd, reinterpret_cast<sockaddr*>(&storage), &size) == 0);
  return Address::from(reinterpret_cast<sockaddr&>(storage)).port;
}

void RawSocket::send(std::string_view bytes) const {
  REQUIRE(::send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL) == static_cast<ssize_t>(bytes.size()));
}

bool RawSocket::poll() {
  std::array<char, 65536> buffer{};
  while (!ended) {
    const ssize_t size = recv(fd, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size > 0) {
      received.append(buffer.data(), size);
    } else if (size < 0 && errno == EAGAIN) {
      break;
    } else {
      error = size < 0 ? errno : 0;
      ended = true;
    }
  }
  return ended;
}

void RawSocket::close() {
  if (fd >= 0) ::close(fd);
  fd = -1;
}

DeadPort::DeadPort(const std::string& host, std::uint16_t wanted) : port(listener.bind(host, wanted)) {
  REQUIRE(listen(listener.fd, 0) == 0);
  call_with_address(::connect, filler.fd, host, port);
  pollfd queued{.fd = listener.fd, .events = POLLIN};
  REQUIRE(::poll(&queued, 1, static_cast<int>(longest_wait.count())) == 1);
}

}  // namespace freshgate::net::test
