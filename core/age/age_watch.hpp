// An upper bound on the age of each message that one broker connection brings: the time that it may have been
// stuck on the way (PathWatch, KeepAlive), and the time that it may have waited at the broker (BacklogWatch).
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/age/ack_transit.hpp"
#include "core/age/age_evidence.hpp"
#include "core/age/backlog_watch.hpp"
#include "core/age/deadline.hpp"
#include "core/link/connect_attempt.hpp"
#include "core/link/upload_watch.hpp"

namespace freshgate::core {

// NATS resends 30 s after its first try.
inline constexpr Duration latest_resend = std::chrono::seconds(60);

// What one connection leaves to the next.
struct CaughtUp {
  Instant at = long_ago;              // whatever the broker may yet send was published later
  std::uint64_t url_tag = 0;          // of that broker
  Instant before_resends = long_ago;  // the same for a broker that resends late
};

class AgeWatch {
 public:
  // The acknowledgements that the broker is owed.
  struct Owed {
    std::size_t count = 0;
    Instant since = never;
  };

  AgeWatch(AgeEvidence& evidence, const Clock& clock, const UpstreamSettings& upstream,
           Connection& connection, Actor& owner, const AcceptedLink& link, bool resumed,
           const CaughtUp& caught_up);
  ~AgeWatch() { path_.leave(member_); }
  AgeWatch(const AgeWatch&) = delete;
  AgeWatch& operator=(const AgeWatch&) = delete;

  // For every packet but PINGRESP, before it is handled.
  void heard();
  // A message has come by a subscription with this tag.
  void note_tag(std::uint32_t tag);
  Unseen before_message(const codec::Publish& publish);
  void after_message(const codec::Publish& publish, Owed owed);
  // It will not be acknowledged, so the broker sends it again on the next connection.
  void on_ignored(const codec::Publish& publish);
  // It keeps its place in the broker's window, and with it whatever waits behind.
  void on_ignored_pubrel();
  void after_resent_pubrel(Owed owed) { fill_window(owed); }
  // After acknowledgements may have been written, and before anything else is.
  void on_acknowledged(Owed owed);

  struct Load {
    bool brings_commands;
    bool blocked;  // the gateway is not taking messages
    bool can_ping;
  };
  void step(Alarm& alarm, Load load);
  bool holds_acks(Alarm& alarm) const { return backlog_.holds_acks(alarm); }
  bool wants_ping(Alarm& alarm) const;
  void pinged(std::optional<SendWindow::Mark> burst);
  void answered();

  const KeepAlive& keep_alive() const { return member_.keep_alive; }
  const BacklogWatch& backlog() const { return backlog_; }
  // Without commands a backlog ends with a keep-alive, but for the first, which inherited exchanges wait for.
  bool is_catching_up() const {
    return backlog_.resuming() || (backlog_.behind() && member_.brings_commands && evidence_.shortest_life());
  }
  bool is_mosquitto() const { return path_.traits.kind == BrokerTraits::Kind::in_order; }
  bool stalled() const { return keep_alive().stalled(now()); }
  Duration backlog_bound() const { return age_of(backlog_.floor()); }
  // By this connection's own evidence, since it may have died unnoticed while the path works.
  CaughtUp caught_up() const;
  // Returns the same, or better if the loss shows that the connection lived as long as the path.
  CaughtUp on_lost(Closure closure);

 private:
  Instant now() const { return clock_.now(); }
  Duration age_of(Instant moment) const { return std::min(now() - moment, policy::endless); }
  BacklogWatch::Window window() const;
  Duration reach() const;
  Duration stall() const;
  Duration silence() const { return now() - std::max(path_.proven_at(), connected_at_); }
  Instant watched_until() const;
  Unseen unseen_time(const codec::Publish& publish);
  void note_charge(Duration charged);
  Instant oldest_unconfirmed(Instant proven) const;
  CaughtUp caught_up_by(Instant alive_at) const;
  Instant corrected(Instant moment) const;
  void fill_window(Owed owed);
  void advance_acks();
  void excuse_pings();
  void on_upload_moved();

  AgeEvidence& evidence_;
  const Clock& clock_;
  const UpstreamSettings& upstream_;
  Connection& connection_;
  PathWatch& path_;
  PathWatch::Member member_;
  BacklogWatch backlog_;
  AckTransit acks_;
  UploadWatch upload_;
  CaughtUp resumed_from_;
  std::uint64_t url_tag_;
  Owed owed_;
  AckDelay ack_delay_;
  Instant connected_at_;
  Instant ignoring_since_ = never;
  // Of the messages that came with unseen time: when the last one came, and what none of them is older than.
  Instant charged_at_ = long_ago;
  Instant charged_from_ = long_ago;
  Instant reported_overdue_ = long_ago;
  Instant last_write_ = long_ago;
  std::uint64_t written_ = 0;  // by then
};

}  // namespace freshgate::core
