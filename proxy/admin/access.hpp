// Who may ask: the token, the ways it may take, and the names under which the server answers.
#pragma once

#include <string>
#include <vector>

#include "proxy/net/address.hpp"
#include "proxy/net/http_request.hpp"

namespace freshgate::admin {

// Reads the token, or makes one. Throws std::runtime_error if the file holds something unfit.
std::string load_token(const std::string& path);

struct Access {
  // All throw Refusal.
  void check_way(const net::Address& peer) const;
  void check_host(const net::HttpRequest& request) const;
  void check_token(const net::HttpRequest& request) const;

  std::string token;
  std::vector<std::string> hosts;  // in lower case; addresses and "localhost" are always allowed
  bool network_is_safe = false;    // for the token: by TLS, or by the operator's word
};

}  // namespace freshgate::admin
