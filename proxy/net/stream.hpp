// A byte stream over TCP, TLS, WebSocket or both, with gathered output and backpressure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/net/address.hpp"
#include "proxy/net/buffers.hpp"
#include "proxy/net/loop.hpp"
#include "proxy/net/proxy_protocol.hpp"
#include "proxy/net/result.hpp"
#include "proxy/net/tls.hpp"
#include "proxy/net/watcher.hpp"

namespace freshgate::net {

class ConnectionLimits;
class Framing;
class Meter;

// Called from the loop only, never from within a call to the stream. Any of these may close or drop the
// stream.
class StreamHandler {
 public:
  // Connected, and all handshakes done.
  virtual void on_open() {}
  // `data` is valid during the call.
  virtual void on_data(std::string_view data) = 0;
  // The stream was congested and no longer is.
  virtual void on_drained() {}
  // The last call; comes without on_open if the stream never opened. Not called after close() or reset().
  virtual void on_closed(const CloseReason& reason) = 0;

 protected:
  ~StreamHandler() = default;
};

// Dropping the pointer is close(). The memory outlives the callback in which that happens.
struct StreamRelease {
  void operator()(Stream* stream) const;
};
using StreamPtr = std::unique_ptr<Stream, StreamRelease>;

struct WebSocketOptions {
  std::vector<std::string> subprotocols;  // offered by a client; a server demands one of them
  std::string path = "/";                 // requested by a client, with any query; a server takes every path
  std::vector<std::string> origins;       // of the web pages that a server lets in; "*" is any
};

struct ConnectOptions {
  std::string host;  // a name or a numeric address, without brackets
  std::uint16_t port = 0;
  Millis timeout{10'000};  // for the lookup, connecting and all handshakes together
  TlsContextPtr tls;       // from make_tls_client
  std::string cert;        // this connection's own certificate and key, in place of the context's;
  std::string key;         // the files are read off the loop
  std::optional<WebSocketOptions> websocket;
  std::optional<ProxyHeader> proxy_header;
  std::shared_ptr<Meter> meter;  // counts the connection, if given
};

// Bytes of pending output.
struct Marks {
  std::uint32_t low = 16 * 1024;
  std::uint32_t high = 64 * 1024;
  std::uint32_t hard = 8 * 1024 * 1024;  // keep it above `high` plus the largest single write
};

class Stream final : private Watcher::Handler {
 public:
  // Every failure comes through on_closed. Drop the stream to cancel.
  static StreamPtr connect(Loop& loop, ConnectOptions options, StreamHandler& handler);

  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  void set_handler(StreamHandler& handler) { handler_ = &handler; }

  // Append to this, and ask for it anew in each callback. What is there already must stay. It is sent at the
  // end of the turn, or once the stream opens; a closed stream discards it.
  std::string& output();
  void write(std::string_view data) { output().append(data); }

  // Bytes that the kernel has not taken yet.
  std::size_t pending() const;
  // True from the high mark until on_drained, at the low mark. Past the hard mark the stream is reset.
  bool congested() const { return congested_ || pending() >= marks_.high; }
  void set_marks(const Marks& marks) { marks_ = marks; }

  // A paused stream delivers no data and does not see an orderly close, but does report a reset.
  void pause();
  void resume();
  bool paused() const { return paused_; }
  // Whether bytes are waiting in the kernel. Costs a system call.
  bool has_input() const;

  // The position after everything appended so far.
  std::uint64_t written() const { return taken_ + output_.size(); }
  // Whether the peer's TCP has acknowledged all that it needs to read up to `position`. Errs towards false.
  // May cost a system call. After the close, it answers for the moment of closing.
  bool acknowledged(std::uint64_t position);
  // The bytes that the peer's TCP has acknowledged, framing included, while open. Costs a system call.
  std::optional<std::uint64_t> wire_acknowledged() const;
  // How long TCP waits before it sends anything again. Empty if it has yet to send something, or is
  // resending.
  std::optional<Millis> resend_timeout() const;

  // While set, every close is a reset, even by the death of the process, so that the kernel never delivers
  // bytes late. Switching is free after the first time: the death of the process resets from then on.
  void reset_on_close(bool enabled);

  // Sends what is pending, shuts down this side, and reads on (even if it was paused) until the peer closes.
  // on_closed follows: `peer_closed`, `timeout` (after a reset), or whatever failed.
  void finish(Millis timeout);
  // Closes now and discards pending output. The kernel still sends what it has, unless reset_on_close is set.
  void close();
  // Closes now and discards what the kernel has, too.
  void reset();

  bool is_open() const { return state_ == State::open; }
  // For an outgoing stream, known once TCP has connected.
  const Address& peer() const { return peer_; }
  // Only ever a verified certificate.
  std::optional<PeerCertificate> peer_certificate() const;
  bool tls_resumed() const;
  // For a TLS stream that was accepted and has opened: why `newer` would refuse its client, or nothing.
  std::string objection_of(const TlsContext& newer) const;

 private:
  friend class Listener;
  friend class Loop;
  friend struct StreamRelease;
  friend struct std::default_delete<Stream>;
  enum class State : std::uint8_t { connecting, handshake, open, finishing, closed };
  struct Transition;

  explicit Stream(Loop& loop);
  ~Stream();

  // Opening

  void on_connected(Watcher& socket, const Address& address);
  void begin_accepted(std::unique_ptr<Framing> framing, Millis timeout);
  void begin_round(std::string_view input);
  void end_round();
  bool in_round() const;
  void become_open();
  void set_deadline(Millis timeout);
  void on_deadline();

  // Reading
  void on_ready(unsigned events) override;
  bool reading() const;
  void deliver(std::string_view input);
  void unwrap(std::string_view input);
  void on_peer_finished();
  void on_broken(int error);

  // Writing
  void mark_dirty();
  void flush();
  int send_pending();
  int send_from(SendBuffer& buffer);
  void take_output(std::size_t count);
  void update_acknowledged();
  void update_watch();

  // Closing
  void apply_linger(bool reset);
  void part(const CloseReason& reason);
  void fail(const CloseReason& reason);
  void fail_soon(CloseReason reason);

  Loop& loop_;
  StreamHandler* handler_ = nullptr;
  Watcher socket_;
  SendBuffer output_;
  std::unique_ptr<Framing> framing_;        // null for plain TCP
  std::unique_ptr<Transition> transition_;  // only while opening or finishing
  std::shared_ptr<ConnectionLimits> limits_;
  std::shared_ptr<Meter> meter_;
  std::uint64_t taken_ = 0;         // position of the front of `output_`
  std::uint64_t wire_sent_ = 0;     // bytes given to the kernel, framing included
  std::uint64_t acknowledged_ = 0;  // a position
  Address peer_;
  Marks marks_;
  State state_ = State::connecting;
  bool dirty_ : 1 = false;
  bool blocked_ : 1 = false;  // the kernel takes no more for now
  bool congested_ : 1 = false;
  bool paused_ : 1 = false;
  bool hang_up_seen_ : 1 = false;
  bool input_ended_ : 1 = false;
  bool output_ended_ : 1 = false;
  bool fin_sent_ : 1 = false;
  bool reset_wanted_ : 1 = false;
  bool reset_applied_ : 1 = false;
};

}  // namespace freshgate::net
