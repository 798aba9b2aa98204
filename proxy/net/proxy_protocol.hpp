// The header by which a server learns whom a connection is really from: HAProxy's PROXY protocol, version 2.
#pragma once

#include <optional>
#include <string>

#include "proxy/net/address.hpp"

namespace freshgate::net {

struct ProxyHeader {
  // Without one, the connection's own end is named: not every broker takes a login after a LOCAL header.
  std::optional<Address> source;
};

// A destination of another family than the source is given as that family's wildcard.
std::string encode_proxy_header(const Address& source, const Address& destination);

// For a socket that has just connected. Returns 0, or an errno.
int send_proxy_header(int fd, const ProxyHeader& header, const Address& destination);

}  // namespace freshgate::net
