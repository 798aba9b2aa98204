// What TLS and WebSocket have in common: how far the conversation has come.
#pragma once

#include <string>
#include <string_view>

#include "proxy/net/result.hpp"

namespace freshgate::net {

struct LayerStatus {
  bool opened = false;  // the handshake succeeded, whatever came after
  bool peer_closed = false;
  std::string failure;
  Objection objection = Objection::none;  // if that is the failure

  bool ended() const { return peer_closed || !failure.empty(); }
};

// A peer's text, made safe to put in a sentence.
inline std::string printable(std::string_view text) {
  constexpr std::size_t max_bytes = 200;
  std::string result(text.substr(0, max_bytes));
  for (char& byte : result) {
    if (byte < ' ' || byte > '~') byte = '?';
  }
  return result;
}

}  // namespace freshgate::net
