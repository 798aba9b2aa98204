// First come, first served. A device that stalls in its turn gives way to those that wait.
#include "core/link/reading_turn.hpp"

#include <utility>

#include "core/link/connection.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

// Payloads are let go all over the place, and nobody says so.
constexpr Duration look_for_room = 20ms;
constexpr Duration look_for_progress = 1s;
constexpr std::size_t least_progress = 256;

}  // namespace

ReadingTurn::ReadingTurn(LinkServices& services, ReadingTurns& turns, Connection& connection,
                         std::size_t size)
    : services_(services),
      turns_(turns),
      connection_(connection),
      place_(turns.waiting.insert(turns.waiting.end(), this)),
      size_(size) {
  services.scheduler.touch(*this);
}

void ReadingTurn::step(Alarm& alarm) {
  const Instant now = services_.clock.now();
  if (state_ == State::waiting) {
    if (place_ != turns_.waiting.begin() || (turns_.bytes > 0 && turns_.bytes + size_ > turns_.max_bytes))
      return connection_.apply_pause();
    if (services_.payloads.bytes() > PayloadPool::max_held) {
      services_.payloads.note_waiting(now);
      connection_.apply_pause();
      return alarm.set(now + look_for_room);
    }
    turns_.waiting.erase(place_);
    turns_.bytes += size_;
    state_ = State::reading;
    looked_at_ = now;
    read_ = connection_.unfinished_input();
    connection_.on_turn();
    wake_next();
  }
  // A broker that stalls misses its pings.
  if (&turns_ != &services_.device_turns || !alarm.reached(looked_at_ + look_for_progress)) return;
  const std::size_t before = std::exchange(read_, connection_.unfinished_input());
  looked_at_ = now;
  alarm.set(now + look_for_progress);
  if (read_ < before + least_progress && !turns_.waiting.empty()) connection_.give_way();
}

void ReadingTurn::on_retired() {
  leave();
  wake_next();
}

void ReadingTurn::leave() {
  if (state_ == State::waiting) turns_.waiting.erase(place_);
  if (state_ == State::reading) turns_.bytes -= size_;
  state_ = State::over;
}

void ReadingTurn::wake_next() {
  if (!turns_.waiting.empty()) services_.scheduler.touch(*turns_.waiting.front());
}

}  // namespace freshgate::core
