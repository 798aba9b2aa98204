// Writes the header ahead of everything else, TLS included.
#include "proxy/net/proxy_protocol.hpp"

#include <cerrno>
#include <string_view>

#include <sys/socket.h>

namespace freshgate::net {

std::string encode_proxy_header(const Address& source, const Address& destination) {
  using namespace std::string_view_literals;
  constexpr std::string_view signature_and_command = "\r\n\r\n\0\r\nQUIT\n\x21"sv;
  constexpr char tcp_over_v4 = 0x11;
  constexpr char tcp_over_v6 = 0x21;
  const std::ptrdiff_t ip_bytes = source.is_v4() ? 4 : 16;

  std::string header(signature_and_command);
  const auto add_number = [&header](unsigned number) {
    header += {static_cast<char>(number >> 8U), static_cast<char>(number)};
  };
  header += source.is_v4() ? tcp_over_v4 : tcp_over_v6;
  add_number(static_cast<unsigned>(2 * ip_bytes + 4));
  for (const Address::Ip& ip :
       {source.ip, destination.is_v4() == source.is_v4() ? destination.ip : Address::Ip{}})
    header.append(ip.end() - ip_bytes, ip.end());
  add_number(source.port);
  add_number(destination.port);
  return header;
}

int send_proxy_header(int fd, const ProxyHeader& header, const Address& destination) {
  sockaddr_storage storage{};
  auto& own = reinterpret_cast<sockaddr&>(storage);
  socklen_t size = sizeof storage;
  if (getsockname(fd, &own, &size) != 0) return errno;
  const std::string bytes = encode_proxy_header(header.source.value_or(Address::from(own)), destination);
  // An empty socket has room for it. The stream need not count it, since it counts back from the last byte.
  const ssize_t sent = send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return sent < 0 ? errno : sent == std::ssize(bytes) ? 0 : ENOBUFS;
}

}  // namespace freshgate::net
