// The event loop, and the work done at the end of each turn.
#include "proxy/net/loop.hpp"

#include <exception>
#include <optional>
#include <utility>
#include <vector>

#include "proxy/net/resolver.hpp"
#include "proxy/net/stream.hpp"
#include "proxy/net/timer_queue.hpp"
#include "proxy/net/uv_handle.hpp"
#include "proxy/net/worker.hpp"

namespace freshgate::net {
namespace {

constexpr std::size_t read_bytes = 64UL * 1024;
constexpr std::size_t max_jobs = 65536;  // at most one for each connection

}  // namespace

// Completes the closing of handles before the loop goes.
struct RawLoop {
  RawLoop() { throw_if_failed(uv_loop_init(&loop), "cannot create the event loop"); }
  ~RawLoop() {
    uv_run(&loop, UV_RUN_NOWAIT);
    uv_loop_close(&loop);
  }
  RawLoop(const RawLoop&) = delete;
  RawLoop& operator=(const RawLoop&) = delete;

  uv_loop_t loop{};
};

struct Loop::State {
  uv_prepare_t before_poll{};
  uv_idle_t no_wait{};  // keeps the poll from blocking while it is active
  RawLoop raw;

  std::optional<TimerQueue> timers;
  std::optional<Resolver> resolver;
  std::optional<Worker> file_reader;
  std::optional<Worker> handshaker;
  BufferPool buffers;
  std::unique_ptr<char[]> read_buffer = std::make_unique_for_overwrite<char[]>(read_bytes);

  std::vector<Stream*> dirty;
  std::vector<Stream*> flushing;
  std::vector<Garbage> garbage;
  std::vector<Garbage> deleting;
  std::function<void()> before_flush;
  std::function<void()> after_flush;
  std::function<std::string(const Address&)> before_dial;

  std::optional<Millis> now;
  std::exception_ptr exception;
  bool running = false;
  bool stopping = false;
  bool again = false;
};

Loop::Loop() : state_(std::make_unique<State>()) {
  survive_failed_writes();
  raw()->data = this;
  state_->timers.emplace(*this);
  uv_idle_init(raw(), &state_->no_wait);
  uv_prepare_init(raw(), &state_->before_poll);
  uv_prepare_start(&state_->before_poll, [](uv_prepare_t* handle) {
    Loop& loop = of(handle->loop);
    loop.guarded([&loop] { loop.end_turn(); });
  });
}

Loop::~Loop() {
  // Destroying one object may defer another.
  do {
    state_->deleting.clear();
    state_->deleting.swap(state_->garbage);
  } while (!state_->deleting.empty());
  uv_close(reinterpret_cast<uv_handle_t*>(&state_->before_poll), nullptr);
  uv_close(reinterpret_cast<uv_handle_t*>(&state_->no_wait), nullptr);
}

void Loop::run() {
  state_->running = true;
  uv_run(raw(), UV_RUN_DEFAULT);
  state_->running = state_->stopping = false;
  state_->now.reset();
  if (state_->exception) std::rethrow_exception(std::exchange(state_->exception, nullptr));
}

void Loop::stop() {
  state_->stopping = true;
}

void Loop::stop_with_current_exception() noexcept {
  if (!state_->exception) state_->exception = std::current_exception();
  uv_stop(raw());
}

void Loop::end_turn() {
  State& state = *state_;
  state.now.reset();
  state.timers->run_due();
  if (state.before_flush) state.before_flush();

  // A stream dropped during the flush may be on the next turn's list, so only older garbage goes now.
  state.deleting.swap(state.garbage);
  state.flushing.clear();
  state.flushing.swap(state.dirty);
  for (Stream* stream : state.flushing) stream->flush();
  if (state.after_flush) state.after_flush();
  state.deleting.clear();

  state.timers->arm();
  if (std::exchange(state.again, false) || !state.dirty.empty() || !state.garbage.empty()) {
    uv_idle_start(&state.no_wait, [](uv_idle_t*) {});
  } else {
    uv_idle_stop(&state.no_wait);
  }
  state.now.reset();
  if (state.stopping) uv_stop(raw());
}

Millis Loop::now() {
  if (!state_->now || !state_->running) state_->now = boot_now();
  return *state_->now;
}

void Loop::before_flush(std::function<void()> hook) {
  state_->before_flush = std::move(hook);
}

void Loop::after_flush(std::function<void()> hook) {
  state_->after_flush = std::move(hook);
}

void Loop::before_dial(std::function<std::string(const Address&)> hook) {
  state_->before_dial = std::move(hook);
}

std::string Loop::objection_to(const Address& target) const {
  return state_->before_dial ? state_->before_dial(target) : std::string();
}

void Loop::turn_again() {
  state_->again = true;
}

void Loop::defer(Garbage garbage) {
  state_->garbage.push_back(std::move(garbage));
}

void Loop::flush_later(Stream& stream) {
  state_->dirty.push_back(&stream);
}

uv_loop_s* Loop::raw() {
  return &state_->raw.loop;
}

Loop& Loop::of(uv_loop_s* raw) {
  return *static_cast<Loop*>(raw->data);
}

TimerQueue& Loop::timers() {
  return *state_->timers;
}

BufferPool& Loop::buffers() {
  return state_->buffers;
}

Resolver& Loop::resolver() {
  if (!state_->resolver) state_->resolver.emplace(*this);
  return *state_->resolver;
}

Worker& Loop::file_reader() {
  if (!state_->file_reader) state_->file_reader.emplace(*this, max_jobs);
  return *state_->file_reader;
}

Worker& Loop::handshaker() {
  if (!state_->handshaker) state_->handshaker.emplace(*this, max_jobs);
  return *state_->handshaker;
}

std::span<char> Loop::read_buffer() {
  return {state_->read_buffer.get(), read_bytes};
}

}  // namespace freshgate::net
