// Reads TCP_INFO. The C library's declaration of it ends before the counters.
#include "proxy/net/meter.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

namespace freshgate::net {
namespace {

constexpr std::uint32_t ipv4_header = 20;
constexpr std::uint32_t ipv6_header = 40;
constexpr std::uint32_t tcp_header = 20;
constexpr std::uint32_t timestamp_option = 12;

}  // namespace

void Meter::watch(int fd, const Address& peer) {
  open_[fd] = {.header = (peer.is_v4() ? ipv4_header : ipv6_header) + tcp_header};
}

void Meter::forget(int fd) {
  auto socket = open_.extract(fd);
  if (!socket) return;
  catch_up(fd, socket.mapped());
  // The last FIN or reset, and its answer.
  total_.sent += socket.mapped().header;
  total_.received += socket.mapped().header;
}

WireBytes Meter::read() {
  auto socket = open_.upper_bound(last_read_);
  for (std::size_t left = std::min(open_.size(), sockets_per_read); left > 0; --left, ++socket) {
    if (socket == open_.end()) socket = open_.begin();
    last_read_ = socket->first;
    catch_up(socket->first, socket->second);
  }
  return total_;
}

void Meter::catch_up(int fd, Counted& counted) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return;
  const std::uint64_t header =
      counted.header + ((info.tcpi_options & TCPI_OPT_TIMESTAMPS) != 0 ? timestamp_option : 0);
  const auto growth = [](std::uint64_t& before, std::uint64_t now) {
    return now > before ? now - std::exchange(before, now) : 0;
  };
  // Before Linux 4.19 only what was acknowledged is counted.
  total_.sent += growth(counted.payload.sent, std::max(info.tcpi_bytes_sent, info.tcpi_bytes_acked));
  total_.received += growth(counted.payload.received, info.tcpi_bytes_received);
  total_.sent += header * (info.tcpi_segs_out - std::exchange(counted.segments_sent, info.tcpi_segs_out));
  total_.received +=
      header * (info.tcpi_segs_in - std::exchange(counted.segments_received, info.tcpi_segs_in));
}

}  // namespace freshgate::net
