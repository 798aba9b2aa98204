// TCP in memory: what a kernel does with bytes that are in its buffers when a link or a process dies.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>

#include "core/runtime/host.hpp"
#include "tests/sim/engine.hpp"

namespace freshgate::sim {

using core::Closure;

struct Route {
  Duration delay = 1ms;              // one way
  bool splits = false;               // cuts writes into pieces at any byte
  std::size_t bytes_per_second = 0;  // from the end that connects; 0 is no limit
  Time down_until{0};  // nothing passes until then; what was not reset meanwhile arrives afterwards
};

class Socket {
 public:
  class Handler {
   public:
    virtual void on_open() {}
    virtual void on_data(std::string_view bytes) = 0;
    virtual void on_acknowledged() {}
    virtual void on_closed(Closure closure) = 0;

   protected:
    ~Handler() = default;
  };
  // Gives the socket a handler, or refuses the connection by leaving it without one.
  using Listener = std::function<void(Socket&)>;

  Socket(Engine& engine, Route& route) : engine_(engine), route_(route) {}

  void attach(Handler& handler) { handler_ = &handler; }
  // Costs an event for each segment, so only the gateway's sockets ask.
  void track_acknowledgements() { wants_acknowledgements_ = true; }
  void send(std::string_view bytes);
  void pause(bool paused);
  // Its program is not running, but its kernel is.
  void suspend(bool suspended);
  void shut_down();

  // After these three the handler hears nothing more.
  void close();   // what is in the buffer is still sent
  void reset();   // it is discarded
  void vanish();  // a power cut: the other end finds out only by sending

  // The network, not a program, ends the connection at this end. The other end is not told.
  void sever(Closure closure);

  Socket& other_end() const { return *other_; }
  bool is_open() const { return handler_ != nullptr; }
  bool has_input() const { return !inbound_.empty(); }
  // When the kernel got what is being read.
  Time input_arrived() const { return input_arrived_; }
  std::uint64_t sent() const { return sent_; }
  std::uint64_t acknowledged() const { return acknowledged_; }

 private:
  friend class Network;

  enum class Kind : std::uint8_t { syn, accept, data, fin, reset, failure };
  struct Segment {
    Kind kind;
    Time departs;  // or, at the other end, when it arrived
    std::string bytes;
    std::uint64_t acknowledges = 0;  // as in TCP, an answer cannot pass the acknowledgement of its question
  };

  void push(Kind kind, std::string_view bytes = {}, Duration gap = 0ms);
  void trickle(std::string_view bytes);
  void arm();
  void transmit();
  void receive(Segment segment);
  void acknowledge(std::uint64_t position);
  void read();

  Engine& engine_;
  Route& route_;
  Socket* other_ = nullptr;
  Handler* handler_ = nullptr;
  Listener listener_;
  std::deque<Segment> outbound_;
  std::deque<Segment> inbound_;
  std::uint64_t sent_ = 0;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t received_ = 0;
  Time input_arrived_{0};
  bool wants_acknowledgements_ = false;
  bool connecting_ = false;
  bool is_near_ = false;
  bool armed_ = false;
  bool paused_ = false;
  bool suspended_ = false;
  bool shut_ = false;
  bool dead_ = false;
};

class Network {
 public:
  explicit Network(Engine& engine) : engine_(engine) {}

  // The socket lives as long as the network.
  Socket& connect(Route& route, Socket::Handler& handler, Socket::Listener listener);

 private:
  Engine& engine_;
  std::deque<Socket> sockets_;
};

}  // namespace freshgate::sim
