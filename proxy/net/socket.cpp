// The socket options that every connection gets.
#include "proxy/net/socket.hpp"

#include <cerrno>

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

namespace freshgate::net {
namespace {

// Limits what waits unsent in the kernel, not what is in flight, so it costs no throughput on a long link.
constexpr int unsent_bytes = 32 * 1024;

// Finds a dead peer in three minutes when the protocol above has no keep-alive.
constexpr int idle_seconds = 120;
constexpr int probe_seconds = 15;
constexpr int keep_alive_probes = 4;

}  // namespace

int open_socket(const Address& address) {
  const int fd = socket(address.is_v4() ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return fd;
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, unsent_bytes);
  set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, idle_seconds);
  set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, probe_seconds);
  set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, keep_alive_probes);
  set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  return fd;
}

void set_option(int fd, int level, int name, int value) {
  setsockopt(fd, level, name, &value, sizeof value);
}

void set_reset_on_close(int fd, bool enabled) {
  const linger setting{.l_onoff = enabled ? 1 : 0, .l_linger = 0};
  setsockopt(fd, SOL_SOCKET, SO_LINGER, &setting, sizeof setting);
}

std::optional<std::chrono::milliseconds> resend_timeout(int fd) {
  tcp_info info{};
  socklen_t size = sizeof info;
  int unsent = 0;
  if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 || ioctl(fd, SIOCOUTQNSD, &unsent) != 0)
    return std::nullopt;
  if (unsent > 0 || info.tcpi_retrans > 0 || info.tcpi_backoff > 0) return std::nullopt;
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::microseconds(info.tcpi_rto));
}

int take_socket_error(int fd) {
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

}  // namespace freshgate::net
