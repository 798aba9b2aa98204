// The commands that have been written to one connection, but may still sit in its socket.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/runtime/host.hpp"
#include "core/runtime/scheduler.hpp"

namespace freshgate::core {

class SocketWatch {
 public:
  // What has been written so far must be out of the socket by `deadline`. Returns its position.
  std::uint64_t guard(Transport& transport, Instant now, Instant deadline);
  // The other end has answered the packet that ends at `position`.
  void confirm(std::uint64_t position);
  void clear() { marks_.clear(); }

  bool is_crowded() const { return marks_.size() >= max_marks; }
  bool all_left(Transport& transport) const {
    return marks_.empty() || transport.acknowledged(marks_.back().position);
  }
  bool empty() const { return marks_.empty(); }
  // True if guarded bytes have outstayed their deadline.
  bool holds_stale_bytes(Transport& transport, Alarm& alarm, Instant now);

  void check_invariants() const;

 private:
  struct Mark {
    std::uint64_t position;
    Instant written_at;
    Instant deadline;
  };
  static constexpr std::size_t max_marks = 4096;

  void prune(Transport& transport);
  void wait_for_those_on_the_wire(Transport& transport, Instant now);

  std::vector<Mark> marks_;
  Instant first_deadline_ = never;  // never later than any mark's
};

}  // namespace freshgate::core
