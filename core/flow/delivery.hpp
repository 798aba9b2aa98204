// From a flow to its receiver: the window, the last check before each write, and the receiver's answers.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/flow/message_queue.hpp"
#include "core/flow/retries.hpp"
#include "core/link/send_window.hpp"

namespace freshgate::core {

inline constexpr Sequence no_barrier = UINT64_MAX;

class Delivery {
 public:
  explicit Delivery(MessageQueue& queue) : queue_(queue) {}

  void attach(Connection& receiver);
  // Nothing from `barrier` on is sent.
  void deliver(Alarm& alarm, Sequence barrier);
  void on_ack(const codec::Ack& ack);
  void drop_ignored(Alarm& alarm);
  // Why only a new connection to the receiver will get the flow going again, if that is so.
  std::optional<std::string_view> dead_end(Alarm& alarm);
  bool is_holding_back() const { return queue_.has_receiver() && throttled() && retries_.is_holding_back(); }
  bool can_rest() const;
  void slow_down() { retries_.slow_down(); }
  // The receiver ended the connection. True if a stored message may be the cause.
  bool suspect_in_flight();

  // A paced flow goes out in bursts, each ended by a ping.
  bool wants_round_trip() const { return is_burst_complete() || retries_.wants_ping(); }
  std::optional<SendWindow::Mark> end_burst() {
    return is_burst_complete() ? std::optional(window_.end_burst()) : std::nullopt;
  }
  bool any_at_most_once_on_its_way() const {
    return at_most_once_written_ != never && window_.any_at_most_once();
  }
  void on_round_trip(SendWindow::Mark burst, Duration delay) { window_.confirm(burst, delay); }

 private:
  Connection& receiver() const { return *queue_.inflight().receiver(); }
  codec::QoS wire_qos(const Entry& entry) const { return std::min(entry.qos, receiver().limits().max_qos); }
  // A notice is due within a second, and there is at most one for each message that came the other way.
  bool is_paced(const Entry& entry) const {
    return queue_.traits().paced && entry.owned() && entry.origin != Origin::notice;
  }
  Sequence suspects_until(const Entry& entry) const { return suspects_until_[entry.progress.ahead ? 1 : 0]; }
  bool is_burst_complete() const { return window_.wants_ping() && queue_.awaiting_commit().empty(); }
  bool throttled() const { return queue_.traits().receiver_throttles; }
  bool may_prepare(const Entry& entry) const;
  void prepare(Position entry);
  std::vector<codec::PacketId> packet_ids() const;
  void write_prepared(Alarm& alarm);
  void write_past_stuck(Alarm& alarm);
  bool must_follow_pubrel(const Entry& entry) const;
  void write_publish(Position entry);
  void write_releases();
  void write_release(Position entry);
  void note_written(Entry& entry);
  void on_stray_ack(const codec::Ack& ack);
  void on_first_ack(Position entry, const codec::Ack& ack);

  MessageQueue& queue_;
  Sequence last_acknowledged_ = 0;  // of those that went in their turn
  Ticket last_awaited_ = 0;         // by any that was prepared

  // Messages up to `suspects_until_` go one at a time, so that the next close points at one of them. Those
  // that go ahead have a bound of their own.
  std::array<Sequence, 2> suspects_until_{};
  Sequence suspect_ = 0;
  SendWindow window_;  // it also counts what waits for a commit
  Retries retries_{queue_};
  Instant at_most_once_written_ = never;  // the last, until a later message has been acknowledged
  // While it holds a large payload: when it was last looked at, and how far it had come.
  Instant looked_at_ = never;
  std::uint32_t progress_ = 0;
  std::uint8_t strikes_ = 0;
};

}  // namespace freshgate::core
