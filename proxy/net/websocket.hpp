// One side of a WebSocket that carries a byte stream in binary frames. Does no I/O.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/net/layer.hpp"

struct wslay_frame_context;
struct wslay_frame_iocb;

namespace freshgate::net {

class WebSocketUpgrade;

class WebSocket {
 public:
  // A server.
  WebSocket(const std::vector<std::string>& subprotocols, const std::vector<std::string>& origins);
  // A client. Its request leaves with the first send().
  WebSocket(const std::vector<std::string>& subprotocols, const std::string& host, const std::string& path);
  ~WebSocket();
  WebSocket(const WebSocket&) = delete;
  WebSocket& operator=(const WebSocket&) = delete;

  // Appends payload to `plain` as it arrives; no frame is ever held whole.
  void receive(std::string_view input, std::string& plain);
  // Appends any reply that is owed, then `plain` as one frame. `plain` must be empty until the socket has
  // opened.
  void send(std::string_view plain, std::string& wire);
  // Appends the refusal or the close frame.
  void close(std::string& wire);

  bool owes_reply() const { return !http_.empty() || pong_.has_value(); }
  const LayerStatus& status() const { return status_; }

 private:
  void start_frames();
  void on_chunk(const wslay_frame_iocb& chunk, std::string& plain);
  bool begin_frame(const wslay_frame_iocb& frame);
  void end_control_frame(std::uint8_t opcode);
  void send_frame(std::uint8_t opcode, std::string_view payload, std::string& wire);
  bool refuse(std::uint16_t code, std::string why);

  std::string http_;  // the request or answer, until it is sent
  std::unique_ptr<WebSocketUpgrade> upgrade_;
  wslay_frame_context* frames_ = nullptr;
  std::string_view input_;
  std::string* wire_ = nullptr;
  LayerStatus status_;
  std::string control_;
  std::optional<std::string> pong_;  // only the latest ping is answered, so a flood of them queues nothing
  std::uint64_t frame_left_ = 0;
  std::uint16_t close_code_ = 1000;
  bool client_ = false;
  bool in_frame_ = false;
  bool in_message_ = false;
};

}  // namespace freshgate::net
