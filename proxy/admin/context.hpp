// What the routes share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "proxy/admin/broker_checks.hpp"
#include "proxy/admin/http.hpp"
#include "proxy/admin/policy_history.hpp"
#include "proxy/admin/server.hpp"
#include "proxy/net/timer.hpp"
#include "proxy/net/worker.hpp"

namespace freshgate::store {
class Database;
}

namespace freshgate::admin {

// The recent past of the counters, so that the dashboard's chart does not begin empty.
class Activity {
 public:
  static constexpr net::Millis step{2000};
  static constexpr std::size_t max_steps = 150;

  struct Counts {
    std::uint64_t delivered = 0;
    std::uint64_t dropped = 0;
    std::uint64_t observed = 0;
  };

  Activity(net::Loop& loop, Backend& backend);

  // Oldest first. The last step is still running.
  std::vector<Counts> steps() const;

 private:
  Counts totals() const;
  void sample();

  Backend& backend_;
  net::Timer timer_;
  std::deque<Counts> starts_{Counts{}};  // the totals when each step began
};

struct ReloadHistory {
  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;
  std::optional<core::UnixTime> last_time;
  std::string last_error;
};

// Orders use it too, also without a server. Callbacks that may outlive it keep a weak pointer.
struct Context : std::enable_shared_from_this<Context> {
  Context(net::Loop& event_loop, Backend& proxy);

  // The gateway, brought up to this moment.
  core::Gateway& gateway();
  // Runs `work` on the store's thread, then `done` on the loop. A failure goes to `reply` instead.
  void read_store(const Reply& reply, std::function<void(store::Database&)> work, std::function<void()> done);
  // Runs `work` on the worker's thread, and hands `done` what it returns or throws, on the loop.
  void run_aside(std::function<Response()> work, const Reply& done);
  // Logs and answers an operator's change once no crash can undo it, or says that one could.
  void confirm(const Reply& reply, Json answer, std::function<void()> log);
  PolicyHistory policy_history() const { return PolicyHistory(backend.loaded().config.state_dir); }
  // Adds the policy in force to that history, if it has a file.
  void keep_policy();
  // After every reload, whoever asked for it, so that the status and the metrics tell of it.
  void note_reload(const ReloadResult& result);
  net::Millis uptime() const { return loop.now() - started; }

  net::Loop& loop;
  Backend& backend;
  net::Millis started = net::boot_now();
  Activity activity{loop, backend};
  BrokerChecks broker_checks{loop, backend};
  ReloadHistory reloads;
  bool changing_policy = false;
  net::Timer first_turn{loop, [this] { keep_policy(); }};
  net::Worker worker{loop, 8};
};

}  // namespace freshgate::admin
