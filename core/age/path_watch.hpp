// The way to one broker address, which all connections to it share. They take turns to probe it, and each
// probe stands in for that connection's keep-alive. A late answer casts doubt on all of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "core/age/broker_traits.hpp"
#include "core/link/keep_alive.hpp"
#include "core/runtime/clock.hpp"

namespace freshgate::core {

class PathWatch final : public Actor {
 public:
  struct Member {
    KeepAlive keep_alive;
    Actor& owner;
    bool brings_commands = false;
    bool is_read = true;          // its answers would be seen
    bool can_probe = true;        // it is not closing
    bool shared_a_stall = false;  // since its last timely answer
    std::multimap<Instant, Member*>::iterator place;
  };

  // `probe_interval()` is empty while no command needs probes.
  PathWatch(const Clock& clock, Scheduler& scheduler, std::uint64_t url_tag,
            std::function<std::optional<Duration>()> probe_interval)
      : cluster(url_tag), clock_(clock), scheduler_(scheduler), probe_interval_(std::move(probe_interval)) {}

  void join(Member& member);
  void leave(Member& member);
  void set_brings_commands(Member& member, bool brings_commands);

  void on_ping(Member& member);
  void on_timely_answer(Instant ping_sent);
  void on_overdue(Instant ping_sent);
  void on_upload_moved();
  void on_lost() { lost_at_ = clock_.now(); }

  // It last worked both ways then.
  Instant proven_at() const { return proven_at_; }
  // A ping sent then may have waited behind any connection's upload until this moment, unless a later one has
  // passed.
  Instant crowded_until(Instant ping_sent) const {
    return last_answered_ > ping_sent ? long_ago : upload_moved_at_;
  }
  bool in_doubt() const { return state_ != State::working; }

  void step(Alarm& alarm) override;

  BrokerTraits traits;
  Duration round_trip = policy::endless;  // as last measured on any connection
  std::uint64_t cluster;                  // the same for addresses that are known to share sessions

 private:
  enum class State : std::uint8_t { working, suspect, stalled };

  void requeue(Member& member);
  void probe();
  void doubt_all(Instant carried_at);

  const Clock& clock_;
  Scheduler& scheduler_;
  std::function<std::optional<Duration>()> probe_interval_;
  std::multimap<Instant, Member*> members_;  // by when their keep-alive is due
  std::size_t bringing_commands_ = 0;
  std::uint64_t keep_alives_a_day_ = 0;
  Instant last_probe_ = long_ago;
  Instant probe_due_ = never;
  Instant proven_at_ = long_ago;
  Instant upload_moved_at_ = long_ago;
  Instant last_answered_ = long_ago;  // when that ping was sent
  Instant lost_at_ = never;           // a connection, since the last one joined
  Instant doubted_at_;
  State state_ = State::working;
};

}  // namespace freshgate::core
