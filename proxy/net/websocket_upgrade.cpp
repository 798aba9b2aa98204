// The HTTP exchange that opens a WebSocket, for either side.
#include "proxy/net/websocket_upgrade.hpp"

#include <algorithm>
#include <array>
#include <span>

// The plain SHA-1 functions are the only ones that do not start all of OpenSSL, which costs megabytes.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "proxy/net/system.hpp"
#include "util/text.hpp"

namespace freshgate::net {
namespace {

constexpr HttpLimits http_limits{.head_bytes = 16384, .body_bytes = 0};
constexpr std::size_t key_characters = 24;
constexpr int tls_alert = 0x15;
constexpr int tls_handshake = 0x16;

std::string base64(std::span<const unsigned char> bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), bytes.data(),
                              static_cast<int>(bytes.size())));
  return text;
}

std::string accept_value(std::string_view key) {
  const std::string text = std::string(key) + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA_CTX hash;
  SHA1_Init(&hash);
  SHA1_Update(&hash, text.data(), text.size());
  SHA1_Final(digest.data(), &hash);
  return base64(digest);
}

// Nothing in a configured name may end the request line or start a header.
std::string escape(std::string_view text) {
  std::string result;
  for (const unsigned char byte : text) {
    if (byte > ' ' && byte <= '~') {
      result += static_cast<char>(byte);
    } else {
      result += '%' + util::to_hex(std::array{byte});
    }
  }
  return result;
}

// Appends the refusal, and returns its reason.
std::string refuse(int status, const std::string& why, std::string& reply) {
  reply += "HTTP/1.1 " + std::to_string(status) + " Refused\r\n";
  if (status == 426) reply += "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n";
  reply +=
      "Connection: close\r\nContent-Type: text/plain\r\nContent-Length: " + std::to_string(why.size() + 1) +
      "\r\n\r\n" + why + '\n';
  return why;
}

bool upgrades_to_websocket(const HttpMessage& message) {
  return message.header_has("upgrade", "websocket") && message.header_has("connection", "upgrade");
}

// Libraries send an Origin too: the server's own address, "file://" or their home page. A page can have the
// first of these as well, by pointing its DNS name here. What it cannot do is change these other headers.
bool comes_from_a_page(const HttpMessage& request) {
  const auto has = [&](std::string_view name) { return !request.header_items(name).empty(); };
  const bool is_browser = request.header("user-agent").value_or("").starts_with("Mozilla/") ||
                          (has("accept-language") && has("pragma"));
  return is_browser && has("origin");
}

}  // namespace

WebSocketUpgrade::WebSocketUpgrade(std::vector<std::string> subprotocols, std::vector<std::string> origins)
    : subprotocols_(std::move(subprotocols)), origins_(std::move(origins)), parser_(http_limits) {}

WebSocketUpgrade::WebSocketUpgrade(std::vector<std::string> subprotocols, const std::string& host,
                                   const std::string& path, std::string& reply)
    : subprotocols_(std::move(subprotocols)), parser_(http_limits, HttpParser::Kind::response) {
  std::array<unsigned char, 16> nonce{};
  fill_random(nonce);
  key_ = base64(nonce);
  reply +=
      (path.starts_with('/') ? "GET " : "GET /") + escape(path) + " HTTP/1.1\r\nHost: " + escape(host) +
      "\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: " +
      key_ + "\r\n";
  if (!subprotocols_.empty()) reply += "Sec-WebSocket-Protocol: " + listed_subprotocols() + "\r\n";
  reply += "\r\n";
}

void WebSocketUpgrade::receive(std::string_view& input, std::string& reply, LayerStatus& status) {
  if (input.empty()) return;
  if (first_byte_ < 0) first_byte_ = static_cast<unsigned char>(input.front());
  const HttpParser::Status parsed = parser_.feed(input);
  if (parsed == HttpParser::Status::incomplete) return;
  const bool server = key_.empty();
  if (parsed == HttpParser::Status::complete) {
    status.failure = server ? answer_request(reply) : check_response();
    status.opened = status.failure.empty();
    return;
  }
  if (first_byte_ == tls_handshake || first_byte_ == tls_alert) {
    status.failure = "the peer speaks TLS, but this side plain WebSocket: use ws on both sides, or wss";
  } else {
    status.failure = "no WebSocket upgrade (" + parser_.error().text +
                     "): check that both sides use WebSocket on this port";
  }
  if (server) refuse(parser_.error().status, status.failure, reply);
}

std::string WebSocketUpgrade::answer_request(std::string& reply) const {
  const HttpMessage& request = parser_.message();
  if (request.method != "GET" || request.minor_version < 1 || !upgrades_to_websocket(request)) {
    return refuse(426, "this port takes only WebSocket connections", reply);
  }
  if (request.header("sec-websocket-version") != "13") {
    return refuse(426, "the client must use WebSocket version 13", reply);
  }
  const auto key = request.header("sec-websocket-key");
  if (!key || key->size() != key_characters)
    return refuse(400, "the client sent no valid Sec-WebSocket-Key", reply);
  if (!admits(request)) {
    return refuse(403,
                  "a web page from " + printable(request.header("origin").value_or("several origins")) +
                      " may not connect: if it is yours, add that to the listener's origins",
                  reply);
  }
  const auto offered = request.header_items("sec-websocket-protocol");
  const auto chosen = std::ranges::find_first_of(offered, subprotocols_);
  if (!subprotocols_.empty() && chosen == offered.end()) {
    return refuse(400, "the client must offer one of the WebSocket subprotocols " + listed_subprotocols(),
                  reply);
  }
  reply += "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n";
  reply += "Sec-WebSocket-Accept: " + accept_value(*key) + "\r\n";
  if (chosen != offered.end()) reply += "Sec-WebSocket-Protocol: " + std::string(*chosen) + "\r\n";
  reply += "\r\n";
  return {};
}

bool WebSocketUpgrade::admits(const HttpMessage& request) const {
  return !comes_from_a_page(request) || std::ranges::any_of(origins_, [&](const std::string& origin) {
    return origin == "*" || origin == request.header("origin");
  });
}

std::string WebSocketUpgrade::check_response() const {
  const HttpMessage& response = parser_.message();
  if (response.status != 101) {
    return "the server answered the WebSocket upgrade with HTTP status " + std::to_string(response.status) +
           ": check the path in the URL";
  }
  if (!upgrades_to_websocket(response) || response.header("sec-websocket-accept") != accept_value(key_)) {
    return "the server's answer does not confirm the WebSocket upgrade: check any HTTP proxy on the way";
  }
  if (!response.header_items("sec-websocket-extensions").empty()) {
    return "the server chose a WebSocket extension that was not offered";
  }
  for (const std::string_view chosen : response.header_items("sec-websocket-protocol")) {
    if (std::ranges::find(subprotocols_, chosen) == subprotocols_.end()) {
      return "the server chose the WebSocket subprotocol " + printable(chosen) + ", which was not offered";
    }
  }
  return {};
}

std::string WebSocketUpgrade::listed_subprotocols() const {
  std::string list;
  for (const std::string& name : subprotocols_) list += (list.empty() ? "" : ", ") + escape(name);
  return list;
}

}  // namespace freshgate::net
