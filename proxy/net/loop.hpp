// The event loop. One turn is: poll and read, due timers, before_flush, one send per stream, after_flush.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "proxy/net/system.hpp"

struct uv_loop_s;

namespace freshgate::net {

struct Address;
class BufferPool;
class Resolver;
class Stream;
class TimerQueue;
class Worker;

// Everything in this folder belongs to the loop's thread unless it says otherwise, and must be destroyed
// before its loop.
class Loop {
 public:
  // Ignores SIGPIPE. Throws std::system_error if the process has no descriptors left.
  Loop();
  ~Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  // Runs until stop(), and may be called again. An exception from a callback ends it and is rethrown here.
  void run();
  // Makes run() return after the next flush.
  void stop();

  // boot_now(), read once after each wake-up and once more before timers and the flush.
  Millis now();

  // Output added in this hook still leaves in the same turn.
  void before_flush(std::function<void()> hook);
  void after_flush(std::function<void()> hook);
  // Makes the next poll return at once, so that the hooks run again soon.
  void turn_again();
  // Asked before each address is dialled. It returns why that must not be, or nothing.
  void before_dial(std::function<std::string(const Address&)> hook);

  // Destroys `object` at the end of a turn, when no callback is running.
  template <typename T>
  void defer_delete(std::unique_ptr<T> object) {
    defer(Garbage(object.release(), [](void* pointer) { delete static_cast<T*>(pointer); }));
  }

  // The rest is for this folder's own classes.
  uv_loop_s* raw();
  static Loop& of(uv_loop_s* raw);
  TimerQueue& timers();
  BufferPool& buffers();
  Resolver& resolver();
  Worker& file_reader();
  Worker& handshaker();
  std::span<char> read_buffer();
  void flush_later(Stream& stream);
  std::string objection_to(const Address& target) const;

  // Keeps an exception from unwinding through libuv.
  template <typename Callback>
  void guarded(const Callback& callback) noexcept {
    try {
      callback();
    } catch (...) {
      stop_with_current_exception();
    }
  }

 private:
  using Garbage = std::unique_ptr<void, void (*)(void*)>;
  struct State;

  void defer(Garbage garbage);
  void end_turn();
  void stop_with_current_exception() noexcept;

  std::unique_ptr<State> state_;
};

}  // namespace freshgate::net
