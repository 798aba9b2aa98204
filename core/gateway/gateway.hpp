// All protocol state behind one door: events and the time go in; bytes, batches and one deadline come out.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/journal/journal_counts.hpp"
#include "core/model/batch.hpp"
#include "core/model/cancellation.hpp"
#include "core/runtime/host.hpp"
#include "core/runtime/settings.hpp"
#include "core/session/views.hpp"

namespace freshgate::core {

class Gateway {
 public:
  Gateway(Host& host, Settings settings, Snapshot snapshot, const std::string& boot_id, const Clocks& clocks);
  // Says nothing more to anyone: every link is released with Ending::reset.
  ~Gateway();
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;

  // Connections. A Connection is valid until its Transport is released, which never happens inside accept().
  Connection& accept(Transport& transport, ClientInfo client, const Clocks& clocks);
  void on_open(Connection& connection, const Clocks& clocks);
  void on_data(Connection& connection, std::string_view bytes, const Clocks& clocks);
  void on_drained(Connection& connection, const Clocks& clocks);
  void on_closed(Connection& connection, Closure closure, std::string_view why, const Clocks& clocks);

  // Time. The deadline is on the scale of Clocks::since_boot, and may change with every call.
  std::optional<Duration> next_deadline() const;
  void on_time(const Clocks& clocks);

  // The store. There is no batch while one is out, or when there is nothing to do. A batch is never
  // abandoned: the store tries it until it succeeds, and says meanwhile that the disk is stuck.
  std::optional<Batch> take_batch();
  void on_committed(BatchResult result, const Clocks& clocks);
  void on_disk(DiskState disk, const Clocks& clocks);

  // What is known, beyond the store, of when each session was last caught up with its broker. Kept where it
  // outlasts the process, it spares the commands that are sent during a restart.
  std::vector<CaughtUpNote> caught_up_notes() const;
  // Before any other event.
  void recall(const std::vector<CaughtUpNote>& notes);

  void on_hashed(JobId job, std::string hash, const Clocks& clocks);
  void on_verified(JobId job, bool matches, const Clocks& clocks);

  // On the control topic, if the broker is connected. Host::report_control tells of each new connection.
  void publish_status(std::string status, const Clocks& clocks);

  void reconfigure(Settings settings, const Clocks& clocks);
  // Says goodbye on every connection. Keep feeding events until stopped().
  void stop(const Clocks& clocks);
  bool stopped() const;

  // For operators. Call on_time() first for fresh countdowns.
  Instant now() const;
  bool was_restored() const;  // from a backup, at this start or an earlier one
  StatusView status() const;
  // In the order of client id, upstream name and session, starting after those three.
  std::vector<DeviceView> devices(std::string_view after_id, std::string_view after_upstream,
                                  SessionId after_session, std::size_t limit) const;
  std::vector<DeviceView> devices_named(std::string_view client_id) const;
  // Every message that arrives from now on has at least this number.
  Sequence next_number() const;
  // Drops what waits in that direction with a number below `before`. Says how many of those were not stored.
  std::uint64_t purge(SessionId session, Direction direction, const Clocks& clocks,
                      Sequence before = UINT64_MAX);
  // Drops the command with this Message::number, unless it is too late. `done` is called once, now or after a
  // commit, unless the gateway is destroyed first. It must not call the gateway.
  void cancel(Sequence number, std::function<void(Cancellation)> done, const Clocks& clocks);
  // Lets a stranded spool go out under the login of `heir`, and says how many messages that is. If that is
  // `session` itself, they go as soon as the broker accepts it.
  std::uint64_t release(SessionId session, SessionId heir, const Clocks& clocks);
  // Drops all that is kept of a device, its login too. False if it is here, or the gateway's own.
  bool forget(SessionId session, const Clocks& clocks);
  // In the order of topic, then upstream name, until `visit` returns false.
  void visit_state_values(const std::function<bool(const StateValue&)>& visit) const;
  // Says whether there was such a value.
  bool clear_state_value(std::string_view upstream, std::string_view topic, const Clocks& clocks);

  JournalCounts journal_counts() const;
  UnwrittenStories unwritten_stories() const;

  // Throws BrokenInvariant. It holds between any two events.
  void check_invariants() const;

 private:
  struct Parts;
  class Turn;

  std::unique_ptr<Parts> parts_;
};

}  // namespace freshgate::core
