// Messages that a broker refuses for now, or never answers: they are sent again in order, and more slowly.
//
// They keep their place among those in flight, as `refused`, until all the others have been answered. One is
// given up only when the broker twice takes later messages but not it.
#pragma once

#include <cstdint>
#include <vector>

#include "core/flow/message_queue.hpp"
#include "core/flow/pacer.hpp"

namespace freshgate::core {

// Of a PUBACK, PUBREC or DISCONNECT.
bool may_succeed_later(codec::ReasonCode reason);

class Retries {
 public:
  explicit Retries(MessageQueue& queue) : queue_(queue) {}

  void on_attached();
  void on_accepted(Position entry);
  void on_written_at_most_once(const Entry& entry);
  void on_refused(Position entry, codec::ReasonCode reason);
  // The broker has ended the connection, and named its limits as the reason.
  void slow_down() { set_back("the broker ended the connection for its rate or its quota"); }
  // Before and after writing.
  void step(Alarm& alarm);
  void watch(Alarm& alarm);

  bool may_prepare(Alarm& alarm) const;
  bool may_write(Alarm& alarm) const;
  void note_written() { pacer_.note_sent(queue_.now(), publish_rate()); }
  // So that whoever sends to this flow need not wait for the broker.
  bool is_holding_back() const;
  // Its answer shows that the broker has read what it does not acknowledge.
  bool wants_ping() const;
  bool can_rest() const { return state_ == State::flowing && pacer_.can_rest(queue_.now()); }
  // MQTT 5 forbids a resend on the same connection.
  bool needs_new_connection() const { return state_ == State::needs_new_connection; }

 private:
  enum class State : std::uint8_t { flowing, set_back, needs_new_connection };
  // About what was written by `began`.
  struct Inquiry {
    Instant began = never;
    Instant read_at = never;
    std::uint16_t ping = 0;
  };

  Connection& receiver() const { return *queue_.inflight().receiver(); }
  std::uint32_t publish_rate() const { return queue_.session().upstream().publish_rate; }
  void set_back(std::string_view why);

  // Those in flight before `end` that a later message on `topic` has replaced.
  void outdate(std::string_view topic, Position end);
  void resume(Alarm& alarm);
  bool is_hopeless(const Entry& entry);
  void give_up(Position entry, DropReason reason, std::string why);

  MessageQueue& queue_;
  Pacer pacer_;
  Inquiry inquiry_;
  std::vector<Sequence> passed_once_;
  State state_ = State::flowing;
};

}  // namespace freshgate::core
