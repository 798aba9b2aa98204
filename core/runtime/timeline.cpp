// Joins boots into one timeline.
#include "core/runtime/timeline.hpp"

#include <algorithm>

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_boots = 32;
// Below this, a difference between two readings of the wall clock is noise, and not worth a write.
constexpr Duration clock_noise = 500ms;

}  // namespace

Timeline::Timeline(const Meta& meta, const std::string& boot_id, const Clocks& clocks, bool trusted)
    : boots_(meta.boots) {
  const bool same_boot = !boots_.empty() && boots_.back().id == boot_id && !boot_id.empty() &&
                         at(clocks.since_boot) >= meta.written_at;
  if (!same_boot) {
    const Instant entered = meta.written_at + 1ms;
    // A container gets a new boot id, while the boot-time clock is the host's and runs on.
    const bool may_have_run_on = !boots_.empty() && at(clocks.since_boot) >= entered;
    Instant start = may_have_run_on ? boots_.back().start : entered;
    if (trusted && !boots_.empty() && boots_.back().wall_at_start) {
      // Counting the time switched off now spares every stored deadline a correction later.
      const Boot& last = boots_.back();
      start = std::max(start, last.start + (clocks.wall - clocks.since_boot - *last.wall_at_start));
    }
    if (boots_.size() >= max_boots) boots_.erase(boots_.begin());
    boots_.push_back({.id = boot_id, .start = start, .entered = entered});
  }
  if (trusted) calibrate(clocks);
}

bool Timeline::calibrate(const Clocks& clocks) {
  const UnixTime reading = clocks.wall - clocks.since_boot;
  std::optional<UnixTime>& known = boots_.back().wall_at_start;
  if (known && std::chrono::abs(reading - *known) <= clock_noise) return false;
  known = reading;
  return true;
}

std::optional<Duration> Timeline::missed_since(Instant moment) const {
  if (in_this_boot(moment)) return Duration{0};
  const Boot& current = boots_.back();
  const auto then =
      std::find_if(boots_.rbegin(), boots_.rend(), [&](const Boot& boot) { return has_begun(boot, moment); });
  if (then == boots_.rend() || !then->wall_at_start || !current.wall_at_start) return std::nullopt;
  const Duration missed = (*current.wall_at_start - *then->wall_at_start) - (current.start - then->start);
  // Less time than was counted cannot have passed, so one of the two clocks was wrong after all.
  if (missed < -2 * clock_noise) return std::nullopt;
  return std::max(missed, Duration{0});
}

}  // namespace freshgate::core
