// WebSocket frames through wslay's frame interface, which streams and keeps no queue.
#include "proxy/net/websocket.hpp"

#include <array>
#include <new>

#include <wslay/wslay.h>

#include "proxy/net/system.hpp"
#include "proxy/net/websocket_upgrade.hpp"

namespace freshgate::net {

WebSocket::WebSocket(const std::vector<std::string>& subprotocols, const std::vector<std::string>& origins)
    : upgrade_(std::make_unique<WebSocketUpgrade>(subprotocols, origins)) {}

WebSocket::WebSocket(const std::vector<std::string>& subprotocols, const std::string& host,
                     const std::string& path)
    : upgrade_(std::make_unique<WebSocketUpgrade>(subprotocols, host, path, http_)), client_(true) {}

WebSocket::~WebSocket() {
  wslay_frame_context_free(frames_);
}

void WebSocket::start_frames() {
  const wslay_frame_callbacks callbacks{
      .send_callback = [](const std::uint8_t* data, std::size_t size, int, void* self) noexcept -> ssize_t {
        static_cast<WebSocket*>(self)->wire_->append(reinterpret_cast<const char*>(data), size);
        return static_cast<ssize_t>(size);
      },
      .recv_callback = [](std::uint8_t* buffer, std::size_t size, int, void* self) noexcept -> ssize_t {
        std::string_view& input = static_cast<WebSocket*>(self)->input_;
        const std::size_t count = input.copy(reinterpret_cast<char*>(buffer), size);
        input.remove_prefix(count);
        return static_cast<ssize_t>(count);
      },
      .genmask_callback =
          [](std::uint8_t* mask, std::size_t size, void*) noexcept {
            fill_random({mask, size});
            return 0;
          },
  };
  if (wslay_frame_context_init(&frames_, &callbacks, this) != 0) throw std::bad_alloc();
}

void WebSocket::receive(std::string_view input, std::string& plain) {
  if (status_.ended()) return;
  if (!status_.opened) {
    upgrade_->receive(input, http_, status_);
    if (!status_.opened) return;
    upgrade_.reset();
    start_frames();
  }
  input_ = input;
  while (!status_.ended()) {
    wslay_frame_iocb chunk{};
    const ssize_t result = wslay_frame_recv(frames_, &chunk);
    if (result >= 0) {
      on_chunk(chunk, plain);
    } else if (result != WSLAY_ERR_WANT_READ) {
      refuse(WSLAY_CODE_PROTOCOL_ERROR, "a malformed frame");
    } else if (input_.empty()) {
      break;
    }
  }
  input_ = {};
}

void WebSocket::on_chunk(const wslay_frame_iocb& chunk, std::string& plain) {
  if (!in_frame_ && !begin_frame(chunk)) return;
  const bool control = wslay_is_ctrl_frame(chunk.opcode) != 0;  // wslay holds these to 125 bytes
  (control ? control_ : plain).append(reinterpret_cast<const char*>(chunk.data), chunk.data_length);
  frame_left_ -= chunk.data_length;
  in_frame_ = frame_left_ > 0;
  if (control && !in_frame_) end_control_frame(chunk.opcode);
}

bool WebSocket::begin_frame(const wslay_frame_iocb& frame) {
  if (frame.rsv != 0) return refuse(WSLAY_CODE_PROTOCOL_ERROR, "a frame of an extension that was not agreed");
  if ((frame.mask != 0) == client_) {
    return refuse(WSLAY_CODE_PROTOCOL_ERROR, client_ ? "a masked frame" : "an unmasked frame");
  }
  switch (frame.opcode) {
    case WSLAY_TEXT_FRAME:
      return refuse(WSLAY_CODE_UNSUPPORTED_DATA, "a text frame, and must send binary ones");
    case WSLAY_BINARY_FRAME:
    case WSLAY_CONTINUATION_FRAME:
      if ((frame.opcode == WSLAY_CONTINUATION_FRAME) != in_message_) {
        return refuse(WSLAY_CODE_PROTOCOL_ERROR, "fragments out of order");
      }
      in_message_ = frame.fin == 0;
      break;
    case WSLAY_CONNECTION_CLOSE:
    case WSLAY_PING:
    case WSLAY_PONG:
      control_.clear();
      break;
    default:
      return refuse(WSLAY_CODE_PROTOCOL_ERROR, "a frame of an unknown kind");
  }
  frame_left_ = frame.payload_length;
  return true;
}

void WebSocket::end_control_frame(std::uint8_t opcode) {
  if (opcode == WSLAY_PING) pong_ = control_;
  if (opcode == WSLAY_CONNECTION_CLOSE) status_.peer_closed = true;
}

bool WebSocket::refuse(std::uint16_t code, std::string why) {
  close_code_ = code;
  status_.failure = "the WebSocket peer sent " + std::move(why);
  return false;
}

void WebSocket::send(std::string_view plain, std::string& wire) {
  if (!http_.empty()) {
    wire += http_;
    http_.clear();
    http_.shrink_to_fit();
  }
  if (pong_) send_frame(WSLAY_PONG, *pong_, wire);
  pong_.reset();
  if (!plain.empty()) send_frame(WSLAY_BINARY_FRAME, plain, wire);
}

void WebSocket::close(std::string& wire) {
  send({}, wire);
  const std::array code = {static_cast<char>(close_code_ >> 8), static_cast<char>(close_code_)};
  if (status_.opened) send_frame(WSLAY_CONNECTION_CLOSE, {code.data(), code.size()}, wire);
}

void WebSocket::send_frame(std::uint8_t opcode, std::string_view payload, std::string& wire) {
  wslay_frame_iocb frame{.fin = 1,
                         .opcode = opcode,
                         .payload_length = payload.size(),
                         .mask = static_cast<std::uint8_t>(client_),
                         .data = reinterpret_cast<const std::uint8_t*>(payload.data()),
                         .data_length = payload.size()};
  wire_ = &wire;
  wslay_frame_send(frames_, &frame);  // cannot fail: the callback takes everything
  wire_ = nullptr;
}

}  // namespace freshgate::net
