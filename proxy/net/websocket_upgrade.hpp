// The HTTP exchange that opens a WebSocket (RFC 6455, section 4), for either side.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proxy/net/http_request.hpp"
#include "proxy/net/layer.hpp"

namespace freshgate::net {

class WebSocketUpgrade {
 public:
  // A server.
  WebSocketUpgrade(std::vector<std::string> subprotocols, std::vector<std::string> origins);
  // A client. Appends its request to `reply`.
  WebSocketUpgrade(std::vector<std::string> subprotocols, const std::string& host, const std::string& path,
                   std::string& reply);

  // Takes the HTTP message from the front of `input`. At its end, opens or fails `status`; a server also
  // appends its answer to `reply`.
  void receive(std::string_view& input, std::string& reply, LayerStatus& status);

 private:
  std::string answer_request(std::string& reply) const;
  bool admits(const HttpMessage& request) const;
  std::string check_response() const;
  std::string listed_subprotocols() const;

  std::vector<std::string> subprotocols_;
  std::vector<std::string> origins_;  // a server's
  std::string key_;                   // a client's
  HttpParser parser_;
  int first_byte_ = -1;
};

}  // namespace freshgate::net
