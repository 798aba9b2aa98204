// The socket options that every connection gets.
#pragma once

#include <chrono>
#include <optional>

#include "proxy/net/address.hpp"

namespace freshgate::net {

// A non-blocking TCP socket for the family of `address`, or -1 and errno. Accepted sockets inherit its
// options.
int open_socket(const Address& address);

void set_option(int fd, int level, int name, int value);

// Whether closing `fd` resets the connection.
void set_reset_on_close(int fd, bool enabled);

// See Stream::resend_timeout.
std::optional<std::chrono::milliseconds> resend_timeout(int fd);

// Takes the socket's pending error.
int take_socket_error(int fd);

}  // namespace freshgate::net
