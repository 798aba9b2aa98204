// WebSocket upgrades and frames, byte for byte.
#include "proxy/net/websocket.hpp"

#include <sys/socket.h>

#include "tests/unit/net/harness.hpp"

namespace freshgate::net::test {
namespace {

using namespace std::string_literals;

// The key and its answer are the example of RFC 6455.
std::string upgrade_request() {
  return "GET /mqtt HTTP/1.1\r\nHost: gw\r\nUpgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\n"
         "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n"
         "Sec-WebSocket-Protocol: chat, mqttv3.1, mqtt\r\n\r\n";
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

// A short frame from a client.
std::string frame(int first_byte, std::string payload) {
  const std::string mask = "\x01\x02\x03\x04";
  for (std::size_t at = 0; at < payload.size(); ++at)
    payload[at] = static_cast<char>(payload[at] ^ mask[at % 4]);
  return std::string{static_cast<char>(first_byte), static_cast<char>(0x80 | payload.size())} + mask +
         payload;
}

std::string sent_by(WebSocket& socket) {
  std::string wire;
  socket.send({}, wire);
  return wire;
}

struct Accepting {
  void open() {
    socket.receive(upgrade_request(), plain);
    REQUIRE(socket.status().opened);
    sent_by(socket);
  }

  WebSocket socket{{"mqtt", "mqttv3.1"}, {}};
  std::string plain;
};

}  // namespace

TEST_CASE("a server upgrades, joins fragments and answers pings, however the input is cut") {
  const std::string input = upgrade_request() + frame(0x02, "one ") + frame(0x89, "hi") + frame(0x00, "") +
                            frame(0x8a, "unasked") + frame(0x80, "two ") + frame(0x82, "three") +
                            frame(0x88, "\x03\xe8") + frame(0x82, "after the close");
  for (std::size_t step = 1; step <= input.size(); ++step) {
    Accepting server;
    for (std::size_t at = 0; at < input.size(); at += step)
      server.socket.receive(input.substr(at, step), server.plain);
    CHECK(server.plain == "one two three");
    CHECK(server.socket.status().peer_closed);
    std::string wire;
    server.socket.close(wire);
    CHECK(wire.starts_with("HTTP/1.1 101 "));
    CHECK_MENTIONS(wire, "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n");
    CHECK(wire.ends_with("Sec-WebSocket-Protocol: mqttv3.1\r\n\r\n\x8a\x02hi\x88\x02\x03\xe8"));
  }
}

TEST_CASE("a server refuses a bad upgrade with a status and a reason") {
  struct Row {
    const char* from;
    const char* to;
    const char* status;
    const char* words;
  };
  for (const Row& row : {
           Row{"GET", "POST", "426", "only WebSocket"},
           Row{"HTTP/1.1", "HTTP/1.0", "426", "only WebSocket"},
           Row{"Upgrade: WebSocket", "Upgrade: h2c", "426", "only WebSocket"},
           Row{"keep-alive, Upgrade", "keep-alive", "426", "only WebSocket"},
           Row{"Version: 13", "Version: 8", "426", "version 13"},
           Row{"ZQ==", "", "400", "Sec-WebSocket-Key"},
           Row{", mqttv3.1, mqtt", "", "400", "mqtt, mqttv3.1"},
           Row{"Host: gw", "Content-Length: 5", "413", "no WebSocket upgrade"},
           Row{"GET", "\x10\x0c", "400", "both sides use WebSocket"},
           Row{"GET", "\x16\x03\x01", "400", "speaks TLS"},
       }) {
    Accepting server;
    server.socket.receive(replaced(upgrade_request(), row.from, row.to) + frame(0x82, "x"), server.plain);
    CHECK_FALSE(server.socket.status().opened);
    CHECK(server.plain.empty());
    CHECK_MENTIONS(server.socket.status().failure, row.words);
    CHECK(sent_by(server.socket).substr(9, 3) == row.status);
  }
}

TEST_CASE("bad frames end the connection with the right close code") {
  const std::vector<std::pair<std::string, int>> rows = {
      {frame(0x81, "text"), 1003},
      {"\x82\x01x", 1002},                           // unmasked
      {frame(0xc2, "x"), 1002},                      // compressed
      {frame(0x83, "x"), 1002},                      // reserved opcode
      {frame(0x80, "x"), 1002},                      // continues nothing
      {frame(0x02, "") + frame(0x82, "x"), 1002},    // interrupts a message
      {frame(0x09, "x"), 1002},                      // fragmented ping
      {"\x89\xfe\x00\x80"s, 1002},                   // long ping
      {"\x82\xff" + std::string(12, '\xff'), 1002},  // length with the top bit set
  };
  for (const auto& row : rows) {
    Accepting server;
    server.open();
    server.socket.receive(frame(0x82, "good") + row.first, server.plain);
    CHECK(server.plain == "good");
    CHECK_FALSE(server.socket.status().failure.empty());
    std::string wire;
    server.socket.close(wire);
    CHECK(wire == "\x88\x02\x03"s + static_cast<char>(row.second & 0xff));
  }
}

TEST_CASE_FIXTURE(Accepting, "a frame that announces exabytes is passed on as it arrives") {
  open();
  socket.receive("\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xff\0\0\0\0"s + pattern(10000), plain);
  CHECK((plain == pattern(10000)));
  CHECK_FALSE(socket.status().ended());
}

TEST_CASE("a client checks the server's answer") {
  const std::vector<std::tuple<std::string, std::string, std::string>> rows = {
      {"101", "101", ""},
      {"101", "404", "HTTP status 404"},
      {"Accept: ", "Accept: A", "does not confirm"},
      {"Protocol: mqtt", "Protocol: chat\xff", "subprotocol chat?"},
      {"Protocol: mqtt", "Extensions: permessage-deflate", "extension"},
      {"HTTP/1.1", " \x02", "both sides use WebSocket"},
  };
  for (const auto& [from, to, words] : rows) {
    WebSocket client({"mqtt"}, "gw:8080", "/a b\r\nX: y?q=1");
    const std::string request = sent_by(client);
    CHECK(request.starts_with("GET /a%20b%0D%0AX:%20y?q=1 HTTP/1.1\r\nHost: gw:8080\r\n"));
    Accepting server;
    server.socket.receive(request, server.plain);
    std::string plain;
    client.receive(replaced(sent_by(server.socket), from, to) + "\x82\x02ok", plain);
    CHECK(client.status().opened == words.empty());
    CHECK(plain == (words.empty() ? "ok" : ""));
    CHECK(client.status().failure.find(words) != std::string::npos);
  }
}

TEST_CASE("pings from a client that never reads queue at most one pong") {
  Loop loop;
  Server server(loop, {.websocket = WebSocketOptions{{"mqtt"}}});
  RawSocket client;
  client.connect(server.listener->port());
  client.send(upgrade_request());
  run_until(loop, [&] { return !server.peers.empty() && server.peers.front().opened; });
  Peer& far = server.peers.front();
  far.stream->write(pattern(3'000'000));
  run_for(loop, 10ms);
  const std::size_t backlog = far.stream->pending();
  for (std::size_t round = 1; round <= 200; ++round) {
    client.send(frame(0x89, std::string(100, 'p') + std::to_string(round)) + frame(0x82, "."));
    run_until(loop, [&] { return far.received.size() == round; });
    REQUIRE(far.stream->pending() <= backlog);
  }
  run_until(loop, [&] { return !client.poll() && client.received.ends_with("p200"); });
  CHECK(client.received.find("p199") == std::string::npos);
}

TEST_CASE("a refusal reaches the client before the close") {
  Loop loop;
  const Server server(loop, {.websocket = WebSocketOptions{{"mqtt"}}});
  RawSocket browser;
  browser.connect(server.listener->port());
  browser.send("GET / HTTP/1.1\r\nHost: gw\r\n\r\n");
  run_until(loop, [&] { return browser.poll(); });
  CHECK(browser.received.starts_with("HTTP/1.1 426 "));
  CHECK(server.peers.front().closed->kind == CloseKind::websocket);
}

}  // namespace freshgate::net::test
