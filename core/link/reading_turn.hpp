// Connections take turns at reading large packets, so that any number of them needs only so much memory.
// One that waits is paused, and its sender's TCP holds the rest.
#pragma once

#include <cstddef>
#include <list>

#include "core/runtime/scheduler.hpp"

namespace freshgate::core {

class Connection;
class ReadingTurn;
struct LinkServices;

struct ReadingTurns {
  std::size_t max_bytes;
  std::size_t bytes = 0;  // of the packets that are being read
  std::list<ReadingTurn*> waiting;
};

// Lasts until its packet is whole.
class ReadingTurn final : public Actor {
 public:
  ReadingTurn(LinkServices& services, ReadingTurns& turns, Connection& connection, std::size_t size);
  ~ReadingTurn() override { leave(); }

  bool has_come() const { return state_ == State::reading; }
  void step(Alarm& alarm) override;
  void on_retired() override;

 private:
  enum class State : std::uint8_t { waiting, reading, over };

  void leave();
  void wake_next();

  LinkServices& services_;
  ReadingTurns& turns_;
  Connection& connection_;
  std::list<ReadingTurn*>::iterator place_;
  std::size_t size_;
  std::size_t read_ = 0;  // as of looked_at_
  Instant looked_at_;
  State state_ = State::waiting;
};

}  // namespace freshgate::core
