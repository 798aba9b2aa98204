// Either side of a WebSocket survives any input, reads it the same whole or in pieces, and owes little in
// reply.
#include "proxy/net/websocket.hpp"

#include <cstdint>
#include <cstdlib>

using freshgate::net::WebSocket;

namespace {

// Bit 0 of `mode` picks the side, and bit 1 whether the upgrade is already done.
std::string outcome(std::uint8_t mode, std::string_view input, std::size_t step) {
  WebSocket server({"mqtt"}, {"https://panel.example"});
  WebSocket client({"mqtt"}, "gateway", "/");
  std::string plain;
  std::string request;
  client.send({}, request);
  if ((mode & 2) != 0) {
    std::string answer;
    server.receive(request, plain);
    server.send({}, answer);
    client.receive(answer, plain);
    if (!client.status().opened) std::abort();
  }
  WebSocket& socket = (mode & 1) != 0 ? client : server;
  for (std::size_t at = 0; at < input.size(); at += step) socket.receive(input.substr(at, step), plain);
  std::string reply;
  socket.close(reply);
  if (plain.size() > input.size() || reply.size() > 512) std::abort();
  if (!socket.status().opened && !plain.empty()) std::abort();
  return plain + (socket.status().opened ? "+" : "-") + (socket.status().peer_closed ? "+" : "-");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 2) return 0;
  const std::string_view input(reinterpret_cast<const char*>(data) + 1, size - 1);
  if (outcome(data[0], input, input.size()) != outcome(data[0], input, data[0] / 4 + 1)) std::abort();
  return 0;
}
