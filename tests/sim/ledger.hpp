// The true story of each message, and the deadlines that the design gives it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/model/records.hpp"
#include "tests/sim/excuses.hpp"
#include "tests/sim/rules.hpp"
#include "tests/sim/situations.hpp"
#include "tests/sim/wire.hpp"

namespace freshgate::sim {

using core::Direction;
using core::DropReason;

// What the gateway could not rule out, and so may charge for. Each includes those before it.
enum class Doubt : std::uint8_t { none, traffic, forgotten, other_queue };
inline constexpr std::array all_doubts{Doubt::none, Doubt::traffic, Doubt::forgotten, Doubt::other_queue};

// A message can reach the gateway more than once: its sender resends it, or the broker replays it.
struct Arrival {
  Time time{0};
  UnixTime wall;  // on the gateway's clock
  bool clock_trusted = false;
  Letter letter;
  bool dup = false;
  bool device_absent = false;
  std::string user_name;                                 // of its connection
  std::size_t rules = 0;                                 // which of the run's policies was in force
  std::array<Duration, all_doubts.size()> may_charge{};  // the most unseen time that it has grounds to assume
  Duration must_charge_ttl{0};  // the real wait, less what the design admits that it cannot see
  Duration must_charge_expiry{0};
};

struct ReportedDrop {
  Time time{0};
  std::uint64_t event = 0;
  DropReason reason = DropReason::expired;
  bool as_command = false;
  core::Drop record;
  bool of_another = false;  // at a site: of this copy's original, or of its echo
  enum class Story : std::uint8_t { its_own, any_receivers, maybe_none } told_in = Story::its_own;
  bool lost = false;  // in a crash
};

struct Entry {
  std::size_t device = 0;
  Direction direction = Direction::to_device;
  Sort sort = Sort::plain;
  Letter letter;
  Time published{0};
  std::optional<UnixTime> issued;
  std::uint64_t id = 0;

  Time left_broker{0};

  std::vector<Arrival> arrivals;
  std::size_t replays = 0;  // at a site: as an echo from the broker, or as a retained value
  std::uint64_t place = 0;  // in the order of first arrivals
  std::uint64_t last_place = 0;
  Time acknowledged = far_future;  // by the gateway, to its sender
  bool stored = false;
  Time first_write = far_future;
  Time last_write = far_future;
  std::vector<Time> exchanges;        // when it was written, or its receiver answered
  Time must_be_out_by = -far_future;  // of the gateway's socket
  Time confirmed = far_future;        // by its receiver, to the gateway
  unsigned receipts = 0;
  Time first_receipt = far_future;
  unsigned runs = 0;
  bool ran_elsewhere = false;  // it came straight from the broker, or as a retained value
  bool forgotten = false;      // by its receiver, who had acknowledged it
  bool must_be_observed = false;
  enum class Notice : std::uint8_t { none, stored, dropped, arrived } notice = Notice::none;
  unsigned closed_on = 0;  // how often the broker ended a connection that awaited its answer
  unsigned throttled = 0;  // how often the broker refused it for its rate, or ignored it
  enum class Cancel : std::uint8_t { none, asked, promised } cancel = Cancel::none;
  bool drop_undone = false;  // by a crash on a stuck disk
  bool marked_sent = false;  // on the disk

  const Socket* socket = nullptr;  // that it was last written to, at QoS 0
  std::uint64_t end_in_stream = 0;
  bool may_be_discarded = false;  // QoS 0 for a device that was away
  std::optional<Excuse> loss_excuse;
  std::vector<ReportedDrop> drops;

  void note_written(Time now) {
    first_write = std::min(first_write, now);
    exchanges.push_back(last_write = now);
  }
  void note_confirmed(Time now) {
    confirmed = std::min(confirmed, now);
    exchanges.push_back(now);
  }

  void note(Notice fate) { notice = std::max(notice, fate); }

  bool was_written() const { return first_write != far_future; }
  bool is_in_socket() const { return socket != nullptr && socket->acknowledged() < end_in_stream; }
  bool is_done() const { return runs > 0 || ran_elsewhere || forgotten; }
  // Another copy of it may come, for which an operator's cancel does not hold.
  bool has_other_copies() const { return arrivals.size() + replays > 1; }
  bool must_stay_cancelled() const { return cancel == Cancel::promised && !has_other_copies(); }
  // With an expiry of 0 its deadline is the write itself, and TCP cannot say so soon that it has left.
  bool may_await_tcp(Duration overdue) const {
    return overdue <= 200ms &&
           std::ranges::any_of(arrivals, [](const Arrival& one) { return one.letter.expiry_s == 0U; });
  }
  bool is_qos(QoS qos) const { return !arrivals.empty() && arrivals.front().letter.qos == qos; }
  std::string name() const { return letter.topic + " " + letter.payload.substr(0, letter.payload.find(',')); }
};

// `history` holds every policy of the run so far; the last is in force. Both give far_future for "never".
// From this moment on the gateway must not send the message.
Time latest_deadline(const Entry& entry, std::span<const Rules> history);
// Before this moment it must not drop it as too old.
Time earliest_deadline(const Entry& entry, std::span<const Rules> history, Doubt doubt = Doubt::none);

// Whether `holds(doubt)` for any. If that takes one, its excuse is counted.
bool holds_with_least_doubt(Situations& situations, const std::function<bool(Doubt)>& holds);

}  // namespace freshgate::sim
