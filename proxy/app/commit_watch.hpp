// Calls back once all that the gateway has changed so far is on disk. It does no I/O.
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace freshgate::app {

class CommitWatch {
 public:
  void await(std::function<void(bool is_written)> done) { for_next_batch_.push_back(std::move(done)); }

  void on_submitted() { for_batch_out_ = std::exchange(for_next_batch_, {}); }
  void on_committed() { release(std::exchange(for_batch_out_, std::nullopt).value_or(Waiters{}), true); }
  // The gateway has been asked for a batch, and has none. Unless one is out, it has nothing urgent to write.
  void on_no_batch() {
    if (!for_batch_out_) release(std::exchange(for_next_batch_, {}), true);
  }
  // A stuck disk may never take the change, and the operator has to know how things stand until a restart.
  void give_up() {
    if (for_batch_out_) release(std::exchange(*for_batch_out_, {}), false);
    release(std::exchange(for_next_batch_, {}), false);
  }

 private:
  using Waiters = std::vector<std::function<void(bool)>>;

  static void release(const Waiters& waiters, bool is_written) {
    for (const auto& done : waiters) done(is_written);
  }

  Waiters for_next_batch_;
  std::optional<Waiters> for_batch_out_;  // nothing while no batch is out
};

}  // namespace freshgate::app
