// MQTT does not mark the end of a backlog. A broker answers in order, though, so if a ping sent with nothing
// left to acknowledge comes back ahead of any QoS 1 or 2 message, the broker had none waiting.
#include "core/age/backlog_watch.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::core {

void BacklogWatch::start(Instant now, Instant connect_sent_at, std::uint64_t url_tag, bool resumed) {
  // Pings to one broker say nothing of what another has queued.
  if (std::exchange(url_tag_, url_tag) != url_tag) caught_up_ = long_ago;
  if (!resumed) caught_up_ = connect_sent_at;
  rounds_ = {};
  last_message_ = behind_since_ = now;
  behind_ = resumed;
}

void BacklogWatch::spoil_round(Instant now) {
  for (Round& round : rounds_) round.quiet = false;
  last_message_ = now;
}

void BacklogWatch::fall_behind(Instant now) {
  if (!behind_) behind_since_ = now;
  behind_ = true;
  spoil_round(now);
}

Duration BacklogWatch::bound(const Clock& clock) const {
  if (!behind_) return Duration{0};
  const std::optional<Duration> missed = clock.timeline().missed_since(caught_up_);
  return missed ? clock.now() - caught_up_ + *missed : policy::endless;
}

bool BacklogWatch::wants_round(Alarm& alarm, bool finished, bool stalled, Duration settle) const {
  // If the next round waited for the end of a spoilt one, short pauses in the traffic would be missed.
  const bool spoilt = rounds_.size() == 1 && !rounds_.front().quiet && !stalled;
  return behind_ && finished && (rounds_.empty() || spoilt) && alarm.reached(last_message_ + settle);
}

void BacklogWatch::pinged(Instant now, Instant covers, bool finished, Duration settle) {
  rounds_.push_back({covers, finished && now >= last_message_ + settle});
}

void BacklogWatch::answered(Instant now, bool in_time) {
  const Round round = rounds_.front();
  rounds_.erase(rounds_.begin());
  // More may have waited at the broker than fitted into the connection.
  if (!in_time) return fall_behind(now);
  if (behind_ && !round.quiet) return;
  behind_ = false;
  caught_up_ = std::max(caught_up_, round.covers);
}

}  // namespace freshgate::core
