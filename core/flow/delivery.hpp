// From a flow to its receiver: the window, the last check before each write, and the receiver's answers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/flow/message_queue.hpp"
#include "core/link/send_window.hpp"

namespace freshgate::core {

inline constexpr Sequence no_barrier = UINT64_MAX;

class Delivery {
 public:
  explicit Delivery(MessageQueue& queue) : queue_(queue) {}

  void attach(Connection& receiver);
  // Nothing from `barrier` on is sent.
  void deliver(Sequence barrier);
  void on_ack(const codec::Ack& ack);
  void drop_ignored(Alarm& alarm);
  // The receiver ended the connection. True if a stored message may be the cause.
  bool suspect_in_flight();

  // A paced flow goes out in bursts, each ended by a ping.
  bool wants_round_trip() const { return window_.wants_ping() && queue_.awaiting_commit().empty(); }
  std::optional<SendWindow::Mark> end_burst() {
    return wants_round_trip() ? std::optional(window_.end_burst()) : std::nullopt;
  }
  bool any_at_most_once_on_its_way() const { return window_.any_at_most_once(); }
  void on_round_trip(SendWindow::Mark burst, Duration delay) { window_.confirm(burst, delay); }

 private:
  Connection& receiver() const { return *queue_.inflight().receiver(); }
  codec::QoS wire_qos(const Entry& entry) const { return std::min(entry.qos, receiver().limits().max_qos); }
  // A notice is due within a second, and there is at most one for each message that came the other way.
  bool is_paced(const Entry& entry) const {
    return queue_.traits().paced && entry.owned() && entry.origin != Origin::notice;
  }
  bool may_prepare(const Entry& entry) const;
  void prepare(Position entry);
  std::vector<codec::PacketId> packet_ids() const;
  void write_prepared();
  void write_publish(Position entry);
  void write_releases();
  void write_release(Position entry);
  void note_written(Entry& entry);
  void on_stray_ack(const codec::Ack& ack);
  void on_first_ack(Position entry, const codec::Ack& ack);

  MessageQueue& queue_;
  Sequence last_acknowledged_ = 0;
  // Messages up to `suspects_until_` go one at a time, so that the next close points at one of them.
  Sequence suspects_until_ = 0;
  Sequence suspect_ = 0;
  SendWindow window_;
  std::uint8_t strikes_ = 0;
};

}  // namespace freshgate::core
